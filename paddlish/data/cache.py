"""Keeps what one job has read, for later jobs in this process that have the same data."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class DataCache:
    """Each role holds only its latest value, so a search of the data's options stays in memory."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[str, Any]] = {}

    def get(self, role: str, description: object, make: Callable[[], T]) -> T:
        """`description` has all that the value depends on."""
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            key = repr(description)
        if role not in self._entries or self._entries[role][0] != key:
            self._drop(role)
            self._entries[role] = key, make()
        value: T = self._entries[role][1]
        return value

    def close(self) -> None:
        for role in list(self._entries):
            self._drop(role)

    def _drop(self, role: str) -> None:
        if hasattr(value := self._entries.pop(role, ("", None))[1], "close"):
            value.close()
