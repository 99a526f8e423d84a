"""Reads what a function's annotations declare about its arrays and its status."""

import functools
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from paddlish.jit.language import Access


@functools.cache
def _annotations(owner: Any) -> dict[str, Any]:
    try:
        return get_type_hints(owner, include_extras=True)
    except (NameError, TypeError):  # They may name what only a type checker imports.
        return {}


def _access(annotation: Any) -> Access | None:
    if get_origin(annotation) in (Union, UnionType):
        each = [_access(x) for x in get_args(annotation) if x is not NoneType]
        return max(filter(None, each)) if all(each) else None
    if isinstance(annotation, type) and hasattr(annotation, "_fields"):
        return Access.READ
    return next((x for x in getattr(annotation, "__metadata__", ()) if type(x) is Access), None)


@functools.cache
def parameter_accesses(function: Callable[..., Any]) -> tuple[Access | None, ...]:
    """What each parameter is declared as, or None. Only arrays and tuples of them matter."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return tuple(_access(_annotations(function).get(name)) for name in names)


def declarations(owner: Any) -> list[tuple[str, Access | None, bool]]:
    """All that a function or a named tuple declares, as plain data."""
    return [(name, _access(x), x is NoneType) for name, x in _annotations(owner).items()]


def member_accesses(cls: type, count: int, whole: Access) -> list[Access]:
    """The access to each member of a tuple, given that to the `whole`."""
    if not hasattr(cls, "_fields"):
        return [whole] * count
    fields = (_access(_annotations(cls).get(name)) or whole for name in cls._fields)
    return [field if whole >= Access.WRITE else min(field, whole) for field in fields]


def returns_status(kernel: Callable[..., Any]) -> bool:
    """True unless it is declared to return None."""
    return _annotations(kernel).get("return") is not NoneType
