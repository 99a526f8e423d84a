"""Lowering of direct and Winograd convolutions, alone and fused with a max pool."""

from contextlib import nullcontext
from dataclasses import replace
from math import prod

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.conv.indirection import panels_of, plan_of, rounded_size, tiling_of
from paddlish.engine.ops.conv.pool2d import argmax_of, bias_gradient, max_pool, row_or_zeros
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows, Value
from paddlish.jit.language import TILE_COLUMNS, Bfloat16
from paddlish.kernels.cpu import bfloat16, elementwise
from paddlish.kernels.cpu.conv import (
    direct,
    maxpool_backward,
    pool2d,
    winograd,
    winograd_transforms,
)
from paddlish.kernels.cpu.conv.direct import panel_count, panel_size
from paddlish.kernels.cpu.conv.maxpool_backward import Buckets, Patches
from paddlish.kernels.cpu.matmul import MAX_SPLITS
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT, WORK_PER_FMA

ONE_ROW, TWO_ROWS = Rows(count=1), Rows(count=2)
IMAGES_PER_SPLIT = 16
"""A guess at half a batch. Filters smaller than its feature maps get a split-K gradient."""


def flat(emit: Emitter, view: View, rows: Rows) -> View:
    """The current rows of a view, flattened."""
    return emit.current(contiguous(emit, view, rows), rows).flat()


def _work(op: ops.Conv2d) -> int:
    return WORK_PER_FMA * op.y_axis.output_size * op.x_axis.output_size * prod(op.filter_shape)


def filter_rows(w: Value) -> Rows:
    """Fixed filters count as one row, however their parameter is shaped."""
    return ONE_ROW if w.rows.count else w.rows


def _new_panels(emit: Emitter, op: ops.Conv2d, rows: Rows) -> View:
    panels = panels_of(op)
    return emit.current(emit.scratch(rows, panel_count(panels) * panel_size(panels)), rows)


def _repack(emit: Emitter, op: ops.Conv2d, packed: View, w: View, *, unpack: bool) -> None:
    filters = w.reshaped(packed.window, prod(op.filter_shape))
    emit.call(direct.repack, packed, filters, panels_of(op), unpack)


def _rounding(emit: Emitter, op: ops.Conv2d, w: Value) -> Bfloat16 | None:
    return emit.rounding(*rounded_size(op)) if filter_rows(w) is ONE_ROW else None


def _paired_images(emit: Emitter, x: View, rows: Rows, rounding: Bfloat16) -> View:
    """A filter's gradient is a sum over images, so its words hold two of those."""
    words = emit.scratch(rows, x.width).flat()
    emit.call(bfloat16.pair_rows, words, x, x.width, rounding)
    return words


