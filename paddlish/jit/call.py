"""Calls one kernel directly from Python, without a tape."""

import ctypes
import functools
from array import array
from collections.abc import Callable
from typing import Any

from paddlish.jit import cache
from paddlish.jit.abi import Signature, arg_type_of, words_of
from paddlish.jit.intrinsics import FAULT
from paddlish.jit.language import Kernel

_PROTOTYPE = [ctypes.c_int64] * 4
_RELEASING_GIL = ctypes.CFUNCTYPE(*_PROTOTYPE, use_errno=True)
_HOLDING_GIL = ctypes.PYFUNCTYPE(*_PROTOTYPE)


class BoundKernel:
    """A kernel bound to its arguments, which are of the types that `abi` lists.

    With `uses_python` the call holds the GIL, and any exception that it leaves set is raised.
    """

    def __init__(self, kernel: Kernel, *arguments: Any, uses_python: bool = False) -> None:
        self._kernel = kernel
        self._keep_alive: list[Any] = [arguments]
        self._words = array("q", words_of(arguments, self._keep_alive))
        signature = Signature(kernel, tuple(map(arg_type_of, arguments)))
        self._function = _function_at(cache.address(signature), uses_python)
        self._address = self._words.buffer_info()[0]

    def __call__(self) -> int:
        """The kernel's status, unless that is FAULT."""
        if (status := self._function(self._address, 0, 1)) == FAULT:
            raise RuntimeError(f"kernel {self._kernel.__name__} failed")
        return status

    def unchecked(self) -> int:
        """The kernel's status, whatever it is."""
        return self._function(self._address, 0, 1)


@functools.cache
def _function_at(address: int, uses_python: bool) -> Callable[[int, int, int], int]:
    return (_HOLDING_GIL if uses_python else _RELEASING_GIL)(address)
