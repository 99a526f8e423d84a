"""Transposes, windows and batch normalisation."""

from typing import Any

import numpy as np

from paddlish.kernels.cpu import batch_norm, gather_scatter, strided_copy
from paddlish.kernels.cpu.conv import pool2d
from paddlish.kernels.cuda import image
from paddlish.kernels.cuda.reductions import sum_pieces
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import keep, twin
from paddlish.runtime.cuda.recorder import Recorder, Walk

NARROW = 8
"""Windows with fewer channels get a thread each, and not a warp."""
NORM_PIECES = 1024


def _by_channels(table: View) -> Walk:
    return Walk(per_row=table.width)


keep(image.pick, "y", Walk.by_numbers)
keep(image.multiply_each, "c", Walk.by_numbers)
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


@twin(gather_scatter.transpose)
def _(r: Recorder, y: View, x: View) -> None:
    r.launch(Walk.by_numbers(y), image.transpose, y, x)


@twin(pool2d.transpose_each)
def _(r: Recorder, y: View, x: View, height: int) -> None:
    r.launch(Walk.by_numbers(y), image.transpose_each, y, x, height)


@twin(strided_copy.move)
def _(
    r: Recorder,
    y: View,
    add: bool,
    x: View,
    in_y: Any,
    in_x: Any,
    turns: strided_copy.Turns,
    block: Any,
) -> None:
    r.launch_original(Walk(y.window, turns.bands, alone=turns.length < NARROW))


def _by_cells(view: View, cells: int, depth: int) -> Walk:
    return Walk(view.window, cells, 0 if depth < NARROW else depth, alone=depth < NARROW)


@twin(pool2d.window_sum)
def _(
    r: Recorder, y: View, x: View, weight_of: Any, table: Any, bias: View, windows: Any, block: Any
) -> None:
    r.launch_original(_by_cells(y, int(windows.down.spans.window[1]), windows.depth))


@twin(pool2d.window_max)
def _(r: Recorder, y: View, winners: View, x: View, windows: Any, block: Any) -> None:
    r.launch_original(_by_cells(y, int(windows.down.spans.window[1]), windows.depth))


def _readers(down: pool2d.Axis, across: pool2d.Axis, cell_count: int) -> image.Readers:
    def entries(axis: pool2d.Axis) -> tuple[Any, Any]:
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
    return image.Readers(*map(View.of, tables))


@twin(pool2d.window_max_gradient)
def _(
    r: Recorder, dx: View, add: bool, dy: View, winners: Any, line: int, windows: Any, block: Any
) -> None:
    cell_count = dx.width // windows.depth
    readers = _readers(windows.down, windows.across, cell_count)
    arguments = dx, add, dy, winners, readers, windows.depth
    r.launch(_by_cells(dx, cell_count, windows.depth), image.collect_windows, *arguments)
