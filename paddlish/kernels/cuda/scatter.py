"""Deterministic scatter-add, by a sort and a segmented reduction in place of atomics.

The host sorts the entries by target row, and splits each row's entries into tiles. A warp sums a
tile. A row with several tiles needs a second pass.

With `spans`, entry t of span i adds row i to row index[t]. Without, entry k of row i adds the k-th
slice of that row to row index[i, k].
"""

from paddlish.jit.language import (
    Array,
    Control,
    Height,
    Lanes,
    Out,
    Part,
    Real,
    Shape,
    inline,
    kernel,
    lanes,
    thread_range,
)
from paddlish.kernels.cpu.embedding_bag import pooling_scale, weighted
from paddlish.kernels.cpu.extents import set_height
from paddlish.kernels.cpu.ragged import span_length

TILE = 32
# A tile's range of entries, and its target: a row of dx, or else -1 - a row of the partial sums.
FIRST, STOP, TARGET, TILE_WORDS = range(4)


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
def count_entries(extent: Height, index: Shape, spans: Array) -> int:
    count = 0
    for i in range(_sources(index, spans)):
        first, stop = _entries(index, spans, i)
        count += stop - first
    return set_height(extent, count)


@inline
def _append(tiles: Array, window: Array, first: int, stop: int, target: int) -> None:
    tile = tiles[window[1]]
    tile[FIRST], tile[STOP], tile[TARGET] = first, stop, target
    window[1] += 1


@kernel
def sort(
    entries: Out,
    tiles: Out,
    tile_window: Control,
    second_pass: Out,
    second_pass_window: Control,
    partial_window: Control,
    offsets: Out,
    index: Array,
    spans: Array,
) -> None:
    """Counting sort. `second_pass` gets that pass's tiles. `offsets` has an entry per row of dx."""
    for row in range(len(offsets)):
        offsets[row] = 0
    for i in range(_sources(index, spans)):
        first, stop = _entries(index, spans, i)
        for t in range(first, stop):
            row = _target(index, spans, i, t)
            if row >= 0:
                offsets[row] += 1

    tile_window[1] = second_pass_window[1] = partial_window[1] = total = 0
    for row in range(len(offsets)):
        end = total + offsets[row]
        if end - total > TILE:
            before = partial_window[1]
            for first in range(total, end, TILE):
                partial_window[1] += 1
                _append(tiles, tile_window, first, min(first + TILE, end), -partial_window[1])
            _append(second_pass, second_pass_window, before, partial_window[1], row)
        elif end > total:
            _append(tiles, tile_window, total, end, row)
        offsets[row], total = total, end

    for i in range(_sources(index, spans)):
        first, stop = _entries(index, spans, i)
        for t in range(first, stop):
            row = _target(index, spans, i, t)
            if row >= 0:
                at = offsets[row]
                entries[at, 0], entries[at, 1], offsets[row] = i, t, at + 1


@kernel
def span_scales(scales: Out, spans: Array, power: float) -> None:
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
def add_tiles(
    part: Part,
    dx: Out,
    partial: Out,
    dy: Array,
    tiles: Array,
    entries: Array,
    scales: Array,
    weights: Array,
) -> None:
    """dx[target] += each tile's sum. The second pass has no `entries`, and dy is the partials."""
    for tile in thread_range(part, len(tiles)):
        target = tiles[tile, TARGET]
        for j in lanes(dx.shape[1]):
            total = 0.0
            for at in range(tiles[tile, FIRST], tiles[tile, STOP]):
                total += _term(dy, entries, scales, weights, at, j, dx.shape[1])
            if target >= 0:
                dx[target, j] += total
            else:
                partial[-1 - target, j] = total
