"""Products, sums over all rows, and the kernels that treat each column on its own."""

from typing import Any

import numpy as np

from paddlish.kernels.cpu import elementwise, matmul
from paddlish.kernels.cpu.sequence import rnn_cells
from paddlish.kernels.cuda.reductions import MOST_PIECES, count_pieces, sum_pieces
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import keep, twin
from paddlish.runtime.cuda.recorder import Recorder, Walk
from paddlish.runtime.tape import Label

keep(elementwise.copy, "y")
keep(elementwise.unary, "y")
keep(elementwise.unary_gradient, "dx")
keep(elementwise.binary, "y")
keep(rnn_cells.lstm_cell, "h")
keep(rnn_cells.lstm_cell_gradient, "c")
keep(rnn_cells.gru_gates, "h")
keep(rnn_cells.gru_gates_gradient, "h")
keep(rnn_cells.gru_output, "h")
keep(rnn_cells.gru_output_gradient, "h")


def _spelt_out(r: Recorder, x: View) -> View:
    """cuBLAS cannot repeat a row."""
    if x.stride >= x.width:
        return x
    copy = r.scratch(r.extent_of(x.window), x.width, x.buffer.dtype)
    r.copy(copy, x)
    return copy


@twin(matmul.multiply)
def _(r: Recorder, c: View, start: View, a: View, b: View, how: matmul.Product) -> None:
    a, b = _spelt_out(r, a), _spelt_out(r, b)
    if how.started and start is not c:
        r.copies.add(r.copy(c, start, overwrite=r.original.overwrite))
    elif not how.started and (how.left_transposed or not a.width):
        has_terms = Label()
        r.call(control_flow.stop_if, a.window[1:2] if a.width else words(0), jump=has_terms)
        r.copy(c, View.of(np.zeros((1, 1), c.buffer.dtype)).repeated(c.window))
        r.place(has_terms)
    r.launch(Walk(), matmul.multiply, c, c, a, b, how)


def _in_pieces(r: Recorder, x: View, dtype: Any) -> View:
    window = words(0, 0)
    pieces = r.scratch(Extent(MOST_PIECES), x.width, dtype).over(window)
    r.call(count_pieces, window, x.window)
    r.launch(Walk.by_columns(pieces), sum_pieces, pieces, False, x)
    return pieces


@twin(elementwise.column_sums)
def _(r: Recorder, y: View, add: bool, x: View) -> None:
    pieces = _in_pieces(r, x, y.buffer.dtype)
    r.launch(Walk(columns=x.width), sum_pieces, y, add, pieces)


@twin(elementwise.tally)
def _(r: Recorder, sums: View, x: View) -> None:
    pieces = _in_pieces(r, x, np.float64)
    if sums.window[1] == x.width:
        row = sums.reshaped(words(0, 1), x.width)
        r.launch(Walk(columns=x.width), sum_pieces, row, True, pieces)
    else:
        r.launch(Walk(), elementwise.tally, sums, pieces)
