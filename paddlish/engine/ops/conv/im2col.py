"""Convolution on a GPU, by im2col: a GEMM whose operand has each output pixel's window as a row."""

from contextlib import nullcontext
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.conv.conv2d import ONE_ROW, filter_rows
from paddlish.engine.ops.matmul import gemm, gemm_transposed
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous, split_rows
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows, Value
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.cuda import image
from paddlish.kernels.cuda.image import BmmShape, MatrixStrides
from paddlish.runtime.buffers import View, words

_WINDOWS = SavedKey[View]()


class _Im2colShape:
    """A window is [group][tap][channel], and the filters are [group][output][tap][channel]."""

    def __init__(self, op: ops.Conv2d) -> None:
        self.op, self.pixels = op, prod(op.output_shape[1:])
        self.inputs, self.outputs = op.input_shape[0] // op.groups, op.output_shape[0] // op.groups
        self.k = op.taps * self.inputs

    def _sources(self, axis: ops.ConvAxis) -> NDArray[Any]:
        taps = axis.taps(self.op.transposed)
        sources = np.full((len(taps), axis.kernel_size), -1)
        for output, pairs in enumerate(taps):
            for tap, source in pairs:
                sources[output, tap] = source
        return sources

    def window_starts(self) -> NDArray[Any]:
        ys = self._sources(self.op.y_axis)[:, None, None, :, None]
        xs = self._sources(self.op.x_axis)[None, :, None, None, :]
        channels, _, width = self.op.input_shape
        groups = np.arange(self.op.groups)[:, None, None] * self.inputs
        return np.where((ys < 0) | (xs < 0), -1, (ys * width + xs) * channels + groups)

    def filter_order(self) -> NDArray[Any]:
        """Where each element of the filters lies in the parameter."""
        op = self.op
        shape = op.groups, op.filters // op.groups, -1, op.taps
        indices = np.arange(prod(op.filter_shape)).reshape(shape)
        return indices.transpose((0, 2, 3, 1) if op.transposed else (0, 1, 3, 2)).ravel()

    def filters_of(self, group: int, filters: View) -> View:
        first = group * self.outputs * self.k
        return filters.reshaped(words(0, self.outputs), self.k, first)


def _gather_columns(
    emit: Emitter, rows: Rows, x: View, starts: NDArray[Any], length: int = 1
) -> View:
    index = starts.ravel().astype(np.int32)
    index.flags.writeable = False
    y = emit.current(emit.scratch(rows, len(index) * length), rows)
    emit.call(image.im2col, y, x, index, length)
    return y


def _columns_from(view: View, column: int) -> View:
    return view.columns(column, view.width - column)


def _convolve(
    emit: Emitter, shape: _Im2colShape, y: View, initial: View | None, x: View, rows: Rows, w: Value
) -> View:
    """y = initial + conv(x, w), where `initial` is y or one row. Returns the im2col matrix."""
    windows, w_rows = (
        _gather_columns(emit, rows, x, shape.window_starts(), shape.inputs),
        filter_rows(w),
    )
    with emit.before_loops() if w_rows is ONE_ROW else nullcontext():
        weights = contiguous(emit, emit.all_rows(w), w.rows)
        weights = weights.reshaped(emit.window(w_rows), prod(shape.op.filter_shape))
        filters = _gather_columns(emit, w_rows, weights, shape.filter_order())

    out, left = split_rows(emit, shape.pixels, y, windows)
    if initial and initial is not y:
        emit.call(elementwise.copy, out, initial.broadcast_row(out.window), False)
    for group in range(shape.op.groups):
        first, k_offset = group * shape.outputs, group * shape.k
        if w_rows is ONE_ROW:
            c, a = out.columns(first, shape.outputs), left.columns(k_offset, shape.k)
            gemm(emit, c, initial and c, a, shape.filters_of(group, filters), transposed=True)
        else:
            steps = (
                MatrixStrides(out.width, 1),
                MatrixStrides(left.width, 1),
                MatrixStrides(1, shape.k),
            )
            c, a, b = (
                _columns_from(y, first),
                _columns_from(windows, k_offset),
                _columns_from(filters, first * shape.k),
            )
            layout = BmmShape(shape.pixels, shape.outputs, shape.k, *steps)
            emit.call(image.bmm, c, initial is not None, a, b, layout)
    return windows


@forward(ops.Conv2d, cuda=True)
def conv2d_im2col_forward(emit: Emitter, node: Node, op: ops.Conv2d) -> None:
    x, w, y = node[op.x], node[op.w], node.outputs[0]
    arguments = emit.write(y), emit.optional(node[op.bias]), emit.read(x), y.rows, w
    windows = _convolve(emit, _Im2colShape(op), *arguments)
    emit.save_for_backward(node, _WINDOWS, windows)


def _filter_gradient(
    emit: Emitter, shape: _Im2colShape, w_rows: Rows, dy: View, windows: View
) -> View:
    sums = emit.current(emit.scratch(w_rows, prod(shape.op.filter_shape)), w_rows)
    left, right = split_rows(emit, shape.pixels, dy, windows)
    for group in range(shape.op.groups):
        first, k_offset = group * shape.outputs, group * shape.k
        if w_rows is ONE_ROW:
            operands = left.columns(first, shape.outputs), right.columns(k_offset, shape.k)
            gemm_transposed(emit, shape.filters_of(group, sums), False, *operands)
        else:
            steps = (
                MatrixStrides(shape.k, 1),
                MatrixStrides(1, left.width),
                MatrixStrides(right.width, 1),
            )
            c, a, b = (
                _columns_from(sums, first * shape.k),
                _columns_from(dy, first),
                _columns_from(windows, k_offset),
            )
            layout = BmmShape(shape.outputs, shape.k, shape.pixels, *steps)
            emit.call(image.bmm, c, False, a, b, layout)
    return _gather_columns(emit, w_rows, sums, np.argsort(shape.filter_order()))


@backward(ops.Conv2d, cuda=True)
def conv2d_im2col_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Conv2d) -> None:
    x, w, bias, y = node[op.x], node[op.w], node[op.bias], node.outputs[0]
    shape, w_rows = _Im2colShape(op), filter_rows(w)
    if grads.requires_grad(x):
        adjoint = _Im2colShape(replace(op, transposed=not op.transposed))
        dx, add = grads.output_buffer(x)
        _convolve(emit, adjoint, dx, dx if add else None, grads.of(y), y.rows, w)
    dy = contiguous(emit, grads.all_rows(y), y.rows)
    if grads.requires_grad(w):
        with emit.after_loops() if w_rows is ONE_ROW else nullcontext():
            arguments = emit.current(dy, y.rows), emit.current(emit.saved(node, _WINDOWS), y.rows)
            dw = _filter_gradient(emit, shape, w_rows, *arguments)
            grads.accumulate(w, dw.reshaped(emit.window(w.rows), w.width))
    if bias and grads.requires_grad(bias):
        with emit.after_loops():
            (pixels,) = split_rows(emit, shape.pixels, emit.current(dy, y.rows))
            emit.call(elementwise.column_sums, *grads.output_buffer(bias), pixels, rows=pixels)
