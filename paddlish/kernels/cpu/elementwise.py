"""Element-wise kernels, the reductions that undo a broadcast, and dropout.

A gradient kernel takes `add`: whether to add to its output or to overwrite it.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Constants,
    Formula,
    Lanes,
    Out,
    Part,
    Real,
    blocks,
    cast_like,
    inline,
    kernel,
    lane_indices,
    lane_mask,
    lane_sum,
    lanes,
    thread_bounds,
    thread_range,
    where,
)
from paddlish.kernels.cpu.split_k import assign_splits
from paddlish.kernels.rng import random_bits, stream_key

CACHE_LINE = 16
"""In float32 columns. Columns are split between threads at multiples of it."""
WIDE = BlockSize(32)
"""The lanes per step of a loop over a wide row."""


@inline
def store_or_add(out: Array, i: int, j: Lanes, value: Real, add: bool) -> None:
    out[i, j] = out[i, j] + value if add else value


@inline
def _operand(x: Array, i: int, j: Lanes) -> Real:
    return x[i, 0] if x.shape[1] == 1 else x[i, j]


@kernel
def fill(part: Part, y: Out, value: float) -> None:
    """y = value, for a flat y."""
    start, stop = thread_bounds(part, len(y), CACHE_LINE)
    for j in blocks(stop - start, WIDE):
        y[j + start] = value


@kernel
def copy(part: Part, y: Out, x: Array, add: bool) -> None:
    for i in thread_range(part, len(y)):
        if y.shape[1] == 1:
            y[i, 0] = y[i, 0] + x[i, 0] if add else x[i, 0]
        else:
            for j in lanes(y.shape[1]):
                store_or_add(y, i, j, _operand(x, i, j), add)


@kernel
def cast(part: Part, y: Out, x: Array) -> None:
    for i in thread_range(part, len(y)):
        for j in range(y.shape[1]):
            y[i, j] = x[i, j]


@kernel
def unary(part: Part, formula: Formula, constants: Constants, y: Out, x: Array) -> None:
    for i in thread_range(part, len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] = formula(constants, x[i, j])


@kernel
def unary_gradient(
    part: Part, formula: Formula, constants: Constants, dx: Out, add: bool, dy: Array, saved: Array
) -> None:
    for i in thread_range(part, len(dx)):
        for j in lanes(dx.shape[1]):
            store_or_add(dx, i, j, formula(constants, dy[i, j], saved[i, j]), add)


@kernel
def binary(part: Part, formula: Formula, constants: Constants, y: Out, a: Array, b: Array) -> None:
    for i in thread_range(part, len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] = formula(constants, _operand(a, i, j), _operand(b, i, j))


@kernel
def binary_gradient(
    part: Part,
    derivative: Formula,
    constants: Constants,
    dx: Out,
    add: bool,
    dy: Array,
    a: Array,
    b: Array,
) -> None:
    """dx = dy * derivative(a, b), summed along each row if dx has one column."""
    for i in thread_range(part, len(dy)):
        total = 0.0
        for j in lanes(dy.shape[1]):
            term = dy[i, j] * derivative(constants, _operand(a, i, j), _operand(b, i, j))
            if dx.shape[1] == 1:
                total += where(lane_mask(j), term, 0.0)
            else:
                store_or_add(dx, i, j, term, add)
        if dx.shape[1] == 1:
            dx[i, 0] = lane_sum(total) + (dx[i, 0] if add else 0)


# The same for contiguous arrays, flattened so that narrow rows fill vectors. An operand of one
# element is broadcast.


@inline
def _flat_operand(x: Array, j: Lanes) -> Real:
    return x[0] if len(x) == 1 else x[j]


@kernel
def flat_unary(part: Part, formula: Formula, constants: Constants, y: Out, x: Array) -> None:
    start, stop = thread_bounds(part, len(y), CACHE_LINE)
    for j in lanes(stop - start):
        y[j + start] = formula(constants, _flat_operand(x, j + start))


@kernel
def flat_unary_gradient(
    part: Part, formula: Formula, constants: Constants, dx: Out, add: bool, dy: Array, saved: Array
) -> None:
    start, stop = thread_bounds(part, len(dx), CACHE_LINE)
    for j in lanes(stop - start):
        at = j + start
        term = formula(constants, _flat_operand(dy, at), _flat_operand(saved, at))
        dx[at] = dx[at] + term if add else term


@kernel
def flat_binary(
    part: Part, formula: Formula, constants: Constants, y: Out, a: Array, b: Array
) -> None:
    start, stop = thread_bounds(part, len(y), CACHE_LINE)
    for j in lanes(stop - start):
        y[j + start] = formula(constants, _flat_operand(a, j + start), _flat_operand(b, j + start))


@kernel
def flat_binary_gradient(
    part: Part,
    derivative: Formula,
    constants: Constants,
    dx: Out,
    add: bool,
    dy: Array,
    a: Array,
    b: Array,
) -> None:
    start, stop = thread_bounds(part, len(dx), CACHE_LINE)
    for j in lanes(stop - start):
        at = j + start
        term = _flat_operand(dy, at) * derivative(
            constants, _flat_operand(a, at), _flat_operand(b, at)
        )
        dx[at] = dx[at] + term if add else term


@kernel
def row_sums(part: Part, y: Out, add: bool, x: Array) -> None:
    for i in thread_range(part, len(x)):
        total = 0.0
        for j in lanes(x.shape[1]):
            total += x[i, j]
        y[i, 0] = lane_sum(total) + (y[i, 0] if add else 0)


ROW_BLOCK = 64


@kernel
def column_sums(part: Part, y: Out, add: bool, x: Array) -> None:
    """y[0] = the sum of the rows of x. Row blocks keep reads sequential and rounding small."""
    start, stop = thread_bounds(part, x.shape[1], CACHE_LINE)
    # The hardware prefetcher cannot follow many rows at once if each is on its own page.
    height = ROW_BLOCK if x.shape[1] <= 256 else ROW_BLOCK // 4
    for row_block in range(max(1, (len(x) + height - 1) // height)):
        rows = x[row_block * height : (row_block + 1) * height, start:stop]
        for j in blocks(stop - start, WIDE):
            total = 0.0
            for i in range(len(rows)):
                total += rows[i, j]
            store_or_add(y, 0, j + start, total, add or row_block > 0)


@kernel
def column_sums_split_k(part: Part, y: Out, partial: Out, add: bool, x: Array) -> None:
    """y + partial = the sum of the rows of x, each over half of them."""
    splits, subpart = assign_splits(part, 2)
    for split in splits:
        first, stop = thread_bounds(Part(split, 2), len(x), 1)
        column_sums(subpart, partial if split else y, add and split == 0, x[first:stop])


@kernel
def accumulate(sums: Out, x: Array) -> None:
    """Add each column of x to its float64 accumulator, or all columns to the only one."""
    if len(sums) > 1:
        for i in range(len(x)):
            for j in range(x.shape[1]):
                sums[j] += x[i, j]
        return
    total = 0.0
    if x.shape[1] == 1:
        for i in range(len(x)):
            total += x[i, 0]
    else:
        lane_totals = 0.0
        for i in range(len(x)):
            for at in lanes(x.shape[1]):
                lane_totals += cast_like(x[i, at], sums[0])
        total = lane_sum(lane_totals)
    sums[0] += total


class DropoutMask(NamedTuple):
    rate: float
    scale: float
    height: int
    """The mask is drawn as if each row were a transposed matrix of this height."""
    seed: int


@kernel
def dropout(
    part: Part,
    y: Out,
    add: bool,
    x: Array,
    mask: DropoutMask,
    step: Array,
    window: Array,
    row_keys: Array,
    column_keys: Array,
) -> None:
    """y = x * scale where the mask keeps it, and else 0. The backward pass redraws the mask."""
    threshold, width = int(mask.rate * 2.0**32 - 2.0**31), y.shape[1] // mask.height
    for i in thread_range(part, len(y)):
        key = stream_key(mask.seed, step[0], window[0] + i if row_keys is None else row_keys[i, 0])
        for line in range(mask.height):
            for j in lanes(width):
                columns = (
                    lane_indices(j) * mask.height + line
                    if column_keys is None
                    else column_keys[0, j]
                )
                dropped = random_bits(key, columns) < threshold
                at = j + line * width
                store_or_add(y, i, at, where(dropped, 0.0, x[i, at] * mask.scale), add)
