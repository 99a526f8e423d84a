"""Chooses each convolution's algorithm by a cost model: direct, Winograd, or im2col and GEMM.

The choice follows from the model alone, never from a batch or the number of threads. Winograd's
method would magnify the errors of bfloat16, so it competes in float32 with the others in bfloat16.
"""

from dataclasses import replace
from functools import reduce
from itertools import pairwise, product
from math import inf, prod

from paddlish.engine.ops.conv.indirection import panels_of, regions_of, rounded_size, tiling_of
from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import image, strided_copy
from paddlish.graph.ir import Node, Value, apply
from paddlish.jit.language import TILE_COLUMNS
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.conv.winograd_transforms import POINTS
from paddlish.runtime.options import EngineOptions

# Measured costs of one pass, counted in the multiply-adds that take as long.
REPACKING, PACKING = 40, 18
"""For each weight in training: in the direct kernels, and in a GEMM."""
MIN_TILE_PIXELS = 6
"""A region of fewer pixels takes about as long."""
IM2COL = 50
"""For each element of each window."""
FILTER_TRANSFORM, PATCH_TRANSFORM = 450, 480
"""For each pair of channels, and for each channel of each patch."""
INFERENCE_BATCH_SIZE = 3
"""A guess at a batch outside training, which serves both single images and large batches."""

MAX_WINOGRAD_TAPS = 4
"""The most taps in a piece of a filter that is too wide for Winograd's method."""
MIN_LINE_SIZE = 48
"""A filter's lines need this many elements to be worth visiting for each argmax."""
MIN_POOLING_FACTOR = 3
"""That is slower than a microkernel, so pooling must shrink the image by this factor."""


