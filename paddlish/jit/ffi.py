"""Primitives for kernels that work outside the engine: C functions, and memory by its address."""

import ctypes
from collections.abc import Callable
from typing import Any, NewType, TypeVar

import numpy as np

from paddlish.jit.language import Array

_F = TypeVar("_F", bound=Callable[..., Any])

Int = NewType("Int", int)
"""C's `int`. A plain `int` is a pointer, a size or any other 64-bit word."""

FOREIGN: set[Callable[..., Any]] = set()


def foreign(declaration: _F) -> _F:
    """Declare the C function of this name and these annotations. The process must have it."""
    FOREIGN.add(declaration)
    return declaration


def array_at(address: int, count: int, dtype: Any) -> Array:
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)