def _convolve(
    emit: Emitter,
    op: ops.Conv2d,
    y: View,
    add: bool,
    images: View,
    image_rows: Rows,
    w: Value,
    bias: Value | None,
) -> None:
    x = flat(emit, images, image_rows)
    rows, initial = filter_rows(w), row_or_zeros(emit, bias, op.output_shape[0])
    if op.use_winograd:
        operands = x, flat(emit, emit.all_rows(w), w.rows), initial.flat(), tiling_of(op)
        emit.call(winograd.convolve, y.flat(), add, *operands, work=_work(op) // 2)
        return
    rounding = _rounding(emit, op, w)
    with emit.hoisted(emit.all_rows(w)) if rows is ONE_ROW else nullcontext():
        packed = _new_panels(emit, op, rows)
        _repack(emit, op, packed, contiguous(emit, emit.all_rows(w), w.rows), unpack=False)
        if rounding:
            words = emit.scratch(rows, packed.width // 2)
            emit.call(bfloat16.pair_rows, words.flat(), packed.flat(), TILE_COLUMNS, rounding)
            packed = words
    if rounding:
        words = emit.current(emit.scratch(image_rows, images.width // 2), image_rows).flat()
        emit.call(bfloat16.pair_neighbours, words, x, rounding)
        pairs = op.input_shape[0] // 2
        x, op = words, replace(op, filters=pairs) if op.transposed else replace(op, channels=pairs)
    if rows is ONE_ROW:
        packed = packed.broadcast_row(y.window)
    indirection = panels_of(op), plan_of(op, stacks_images=rows is ONE_ROW)
    emit.call(
        direct.convolve, y.flat(), add, x, packed, initial, *indirection, rounding, work=_work(op)
    )


def _forward(emit: Emitter, node: Node, op: ops.Conv2d, y: View) -> None:
    x, w, bias = node[op.x], node[op.w], node[op.bias]
    _convolve(emit, op, y, False, emit.all_rows(x), x.rows, w, bias)


def _sum_partials(emit: Emitter, partials: View) -> View:
    total = emit.scratch(ONE_ROW, partials.width)
    emit.call(elementwise.column_sums, total, False, partials, rows=partials)
    return total


def _direct_gradient(
    emit: Emitter, op: ops.Conv2d, w: Value, x: View, dy: View, image_rows: Rows
) -> View:
    rows = filter_rows(w)
    if rounding := _rounding(emit, op, w):
        x, dy = (_paired_images(emit, images, image_rows, rounding) for images in (x, dy))
    is_split = rows is ONE_ROW and prod(op.filter_shape) <= IMAGES_PER_SPLIT * dy.width
    # Small filters have too few panels and channels for many threads, and their sums cost little.
    splits = max(2, min(MAX_SPLITS, 1 << (2 * dy.width // prod(op.filter_shape)).bit_length()))
    packed = _new_panels(emit, op, Rows(count=splits) if is_split else rows)
    dw = emit.empty_like(w)
    emit.call(elementwise.fill, packed.flat(), 0.0)
    indirection = panels_of(op), plan_of(op, for_gradient=True)
    emit.call(
        direct.filter_gradient, packed, x, dy, *indirection, rounding, rows=dy, work=_work(op)
    )
    _repack(emit, op, _sum_partials(emit, packed) if is_split else packed, dw, unpack=True)
    return dw


def _winograd_gradient(emit: Emitter, op: ops.Conv2d, w: Value, x: View, dy: View) -> View:
    """Threads take blocks of filters or, if there is only one, split the batch in two (split-K)."""
    is_split = max(op.channels, op.filters) <= winograd_transforms.WIDTH
    dw = emit.scratch(TWO_ROWS if is_split else ONE_ROW, prod(op.filter_shape))
    operands, tiling = (
        (dy, x) if op.transposed else (x, dy),
        tiling_of(replace(op, transposed=False)),
    )
    emit.call(winograd.filter_gradient, dw, *operands, tiling, rows=dy, work=_work(op) // 2)
    return (_sum_partials(emit, dw) if is_split else dw).reshaped(emit.window(w.rows), w.width)


@forward(ops.Conv2d)
def conv2d_forward(emit: Emitter, node: Node, op: ops.Conv2d) -> None:
    _forward(emit, node, op, emit.write(node.outputs[0]))


@backward(ops.Conv2d)
def conv2d_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Conv2d) -> None:
    x, w, y = node[op.x], node[op.w], node.outputs[0]
    if grads.requires_grad(x):
        adjoint = replace(op, transposed=not op.transposed)
        _convolve(emit, adjoint, *grads.output_buffer(x), grads.all_rows(y), y.rows, w, None)
    if grads.requires_grad(w):
        with emit.after_loops() if filter_rows(w) is ONE_ROW else nullcontext():
            image, dy = flat(emit, emit.all_rows(x), x.rows), flat(emit, grads.all_rows(y), y.rows)
            if op.use_winograd:
                grads.accumulate(w, _winograd_gradient(emit, op, w, image, dy))
            else:
                grads.accumulate(w, _direct_gradient(emit, op, w, image, dy, y.rows))
    with emit.after_loops():
        bias_gradient(emit, grads, node[op.bias], y, op.output_shape[1])


@forward(ops.Conv2dMaxPool)
def conv2d_max_pool_forward(emit: Emitter, node: Node, op: ops.Conv2dMaxPool) -> None:
    rows = node.outputs[0].rows
    feature_maps = emit.current(emit.scratch(rows, prod(op.convolution.output_shape)), rows)
    _forward(emit, node, op.convolution, feature_maps)
    max_pool(emit, node, op.pool, feature_maps)


@backward(ops.Conv2dMaxPool)
def conv2d_max_pool_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.Conv2dMaxPool
) -> None:
    x, w, y = node[op.x], node[op.w], node.outputs[0]
    y_axis, x_axis, channels = op.convolution.y_axis, op.convolution.x_axis, op.convolution.channels
    line_size = x_axis.input_size * channels
    filter_size = prod(op.convolution.filter_shape)
    tops = np.arange(y_axis.output_size) * y_axis.stride * line_size
    anchors = np.add.outer(tops, np.arange(x_axis.output_size) * x_axis.stride * channels).ravel()

    def through_argmax(image: View, filters: View, *, to_filters: bool) -> None:
        dy, width = grads.of(y), x_axis.kernel_size * channels
        starts = View.of(np.arange(op.convolution.filters) * w.width)
        source = Patches(filters, starts, width)
        target = Patches(image, View.of(anchors), line_size)
        if to_filters:
            source, target = target, source
        ends, sources = (
            emit.current(emit.scratch(y.rows, size, np.int32), y.rows)
            for size in (1 + (op.convolution.filters if to_filters else len(anchors)), y.width)
        )
        lists = Buckets(ends, emit.empty_like(y), sources)
        selection = dy, argmax_of(emit, node), source.starts, op.convolution.filters, to_filters
        emit.call(
            maxpool_backward.sort_argmax, lists, *selection, work=10 * WORK_PER_ELEMENT * y.width
        )
        work = WORK_PER_FMA * y.width * w.width
        emit.call(
            maxpool_backward.accumulate,
            target,
            source,
            lists,
            y_axis.kernel_size,
            width,
            to_filters,
            rows=dy,
            work=work,
        )

    if grads.requires_grad(x):
        with emit.before_loops():
            filters = emit.empty_like(w)
            emit.call(pool2d.transpose_each, filters, emit.all_rows(w), channels)
        dx, add = grads.output_buffer(x)
        if not add:
            emit.call(elementwise.fill, dx.flat(), 0.0)
        for_each_image = filters.reshaped(filters.window, filter_size).broadcast_row(dx.window)
        through_argmax(dx, for_each_image, to_filters=False)
    with emit.after_loops():
        if grads.requires_grad(w):
            partials, dw = emit.scratch(TWO_ROWS, filter_size), emit.empty_like(w)
            emit.call(elementwise.fill, partials.flat(), 0.0)
            through_argmax(emit.read(x), partials, to_filters=True)
            sums = _sum_partials(emit, partials).reshaped(dw.window, dw.width)
            emit.call(pool2d.transpose_each, dw, sums, op.convolution.taps)
            grads.accumulate(w, dw)
        bias_gradient(emit, grads, node[op.bias], y, len(op.pool.y_axis))
