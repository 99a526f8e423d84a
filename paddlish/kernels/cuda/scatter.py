"""Add rows to those that an index names, with no atomics, so that every run gives the same bytes.

The host sorts the entries by the row that they add to, and cuts each row's entries into chunks. A
warp sums a chunk. A row with several chunks takes a second round.

With `spans`, entry t of span i adds row i to row index[t]. Without, entry k of row i adds the k-th
piece of that row to row index[i, k].
"""

from paddlish.jit.language import Array, Lanes, Part, Real, inline, kernel, lanes, share
from paddlish.kernels.cpu.gather_scatter import pooling_scale, weighted
from paddlish.kernels.cpu.ragged import span_length
from paddlish.runtime.control_flow import set_height

CHUNK = 32
# A chunk's entries, and the row that it adds to; or else -1 - its row among the partial sums.
FIRST, STOP, TARGET, CHUNK_WORDS = range(4)


@inline
def _sources(index: Array, spans: Array) -> int:
    if spans is None:
        return len(index)
    return len(spans)


@inline
def _entries(index: Array, spans: Array, i: int) -> tuple[int, int]:
    if spans is None:
        return 0, index.shape[1]
    return spans[i, 0], spans[i, 1]


@inline
def _target(index: Array, spans: Array, i: int, t: int) -> int:
    if spans is None:
        return index[i, t]  # type: ignore[no-any-return]
    return index[t, 0]  # type: ignore[no-any-return]


@kernel
def count_entries(extent: Array, index: Array, spans: Array) -> int:
    count = 0
    for i in range(_sources(index, spans)):
        first, stop = _entries(index, spans, i)
        count += stop - first
    return set_height(extent, count)


@inline
def _append(chunks: Array, window: Array, first: int, stop: int, target: int) -> None:
    chunk = chunks[window[1]]
    chunk[FIRST], chunk[STOP], chunk[TARGET] = first, stop, target
    window[1] += 1


@kernel
def sort(
    entries: Array,
    chunks: Array,
    chunk_window: Array,
    later: Array,
    later_window: Array,
    partial_window: Array,
    places: Array,
    index: Array,
    spans: Array,
) -> None:
    """`later` gets the chunks of the second round. `places` has a cell for each row added to."""
    for row in range(len(places)):
        places[row] = 0
    for i in range(_sources(index, spans)):
        first, stop = _entries(index, spans, i)
        for t in range(first, stop):
            row = _target(index, spans, i, t)
            if row >= 0:
                places[row] += 1

    chunk_window[1] = later_window[1] = partial_window[1] = total = 0
    for row in range(len(places)):
        end = total + places[row]
        if end - total > CHUNK:
            before = partial_window[1]
            for first in range(total, end, CHUNK):
                partial_window[1] += 1
                _append(chunks, chunk_window, first, min(first + CHUNK, end), -partial_window[1])
            _append(later, later_window, before, partial_window[1], row)
        elif end > total:
            _append(chunks, chunk_window, total, end, row)
        places[row], total = total, end

    for i in range(_sources(index, spans)):
        first, stop = _entries(index, spans, i)
        for t in range(first, stop):
            row = _target(index, spans, i, t)
            if row >= 0:
                at = places[row]
                entries[at, 0], entries[at, 1], places[row] = i, t, at + 1


@kernel
def span_scales(scales: Array, spans: Array, power: float) -> None:
    for i in range(len(spans)):
        scales[i, 0] = pooling_scale(span_length(spans, i), power)


@inline
def _term(
    dy: Array, entries: Array, scales: Array, weights: Array, at: int, j: Lanes, width: int
) -> Real:
    if entries is None:
        return dy[at, j]
    i, t = entries[at, 0], entries[at, 1]
    if scales is None:
        return dy[i, j + t * width]
    return weighted(dy[i, j] * scales[i, 0], weights, t)


@kernel
def add_chunks(
    part: Part,
    dx: Array,
    partial: Array,
    dy: Array,
    chunks: Array,
    entries: Array,
    scales: Array,
    weights: Array,
) -> None:
    """In the second round there are no `entries`, and dy is the partial sums."""
    for chunk in share(part, len(chunks)):
        target = chunks[chunk, TARGET]
        for j in lanes(dx.shape[1]):
            total = 0.0
            for at in range(chunks[chunk, FIRST], chunks[chunk, STOP]):
                total += _term(dy, entries, scales, weights, at, j, dx.shape[1])
            if target >= 0:
                dx[target, j] += total
            else:
                partial[-1 - target, j] = total
