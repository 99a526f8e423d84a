"""A GEMM whose weights are 8-bit integers with a scale for each column, and rows of such a table.

Each row of a is quantized as it is read, to 256 levels between its own extremes. The sums are
exact, so no result depends on the threads, on the other rows or on the instructions that are used.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    Array,
    BlockSize,
    Int8,
    Out,
    Part,
    Real,
    as_matrix,
    cast_like,
    gemm_microkernel,
    inline,
    kernel,
    lane_max,
    lane_sum,
    lanes,
    rint,
    stack_array,
    subroutine,
    thread_bounds,
    thread_range,
    where,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.matmul import READING_PACKED, thread_block

MAX_K = 1 << 15
"""Sums then fit in an int32, and a tile's rows in WORD_SPACE."""
BAND_ROWS = 16 * TILE_ROWS
BLOCK_COLUMNS = 2 * TILE_COLUMNS
WORD_SPACE = BlockSize(TILE_ROWS * MAX_K // 4)
SUM_SPACE = BlockSize(TILE_ROWS * BLOCK_COLUMNS)
PER_ROW = BlockSize(BAND_ROWS)
MIN_SCALE = 1e-37
"""The inverse of a smaller one might overflow."""


class PackedInt8(NamedTuple):
    panels: Array
    """Stacked panels of TILE_COLUMNS. `quarter_starts` says which four rows share a word."""
    scales: Array
    sums: Array
    """Of each column's integers. They undo the zero point of a."""


@inline
def quarter_starts(k: int) -> tuple[int, int, int, int]:
    """Byte t of word j holds term j + starts[t], so packing needs no shuffles.

    The last quarter may overlap the one before, and the weights are 0 where it does.
    """
    words = (k + 3) // 4
    return 0, words, 2 * words, k - words


@inline
def _level(x: Real, inverse: float, zero: float, like: int) -> Real:
    level = x * inverse + (zero + 0.5)
    return cast_like(where(level < 255.0, level, 255.0), like)


@subroutine
def _quantize_rows(words: Out, scales: Out, zeros: Out, a: Array) -> None:
    """a[i] is near scales[i] * (its bytes - zeros[i]). If it is not finite, the scale is NaN."""
    _, second, third, fourth = quarter_starts(a.shape[1])
    for i in range(len(a)):
        low, high, nan = 0.0, 0.0, 0.0
        for j in lanes(a.shape[1]):
            x = a[i, j]
            low, high, nan = where(x < low, x, low), where(x > high, x, high), nan + x * 0.0
        below = lane_max(-low)
        scale = max(lane_max(high) / 255 + below / 255, MIN_SCALE) + lane_sum(nan)
        scales[i], zeros[i] = scale, rint(below / scale) if scale == scale else 0.0
    for i in range(len(a)):
        inverse, zero, like = 1 / scales[i], zeros[i], zeros[i]
        for j in lanes(words.shape[1]):
            word = _level(a[i, j + fourth], inverse, zero, like)
            word = word * 256 | _level(a[i, j + third], inverse, zero, like)
            word = word * 256 | _level(a[i, j + second], inverse, zero, like)
            words[i, j] = word * 256 | _level(a[i, j], inverse, zero, like)


@subroutine
def _multiply_band(
    c: Out, addend: Array, a: Array, b: PackedInt8, first: int, stride: int, int8: Int8
) -> None:
    """The columns from `first` on, for rows whose words fit in WORD_SPACE at this `stride`."""
    k = (a.shape[1] + 3) // 4
    words = as_matrix(stack_array(b.panels, WORD_SPACE), len(a), stride)[:, :k]
    scales, zeros = stack_array(c, PER_ROW), stack_array(b.panels, PER_ROW)
    tile = as_matrix(stack_array(b.panels, SUM_SPACE), TILE_ROWS, BLOCK_COLUMNS)
    _quantize_rows(words, scales, zeros, a)
    for left in range(first, c.shape[1], BLOCK_COLUMNS):
        panel = b.panels[left // TILE_COLUMNS * k :][:k]
        for top in range(0, len(c), TILE_ROWS):
            sums = tile[: len(c) - top, : c.shape[1] - left]
            gemm_microkernel(
                sums, sums, False, words[top:], False, panel, k * TILE_COLUMNS, words[:0], int8
            )
            for row in range(len(sums)):
                i = top + row
                scale, zero = scales[i], zeros[i]
                for at in lanes(sums.shape[1]):
                    j = at + left
                    y = cast_like(sums[row, at] - b.sums[j] * zero, scale) * b.scales[j] * scale
                    c[i, j] = y if addend is None else y + addend[i, j]


@kernel
def gemm_int8(part: Part, c: Out, addend: Array, a: Array, b: PackedInt8, int8: Int8) -> None:
    """c[M, N] = addend + a[M, K] @ b[K, N], for a K from 6 to MAX_K. `addend` may be None."""
    top, bottom, first, last = thread_block(part, len(c), c.shape[1], READING_PACKED)
    stride = (a.shape[1] + 4 * LANES - 1) // (4 * LANES) * LANES
    height = min(BAND_ROWS, MAX_K // 4 // stride * TILE_ROWS)
    bands = (bottom - top + height - 1) // height if first < last else 0
    for band in range(bands):
        start, stop = thread_bounds(Part(band, bands), bottom - top, TILE_ROWS)
        rows = slice(top + start, top + stop)
        own_addend = None if addend is None else addend[rows]
        _multiply_band(c[rows, :last], own_addend, a[rows], b, first, stride, int8)


@kernel
def read_rows(part: Part, y: Out, ids: Array, table: Array, scales: Array) -> None:
    """y[i] = table[ids[i]] * scales[ids[i]], and zeros for a negative id."""
    for i in thread_range(part, len(y)):
        row = max(ids[i, 0], 0)
        scale = scales[row, 0]
        for j in lanes(y.shape[1]):
            y[i, j] = cast_like(table[row, j], scale) * scale if ids[i, 0] >= 0 else 0.0
