"""The kernel ABI: the types that a kernel is specialised for, and their layout in 64-bit words.

array           address of its data pointer, address of its (first row, row count),
                column offset, columns, row stride (all in elements)
int, bool       one word
float           one word, holding a float64
named tuple     its members in order
constant        no word: None, a BlockSize or a formula is compiled into the code
"""

import ctypes
import functools
import struct
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.language import Kernel

ARRAY_WORDS = 5
SCRATCH_KEY = "paddlish_scratch_key"
"""The symbol of a word that holds the pthread key of each thread's scratch memory."""


@dataclass(frozen=True)
class ArrayType:
    dtype: str
    ndim: int
    """A one-dimensional array is the flattened matrix."""
    stride: int | None = None
    """A matrix's row stride, if it is a compile-time constant."""


@dataclass(frozen=True)
class TupleType:
    cls: type
    members: tuple["ArgType", ...]


ArgType: TypeAlias = Any
"""An `ArrayType`, a `TupleType`, one of the classes int, bool and float, or a constant."""


@dataclass(frozen=True)
class Signature:
    kernel: Kernel
    arg_types: tuple[ArgType, ...]
    """The types of the arguments after `part`."""


def takes_part(kernel: Kernel) -> bool:
    """Whether the first parameter is `part`, so that the work can be split among threads."""
    code = kernel.__code__
    return code.co_argcount > 0 and code.co_varnames[0] == "part"


class ArrayArgument:
    """An array that can move or change its rows after a call has been marshalled."""

    def arg_type(self) -> ArrayType:
        raise NotImplementedError

    def words(self) -> tuple[int, int, int, int, int]:
        raise NotImplementedError


@functools.cache  # A dtype is slow to give its name.
def array_type(dtype: np.dtype[Any], ndim: int, stride: int | None = None) -> ArrayType:
    return ArrayType(dtype.name, ndim, stride)


def arg_type_of(argument: Any) -> ArgType:
    if isinstance(argument, np.ndarray):
        return array_type(argument.dtype, argument.ndim)
    if isinstance(argument, ArrayArgument):
        return argument.arg_type()
    if isinstance(argument, tuple):
        return TupleType(type(argument), tuple(map(arg_type_of, argument)))
    return _scalar_type(argument.__class__) or argument


def words_of(arguments: Iterable[Any], keep_alive: list[Any]) -> list[int]:
    """The arguments' words. Those of a NumPy array point to memory that is put in `keep_alive`."""
    words: list[int] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            keep_alive.append(descriptor := array("q", (_data_pointer(argument), 0, len(argument))))
            address = descriptor.buffer_info()[0]
            width = argument.shape[1] if argument.ndim == 2 else 1
            words += address, address + 8, 0, width, width
        elif isinstance(argument, ArrayArgument):
            words += argument.words()
        elif isinstance(argument, tuple):
            words += words_of(argument, keep_alive)
        elif (scalar := _scalar_type(argument.__class__)) is float:
            words += struct.unpack("q", struct.pack("d", argument))
        elif scalar:
            words.append(int(argument))
    return words


def _data_pointer(elements: NDArray[Any]) -> int:
    flags = elements.flags
    if not flags.c_contiguous:
        raise ValueError("kernels need contiguous arrays")
    if flags.writeable and elements.size:  # This way is several times as quick.
        return ctypes.addressof(ctypes.c_char.from_buffer(elements))  # type: ignore[arg-type]
    return elements.ctypes.data


@functools.cache
def _scalar_type(cls: type) -> type | None:
    scalars = {bool: np.bool_, int: np.integer, float: np.floating}
    return next((x for x, in_numpy in scalars.items() if issubclass(cls, (x, in_numpy))), None)
