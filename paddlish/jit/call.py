"""Calls one kernel directly from Python, without a tape."""

import ctypes
import functools
from array import array
from typing import Any

import numpy as np

from paddlish.jit import cache
from paddlish.jit.abi import ArgType, ArrayType, Signature, TupleType
from paddlish.jit.intrinsics import FAULT
from paddlish.jit.language import Kernel

_PROTOTYPE = [ctypes.c_int64] * 4
_RELEASING_GIL = ctypes.CFUNCTYPE(*_PROTOTYPE, use_errno=True)
_HOLDING_GIL = ctypes.PYFUNCTYPE(*_PROTOTYPE)


class BoundKernel:
    """A kernel bound to its arguments: C-contiguous arrays, ints, and named tuples of those.

    With `uses_python` the call holds the GIL, and any exception that it leaves set is raised.
    """

    def __init__(self, kernel: Kernel, *arguments: Any, uses_python: bool = False) -> None:
        self._kernel = kernel
        self._keep_alive: list[Any] = [arguments]
        words: list[int] = []
        self._function = _entry(kernel, self._marshal(arguments, words), uses_python)
        self._address = self._store(words)

    def __call__(self) -> int:
        status: int = self._function(self._address, 0, 1)
        if status == FAULT:
            raise RuntimeError(f"kernel {self._kernel.__name__} failed")
        return status

    def _marshal(self, argument: Any, words: list[int]) -> Any:
        """Append the argument's words. Returns a key for its `ArgType` that is cheaper to hash."""
        if isinstance(argument, tuple):
            return type(argument), tuple([self._marshal(member, words) for member in argument])
        if not isinstance(argument, np.ndarray):
            words.append(argument)
            return int
        if not argument.flags.c_contiguous:
            raise ValueError("kernels need contiguous arrays")
        width = argument.shape[1] if argument.ndim == 2 else 1
        pointer = self._store([argument.ctypes.data, 0, len(argument)])
        words += pointer, pointer + 8, 0, width, width
        return argument.dtype, argument.ndim

    def _store(self, words: list[int]) -> int:
        """Copy the words to memory that this object owns, and return their address."""
        self._keep_alive.append(stored := array("q", words))
        return stored.buffer_info()[0]


@functools.cache
def _entry(kernel: Kernel, type_key: Any, uses_python: bool) -> Any:
    signature = Signature(kernel, _arg_type(type_key).members)
    prototype = _HOLDING_GIL if uses_python else _RELEASING_GIL
    return prototype(cache.addresses([signature])[signature])


def _arg_type(type_key: Any) -> ArgType:
    if type_key is int:
        return int
    head, rest = type_key
    if isinstance(head, np.dtype):
        return ArrayType(head.name, rest)
    return TupleType(head, tuple(map(_arg_type, rest)))
