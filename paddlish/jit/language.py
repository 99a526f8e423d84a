"""The small language that kernels are written in. Importing it does not import Numba.

A kernel is plain Python over one- and two-dimensional arrays:

    @kernel
    def double(part, y, x):
        for i in share(part, len(y)):
            for j in lanes(y.shape[1]):
                y[i, j] = 2 * x[i, j]

Compiled, `j` stands for a whole vector of columns and `x[i, j]` for their values, so the loop is
vectorised by construction. Lanes past the end read as 0 and are not written. Arithmetic mixes
vectors with numbers, and keeps the vector's precision. The bodies below say what each primitive
means for one lane; `compiler/` holds their vector forms.

Arrays support `len`, `.shape`, indexing and slicing with no step. Negative indices do not wrap, and
nothing is allocated or raised. A kernel reports trouble by returning a positive number.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from paddlish.jit.target import LANES

Array: TypeAlias = Any
"""An array whose rows are contiguous."""
Real: TypeAlias = Any
"""A number, or a vector of them."""
Lanes: TypeAlias = Any
"""The columns that one step of a `lanes` loop covers. Adding a number shifts them."""
Formula: TypeAlias = Callable[..., Any]
"""An `inline` function given to a kernel, which is compiled once for each."""
Kernel: TypeAlias = Callable[..., int | None]

_F = TypeVar("_F", bound=Callable[..., Any])

SUBROUTINES: dict[Callable[..., Any], bool] = {}
"""The functions that kernels may call, and whether each is inlined."""


def kernel(function: _F) -> _F:
    """Mark a function that a tape can call. If it takes `part` first, threads can share it."""
    return subroutine(function)


def inline(function: _F) -> _F:
    SUBROUTINES[function] = True
    return function


def subroutine(function: _F) -> _F:
    """Like `inline`, for a function too large to copy into each caller."""
    SUBROUTINES[function] = False
    return function


class Part(NamedTuple):
    """One of the pieces that a kernel's work is cut into. No result may depend on the cut."""

    number: int
    total: int


@dataclass(frozen=True)
class Block:
    """A count that is fixed when the kernel is compiled."""

    size: int

    @staticmethod
    def covering(width: int) -> "Block":
        """The lanes that cover a row in the fewest steps while staying in registers."""
        return Block(min(8 * LANES, 1 << max(width - 1, 0).bit_length()))


@inline
def cut(part: Part, count: int, multiple: int) -> tuple[int, int]:
    """This part's start and stop among `count` items, cut at multiples of `multiple`."""
    groups = (count + multiple - 1) // multiple
    start = groups * part.number // part.total * multiple
    stop = groups * (part.number + 1) // part.total * multiple
    return min(start, count), min(stop, count)


@inline
def share(part: Part, count: int) -> range:
    return range(count * part.number // part.total, count * (part.number + 1) // part.total)


def lanes(count: int) -> Any:
    """Walk `count` columns, a vector at a time."""
    return range(count)


def blocks(count: int, block: Block) -> Any:
    """Like `lanes`, with vectors of a chosen power-of-two size."""
    return range(count)


def inside(j: Lanes) -> Any:
    """Which lanes of `j` lie before the end of the loop."""
    return True


def column_numbers(j: Lanes) -> Any:
    """The columns that `j` stands for, as int32."""
    return np.int32(j)


def spread(number: Real, like: Real) -> Real:
    """`number` in every lane of a vector as long as `like`: int32, or else of its precision."""
    return number


def convert(x: Real, like: Real) -> Real:
    """The values of `x` in the type of `like`."""
    return type(like)(x)


def where(condition: Any, yes: Real, no: Real) -> Real:
    return np.where(condition, yes, no)


def any_lane(condition: Any) -> bool:
    return bool(condition)


def lane_bits(condition: Any) -> int:
    """A bit for each of up to 64 lanes, from the lowest, set where `condition` holds."""
    return int(condition)


def count_bits(bits: int) -> int:
    return bits.bit_count()


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set. There must be one."""
    return (bits & -bits).bit_length() - 1


def lane_sum(x: Real) -> Real:
    return x


def lane_max(x: Real) -> Real:
    return x


def sqrt(x: Real) -> Real:
    return np.sqrt(x)


def nearest(x: Real) -> Real:
    """The nearest whole number, for `abs(x)` below 2**22."""
    return float(round(x))


def power_of_two(n: Real) -> Real:
    """2**n, for a whole `n` that gives a normal number."""
    return 2.0**n


def binary_exponent(x: Real) -> Real:
    """floor(log2(x)), for a positive normal number."""
    return float(math.frexp(x)[1] - 1)


def prefetch(row: Array) -> None:
    """Start loading a one-dimensional array into the cache."""


def stack(like: Array, size: Block) -> Array:
    """Uninitialised numbers of the type of `like`, which last until the function returns."""
    return np.empty(size.size, like.dtype)


def as_matrix(flat: Array, rows: int, columns: int) -> Array:
    """The start of a one-dimensional array, seen as a matrix."""
    return flat[: rows * columns].reshape(rows, columns)


TILE_ROWS = 6
TILE_COLUMNS = 2 * LANES


def tiles(
    c: Array,
    start: Array,
    started: bool,
    a: Array,
    a_transposed: bool,
    b: Array,
    step: int,
    ahead: Array,
) -> None:
    """c = (start if started else 0) + a @ panels, for a `c` of at most TILE_ROWS rows.

    The sums stay in registers. `b` is the first panel of TILE_COLUMNS, and each of the others lies
    `step` numbers after the one before. Their rows are read in whole vectors. Meanwhile, rows
    of `ahead` are brought into the cache, one for each panel.
    """
    (height, width), depth = c.shape, len(b)
    shape = -(-width // TILE_COLUMNS), depth, TILE_COLUMNS
    panels = np.lib.stride_tricks.as_strided(b, shape, (step * b.itemsize, *b.strides))
    left = (a.T if a_transposed else a)[:height, :depth]
    right = panels.transpose(1, 0, 2).reshape(depth, shape[0] * TILE_COLUMNS)[:, :width]
    c[...] = (start[:height, :width] if started else 0) + left @ right


def indirect_tile(
    c: Array,
    columns: int,
    start: Array,
    add: bool,
    a: Array,
    b: Array,
    places: Array,
    runs: Array,
    length: int,
) -> None:
    """One tile over flat arrays, with contiguous tables of int64 pairs to say where things lie.

    Each of `places` is a row's offset in c and in a. Each of `runs` is a stretch of `length` along
    the depth: its offset from a row of a, and in b, whose rows are TILE_COLUMNS long.
    """
    for c_offset, row in places:
        total = start[:columns].copy()
        for a_offset, b_offset in runs:
            right = as_matrix(b[b_offset:], length, TILE_COLUMNS)[:, :columns]
            total += a[row + a_offset :][:length] @ right
        c[c_offset:][:columns] = total + (c[c_offset:][:columns] if add else 0)


SQUARE = 8


def transpose_square(y: Array, x: Array) -> None:
    """Transpose the first SQUARE rows and columns of `x` into those of `y`."""
    y[:SQUARE, :SQUARE] = x[:SQUARE, :SQUARE].T
