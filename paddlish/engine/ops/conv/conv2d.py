"""Lowering of direct and Winograd convolutions, alone and fused with a max pool."""

from contextlib import nullcontext
from dataclasses import replace
from math import prod

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.conv.indirection import panels_of, plan_of, tiling_of
from paddlish.engine.ops.conv.pool2d import bias_gradient, pool_max, row_or_zeros, winners_of
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows, Value
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.cpu.conv import (
    direct,
    maxpool_backward,
    pool2d,
    winograd,
    winograd_transforms,
)
from paddlish.kernels.cpu.conv.direct import panel_count, panel_size
from paddlish.kernels.cpu.conv.maxpool_backward import Lists, Patches
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT, MULTIPLY_ADD

ONE_ROW, TWO_ROWS = Rows(count=1), Rows(count=2)
IMAGES_PER_SPLIT = 16
"""A guess at half a batch. Filters smaller than its feature maps get a split-K gradient."""


def flat(emit: Emitter, view: View, rows: Rows) -> View:
    """The current rows of a view, flattened."""
    return emit.current(contiguous(emit, view, rows), rows).flat()


def _work(op: ops.Convolve) -> int:
    return MULTIPLY_ADD * op.down.total * op.across.total * prod(op.filter_shape)


def filter_rows(w: Value) -> Rows:
    """Fixed filters count as one row, however their parameter is shaped."""
    return ONE_ROW if w.rows.count else w.rows


def _new_panels(emit: Emitter, op: ops.Convolve, rows: Rows) -> View:
    panels = panels_of(op)
    return emit.current(emit.scratch(rows, panel_count(panels) * panel_size(panels)), rows)


def _repack(emit: Emitter, op: ops.Convolve, packed: View, w: View, *, unpack: bool) -> None:
    filters = w.reshaped(packed.window, prod(op.filter_shape))
    emit.call(direct.repack, packed, filters, panels_of(op), unpack)


