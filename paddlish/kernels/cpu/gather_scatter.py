"""Kernels that read rows through an index: lookups, bags and pooling, with their gradients.

A negative entry of an index stands for a row of zeros, and an index of None for each row in turn.
Gradients add to rows that may repeat, so there each thread owns some of the rows that it adds to.
"""

import math

from paddlish.jit.language import (
    SQUARE,
    Array,
    Block,
    Lanes,
    Part,
    Real,
    blocks,
    cut,
    inline,
    kernel,
    lane_sum,
    prefetch,
    share,
    stack,
    transpose_square,
)
from paddlish.kernels.cpu.elementwise import CACHE_LINE, WIDE, put
from paddlish.kernels.cpu.split_k import take_halves

POOLING_POWERS = {"sum": 0.0, "average": 1.0, "squarerootn": 0.5}
"""A pooled sum is divided by this power of the number of rows."""
AHEAD = 24
SIFTED = Block(512)


@inline
def row_at(index: Array, t: int, k: int) -> int:
    if index is None:
        return t
    return index[t, k]  # type: ignore[no-any-return]


@inline
def weighted(x: Real, weights: Array, t: int) -> Real:
    if weights is None:
        return x
    return x * weights[t, 0]


@inline
def _fetch_ahead(dy: Array, i: int) -> None:
    """A gradient is often a few columns of one that another core wrote."""
    if i + AHEAD < len(dy):
        prefetch(dy[i + AHEAD, :CACHE_LINE])


@inline
def pooling_scale(count: int, power: float) -> float:
    if power == 0 or count == 0:
        return 1.0
    return 1 / count if power == 1 else 1 / math.sqrt(count)


@inline
def share_spans(part: Part, spans: Array) -> range:
    """This part's spans, so that all parts get about as many rows."""
    if part.total == 1 or len(spans) == 0:
        return range(len(spans))
    first = spans[0, 0]
    weight = spans[len(spans) - 1, 1] - first + len(spans)
    start = stop = 0
    for i in range(len(spans)):
        owner = (spans[i, 0] - first + i) * part.total
        start += owner < weight * part.number
        stop += owner < weight * (part.number + 1)
    return range(start, stop)


@kernel
def gather(
    part: Part, y: Array, base: Array, has_base: bool, x: Array, index: Array, block: Block
) -> None:
    """y[i] = base[i] + x[index[i, 0]], x[index[i, 1]], ... side by side."""
    width = x.shape[1]
    for i in share(part, len(y)):
        for k in range(index.shape[1]):
            row = index[i, k]
            for j in blocks(width, block):
                value = x[row, j] if row >= 0 else 0.0
                y[i, j + k * width] = base[i, j + k * width] + value if has_base else value


@kernel
def gather_ids(part: Part, y: Array, x: Array, index: Array, missing: int) -> None:
    width = x.shape[1]
    for k in range(index.shape[1]):
        for j in range(width):
            for i in share(part, len(y)):
                y[i, k * width + j] = x[index[i, k], j] if index[i, k] >= 0 else missing


@kernel
def scatter(part: Part, dx: Array, dy: Array, index: Array, distinct: bool, block: Block) -> None:
    """The gradient of `gather`. If no row is named twice, threads can share out those of dy."""
    width = dx.shape[1]
    low, high = cut(Part(0, 1) if distinct else part, len(dx), 1)
    for i in share(part if distinct else Part(0, 1), len(dy)):
        _fetch_ahead(dy, i)
        for k in range(index.shape[1]):
            row = index[i, k]
            if low <= row < high:
                for j in blocks(width, block):
                    dx[row, j] += dy[i, j + k * width]


@inline
def _are_four_rows(index: Array, t: int) -> bool:
    """Narrow rows take less time than the loop around them, unless it takes several at once."""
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
    y: Array,
    x: Array,
    spans: Array,
    index: Array,
    weights: Array,
    power: float,
    block: Block,
) -> None:
    """y[i] = the sum over span i of weights[t] * x[index[t]], divided by its length to `power`."""
    is_narrow = y.shape[1] <= CACHE_LINE  # The order of a sum must not follow the cut below.
    if len(spans) < part.total:  # Then threads share the columns.
        left, right = cut(part, y.shape[1], CACHE_LINE)
        part, y, x = Part(0, 1), y[:, left:right], x[:, left:right]
    for i in share_spans(part, spans):
        first, stop = spans[i, 0], spans[i, 1]
        for j in blocks(y.shape[1], block):
            total, t = 0.0, first
            while is_narrow and t + 4 <= stop and _are_four_rows(index, t):
                total += _pair(x, j, index, weights, t) + _pair(x, j, index, weights, t + 2)
                t += 4
            for last in range(t, stop):
                if row_at(index, last, 0) >= 0:
                    total += _entry(x, j, index, weights, last)
            y[i, j] = total * pooling_scale(stop - first, power)


@inline
def _sift(mine: Array, index: Array, first: int, count: int, low: int, high: int) -> int:
    """List the entries that name rows from `low` to `high`, with no branch to mispredict."""
    kept = 0
    for t in range(first, first + count):
        row = row_at(index, t, 0)
        mine[kept] = t
        kept += (low <= row) & (row < high)
    return kept


