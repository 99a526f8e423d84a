"""Convolution as a matrix product: a row for each output pixel, with the window that it reads."""

from contextlib import nullcontext
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.conv.conv2d import ONE_ROW, filter_rows
from paddlish.engine.ops.matmul import multiply, multiply_transposed
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous, split_rows
from paddlish.graph.ir import Node, Rows, Value
from paddlish.graph.ops.image import Convolve, Side, Unfolded
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.cuda import image
from paddlish.kernels.cuda.image import Products, Steps
from paddlish.runtime.buffers import View, words


class _Shape:
    """A window lies as [group][tap][channel], and the filters as [group][output][tap][channel]."""

    def __init__(self, op: Convolve) -> None:
        self.op, self.pixels = op, prod(op.target[1:])
        self.inputs, self.outputs = op.source[0] // op.groups, op.target[0] // op.groups
        self.depth = op.taps * self.inputs

    def _sources(self, side: Side) -> NDArray[Any]:
        found = side.taps(self.op.transposed)
        sources = np.full((len(found), side.window), -1)
        for output, pairs in enumerate(found):
            for tap, source in pairs:
                sources[output, tap] = source
        return sources

    def window_starts(self) -> NDArray[Any]:
        down = self._sources(self.op.down)[:, None, None, :, None]
        across = self._sources(self.op.across)[None, :, None, None, :]
        channels, _, width = self.op.source
        groups = np.arange(self.op.groups)[:, None, None] * self.inputs
        return np.where((down < 0) | (across < 0), -1, (down * width + across) * channels + groups)

    def filter_order(self) -> NDArray[Any]:
        """Where each number of the filters lies in the parameter."""
        op = self.op
        shape = op.groups, op.filters // op.groups, -1, op.taps
        places = np.arange(prod(op.filter_shape)).reshape(shape)
        return places.transpose((0, 2, 3, 1) if op.transposed else (0, 1, 3, 2)).ravel()

    def filters_of(self, group: int, filters: View) -> View:
        first = group * self.outputs * self.depth
        return filters.reshaped(words(0, self.outputs), self.depth, first)


def _pick(emit: Emitter, rows: Rows, x: View, starts: NDArray[Any], run: int = 1) -> View:
    table = starts.ravel().astype(np.int32)
    table.flags.writeable = False
    y = emit.current(emit.scratch(rows, len(table) * run), rows)
    emit.call(image.pick, y, x, table, run)
    return y


def _from(view: View, column: int) -> View:
    return view.columns(column, view.width - column)


def _convolve(
    emit: Emitter, shape: _Shape, y: View, start: View | None, x: View, rows: Rows, w: Value
) -> View:
    """`start` is y itself, or one row for every pixel. Returns the windows."""
    windows, own = _pick(emit, rows, x, shape.window_starts(), shape.inputs), filter_rows(w)
    with emit.before_loops() if own is ONE_ROW else nullcontext():
        given = contiguous(emit, emit.whole(w), w.rows)
        given = given.reshaped(emit.window(own), prod(shape.op.filter_shape))
        filters = _pick(emit, own, given, shape.filter_order())

    out, left = split_rows(emit, shape.pixels, y, windows)
    if start and start is not y:
        emit.call(elementwise.copy, out, start.repeated(out.window), False)
    for group in range(shape.op.groups):
        first, near = group * shape.outputs, group * shape.depth
        if own is ONE_ROW:
            c, a = out.columns(first, shape.outputs), left.columns(near, shape.depth)
            multiply(emit, c, start and c, a, shape.filters_of(group, filters), transposed=True)
        else:
            steps = Steps(out.width, 1), Steps(left.width, 1), Steps(1, shape.depth)
            c, a, b = _from(y, first), _from(windows, near), _from(filters, first * shape.depth)
            how = Products(shape.pixels, shape.outputs, shape.depth, *steps)
            emit.call(image.multiply_each, c, start is not None, a, b, how)
    return windows


@forward(Unfolded)
def _(emit: Emitter, node: Node, op: Unfolded) -> None:
    x, w, y = node.input(0), node.input(1), node.outputs[0]
    given = emit.write(y), emit.optional(node.inputs[2]), emit.read(x), y.rows, w
    emit.once(node, lambda: _convolve(emit, _Shape(op.convolution), *given))


def _filter_gradient(emit: Emitter, shape: _Shape, own: Rows, dy: View, windows: View) -> View:
    sums = emit.current(emit.scratch(own, prod(shape.op.filter_shape)), own)
    left, right = split_rows(emit, shape.pixels, dy, windows)
    for group in range(shape.op.groups):
        first, near = group * shape.outputs, group * shape.depth
        if own is ONE_ROW:
            factors = left.columns(first, shape.outputs), right.columns(near, shape.depth)
            multiply_transposed(emit, shape.filters_of(group, sums), False, *factors)
        else:
            steps = Steps(shape.depth, 1), Steps(1, left.width), Steps(right.width, 1)
            c, a, b = _from(sums, first * shape.depth), _from(dy, first), _from(windows, near)
            how = Products(shape.outputs, shape.depth, shape.pixels, *steps)
            emit.call(image.multiply_each, c, False, a, b, how)
    return _pick(emit, own, sums, np.argsort(shape.filter_order()))


@backward(Unfolded)
def _(emit: Emitter, grads: Gradients, node: Node, op: Unfolded) -> None:
    x, w, bias, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    shape, own = _Shape(op.convolution), filter_rows(w)
    if grads.wanted(x):
        adjoint = _Shape(replace(op.convolution, transposed=not op.convolution.transposed))
        dx, add = grads.sink(x)
        _convolve(emit, adjoint, dx, dx if add else None, grads.of(y), y.rows, w)
    dy = contiguous(emit, grads.whole(y), y.rows)
    if grads.wanted(w):
        with emit.after_loops() if own is ONE_ROW else nullcontext():
            given = emit.current(dy, y.rows), emit.current(emit.made(node), y.rows)
            dw = _filter_gradient(emit, shape, own, *given)
            grads.pass_back(w, dw.reshaped(emit.window(w.rows), w.width))
    if bias and grads.wanted(bias):
        with emit.after_loops():
            (pixels,) = split_rows(emit, shape.pixels, emit.current(dy, y.rows))
            emit.call(elementwise.column_sums, *grads.sink(bias), pixels, rows=pixels)