def _convolve(
    emit: Emitter, op: ops.Convolve, y: View, add: bool, x: View, w: Value, bias: Value | None
) -> None:
    rows, initial = filter_rows(w), row_or_zeros(emit, bias, op.target[0])
    if op.by_winograd:
        operands = x, flat(emit, emit.whole(w), w.rows), initial.flat(), tiling_of(op)
        emit.call(winograd.convolve, y.flat(), add, *operands, work=_work(op) // 2)
        return
    with emit.preparing(emit.whole(w)) if rows is ONE_ROW else nullcontext():
        packed = _new_panels(emit, op, rows)
        _repack(emit, op, packed, contiguous(emit, emit.whole(w), w.rows), unpack=False)
    if rows is ONE_ROW:
        packed = packed.repeated(y.window)
    indirection = panels_of(op), plan_of(op, bundles=rows is ONE_ROW)
    emit.call(direct.convolve, y.flat(), add, x, packed, initial, *indirection, work=_work(op))


def _forward(emit: Emitter, node: Node, op: ops.Convolve, y: View) -> None:
    x, w, bias = node.input(0), node.input(1), node.inputs[2]
    _convolve(emit, op, y, False, flat(emit, emit.whole(x), x.rows), w, bias)


def _sum_partials(emit: Emitter, partials: View) -> View:
    total = emit.scratch(ONE_ROW, partials.width)
    emit.call(elementwise.column_sums, total, False, partials, rows=partials)
    return total


def _direct_gradient(emit: Emitter, op: ops.Convolve, w: Value, x: View, dy: View) -> View:
    rows = filter_rows(w)
    is_split = rows is ONE_ROW and prod(op.filter_shape) <= IMAGES_PER_SPLIT * dy.width
    packed, dw = _new_panels(emit, op, TWO_ROWS if is_split else rows), emit.like(w)
    emit.call(elementwise.fill, packed.flat(), 0.0)
    indirection = panels_of(op), plan_of(op, for_gradient=True)
    emit.call(direct.filter_gradient, packed, x, dy, *indirection, rows=dy, work=_work(op))
    _repack(emit, op, _sum_partials(emit, packed) if is_split else packed, dw, unpack=True)
    return dw


def _winograd_gradient(emit: Emitter, op: ops.Convolve, w: Value, x: View, dy: View) -> View:
    """Threads take blocks of filters or, if there is only one, split the batch in two (split-K)."""
    is_split = max(op.channels, op.filters) <= winograd_transforms.WIDTH
    dw = emit.scratch(TWO_ROWS if is_split else ONE_ROW, prod(op.filter_shape))
    operands, tiling = (
        (dy, x) if op.transposed else (x, dy),
        tiling_of(replace(op, transposed=False)),
    )
    emit.call(winograd.filter_gradient, dw, *operands, tiling, rows=dy, work=_work(op) // 2)
    return (_sum_partials(emit, dw) if is_split else dw).reshaped(emit.window(w.rows), w.width)


@forward(ops.Convolve)
def conv2d_forward(emit: Emitter, node: Node, op: ops.Convolve) -> None:
    _forward(emit, node, op, emit.write(node.outputs[0]))


@backward(ops.Convolve)
def conv2d_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Convolve) -> None:
    x, w, y = node.input(0), node.input(1), node.outputs[0]
    if grads.wanted(x):
        adjoint = replace(op, transposed=not op.transposed)
        _convolve(emit, adjoint, *grads.sink(x), flat(emit, grads.whole(y), y.rows), w, None)
    if grads.wanted(w):
        with emit.after_loops() if filter_rows(w) is ONE_ROW else nullcontext():
            image, dy = flat(emit, emit.whole(x), x.rows), flat(emit, grads.whole(y), y.rows)
            method = _winograd_gradient if op.by_winograd else _direct_gradient
            grads.pass_back(w, method(emit, op, w, image, dy))
    with emit.after_loops():
        bias_gradient(emit, grads, node, op.target[1])


@forward(ops.ConvolveMax)
def conv2d_max_pool_forward(emit: Emitter, node: Node, op: ops.ConvolveMax) -> None:
    rows = node.outputs[0].rows
    feature_maps = emit.current(emit.scratch(rows, prod(op.convolution.target)), rows)
    _forward(emit, node, op.convolution, feature_maps)
    pool_max(emit, node, op.pool, feature_maps)


@backward(ops.ConvolveMax)
def conv2d_max_pool_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.ConvolveMax
) -> None:
    x, w, y = node.input(0), node.input(1), node.outputs[0]
    y_axis, x_axis, channels = op.convolution.down, op.convolution.across, op.convolution.channels
    line_size = x_axis.size * channels
    filter_size = prod(op.convolution.filter_shape)
    tops = np.arange(y_axis.total) * y_axis.stride * line_size
    anchors = np.add.outer(tops, np.arange(x_axis.total) * x_axis.stride * channels).ravel()

    def through_argmax(image: View, filters: View, *, to_filters: bool) -> None:
        dy, width = grads.of(y), x_axis.window * channels
        starts = View.of(np.arange(op.convolution.filters) * w.width)
        source = Patches(filters, starts, width)
        target = Patches(image, View.of(anchors), line_size)
        if to_filters:
            source, target = target, source
        ends, sources = (
            emit.current(emit.scratch(y.rows, size, np.int32), y.rows)
            for size in (1 + (op.convolution.filters if to_filters else len(anchors)), y.width)
        )
        lists = Lists(ends, emit.like(y), sources)
        selection = dy, winners_of(emit, node), source.starts, op.convolution.filters, to_filters
        emit.call(maxpool_backward.sort, lists, *selection, work=10 * ELEMENT * y.width)
        work = MULTIPLY_ADD * y.width * w.width
        emit.call(
            maxpool_backward.add,
            target,
            source,
            lists,
            y_axis.window,
            width,
            to_filters,
            rows=dy,
            work=work,
        )

    if grads.wanted(x):
        with emit.before_loops():
            filters = emit.like(w)
            emit.call(pool2d.transpose_each, filters, emit.whole(w), channels)
        dx, add = grads.sink(x)
        if not add:
            emit.call(elementwise.fill, dx.flat(), 0.0)
        for_each_image = filters.reshaped(filters.window, filter_size).repeated(dx.window)
        through_argmax(dx, for_each_image, to_filters=False)
    with emit.after_loops():
        if grads.wanted(w):
            partials, dw = emit.scratch(TWO_ROWS, filter_size), emit.like(w)
            emit.call(elementwise.fill, partials.flat(), 0.0)
            through_argmax(emit.read(x), partials, to_filters=True)
            sums = _sum_partials(emit, partials).reshaped(dw.window, dw.width)
            emit.call(pool2d.transpose_each, dw, sums, op.convolution.taps)
            grads.pass_back(w, dw)
        bias_gradient(emit, grads, node, len(op.pool.down))