@kernel
def bag_halves(
    part: Part,
    y: Array,
    rest: Array,
    x: Array,
    spans: Array,
    index: Array,
    weights: Array,
    power: float,
    block: Block,
) -> None:
    """`bag` as y + rest, each from half of x. Threads then read just the rows that they wrote."""
    own, member = take_halves(part, 2)
    mine = stack(spans, SIFTED)
    for half in own:
        out = rest if half else y
        low, high = cut(Part(half, 2), len(x), 1)
        for i in share_spans(member, spans):
            first, stop = spans[i, 0], spans[i, 1]
            for chunk in range(max(1, (stop - first + len(mine) - 1) // len(mine))):
                at = first + chunk * len(mine)
                kept = _sift(mine, index, at, min(stop - at, len(mine)), low, high)
                for j in blocks(y.shape[1], block):
                    total = 0.0
                    for n in range(kept):
                        total += _entry(x, j, index, weights, mine[n])
                    put(out, i, j, total * pooling_scale(stop - first, power), chunk > 0)


@inline
def _add_entry(dx: Array, j: Lanes, gradient: Real, index: Array, weights: Array, t: int) -> None:
    row = row_at(index, t, 0)
    if row >= 0:
        dx[row, j] += weighted(gradient, weights, t)


@kernel
def bag_gradient(
    part: Part,
    dx: Array,
    dy: Array,
    spans: Array,
    index: Array,
    weights: Array,
    power: float,
    block: Block,
) -> None:
    low, high = cut(part, len(dx), 1)
    is_sifted = part.total > (len(spans) if index is None else 1)
    mine = stack(spans, SIFTED)
    for i in share_spans(Part(0, 1) if is_sifted else part, spans):
        _fetch_ahead(dy, i)
        first, stop = spans[i, 0], spans[i, 1]
        scale = pooling_scale(stop - first, power)
        while first < stop:
            count = min(stop - first, len(mine))
            kept = _sift(mine, index, first, count, low, high) if is_sifted else 0
            for j in blocks(dx.shape[1], block):
                gradient = dy[i, j] * scale
                for n in range(kept):
                    _add_entry(dx, j, gradient, index, weights, mine[n])
                t, end = first, first if is_sifted else first + count
                while dx.shape[1] <= CACHE_LINE and t + 4 <= end and _are_four_rows(index, t):
                    for n in range(4):
                        dx[row_at(index, t + n, 0), j] += weighted(gradient, weights, t + n)
                    t += 4
                for last in range(t, end):
                    _add_entry(dx, j, gradient, index, weights, last)
            first += count


@kernel
def bag_weight_gradient(
    part: Part, dweights: Array, dy: Array, x: Array, spans: Array, index: Array, power: float
) -> None:
    for i in share_spans(part, spans):
        scale = pooling_scale(spans[i, 1] - spans[i, 0], power)
        for t in range(spans[i, 0], spans[i, 1]):
            row = row_at(index, t, 0)
            if row >= 0:
                total = 0.0
                for j in blocks(x.shape[1], WIDE):
                    total += dy[i, j] * x[row, j]
                dweights[t, 0] += lane_sum(total) * scale


@kernel
def bag_scale(
    part: Part, scale: Array, spans: Array, ids: Array, weights: Array, root: bool
) -> None:
    for i in share(part, len(spans)):
        total = 0.0
        for t in range(spans[i, 0], spans[i, 1]):
            weight = weighted(1.0, weights, t) if ids[t, 0] >= 0 else 0.0
            total += weight * weight if root else weight
        scale[i, 0] = 1 / (math.sqrt(total) if root else total) if total else 0


@kernel
def transpose(part: Part, y: Array, x: Array) -> None:
    rows, columns = y.shape
    start, stop = cut(part, rows, SQUARE)
    if columns < min(stop - start, SQUARE):
        for j in range(columns):
            for i in range(start, stop):
                y[i, j] = x[j, i]
        return
    if stop - start < SQUARE:
        for i in range(start, stop):
            for j in range(columns):
                y[i, j] = x[j, i]
        return
    # The last squares overlap those before them.
    for down in range((stop - start + SQUARE - 1) // SQUARE):
        i = min(start + down * SQUARE, stop - SQUARE)
        for across in range((columns + SQUARE - 1) // SQUARE):
            j = min(across * SQUARE, columns - SQUARE)
            transpose_square(y[i:, j:], x[j:, i:])


@kernel
def recall(
    part: Part, y: Array, source: Array, previous: Array, boot: Array, starter: Array, fill: int
) -> None:
    """y[i] = source[previous[i]] or, at a first step, boot[starter[i]] or else `fill`."""
    for i in share(part, len(y)):
        row = previous[i, 0]
        for j in blocks(y.shape[1], WIDE):
            if row >= 0:
                y[i, j] = source[row, j]
            elif boot is not None:
                y[i, j] = boot[starter[i, 0], j]
            else:
                y[i, j] = fill


@kernel
def carry_in(previous: Array, own: Array, kept_count: Array) -> None:
    """Index the rows that an earlier batch left, and the others."""
    for i in range(len(previous)):
        previous[i, 0] = i if i < kept_count[0] else -1
        own[i, 0] = -1 if i < kept_count[0] else i


@kernel
def carry_out(kept_count: Array, kept: Array) -> None:
    kept_count[0] = max(kept_count[0], len(kept))
