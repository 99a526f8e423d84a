"""Calling one kernel straight from Python, with no tape."""

import ctypes
from array import array
from functools import cache
from typing import Any

import numpy as np

from paddlish.jit import cache as library
from paddlish.jit.abi import ArrayKind, Kind, Signature, TupleKind
from paddlish.jit.intrinsics import FAULT
from paddlish.jit.language import Kernel

_WORDS = [ctypes.c_int64] * 4
_RELEASING_GIL = ctypes.CFUNCTYPE(*_WORDS, use_errno=True)
_HOLDING_GIL = ctypes.PYFUNCTYPE(*_WORDS)


class Direct:
    """A kernel with its arguments: C-contiguous arrays, ints, and named tuples of those.

    One that `uses_python` keeps the GIL, and any exception that it leaves set is raised.
    """

    def __init__(self, kernel: Kernel, *arguments: Any, uses_python: bool = False) -> None:
        self._kernel = kernel
        self._alive: list[Any] = [arguments]
        words: list[int] = []
        self._function = _entry(kernel, self._lay_out(arguments, words), uses_python)
        self._address = self._place(words)

    def __call__(self) -> int:
        status: int = self._function(self._address, 0, 1)
        if status == FAULT:
            raise RuntimeError(f"kernel {self._kernel.__name__} failed")
        return status

    def _lay_out(self, argument: Any, words: list[int]) -> Any:
        """Add its words, and give its form: its kind, but far quicker to make and to hash."""
        if isinstance(argument, tuple):
            return type(argument), tuple([self._lay_out(member, words) for member in argument])
        if not isinstance(argument, np.ndarray):
            words.append(argument)
            return int
        if not argument.flags.c_contiguous:
            raise ValueError("kernels need contiguous arrays")
        width = argument.shape[1] if argument.ndim == 2 else 1
        pointer = self._place([argument.ctypes.data, 0, len(argument)])
        words += pointer, pointer + 8, 0, width, width
        return argument.dtype, argument.ndim

    def _place(self, words: list[int]) -> int:
        self._alive.append(placed := array("q", words))
        return placed.buffer_info()[0]


@cache
def _entry(kernel: Kernel, form: Any, uses_python: bool) -> Any:
    signature = Signature(kernel, _kind(form).members)
    prototype = _HOLDING_GIL if uses_python else _RELEASING_GIL
    return prototype(library.addresses([signature])[signature])


def _kind(form: Any) -> Kind:
    if form is int:
        return int
    head, rest = form
    if isinstance(head, np.dtype):
        return ArrayKind(head.name, rest)
    return TupleKind(head, tuple(map(_kind, rest)))