def _round_up(images: int, multiple: int) -> int:
    return -(-images // multiple) * multiple


def _direct_cost(op: ops.Conv2d, images: int, options: EngineOptions, *, training: bool) -> float:
    y_axis, x_axis = (regions_of(axis, op.transposed).items() for axis in (op.y_axis, op.x_axis))
    steps = sum(
        len(y_taps) * len(x_taps) * max(images * len(lines) * len(columns), MIN_TILE_PIXELS)
        for (y_taps, lines), (x_taps, columns) in product(y_axis, x_axis)
    )
    pairs = op.input_shape[0] * _round_up(op.output_shape[0] // op.groups, LANES)
    terms_per_step = 2 if options.rounds(*rounded_size(op)) else 1
    return pairs * (steps / terms_per_step + training * REPACKING * op.taps)


def _im2col_cost(op: ops.Conv2d, images: int, options: EngineOptions) -> float:
    pixels, filters = images * prod(op.output_shape[1:]), _round_up(op.filters, LANES)
    window = op.channels * op.taps
    terms_per_step = 2 if options.rounds(window, op.filters) else 1
    return window * (pixels * (filters / terms_per_step + IM2COL) + PACKING * filters)


def _split_axis(axis: ops.ConvAxis) -> list[ops.ConvAxis]:
    images = 1 if axis.kernel_size < POINTS else -(-axis.kernel_size // MAX_WINOGRAD_TAPS)
    ends = [axis.kernel_size * k // images for k in range(images + 1)]
    return [axis._replace(kernel_size=b - a, padding=axis.padding - a) for a, b in pairwise(ends)]


def _winograd_terms(op: ops.Conv2d) -> list[ops.Conv2d]:
    """Convolutions by Winograd's method, whose sum is `op`."""
    axes = product(_split_axis(op.y_axis), _split_axis(op.x_axis))
    return [replace(op, y_axis=y_axis, x_axis=x_axis, use_winograd=True) for y_axis, x_axis in axes]


def _winograd_cost(op: ops.Conv2d, images: int, *, training: bool) -> float:
    if any(axis.stride > 1 or axis.kernel_size == 1 for axis in (op.y_axis, op.x_axis)):
        return inf
    tilings, panels = list(map(tiling_of, _winograd_terms(op))), panels_of(op)
    inputs, outputs = (_round_up(n, TILE_COLUMNS) for n in (panels.inputs, panels.outputs))
    pairs = panels.inputs * outputs
    patches = images * sum(tiling.y_axis.patches * tiling.x_axis.patches for tiling in tilings)
    each_patch = POINTS**2 * pairs + PATCH_TRANSFORM * (inputs + outputs)
    slicing = REPACKING * op.taps if training and len(tilings) > 1 else 0
    return op.groups * (patches * each_patch + (len(tilings) * FILTER_TRANSFORM + slicing) * pairs)


def _filters_of(term: ops.Conv2d, op: ops.Conv2d, w: Value) -> Value:
    top, left = op.y_axis.padding - term.y_axis.padding, op.x_axis.padding - term.x_axis.padding
    planes = ops.LoopDim(op.channels // op.groups, term.taps, op.taps)
    lines = ops.LoopDim(term.y_axis.kernel_size, term.x_axis.kernel_size, op.x_axis.kernel_size)
    start, width = top * op.x_axis.kernel_size + left, term.filter_shape[1]
    return strided_copy.copy(w, width, term.x_axis.kernel_size, lines, planes, x_start=start)


def choose_algorithm(options: EngineOptions, rewriter: Rewriter, node: Node) -> Value | None:
    op, graph = node.op, rewriter.graph
    if not isinstance(op, ops.Conv2d) or not node[op.w].rows.count:
        return None
    x, w, bias, y = node[op.x], node[op.w], node[op.bias], node.outputs[0]
    training = graph.is_training
    images = graph.batch_size if training else INFERENCE_BATCH_SIZE
    direct = _direct_cost(op, images, options, training=training)
    winograd = _winograd_cost(op, images, training=training)
    w = fn.reshape(w, *op.filter_shape)
    # A sequence may have any number of images.
    knows_batch_size = training and x.rows is graph.batch.rows
    has_few_pixels = knows_batch_size and _im2col_cost(op, images, options) < min(direct, winograd)
    if op.groups == 1 and not op.transposed and (op.taps == 1 or has_few_pixels):
        windows = image.unfold(x, op.y_axis, op.x_axis, op.channels)
        pixels = fn.matmul(windows, w, transposed=True)
        return apply(ops.Reshape(), [fn.add(pixels, bias) if bias else pixels], y.rows, y.width)
    if direct <= winograd:
        return None
    terms = _winograd_terms(op)
    if len(terms) == 1:
        return apply(terms[0], node.inputs, y.rows, y.width)
    sums = (
        apply(term, [x, _filters_of(term, op, w), None if k else bias], y.rows, y.width)
        for k, term in enumerate(terms)
    )
    return reduce(fn.add, sums)


def fuse_conv_maxpool(rewriter: Rewriter, node: Node) -> Value | None:
    """Under a max pool, a convolution's gradient comes from the argmax pixels alone."""
    pool = node.op
    if not isinstance(pool, ops.MaxPool2d):
        return None
    feature_maps = node[pool.x]
    if not (op := rewriter.single_use_op(feature_maps, ops.Conv2d)):
        return None
    x, w, bias = feature_maps.node[op.x], feature_maps.node[op.w], feature_maps.node[op.bias]
    is_plain = op.groups == 1 and not op.transposed and w.rows.count
    # The bias does not reach an empty window.
    is_per_filter = pool.channels == op.filters and all((*pool.y_axis, *pool.x_axis))
    axes = op.y_axis, op.x_axis
    saving = prod(axis.kernel_size * (POINTS + 1 - axis.kernel_size) / POINTS for axis in axes)
    is_profitable = (
        op.x_axis.kernel_size * op.channels >= MIN_LINE_SIZE
        and feature_maps.width >= MIN_POOLING_FACTOR * pool.width
        and not (op.use_winograd and feature_maps.width <= saving * pool.width)
    )
    if not (is_plain and is_per_filter and is_profitable and rewriter.graph.is_training):
        return None
    if op.y_axis.padding or op.x_axis.padding:
        x = image.pad_for_windows(x, *axes, op.channels)
        y_axis, x_axis = (
            ops.ConvAxis(len(s.padded), s.kernel_size, s.stride, 0, s.output_size) for s in axes
        )
        op = replace(op, y_axis=y_axis, x_axis=x_axis)
    return apply(ops.Conv2dMaxPool(op, pool), [x, w, bias], feature_maps.rows, pool.width)
