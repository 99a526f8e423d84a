"""The kernel ABI: the types that a kernel is specialised for, and their layout in 64-bit words.

array           address of its data pointer, address of its (first row, row count),
                column offset, columns, row stride (all in elements)
int, bool       one word
float           one word, holding a float64
named tuple     its members in order
constant        no word: None, a BlockSize or a formula is compiled into the code
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from paddlish.jit.language import Kernel

ARRAY_WORDS = 5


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
