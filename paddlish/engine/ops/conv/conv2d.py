"""Convolutions, alone and under a max pool."""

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
from paddlish.graph.ir import Node, Rows, Value
from paddlish.graph.ops.image import Convolve, ConvolveMax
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
IMAGES_PER_HALF = 16
"""A guess at half a batch. Filters that are smaller than its maps get a gradient from each half."""


def flat(emit: Emitter, view: View, rows: Rows) -> View:
    """The current rows of a view, end to end."""
    return emit.current(contiguous(emit, view, rows), rows).flat()


def _work(op: Convolve) -> int:
    return MULTIPLY_ADD * op.down.total * op.across.total * prod(op.filter_shape)


def filter_rows(w: Value) -> Rows:
    """Fixed filters count as one row, however their parameter is shaped."""
    return ONE_ROW if w.rows.count else w.rows


def _new_panels(emit: Emitter, op: Convolve, rows: Rows) -> View:
    panels = panels_of(op)
    return emit.current(emit.scratch(rows, panel_count(panels) * panel_size(panels)), rows)


def _repack(emit: Emitter, op: Convolve, packed: View, w: View, *, unpack: bool) -> None:
    filters = w.reshaped(packed.window, prod(op.filter_shape))
    emit.call(direct.repack, packed, filters, panels_of(op), unpack)


def _convolve(
    emit: Emitter, op: Convolve, y: View, add: bool, x: View, w: Value, bias: Value | None
) -> None:
    rows, start = filter_rows(w), row_or_zeros(emit, bias, op.target[0])
    if op.by_winograd:
        operands = x, flat(emit, emit.whole(w), w.rows), start.flat(), tiling_of(op)
        emit.call(winograd.convolve, y.flat(), add, *operands, work=_work(op) // 2)
        return
    with emit.preparing(emit.whole(w)) if rows is ONE_ROW else nullcontext():
        packed = _new_panels(emit, op, rows)
        _repack(emit, op, packed, contiguous(emit, emit.whole(w), w.rows), unpack=False)
    if rows is ONE_ROW:
        packed = packed.repeated(y.window)
    tables = panels_of(op), plan_of(op, bundles=rows is ONE_ROW)
    emit.call(direct.convolve, y.flat(), add, x, packed, start, *tables, work=_work(op))


def _forward(emit: Emitter, node: Node, op: Convolve, y: View) -> None:
    x, w, bias = node.input(0), node.input(1), node.inputs[2]
    _convolve(emit, op, y, False, flat(emit, emit.whole(x), x.rows), w, bias)


def _joined(emit: Emitter, halves: View) -> View:
    total = emit.scratch(ONE_ROW, halves.width)
    emit.call(elementwise.column_sums, total, False, halves, rows=halves)
    return total


def _direct_gradient(emit: Emitter, op: Convolve, w: Value, x: View, dy: View) -> View:
    rows = filter_rows(w)
    halved = rows is ONE_ROW and prod(op.filter_shape) <= IMAGES_PER_HALF * dy.width
    packed, dw = _new_panels(emit, op, TWO_ROWS if halved else rows), emit.like(w)
    emit.call(elementwise.fill, packed.flat(), 0.0)
    tables = panels_of(op), plan_of(op, for_gradient=True)
    emit.call(direct.filter_gradient, packed, x, dy, *tables, rows=dy, work=_work(op))
    _repack(emit, op, _joined(emit, packed) if halved else packed, dw, unpack=True)
    return dw


def _winograd_gradient(emit: Emitter, op: Convolve, w: Value, x: View, dy: View) -> View:
    """Threads share out blocks of filters or, if there is only one, halves of the batch."""
    halved = max(op.channels, op.filters) <= winograd_transforms.WIDTH
    dw = emit.scratch(TWO_ROWS if halved else ONE_ROW, prod(op.filter_shape))
    ends, tiling = (dy, x) if op.transposed else (x, dy), tiling_of(replace(op, transposed=False))
    emit.call(winograd.filter_gradient, dw, *ends, tiling, rows=dy, work=_work(op) // 2)
    return (_joined(emit, dw) if halved else dw).reshaped(emit.window(w.rows), w.width)


@forward(Convolve)
def _(emit: Emitter, node: Node, op: Convolve) -> None:
    _forward(emit, node, op, emit.write(node.outputs[0]))


@backward(Convolve)
def _(emit: Emitter, grads: Gradients, node: Node, op: Convolve) -> None:
    x, w, y = node.input(0), node.input(1), node.outputs[0]
    if grads.wanted(x):
        adjoint = replace(op, transposed=not op.transposed)
        _convolve(emit, adjoint, *grads.sink(x), flat(emit, grads.whole(y), y.rows), w, None)
    if grads.wanted(w):
        with emit.after_loops() if filter_rows(w) is ONE_ROW else nullcontext():
            given, dy = flat(emit, emit.whole(x), x.rows), flat(emit, grads.whole(y), y.rows)
            way = _winograd_gradient if op.by_winograd else _direct_gradient
            grads.pass_back(w, way(emit, op, w, given, dy))
    with emit.after_loops():
        bias_gradient(emit, grads, node, op.target[1])


@forward(ConvolveMax)
def _(emit: Emitter, node: Node, op: ConvolveMax) -> None:
    rows = node.outputs[0].rows
    maps = emit.current(emit.scratch(rows, prod(op.convolution.target)), rows)
    _forward(emit, node, op.convolution, maps)
    pool_max(emit, node, op.pool, maps)


@backward(ConvolveMax)
def _(emit: Emitter, grads: Gradients, node: Node, op: ConvolveMax) -> None:
    x, w, y = node.input(0), node.input(1), node.outputs[0]
    down, across, channels = op.convolution.down, op.convolution.across, op.convolution.channels
    line_size = across.size * channels
    filter_size = prod(op.convolution.filter_shape)
    tops = np.arange(down.total) * down.stride * line_size
    anchors = np.add.outer(tops, np.arange(across.total) * across.stride * channels).ravel()

    def through_winners(image: View, filters: View, *, to_filters: bool) -> None:
        dy, width = grads.of(y), across.window * channels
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
        chosen = dy, winners_of(emit, node), source.starts, op.convolution.filters, to_filters
        emit.call(maxpool_backward.sort, lists, *chosen, work=10 * ELEMENT * y.width)
        work = MULTIPLY_ADD * y.width * w.width
        emit.call(
            maxpool_backward.add,
            target,
            source,
            lists,
            down.window,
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
        through_winners(dx, for_each_image, to_filters=False)
    with emit.after_loops():
        if grads.wanted(w):
            halves, dw = emit.scratch(TWO_ROWS, filter_size), emit.like(w)
            emit.call(elementwise.fill, halves.flat(), 0.0)
            through_winners(emit.read(x), halves, to_filters=True)
            sums = _joined(emit, halves).reshaped(dw.window, dw.width)
            emit.call(pool2d.transpose_each, dw, sums, op.convolution.taps)
            grads.pass_back(w, dw)
        bias_gradient(emit, grads, node, len(op.pool.down))
