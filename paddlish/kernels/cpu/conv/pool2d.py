"""Sums and maxima over fixed windows of a row's cells, a vector of channels at a time."""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    Block,
    Formula,
    Lanes,
    Part,
    Real,
    as_matrix,
    blocks,
    cut,
    inline,
    kernel,
    share,
    spread,
    where,
)
from paddlish.kernels.cpu.elementwise import WIDE
from paddlish.kernels.cpu.gather_scatter import transpose
from paddlish.kernels.cpu.split_k import take_halves


class Axis(NamedTuple):
    spans: Array
    """For each output position, its entries in the other two."""
    cells: Array
    weights: Array
    shifts: Array
    """If the next position has the same weights on cells that lie so much further, and else 0."""


class Windows(NamedTuple):
    down: Axis
    across: Axis
    depth: int


@inline
def _entries(axis: Axis, position: int) -> range:
    return range(axis.spans[position, 0], axis.spans[position, 1])


@inline
def weighted(table: Array, a: Real, b: Real, j: Lanes, depth: int) -> Real:
    return a * b


@inline
def looked_up(table: Array, a: int, b: int, j: Lanes, depth: int) -> Real:
    return table[0, j + (a + b) * depth]


@inline
def _clear(row: Array) -> None:
    for j in blocks(len(row), WIDE):
        row[j] = 0.0


@kernel
def transpose_each(part: Part, y: Array, x: Array, height: int) -> None:
    width = x.shape[1] // height
    rows, member = take_halves(part, len(y))
    for i in rows:
        transpose(member, as_matrix(y[i], width, height), as_matrix(x[i], height, width))


@kernel
def window_sum(
    part: Part,
    y: Array,
    x: Array,
    weight_of: Formula,
    table: Array,
    bias: Array,
    windows: Windows,
    block: Block,
) -> None:
    """Two windows that are alike share their weights, and do not wait on each other's sums."""
    down, across, depth = windows
    height, width = len(down.spans), len(across.spans)
    for line in share(part, len(y) * height):
        i, top = line // height, line % height
        left = 0
        while left < width:
            shift = across.shifts[left] * depth
            for j in blocks(depth, block):
                total = following = bias[0, j]
                for a in _entries(down, top):
                    for b in _entries(across, left):
                        at = j + (down.cells[a] + across.cells[b]) * depth
                        weight = weight_of(table, down.weights[a], across.weights[b], j, depth)
                        total += weight * x[i, at]
                        if shift:
                            following += weight * x[i, at + shift]
                y[i, j + (top * width + left) * depth] = total
                if shift:
                    y[i, j + (top * width + left + 1) * depth] = following
            left += 2 if shift else 1


@kernel
def window_max(
    part: Part, y: Array, winners: Array, x: Array, windows: Windows, block: Block
) -> None:
    """A winner is the number of a cell, or -1 in an empty window. A NaN always wins."""
    down, across, depth = windows
    height, width = len(down.spans), len(across.spans)
    for line in share(part, len(y) * height):
        i, top = line // height, line % height
        for left in range(width):
            for j in blocks(depth, block):
                best, winner = -math.inf, -1
                for a in _entries(down, top):
                    for b in _entries(across, left):
                        cell = down.cells[a] + across.cells[b]
                        value = x[i, j + cell * depth]
                        wins = (value > best) | (value != value)
                        best = where(wins, value, best)
                        winner = where(wins, spread(cell, value), winner)
                is_empty = len(_entries(down, top)) == 0 or len(_entries(across, left)) == 0
                at = j + (top * width + left) * depth
                y[i, at] = 0.0 if is_empty else best
                winners[i, at] = winner


@inline
def if_won(dy: Array, winners: Array, i: int, at: Lanes, cell: int) -> Real:
    return where(winners[i, at] == cell, dy[i, at], 0.0)


@inline
def _entries_among(axis: Axis, position: int, low: int, high: int) -> range:
    """Those whose cells, which rise, lie from `low` to `high`."""
    first, stop = axis.spans[position, 0], axis.spans[position, 1]
    while first < stop and axis.cells[first] < low:
        first += 1
    while first < stop and axis.cells[stop - 1] >= high:
        stop -= 1
    return range(first, stop)


@kernel
def window_max_gradient(
    part: Part,
    dx: Array,
    add: bool,
    dy: Array,
    winners: Array,
    line: int,
    windows: Windows,
    block: Block,
) -> None:
    """Threads share out the lines of dx, each of `line` cells, so few rows can keep many busy."""
    down, across, depth = windows
    cells = dx.shape[1] // depth
    start, stop = cut(part, len(dx) * cells, line)
    for i in range(start // cells, (stop + cells - 1) // cells):
        low, high = max(0, start - i * cells), min(cells, stop - i * cells)
        if not add:
            _clear(dx[i, low * depth : high * depth])
        for top in range(len(down.spans)):
            own = _entries_among(down, top, low, high)
            for left in range(len(across.spans) if len(own) else 0):
                for j in blocks(depth, block):
                    at = j + (top * len(across.spans) + left) * depth
                    for a in own:
                        for b in _entries(across, left):
                            cell = down.cells[a] + across.cells[b]
                            dx[i, j + cell * depth] += if_won(dy, winners, i, at, cell)


@kernel
def table_gradient(
    part: Part, terms: Array, bands: int, dy: Array, x: Array, windows: Windows, block: Block
) -> None:
    """The gradient for the table of a `window_sum` from each band of each row, side by side."""
    down, across, depth = windows
    for item in share(part, len(dy) * bands):
        i, band = item // bands, item % bands
        dtable = as_matrix(terms[i], bands, terms.shape[1] // bands)[band]
        _clear(dtable)
        for top in share(Part(band, bands), len(down.spans)):
            left = 0
            while left < len(across.spans):
                shift = across.shifts[left] * depth
                for j in blocks(depth, block):
                    at = j + (top * len(across.spans) + left) * depth
                    slope, following = dy[i, at], dy[i, at + (depth if shift else 0)]
                    for a in _entries(down, top):
                        for b in _entries(across, left):
                            at = j + (down.cells[a] + across.cells[b]) * depth
                            to = j + (down.weights[a] + across.weights[b]) * depth
                            total = dtable[to] + slope * x[i, at]
                            dtable[to] = total + following * x[i, at + shift] if shift else total
                left += 2 if shift else 1
