"""Two-pass reductions: partial sums or maxima in parallel, and then a reduction of the partials.

No warp loops for long, and the order is fixed, so results are deterministic.
"""

import math

from paddlish.jit.language import (
    Array,
    Control,
    Height,
    Out,
    Part,
    as_matrix,
    cast_like,
    inline,
    kernel,
    lanes,
    thread_range,
)
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.kernels.cpu.embedding_bag import pooling_scale, weighted
from paddlish.kernels.cpu.extents import set_height
from paddlish.kernels.cpu.gather_scatter import row_at
from paddlish.kernels.cpu.ragged import span_length
from paddlish.kernels.cpu.sequence import crf

MAX_PARTIALS = 256
TILE = 16
"""The most rows of a span that one warp reduces."""


@inline
def grid_stride(part: Part, count: int) -> range:
    """A grid-stride loop: adjacent threads take adjacent items, so their accesses coalesce."""
    return range(part.number, count, part.total)


@kernel
def zero_counters(counters: Control) -> None:
    for at in range(len(counters)):
        counters[at] = 0


@kernel
def count_partials(partials: Control, rows: Array) -> None:
    """Both arguments are row windows. About sqrt(rows) partials make the passes equally long."""
    partials[1] = min(MAX_PARTIALS, int(math.sqrt(rows[1])) + 1)


@kernel
def limit_partials(partials: Control, rows: Array, limit: int) -> None:
    partials[1] = max(1, min(limit, rows[1]))


@kernel
def partial_sums(part: Part, sums: Out, add: bool, x: Array) -> None:
    """sums[p] (+)= the sum of the p-th of len(sums) equal ranges of the rows of x."""
    for partial in thread_range(part, len(sums)):
        for j in lanes(x.shape[1]):
            total = 0.0
            for i in thread_range(Part(partial, len(sums)), len(x)):
                total += cast_like(x[i, j], sums[partial, j])
            store_or_add(sums, partial, j, total, add)


@kernel
def spans_are_short(spans: Array) -> int:
    for i in range(len(spans)):
        if span_length(spans, i) > 2 * TILE:
            return 0
    return 1


@kernel
def count_tiles(extent: Height, spans: Array) -> int:
    count = 0
    for i in range(len(spans)):
        count += (span_length(spans, i) + TILE - 1) // TILE
    return set_height(extent, count)


@kernel
def tile_spans(
    tiles: Out, segment_ids: Out, scales: Out, outer: Out, spans: Array, power: float
) -> None:
    """Split spans into `tiles`, each with its span's id and scale. `outer` is each span's tiles."""
    count = 0
    for i in range(len(spans)):
        outer[i, 0] = count
        for first in range(spans[i, 0], spans[i, 1], TILE):
            tiles[count, 0], tiles[count, 1] = first, min(first + TILE, spans[i, 1])
            segment_ids[count, 0], scales[count, 0] = i, pooling_scale(span_length(spans, i), power)
            count += 1
        outer[i, 1] = count


@kernel
def segment_sum_gradient(
    part: Part, dx: Out, dy: Array, tiles: Array, segment_ids: Array, scales: Array, weights: Array
) -> None:
    """dx[t] += dy[i] * scale * weights[t], for each row t of span i: a bag with no index."""
    for tile in thread_range(part, len(tiles)):
        for j in lanes(dx.shape[1]):
            gradient = dy[segment_ids[tile, 0], j] * scales[tile, 0]
            for t in range(tiles[tile, 0], tiles[tile, 1]):
                dx[t, j] += weighted(gradient, weights, t)


@kernel
def resolve_argmax(part: Part, argmax: Out, inner: Array) -> None:
    """argmax[i, j] = inner[argmax[i, j], j]: from the best tile to the best row within it."""
    width = argmax.shape[1]
    for at in grid_stride(part, len(argmax) * width):
        i, j = at // width, at % width
        if argmax[i, j] >= 0:
            argmax[i, j] = inner[argmax[i, j], j]


@kernel
def scatter_to_argmax(part: Part, dx: Out, dy: Array, argmax: Array, index: Array) -> None:
    """dx[index[argmax[i, j]], j] += dy[i, j].

    With an index, two spans can hit the same row, so one thread then takes an entire column.
    """
    width, splits = dy.shape[1], len(dy) if index is None else 1
    for at in grid_stride(part, splits * width):
        j = at % width
        for i in thread_range(Part(at // width, splits), len(dy)):
            row = row_at(index, argmax[i, j], 0) if argmax[i, j] >= 0 else -1
            if row >= 0:
                dx[row, j] += dy[i, j]


@kernel
def crf_partial_gradients(
    part: Part,
    dws: Out,
    partial_counts: Out,
    counts: Array,
    marginals: Array,
    dy: Array,
    spans: Array,
    label: Array,
    params: crf.CrfParameters,
    state: crf.ForwardState,
) -> None:
    """dws[p] = the CRF's weight gradient over the p-th of len(dws) ranges of sequences."""
    tags, width = counts.shape
    for item in thread_range(part, len(dws) * tags):
        partial, tag = item // tags, item % tags
        own_counts = as_matrix(partial_counts[partial], tags, width)
        sequences = thread_range(Part(partial, len(dws)), len(dy))
        for j in lanes(width):
            own_counts[tag, j] = counts[tag, j] if partial == 0 else 0.0
        dw = as_matrix(dws[partial], crf.TRANSITIONS + tags, tags)
        first, stop = sequences.start, sequences.stop
        crf.weight_gradient(
            Part(tag, tags),
            dw,
            False,
            own_counts,
            marginals,
            dy[first:stop],
            spans[first:stop],
            label,
            params,
            state,
        )
