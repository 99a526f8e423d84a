"""The foreign function interface of kernels: declares C functions, and views raw memory.

`cpu/ffi_lowering.py` generates the code for these.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NewType, TypeVar

import numpy as np

from paddlish.jit.language import Array

_F = TypeVar("_F", bound=Callable[..., Any])

CInt = NewType("CInt", int)
"""C's `int`. A plain `int` is a pointer, a size or any other 64-bit word."""

EXTERN_FUNCTIONS: set[Callable[..., Any]] = set()


def extern_c(declaration: _F) -> _F:
    """Declare a C function by a stub's name and annotations. The process must have the symbol."""
    EXTERN_FUNCTIONS.add(declaration)
    return declaration


def array_at(address: int, count: int, dtype: Any) -> Array:
    """A view of `count` elements at a raw address."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)
