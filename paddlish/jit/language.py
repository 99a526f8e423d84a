"""The kernel language, a small SIMD DSL in Python. Importing it does not import Numba.

A kernel is plain Python over one- and two-dimensional arrays:

    @kernel
    def double(part: Part, y: Out, x: Array) -> None:
        for i in thread_range(part, len(y)):
            for j in lanes(y.shape[1]):
                y[i, j] = 2 * x[i, j]

Compiled, `j` stands for a vector of columns and `x[i, j]` for their values, so the loop is
vectorised by construction. Lanes past the end read as 0 and are not written. Arithmetic mixes
vectors with scalars, and keeps the vector's precision. The bodies below say what each primitive
means for one lane; `cpu/` and `cuda/` generate their vector code.

Arrays support `len`, `.shape`, indexing and slicing with no step. Negative indices do not wrap, and
nothing is allocated or raised. A kernel reports an error by returning a positive status.

The annotations of a kernel or a subroutine declare what it does with each array, and the compiler
refuses anything more. They tell a GPU what to copy and what may overlap. An array with no
declaration is taken to be written. An `inline` function has the access that its caller has.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from paddlish.jit.target import LANES

_T = TypeVar("_T")


class Access(IntEnum):
    """What a kernel may do with an array. Each allows all that comes before it."""

    SHAPE = auto()
    READ = auto()
    WRITE = auto()
    CONTROL = auto()
    RESIZE = auto()


Array: TypeAlias = Annotated[Any, Access.READ]
"""An array whose rows are contiguous. As a kernel's parameter, it is only read."""
Out: TypeAlias = Annotated[Any, Access.WRITE]
"""An array that is written, and perhaps also read."""
Shape: TypeAlias = Annotated[Any, Access.SHAPE]
"""An array whose elements are not used."""
Control: TypeAlias = Annotated[Any, Access.CONTROL]
"""Written words that steer the tape, such as a counter or a window. They stay on the host."""
Height: TypeAlias = Annotated[Any, Access.RESIZE]
"""Likewise for the descriptor of an extent, whose row count the kernel sets."""
Mutable: TypeAlias = Annotated[_T, Access.WRITE]
"""A named tuple whose fields are used as they declare. Without this, none of them is written."""
Real: TypeAlias = Any
"""A scalar, or a vector of scalars."""
Lanes: TypeAlias = Any
"""The columns that one step of a `lanes` loop covers. Adding an integer shifts them."""
Formula: TypeAlias = Callable[..., Any]
"""An `inline` function passed as an argument. The kernel is specialised for each one."""
Constants: TypeAlias = Any
"""A named tuple of floats, or None, that a kernel passes on to a `Formula`."""
Kernel: TypeAlias = Callable[..., int | None]

_F = TypeVar("_F", bound=Callable[..., Any])

SUBROUTINES: dict[Callable[..., Any], bool] = {}
"""The functions that kernels may call, and whether each is inlined."""


def kernel(function: _F) -> _F:
    """Mark a function that a tape can call. If it takes `part` first, threads split its work."""
    return subroutine(function)


def inline(function: _F) -> _F:
    """Mark a function that kernels can call. It is inlined into each caller."""
    SUBROUTINES[function] = True
    return function


def subroutine(function: _F) -> _F:
    """Like `inline`, but compiled once and called, for a function too large to inline."""
    SUBROUTINES[function] = False
    return function


class Part(NamedTuple):
    """One thread's part of a kernel's work: `number` of `total`. No result may depend on these."""

    number: int
    total: int


@dataclass(frozen=True)
class BlockSize:
    """A compile-time constant: the vector width of `blocks`, or the size of a `stack_array`."""

    size: int

    @staticmethod
    def covering(width: int) -> "BlockSize":
        """The width that covers a row in the fewest steps and still fits in registers."""
        return BlockSize(min(8 * LANES, 1 << max(width - 1, 0).bit_length()))


