"""Gather, scatter-add and transpose: kernels that move rows through an index.

A negative entry of an index stands for a row of zeros, and an index of None for the identity. A
scatter-add may hit a row twice, so each thread adds only to its own range of target rows.
"""

from typing import Any, NamedTuple

from paddlish.jit.language import (
    TRANSPOSE_TILE,
    Array,
    BlockSize,
    Control,
    Out,
    Part,
    Real,
    Shape,
    blocks,
    inline,
    kernel,
    prefetch,
    thread_bounds,
    thread_range,
    transpose_tile,
    where,
)
from paddlish.kernels.cpu.elementwise import CACHE_LINE, WIDE

PREFETCH_ROWS = 24
_GOLDEN_RATIO = 40503
"""Of 2**16, for Fibonacci hashing."""


@inline
def row_at(index: Array, t: int, k: int) -> int:
    if index is None:
        return t
    return index[t, k]  # type: ignore[no-any-return]


@inline
def prefetch_gradient(dy: Array, i: int) -> None:
    """A gradient is often a column slice of a matrix that another core wrote."""
    if i + PREFETCH_ROWS < len(dy):
        prefetch(dy[i + PREFETCH_ROWS, :CACHE_LINE])


@inline
def thread_spans(part: Part, spans: Array) -> range:
    """This part's range of spans, balanced so that all parts get about as many rows."""
    if part.total == 1 or len(spans) == 0:
        return range(len(spans))
    first = spans[0, 0]
    weight = spans[len(spans) - 1, 1] - first + len(spans)
    start = stop = 0
    for i in range(len(spans)):
        position = (spans[i, 0] - first + i) * part.total
        start += position < weight * part.number
        stop += position < weight * (part.number + 1)
    return range(start, stop)


class Targets(NamedTuple):
    """What one thread adds to in a scatter-add: some columns, of the rows whose key is in range."""

    left: int
    right: int
    low: int
    high: int
    multiplier: int
    mask: int


@inline
def split_targets(part: Part, rows: int, width: int, row_parts: int) -> Targets:
    """Two threads keep to the halves that they use before and after.

    Frequent ids are neighbours, and would leave more ranges uneven, so then rows are hashed. Each
    thread reads every entry, so past `row_parts` threads the columns are split too.
    """
    column_parts = max(1, min(part.total // row_parts, width // (2 * CACHE_LINE)))
    while part.total % column_parts:
        column_parts -= 1
    left, right = thread_bounds(Part(part.number % column_parts, column_parts), width, CACHE_LINE)
    row_part = Part(part.number // column_parts, part.total // column_parts)
    low, high = thread_bounds(row_part, rows if part.total <= 2 else 1 << 16, 1)
    multiplier, mask = (1, -1) if part.total <= 2 else (_GOLDEN_RATIO, 0xFFFF)
    return Targets(left, right, low, high, multiplier, mask)


@inline
def is_target(targets: Targets, row: Real) -> Any:
    key = row * targets.multiplier & targets.mask
    return (row >= 0) & (key >= targets.low) & (key < targets.high)


@kernel
def gather(
    part: Part, y: Out, base: Array, has_base: bool, x: Array, index: Array, block: BlockSize
) -> None:
    """y[i] = base[i] + x[index[i, 0]], x[index[i, 1]], ... side by side."""
    width = x.shape[1]
    for i in thread_range(part, len(y)):
        for k in range(index.shape[1]):
            row = index[i, k]
            for j in blocks(width, block):
                value = x[row, j] if row >= 0 else 0.0
                y[i, j + k * width] = base[i, j + k * width] + value if has_base else value


@kernel
def gather_ids(part: Part, y: Out, x: Array, index: Array, missing: int) -> None:
    """`gather` for integers. A negative index gives `missing`."""
    width = x.shape[1]
    for k in range(index.shape[1]):
        for j in range(width):
            for i in thread_range(part, len(y)):
                y[i, k * width + j] = x[index[i, k], j] if index[i, k] >= 0 else missing


@kernel
def scatter(part: Part, dx: Out, dy: Array, index: Array, unique: bool, block: BlockSize) -> None:
    """dx[index[i]] += dy[i], the gradient of `gather`. A `unique` index lets threads split dy."""
    width = dx.shape[1]
    own = split_targets(Part(0, 1) if unique else part, len(dx), width, 2)
    left, right, is_strided = own.left, own.right, own.mask > 0
    for i in thread_range(part if unique else Part(0, 1), len(dy)):
        if is_strided and i + PREFETCH_ROWS < len(dy):
            ahead = index[i + PREFETCH_ROWS, 0]
            prefetch(dy[where(is_target(own, ahead), i + PREFETCH_ROWS, i), left:right])
        else:
            prefetch_gradient(dy, i)
        for k in range(index.shape[1]):
            row = index[i, k]
            if is_target(own, row):
                for j in blocks(right - left, block):
                    dx[row, j + left] += dy[i, j + (left + k * width)]


@kernel
def transpose(part: Part, y: Out, x: Array) -> None:
    """y = x.T, in register blocks of SQUARE x SQUARE."""
    rows, columns = y.shape
    start, stop = thread_bounds(part, rows, TRANSPOSE_TILE)
    if columns < min(stop - start, TRANSPOSE_TILE):
        for j in range(columns):
            for i in range(start, stop):
                y[i, j] = x[j, i]
        return
    if stop - start < TRANSPOSE_TILE:
        for i in range(start, stop):
            for j in range(columns):
                y[i, j] = x[j, i]
        return
    # The last squares overlap those before them.
    for square_row in range((stop - start + TRANSPOSE_TILE - 1) // TRANSPOSE_TILE):
        i = min(start + square_row * TRANSPOSE_TILE, stop - TRANSPOSE_TILE)
        for square_column in range((columns + TRANSPOSE_TILE - 1) // TRANSPOSE_TILE):
            j = min(square_column * TRANSPOSE_TILE, columns - TRANSPOSE_TILE)
            transpose_tile(y[i:, j:], x[j:, i:])


@kernel
def delay(
    part: Part, y: Out, source: Array, previous: Array, boot: Array, boot_index: Array, fill: int
) -> None:
    """y[i] = source[previous[i]] or, at a first step, boot[boot_index[i]] or else `fill`."""
    for i in thread_range(part, len(y)):
        row = previous[i, 0]
        for j in blocks(y.shape[1], WIDE):
            if row >= 0:
                y[i, j] = source[row, j]
            elif boot is not None:
                y[i, j] = boot[boot_index[i, 0], j]
            else:
                y[i, j] = fill


@kernel
def index_loaded_state(previous: Out, own: Out, stored_count: Array) -> None:
    """Index the rows that have RNN state from an earlier batch, and those that have none."""
    for i in range(len(previous)):
        previous[i, 0] = i if i < stored_count[0] else -1
        own[i, 0] = -1 if i < stored_count[0] else i


@kernel
def count_stored_state(stored_count: Control, stored: Shape) -> None:
    """Record how many rows of RNN state are now stored."""
    stored_count[0] = max(stored_count[0], len(stored))
