"""Embedding bag: a lookup fused with the pooling of each span, and its gradients.

Indices are as in `gather_scatter`. In the backward pass each thread adds only to its own range of
rows, so it first filters the entries that fall there.
"""

import math

from paddlish.jit.language import (
    Array,
    BlockSize,
    Lanes,
    Out,
    Part,
    Real,
    blocks,
    inline,
    kernel,
    lane_sum,
    stack_array,
    thread_bounds,
    thread_range,
)
from paddlish.kernels.cpu.elementwise import CACHE_LINE, WIDE, store_or_add
from paddlish.kernels.cpu.gather_scatter import prefetch_gradient, row_at, thread_spans
from paddlish.kernels.cpu.split_k import assign_splits

POOLING_POWERS = {"sum": 0.0, "average": 1.0, "squarerootn": 0.5}
"""A pooled sum is divided by this power of the number of rows."""
FILTER_BLOCK = BlockSize(512)


@inline
def weighted(x: Real, weights: Array, t: int) -> Real:
    if weights is None:
        return x
    return x * weights[t, 0]


@inline
def pooling_scale(count: int, power: float) -> float:
    if power == 0 or count == 0:
        return 1.0
    return 1 / count if power == 1 else 1 / math.sqrt(count)


@inline
def _are_four_valid(index: Array, t: int) -> bool:
    """Whether entries t to t + 3 all name rows. Loops over narrow rows are unrolled by four."""
    pair = row_at(index, t, 0) | row_at(index, t + 1, 0)
    return pair | row_at(index, t + 2, 0) | row_at(index, t + 3, 0) >= 0


@inline
def _entry(x: Array, j: Lanes, index: Array, weights: Array, t: int) -> Real:
    return weighted(x[row_at(index, t, 0), j], weights, t)


@inline
def _pair(x: Array, j: Lanes, index: Array, weights: Array, t: int) -> Real:
    return _entry(x, j, index, weights, t) + _entry(x, j, index, weights, t + 1)


@kernel
def bag(
    part: Part,
    y: Out,
    x: Array,
    spans: Array,
    index: Array,
    weights: Array,
    power: float,
    block: BlockSize,
) -> None:
    """y[i] = the sum over span i of weights[t] * x[index[t]], divided by its length to `power`."""
    is_narrow = y.shape[1] <= CACHE_LINE  # The order of a sum must not depend on the split.
    if len(spans) < part.total:  # Then threads split the columns.
        left, right = thread_bounds(part, y.shape[1], CACHE_LINE)
        part, y, x = Part(0, 1), y[:, left:right], x[:, left:right]
    for i in thread_spans(part, spans):
        first, stop = spans[i, 0], spans[i, 1]
        for j in blocks(y.shape[1], block):
            total, t = 0.0, first
            while is_narrow and t + 4 <= stop and _are_four_valid(index, t):
                total += _pair(x, j, index, weights, t) + _pair(x, j, index, weights, t + 2)
                t += 4
            for last in range(t, stop):
                if row_at(index, last, 0) >= 0:
                    total += _entry(x, j, index, weights, last)
            y[i, j] = total * pooling_scale(stop - first, power)


@inline
def _filter_entries(
    selected: Array, index: Array, first: int, count: int, low: int, high: int
) -> int:
    """List the entries whose rows are in [low, high), with no branch to mispredict."""
    selected_count = 0
    for t in range(first, first + count):
        row = row_at(index, t, 0)
        selected[selected_count] = t
        selected_count += (low <= row) & (row < high)
    return selected_count


@kernel
def bag_split_k(
    part: Part,
    y: Out,
    partial: Out,
    x: Array,
    spans: Array,
    index: Array,
    weights: Array,
    power: float,
    block: BlockSize,
) -> None:
    """`bag` as y + partial, each from half of x, so that threads read only rows that they wrote."""
    splits, subpart = assign_splits(part, 2)
    selected = stack_array(spans, FILTER_BLOCK)
    for split in splits:
        out = partial if split else y
        low, high = thread_bounds(Part(split, 2), len(x), 1)
        for i in thread_spans(subpart, spans):
            first, stop = spans[i, 0], spans[i, 1]
            for piece in range(max(1, (stop - first + len(selected) - 1) // len(selected))):
                at = first + piece * len(selected)
                selected_count = _filter_entries(
                    selected, index, at, min(stop - at, len(selected)), low, high
                )
                for j in blocks(y.shape[1], block):
                    total = 0.0
                    for n in range(selected_count):
                        total += _entry(x, j, index, weights, selected[n])
                    store_or_add(out, i, j, total * pooling_scale(stop - first, power), piece > 0)


@inline
def _add_entry(dx: Array, j: Lanes, gradient: Real, index: Array, weights: Array, t: int) -> None:
    row = row_at(index, t, 0)
    if row >= 0:
        dx[row, j] += weighted(gradient, weights, t)


@kernel
def bag_gradient(
    part: Part,
    dx: Out,
    dy: Array,
    spans: Array,
    index: Array,
    weights: Array,
    power: float,
    block: BlockSize,
) -> None:
    """dx[index[t]] += weights[t] * dy[i] / the span's length to `power`, for each t of span i."""
    low, high = thread_bounds(part, len(dx), 1)
    is_filtered = part.total > (len(spans) if index is None else 1)
    selected = stack_array(spans, FILTER_BLOCK)
    for i in thread_spans(Part(0, 1) if is_filtered else part, spans):
        prefetch_gradient(dy, i)
        first, stop = spans[i, 0], spans[i, 1]
        scale = pooling_scale(stop - first, power)
        while first < stop:
            count = min(stop - first, len(selected))
            selected_count = (
                _filter_entries(selected, index, first, count, low, high) if is_filtered else 0
            )
            for j in blocks(dx.shape[1], block):
                gradient = dy[i, j] * scale
                for n in range(selected_count):
                    _add_entry(dx, j, gradient, index, weights, selected[n])
                t, end = first, first if is_filtered else first + count
                while dx.shape[1] <= CACHE_LINE and t + 4 <= end and _are_four_valid(index, t):
                    for n in range(4):
                        dx[row_at(index, t + n, 0), j] += weighted(gradient, weights, t + n)
                    t += 4
                for last in range(t, end):
                    _add_entry(dx, j, gradient, index, weights, last)
            first += count


@kernel
def bag_weight_gradient(
    part: Part, dweights: Out, dy: Array, x: Array, spans: Array, index: Array, power: float
) -> None:
    """dweights[t] += dy[i] . x[index[t]] / the span's length to `power`, for each t of span i."""
    for i in thread_spans(part, spans):
        scale = pooling_scale(spans[i, 1] - spans[i, 0], power)
        for t in range(spans[i, 0], spans[i, 1]):
            row = row_at(index, t, 0)
            if row >= 0:
                total = 0.0
                for j in blocks(x.shape[1], WIDE):
                    total += dy[i, j] * x[row, j]
                dweights[t, 0] += lane_sum(total) * scale


@kernel
def bag_scale(part: Part, scale: Out, spans: Array, ids: Array, weights: Array, root: bool) -> None:
    """scale[i] = 1 / the sum of span i's weights, or their L2 norm with `root`; 0 if that is 0."""
    for i in thread_range(part, len(spans)):
        total = 0.0
        for t in range(spans[i, 0], spans[i, 1]):
            weight = weighted(1.0, weights, t) if ids[t, 0] >= 0 else 0.0
            total += weight * weight if root else weight
        scale[i, 0] = 1 / (math.sqrt(total) if root else total) if total else 0
