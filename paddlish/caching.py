"""A cached property that is safe across a fork."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class cached_property(Generic[_T]):
    """As `functools.cached_property` is from Python 3.12 on.

    That of 3.11 computes under one lock for all instances, so a child that is forked meanwhile
    waits for it forever.
    """

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))  # type: ignore[no-any-return]
