"""Holds a config's arguments to the annotations of the function that it calls.

Functions check what they use, in their own words. This catches the rest: a switch given as "no",
which would count as on, or a wrong value for an argument that this call has no use for.
"""

import inspect
import os
from collections import abc
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from paddlish.errors import ConfigError
from paddlish.layers.core.arguments import is_number

_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a finite number",
    str: "a string",
    abc.Callable: "a function",
    abc.Mapping: "a dict",
}


@contextmanager
def checking_types(name: str, bound: inspect.BoundArguments) -> Iterator[None]:
    """Around a call, so that the function's own messages come first."""
    try:
        yield
    except ConfigError:
        raise
    except Exception:
        _check(name, bound)
        raise
    _check(name, bound)


def _check(name: str, bound: inspect.BoundArguments) -> None:
    """None stands for any default."""
    for argument, value in bound.arguments.items():
        parameter = bound.signature.parameters[argument]
        is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_single and value is not None and not _fits(value, parameter.annotation):
            wanted = _describe(parameter.annotation)
            raise ConfigError(f"{argument} of {name} must be {wanted}, got {value!r}")


def _fits(value: Any, kind: Any) -> bool:
    """An item will do for a list of one."""
    origin = get_origin(kind)
    if kind in (Any, inspect.Parameter.empty):
        return True
    if origin in (Union, UnionType):
        return any(_fits(value, member) for member in get_args(kind))
    if origin is abc.Sequence:
        items = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
        return all(_fits(item, get_args(kind)[0]) for item in items)
    if kind is bool:
        return isinstance(value, Real | np.bool_) and value in (0, 1)
    if kind in (int, float):
        return is_number(value) and (kind is float or (value % 1 == 0 and abs(value) < 2**63))
    if kind is str:
        return isinstance(value, str | os.PathLike)
    return isinstance(value, origin or kind) if isinstance(origin or kind, type) else True


def _describe(kind: Any) -> str:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        members = (member for member in get_args(kind) if member is not NoneType)
        return " or ".join(dict.fromkeys(map(_describe, members)))
    if origin is abc.Sequence:
        return f"a list in which each is {_describe(get_args(kind)[0])}"
    return _WORDS.get(origin or kind) or f"of the class {(origin or kind).__name__}"
