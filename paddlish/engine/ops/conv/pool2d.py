"""Lowering of 2-D pooling, depthwise convolution and batched transposes."""

from itertools import pairwise, starmap

import numpy as np
from numpy.typing import DTypeLike

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous, split_rows
from paddlish.engine.split_k import sum_columns
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows, Value
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.cpu.conv import pool2d
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT

BAND = 32
"""The most lines that go into one sum, so that threads can split a large image."""
_ARGMAX = SavedKey[View]()


def _shift(window: ops.Window, following: ops.Window) -> int:
    shift = following[0][0] - window[0][0] if window and following else 0
    return shift if tuple((pixel + shift, weight) for pixel, weight in window) == following else 0


def _axis(axis: ops.WindowAxis, dtype: DTypeLike) -> pool2d.Axis:
    ends = np.cumsum([0, *map(len, axis)])
    pixels = np.array([pixel for window in axis for pixel, _ in window], np.int64)
    weights = np.array([weight for window in axis for _, weight in window], dtype)
    spans, shifts = np.column_stack([ends[:-1], ends[1:]]), [*starmap(_shift, pairwise(axis)), 0]
    return pool2d.Axis(*map(View.of, (spans, pixels, weights, np.array(shifts, np.int64))))


def _window_arguments(
    emit: Emitter, op: ops.WindowSum | ops.MaxPool2d, filters: View | None = None
) -> tuple[pool2d.Windows, BlockSize]:
    dtype = np.int64 if filters else emit.dtype
    windows = pool2d.Windows(_axis(op.y_axis, dtype), _axis(op.x_axis, dtype), op.channels)
    return windows, BlockSize.covering(
        min(op.channels, 16 if isinstance(op, ops.MaxPool2d) else 32)
    )


def _work(op: ops.WindowSum | ops.MaxPool2d) -> int:
    return WORK_PER_ELEMENT * (
        op.width + sum(map(len, op.y_axis)) * sum(map(len, op.x_axis)) * op.channels
    )


def row_or_zeros(emit: Emitter, row: Value | None, width: int) -> View:
    return emit.all_rows(row) if row else View.of(np.zeros((1, width), emit.dtype))


def bias_gradient(
    emit: Emitter, grads: Gradients, bias: Value | None, y: Value, lines: int
) -> None:
    """Sum the lines of all images, which fill vectors and threads, and then their pixels."""
    if bias and grads.requires_grad(bias):
        (dy,) = split_rows(emit, lines, contiguous(emit, grads.all_rows(y), y.rows))
        pixels = Rows(count=dy.width // bias.width)
        sums = emit.scratch(pixels, bias.width)
        sum_columns(emit, sums.reshaped(emit.window(Rows(count=1)), dy.width), False, dy)
        grads.accumulate(bias, sums, pixels)


def _sum_windows(
    emit: Emitter, op: ops.WindowSum, y: View, x: View, filters: Value | None, bias: Value | None
) -> None:
    weight_of, rows = (
        pool2d.filter_weight if filters else pool2d.separable_weight,
        emit.optional(filters),
    )
    arguments = (
        weight_of,
        rows,
        row_or_zeros(emit, bias, op.channels),
        *_window_arguments(emit, op, rows),
    )
    emit.call(pool2d.window_sum, y, x, *arguments, work=_work(op))


def max_pool(emit: Emitter, node: Node, op: ops.MaxPool2d, x: View) -> None:
    """Write the node's output, and save the argmax for `argmax_of`."""
    y = node.outputs[0]
    emit.save_for_backward(node, _ARGMAX, emit.scratch(y.rows, y.width, np.int32))
    arguments = emit.write(y), argmax_of(emit, node), x, *_window_arguments(emit, op)
    emit.call(pool2d.max_pool2d, *arguments, work=_work(op))


def argmax_of(emit: Emitter, node: Node) -> View:
    return emit.current(emit.saved(node, _ARGMAX), node.outputs[0].rows)


@forward(ops.BatchedTranspose)
def batched_transpose_forward(emit: Emitter, node: Node, op: ops.BatchedTranspose) -> None:
    y, x = emit.write(node.outputs[0]), emit.read(node[op.x])
    emit.call(pool2d.transpose_each, y, x, op.height)


@backward(ops.BatchedTranspose)
def batched_transpose_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedTranspose
) -> None:
    x = node[op.x]
    dx = emit.empty_like(x)
    emit.call(pool2d.transpose_each, dx, grads.of(node.outputs[0]), x.width // op.height)
    grads.accumulate(x, dx)


@forward(ops.WindowSum)
def window_sum_forward(emit: Emitter, node: Node, op: ops.WindowSum) -> None:
    y, x = emit.write(node.outputs[0]), emit.read(node[op.x])
    _sum_windows(emit, op, y, x, node[op.filters], node[op.bias])


@backward(ops.WindowSum)
def window_sum_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.WindowSum) -> None:
    x, filters, y = node[op.x], node[op.filters], node.outputs[0]
    if grads.requires_grad(x):
        dx = emit.empty_like(x)
        _sum_windows(emit, op.adjoint(x.width), dx, grads.of(y), filters, None)
        grads.accumulate(x, dx)
    with emit.after_loops():
        bias_gradient(emit, grads, node[op.bias], y, len(op.y_axis))
    if filters and grads.requires_grad(filters):
        with emit.after_loops():
            count = -(-len(op.y_axis) // BAND)
            bands = Rows(count=count)
            terms, sums = (
                emit.scratch(y.rows, count * filters.width),
                emit.scratch(bands, filters.width),
            )
            arguments = terms, count, grads.of(y), emit.read(x), *_window_arguments(emit, op, terms)
            emit.call(pool2d.filter_gradient, *arguments, work=_work(op))
            row = sums.reshaped(emit.window(Rows(count=1)), terms.width)
            emit.call(elementwise.column_sums, row, False, terms, rows=terms)
            grads.accumulate(filters, sums, bands)


@forward(ops.MaxPool2d)
def max_pool2d_forward(emit: Emitter, node: Node, op: ops.MaxPool2d) -> None:
    max_pool(emit, node, op, emit.read(node[op.x]))


@backward(ops.MaxPool2d)
def max_pool2d_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.MaxPool2d) -> None:
    x, dy = node[op.x], grads.of(node.outputs[0])
    arguments = (
        *grads.output_buffer(x),
        dy,
        argmax_of(emit, node),
        op.line_length(x.width),
        *_window_arguments(emit, op),
    )
    emit.call(pool2d.max_pool2d_gradient, *arguments, work=_work(op))
