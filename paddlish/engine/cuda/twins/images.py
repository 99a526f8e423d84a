"""Transposes, windows and batch normalisation."""

from typing import Any

import numpy as np

from paddlish.engine.cuda.recorder import Recorder, Walk
from paddlish.engine.cuda.twins.registry import keep, twin
from paddlish.engine.memory import Extent, View, words
from paddlish.kernels.cpu import batch_norm, gathering, moves, windows
from paddlish.kernels.cuda import images
from paddlish.kernels.cuda.sums import sum_pieces

NARROW = 8
"""Windows with fewer channels get a thread each, and not a warp."""
NORM_PIECES = 1024


def _by_channels(table: View) -> Walk:
    return Walk(per_row=table.width)


keep(images.pick, "y", Walk.by_numbers)
keep(images.multiply_each, "c", Walk.by_numbers)
keep(batch_norm.moments, "statistics", _by_channels)
keep(batch_norm.recall_moments, "statistics", _by_channels)
keep(batch_norm.blend, "moving", _by_channels)
keep(batch_norm.forward_factors, "factors", _by_channels)
keep(batch_norm.backward_factors, "scale", _by_channels)


@twin(batch_norm.sum_pieces)
def _(r: Recorder, sums: View, a: View, b: View) -> None:
    """The last row of either table is a count, and no piece."""
    fine, count = r.scratch(Extent(NORM_PIECES + 1), sums.width, np.float64), sums.window[1] - 1
    r.launch(Walk(fine.window), batch_norm.sum_pieces, fine, a, b)
    coarse = sums.over(words(0, count))
    r.launch(Walk.by_columns(coarse), sum_pieces, coarse, False, fine.over(words(0, NORM_PIECES)))
    last, counted = sums.over(words(count, 1)), fine.over(words(NORM_PIECES, 1))
    r.copy(last.columns(0, 1), counted.columns(0, 1))


@twin(gathering.transpose)
def _(r: Recorder, y: View, x: View) -> None:
    r.launch(Walk.by_numbers(y), images.transpose, y, x)


@twin(windows.transpose_each)
def _(r: Recorder, y: View, x: View, height: int) -> None:
    r.launch(Walk.by_numbers(y), images.transpose_each, y, x, height)


@twin(moves.move)
def _(
    r: Recorder, y: View, add: bool, x: View, in_y: Any, in_x: Any, turns: moves.Turns, block: Any
) -> None:
    r.launch_original(Walk(y.window, turns.bands, alone=turns.length < NARROW))


def _by_cells(view: View, cells: int, depth: int) -> Walk:
    return Walk(view.window, cells, 0 if depth < NARROW else depth, alone=depth < NARROW)


@twin(windows.window_sum)
def _(
    r: Recorder, y: View, x: View, weight_of: Any, table: Any, bias: View, windows: Any, block: Any
) -> None:
    r.launch_original(_by_cells(y, int(windows.down.spans.window[1]), windows.depth))


@twin(windows.window_max)
def _(r: Recorder, y: View, winners: View, x: View, windows: Any, block: Any) -> None:
    r.launch_original(_by_cells(y, int(windows.down.spans.window[1]), windows.depth))


def _readers(down: windows.Axis, across: windows.Axis, cell_count: int) -> images.Readers:
    def entries(axis: windows.Axis) -> tuple[Any, Any]:
        lengths = np.diff(axis.spans.array()).ravel()
        positions = np.repeat(np.arange(len(lengths)), lengths)
        return positions, axis.cells.array().ravel()

    (tops, down_cells), (lefts, cells) = entries(down), entries(across)
    read = np.add.outer(down_cells, cells).ravel()
    a, b = np.divmod(np.argsort(read, kind="stable"), max(len(cells), 1))
    starts = np.append(0, np.bincount(read, minlength=cell_count).cumsum())
    places = tops[a] * across.spans.window[1] + lefts[b]
    tables = starts.astype(np.int32), places.astype(np.int32)
    for table in tables:
        table.flags.writeable = False
    return images.Readers(*map(View.of, tables))


@twin(windows.window_max_gradient)
def _(
    r: Recorder, dx: View, add: bool, dy: View, winners: Any, line: int, windows: Any, block: Any
) -> None:
    cell_count = dx.width // windows.depth
    readers = _readers(windows.down, windows.across, cell_count)
    arguments = dx, add, dy, winners, readers, windows.depth
    r.launch(_by_cells(dx, cell_count, windows.depth), images.collect_windows, *arguments)
