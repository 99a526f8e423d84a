"""Overrides of GEMM, column sums, elementwise kernels and RNN cells."""

from typing import Any

import numpy as np

from paddlish.kernels.cpu import elementwise, matmul
from paddlish.kernels.cpu.sequence import rnn_cells
from paddlish.kernels.cuda.reductions import MAX_PARTIALS, count_partials, partial_sums
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import launch_as_is, override
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder
from paddlish.runtime.tape import Label

launch_as_is(elementwise.copy, "y")
launch_as_is(elementwise.unary, "y")
launch_as_is(elementwise.unary_gradient, "dx")
launch_as_is(elementwise.binary, "y")
launch_as_is(rnn_cells.lstm_cell, "h")
launch_as_is(rnn_cells.lstm_cell_gradient, "c")
launch_as_is(rnn_cells.gru_gates, "h")
launch_as_is(rnn_cells.gru_gates_gradient, "h")
launch_as_is(rnn_cells.gru_output, "h")
launch_as_is(rnn_cells.gru_output_gradient, "h")


def _materialized(recorder: Recorder, x: View) -> View:
    """Materialise a broadcast row, since cuBLAS cannot take a stride of 0."""
    if x.stride >= x.width:
        return x
    copy = recorder.scratch(recorder.extent_of(x.window), x.width, x.buffer.dtype)
    recorder.copy(copy, x)
    return copy


@override(matmul.gemm)
def gemm_override(
    recorder: Recorder, c: View, addend: View, a: View, b: View, spec: matmul.GemmSpec
) -> None:
    a, b = _materialized(recorder, a), _materialized(recorder, b)
    if spec.has_addend and addend is not c:
        recorder.copies.add(recorder.copy(c, addend, overwrite=recorder.original.overwrite))
    elif not spec.has_addend and (spec.a_transposed or not a.width):
        has_terms = Label()
        recorder.call(control_flow.stop_if, a.window[1:2] if a.width else words(0), jump=has_terms)
        recorder.copy(c, View.of(np.zeros((1, 1), c.buffer.dtype)).broadcast_row(c.window))
        recorder.place(has_terms)
    recorder.launch(LaunchConfig(), matmul.gemm, c, c, a, b, spec)


def _partial_column_sums(recorder: Recorder, x: View, dtype: Any) -> View:
    window = words(0, 0)
    partials = recorder.scratch(Extent(MAX_PARTIALS), x.width, dtype).with_window(window)
    recorder.call(count_partials, window, x.window)
    recorder.launch(LaunchConfig.by_columns(partials), partial_sums, partials, False, x)
    return partials


@override(elementwise.column_sums)
def column_sums_override(recorder: Recorder, y: View, add: bool, x: View) -> None:
    partials = _partial_column_sums(recorder, x, y.buffer.dtype)
    recorder.launch(LaunchConfig(columns=x.width), partial_sums, y, add, partials)


@override(elementwise.accumulate)
def accumulate_override(recorder: Recorder, sums: View, x: View) -> None:
    partials = _partial_column_sums(recorder, x, np.float64)
    if sums.window[1] == x.width:
        row = sums.reshaped(words(0, 1), x.width)
        recorder.launch(LaunchConfig(columns=x.width), partial_sums, row, True, partials)
    else:
        recorder.launch(LaunchConfig(), elementwise.accumulate, sums, partials)
