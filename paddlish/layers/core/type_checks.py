"""Run-time type checks of a config's arguments against the annotations of the function called.

Functions validate the arguments that they use, with their own messages. This catches the rest: a
boolean given as "no", which is truthy, or a wrong value for an argument that this call ignores.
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
from numpy.typing import ArrayLike

from paddlish.errors import ConfigError
from paddlish.layers.core.arguments import is_finite_float32

_DESCRIPTIONS = {
    bool: "True or False",
    int: "a whole number",
    float: "a finite number",
    str: "a string",
    abc.Callable: "a function",
    abc.Mapping: "a dict",
}


@contextmanager
def checking_types(name: str, bound: inspect.BoundArguments) -> Iterator[None]:
    """Check the types after the call, so that the function's own errors take precedence."""
    try:
        yield
    except ConfigError:
        raise
    except Exception:
        _check(name, bound)
        raise
    _check(name, bound)


def _check(name: str, bound: inspect.BoundArguments) -> None:
    """None is always accepted, and stands for the default."""
    for argument, value in bound.arguments.items():
        parameter = bound.signature.parameters[argument]
        is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_single and value is not None and not _matches(value, parameter.annotation):
            wanted = _describe(parameter.annotation)
            raise ConfigError(f"{argument} of {name} must be {wanted}, got {value!r}")


def _matches(value: Any, annotation: Any) -> bool:
    """A single item is accepted where a list is expected."""
    origin = get_origin(annotation)
    if annotation in (Any, ArrayLike, inspect.Parameter.empty):
        return True
    if origin in (Union, UnionType):
        return any(_matches(value, member) for member in get_args(annotation))
    if origin is abc.Sequence:
        items = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
        return all(_matches(item, get_args(annotation)[0]) for item in items)
    if annotation is bool:
        return isinstance(value, Real | np.bool_) and value in (0, 1)
    if annotation in (int, float):
        return is_finite_float32(value) and (
            annotation is float or (value % 1 == 0 and abs(value) < 2**63)
        )
    if annotation is str:
        return isinstance(value, str | os.PathLike)
    return (
        isinstance(value, origin or annotation) if isinstance(origin or annotation, type) else True
    )


def _describe(annotation: Any) -> str:
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        members = (member for member in get_args(annotation) if member is not NoneType)
        return " or ".join(dict.fromkeys(map(_describe, members)))
    if origin is abc.Sequence:
        return f"a list in which each is {_describe(get_args(annotation)[0])}"
    return (
        _DESCRIPTIONS.get(origin or annotation) or f"of the class {(origin or annotation).__name__}"
    )
