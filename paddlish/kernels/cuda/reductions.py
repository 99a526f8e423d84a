"""Long sums and maxima in two rounds, so that no warp walks far. Their order is fixed."""

import math

from paddlish.jit.language import Array, Part, as_matrix, convert, kernel, lanes, share
from paddlish.kernels.cpu.elementwise import put
from paddlish.kernels.cpu.gather_scatter import pooling_scale, row_at, weighted
from paddlish.kernels.cpu.ragged import span_length
from paddlish.kernels.cpu.sequence import crf
from paddlish.kernels.cuda.walking import each
from paddlish.runtime.control_flow import set_height

MOST_PIECES = 256
CHUNK = 16
"""The entries of a span that one warp takes."""


@kernel
def count_pieces(pieces: Array, rows: Array) -> None:
    """Both are windows. A square root makes the two rounds equally long."""
    pieces[1] = min(MOST_PIECES, int(math.sqrt(rows[1])) + 1)


@kernel
def limit_pieces(pieces: Array, rows: Array, most: int) -> None:
    pieces[1] = max(1, min(most, rows[1]))


@kernel
def sum_pieces(part: Part, sums: Array, add: bool, x: Array) -> None:
    """Each row of `sums` gets the sum of its own share of the rows of x."""
    for piece in share(part, len(sums)):
        for j in lanes(x.shape[1]):
            total = 0.0
            for i in share(Part(piece, len(sums)), len(x)):
                total += convert(x[i, j], sums[piece, j])
            put(sums, piece, j, total, add)


@kernel
def are_short(spans: Array) -> int:
    for i in range(len(spans)):
        if span_length(spans, i) > 2 * CHUNK:
            return 0
    return 1


@kernel
def count_chunks(extent: Array, spans: Array) -> int:
    count = 0
    for i in range(len(spans)):
        count += (span_length(spans, i) + CHUNK - 1) // CHUNK
    return set_height(extent, count)


@kernel
def cut_spans(
    chunks: Array, owners: Array, scales: Array, outer: Array, spans: Array, power: float
) -> None:
    """Cut spans into `chunks`, each with its span's number and scale. `outer` spans the chunks."""
    count = 0
    for i in range(len(spans)):
        outer[i, 0] = count
        for first in range(spans[i, 0], spans[i, 1], CHUNK):
            chunks[count, 0], chunks[count, 1] = first, min(first + CHUNK, spans[i, 1])
            owners[count, 0], scales[count, 0] = i, pooling_scale(span_length(spans, i), power)
            count += 1
        outer[i, 1] = count


@kernel
def spread_chunks(
    part: Part, dx: Array, dy: Array, chunks: Array, owners: Array, scales: Array, weights: Array
) -> None:
    """The gradient of a bag that has no index."""
    for chunk in share(part, len(chunks)):
        for j in lanes(dx.shape[1]):
            gradient = dy[owners[chunk, 0], j] * scales[chunk, 0]
            for t in range(chunks[chunk, 0], chunks[chunk, 1]):
                dx[t, j] += weighted(gradient, weights, t)


@kernel
def follow_winners(part: Part, winners: Array, inner: Array) -> None:
    """From the winning chunk to its own winner."""
    width = winners.shape[1]
    for at in each(part, len(winners) * width):
        i, j = at // width, at % width
        if winners[i, j] >= 0:
            winners[i, j] = inner[winners[i, j], j]


@kernel
def add_to_winners(part: Part, dx: Array, dy: Array, winners: Array, index: Array) -> None:
    """Through an index two spans can have the same winner, so a thread then takes a column."""
    width, pieces = dy.shape[1], len(dy) if index is None else 1
    for at in each(part, pieces * width):
        j = at % width
        for i in share(Part(at // width, pieces), len(dy)):
            row = row_at(index, winners[i, j], 0) if winners[i, j] >= 0 else -1
            if row >= 0:
                dx[row, j] += dy[i, j]


@kernel
def crf_pieces(
    part: Part,
    dws: Array,
    own_flows: Array,
    flows: Array,
    beliefs: Array,
    dy: Array,
    spans: Array,
    label: Array,
    chain: crf.Chain,
    trail: crf.Trail,
) -> None:
    """Each row of `dws` gets the gradient from its own share of the sequences."""
    tags, width = flows.shape
    for unit in share(part, len(dws) * tags):
        piece, tag = unit // tags, unit % tags
        mine, taken = (
            as_matrix(own_flows[piece], tags, width),
            share(Part(piece, len(dws)), len(dy)),
        )
        for j in lanes(width):
            mine[tag, j] = flows[tag, j] if piece == 0 else 0.0
        dw, first, stop = as_matrix(dws[piece], crf.MOVES + tags, tags), taken.start, taken.stop
        crf.weight_gradient(
            Part(tag, tags),
            dw,
            False,
            mine,
            beliefs,
            dy[first:stop],
            spans[first:stop],
            label,
            chain,
            trail,
        )