@inline
def thread_bounds(part: Part, count: int, multiple: int) -> tuple[int, int]:
    """This thread's [start, stop) among `count` items, split at multiples of `multiple`."""
    groups = (count + multiple - 1) // multiple
    start = groups * part.number // part.total * multiple
    stop = groups * (part.number + 1) // part.total * multiple
    return min(start, count), min(stop, count)


@inline
def thread_range(part: Part, count: int) -> range:
    """This thread's contiguous part of `range(count)`."""
    return range(count * part.number // part.total, count * (part.number + 1) // part.total)


def lanes(count: int) -> Any:
    """Iterate over `count` columns, one SIMD vector at a time."""
    return range(count)


def blocks(count: int, block: BlockSize) -> Any:
    """Like `lanes`, with vectors of a chosen power-of-two size."""
    return range(count)


def lane_mask(j: Lanes) -> Any:
    """The tail mask: true in the lanes of `j` that lie before the end of the loop."""
    return True


def lane_indices(j: Lanes) -> Any:
    """The column index of each lane of `j`, as int32."""
    return np.int32(j)


def splat(number: Real, like: Real) -> Real:
    """`number` in every lane of a vector as wide as `like`.

    An integer becomes int32, and anything else takes the dtype of `like`.
    """
    return number


def cast_like(x: Real, like: Real) -> Real:
    """`x` cast to the dtype of `like`."""
    return type(like)(x)


def where(condition: Any, yes: Real, no: Real) -> Real:
    return np.where(condition, yes, no)


def lane_any(condition: Any) -> bool:
    """Whether `condition` holds in any lane."""
    return bool(condition)


def lane_bitmask(condition: Any) -> int:
    """A bitmask (movemask) of up to 64 lanes: bit i is set where `condition` holds in lane i."""
    return int(condition)


def popcount(bits: int) -> int:
    return bits.bit_count()


def count_trailing_zeros(bits: int) -> int:
    """The index of the lowest set bit. `bits` must not be zero."""
    return (bits & -bits).bit_length() - 1


def lane_sum(x: Real) -> Real:
    """The horizontal sum of a vector."""
    return x


def lane_max(x: Real) -> Real:
    """The horizontal maximum of a vector."""
    return x


def sqrt(x: Real) -> Real:
    return np.sqrt(x)


def rint(x: Real) -> Real:
    """`x` rounded to the nearest integer, as a float, for `abs(x)` below 2**22."""
    return float(round(x))


def power_of_two(n: Real) -> Real:
    """2**n, for an integer-valued `n` that gives a normal number."""
    return 2.0**n


def binary_exponent(x: Real) -> Real:
    """floor(log2(x)), for a positive normal number."""
    return float(math.frexp(x)[1] - 1)


def prefetch(row: Array) -> None:
    """Start loading a one-dimensional array into the cache."""


def stack_array(like: Shape, size: BlockSize) -> Array:
    """An uninitialised array of `like`'s dtype on the stack, valid until the function returns."""
    return np.empty(size.size, like.dtype)


def as_matrix(flat: Shape, rows: int, columns: int) -> Array:
    """The start of a one-dimensional array, viewed as a matrix."""
    return flat[: rows * columns].reshape(rows, columns)


@dataclass(frozen=True)
class Bfloat16:
    """A compile-time constant: a product's factors are words of two bfloat16, kept as float32.

    The even term of a sum is in the low half. Factors that are not rounded have None in its place.
    """

    native: bool
    """Whether to use the processor's instructions. Float32 arithmetic gives the same bytes."""


def _bfloat16_bits(x: Real) -> Real:
    bits = np.asarray(x, np.float32).view(np.uint32)
    nearest = np.where(np.isnan(x), bits | 1 << 22, bits + (0x7FFF + (bits >> 16 & 1)))
    return np.where(bits & 0x7F800000, nearest, bits & 1 << 31) >> 16


def round_pair(even: Real, odd: Real, rounding: Bfloat16) -> Real:
    """The word of two numbers, each rounded to the nearest even. A denormal number becomes 0."""
    return (_bfloat16_bits(even) | _bfloat16_bits(odd) << 16).view(np.float32)


def round_row(words: Out, x: Array, rounding: Bfloat16) -> None:
    """Fill the first `words` with those of neighbours in x. An odd last number pairs with 0."""
    pairs = np.pad(x, (0, len(x) % 2)).reshape(-1, 2)
    words[: len(pairs)] = round_pair(pairs[:, 0], pairs[:, 1], rounding)


@dataclass(frozen=True)
class Int8:
    """Likewise for int32 words of four bytes: unsigned on the left, and signed on the right."""

    native: bool
    """Whether to use VNNI. Other instructions give the same sums."""


def _product(a: Array, b: Array, rounding: Bfloat16 | Int8 | None) -> Array:
    if rounding is None:
        return a @ b
    if isinstance(rounding, Int8):
        return sum((a >> shift & 255) @ (b << 24 - shift >> 24) for shift in range(0, 32, 8))
    bits = [x.view(np.uint32) for x in (a, b)]
    odd_a, odd_b = ((x >> 16 << 16).view(np.float32) for x in bits)
    even_a, even_b = ((x << 16).view(np.float32) for x in bits)
    return odd_a @ odd_b + even_a @ even_b


# The register tile of the GEMM microkernels: MR and NR in BLIS's terms.
TILE_ROWS = 6
TILE_COLUMNS = 2 * LANES


def gemm_microkernel(
    c: Out,
    init: Array,
    has_init: bool,
    a: Array,
    a_transposed: bool,
    b: Array,
    panel_stride: int,
    to_prefetch: Array,
    rounding: Bfloat16 | Int8 | None,
) -> None:
    """c[m, n] = (init if has_init else 0) + a[m, k] @ panels[k, n], for m up to TILE_ROWS.

    The accumulators stay in registers. `b` is the first packed panel, [k, TILE_COLUMNS], and each
    of the others lies `panel_stride` elements after the one before. Their rows are read in full
    vectors. Meanwhile, one row of `to_prefetch` is prefetched for each panel. With `rounding`,
    `a` and `b` hold words, and k counts those.
    """
    (m, n), k = c.shape, len(b)
    shape = -(-n // TILE_COLUMNS), k, TILE_COLUMNS
    panels = np.lib.stride_tricks.as_strided(b, shape, (panel_stride * b.itemsize, *b.strides))
    left = (a.T if a_transposed else a)[:m, :k]
    right = panels.transpose(1, 0, 2).reshape(k, shape[0] * TILE_COLUMNS)[:, :n]
    c[...] = (init[:m, :n] if has_init else 0) + _product(left, right, rounding)


def indirect_gemm_microkernel(
    c: Out,
    columns: int,
    init: Array,
    add: bool,
    a: Array,
    b: Array,
    row_offsets: Array,
    k_offsets: Array,
    k_length: int,
    rounding: Bfloat16 | None,
) -> None:
    """One tile of c = init + a @ b (+ c if `add`), over flat arrays, as in indirect convolution.

    Two contiguous indirection buffers of int64 pairs locate the data. Each of `row_offsets` is a
    row's offset in c and in a. Each of `k_offsets` is a range of `k_length` along k: its offset
    from a row of a, and in b, whose rows are TILE_COLUMNS long.
    """
    for c_offset, row in row_offsets:
        total = init[:columns].copy()
        for a_offset, b_offset in k_offsets:
            right = as_matrix(b[b_offset:], k_length, TILE_COLUMNS)[:, :columns]
            total += _product(a[row + a_offset :][:k_length], right, rounding)
        c[c_offset:][:columns] = total + (c[c_offset:][:columns] if add else 0)


TRANSPOSE_TILE = 8


def transpose_tile(y: Out, x: Array) -> None:
    """Transpose the first TRANSPOSE_TILE rows and columns of `x` into those of `y`."""
    y[:TRANSPOSE_TILE, :TRANSPOSE_TILE] = x[:TRANSPOSE_TILE, :TRANSPOSE_TILE].T
