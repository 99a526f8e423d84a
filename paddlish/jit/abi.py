"""What a kernel is compiled for, and how its arguments are laid out as machine words.

array           address of its data pointer, address of its (first row, row count),
                column offset, columns, row stride (all in elements)
int, bool       one word
float           one word, holding a float64
named tuple     its members in turn
None, a Block   no word: these and formulas are constants of the compiled code
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from paddlish.jit.language import Kernel

ARRAY_WORDS = 5


@dataclass(frozen=True)
class ArrayKind:
    dtype: str
    ndim: int
    """A one-dimensional array is all of its rows end to end."""
    stride: int | None = None
    """A matrix's row stride, if the code is compiled for just that one."""


@dataclass(frozen=True)
class TupleKind:
    cls: type
    members: tuple["Kind", ...]


Kind: TypeAlias = Any
"""An `ArrayKind`, a `TupleKind`, one of the classes int, bool and float, or a constant."""


@dataclass(frozen=True)
class Signature:
    kernel: Kernel
    kinds: tuple[Kind, ...]
    """Of the arguments after `part`."""


def takes_part(kernel: Kernel) -> bool:
    code = kernel.__code__
    return code.co_argcount > 0 and code.co_varnames[0] == "part"
