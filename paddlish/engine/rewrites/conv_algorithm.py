"""Chooses each convolution's algorithm by a cost model: direct, Winograd, or im2col and GEMM.

The choice follows from the model alone, never from a batch or the number of threads.
"""

from dataclasses import replace
from functools import reduce
from itertools import pairwise, product
from math import inf, prod

from paddlish.engine.ops.conv.indirection import panels_of, tiling_of, zones_of
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import image, strided_copy
from paddlish.graph.ir import Node, Value, apply
from paddlish.jit.language import TILE_COLUMNS
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.conv.winograd_transforms import POINTS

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


def _direct_cost(op: ops.Convolve, images: int, *, training: bool) -> float:
    y_axis, x_axis = (zones_of(axis, op.transposed).items() for axis in (op.down, op.across))
    steps = sum(
        len(y_taps) * len(x_taps) * max(images * len(lines) * len(columns), MIN_TILE_PIXELS)
        for (y_taps, lines), (x_taps, columns) in product(y_axis, x_axis)
    )
    pairs = op.source[0] * _round_up(op.target[0] // op.groups, LANES)
    return pairs * (steps + training * REPACKING * op.taps)


def _im2col_cost(op: ops.Convolve, images: int) -> float:
    pixels, filters = images * prod(op.target[1:]), _round_up(op.filters, LANES)
    return op.channels * op.taps * (pixels * (filters + IM2COL) + PACKING * filters)


def _split_axis(axis: ops.Side) -> list[ops.Side]:
    images = 1 if axis.window < POINTS else -(-axis.window // MAX_WINOGRAD_TAPS)
    ends = [axis.window * k // images for k in range(images + 1)]
    return [axis._replace(window=b - a, padding=axis.padding - a) for a, b in pairwise(ends)]


def _winograd_terms(op: ops.Convolve) -> list[ops.Convolve]:
    """Convolutions by Winograd's method, whose sum is `op`."""
    axes = product(_split_axis(op.down), _split_axis(op.across))
    return [replace(op, down=y_axis, across=x_axis, by_winograd=True) for y_axis, x_axis in axes]


def _winograd_cost(op: ops.Convolve, images: int, *, training: bool) -> float:
    if any(axis.stride > 1 or axis.window == 1 for axis in (op.down, op.across)):
        return inf
    tilings, panels = list(map(tiling_of, _winograd_terms(op))), panels_of(op)
    inputs, outputs = (_round_up(n, TILE_COLUMNS) for n in (panels.inputs, panels.outputs))
    pairs = panels.inputs * outputs
    patches = images * sum(tiling.down.patches * tiling.across.patches for tiling in tilings)
    each_patch = POINTS**2 * pairs + PATCH_TRANSFORM * (inputs + outputs)
    slicing = REPACKING * op.taps if training and len(tilings) > 1 else 0
    return op.groups * (patches * each_patch + (len(tilings) * FILTER_TRANSFORM + slicing) * pairs)


def _filters_of(term: ops.Convolve, op: ops.Convolve, w: Value) -> Value:
    top, left = op.down.padding - term.down.padding, op.across.padding - term.across.padding
    planes = ops.Steps(op.channels // op.groups, term.taps, op.taps)
    lines = ops.Steps(term.down.window, term.across.window, op.across.window)
    start, width = top * op.across.window + left, term.filter_shape[1]
    return strided_copy.move(w, width, term.across.window, lines, planes, x_start=start)


def choose_method(rewriter: Editor, node: Node) -> Value | None:
    op, graph = node.op, rewriter.graph
    if not isinstance(op, ops.Convolve) or not node.input(1).rows.count:
        return None
    x, w, bias, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    training = graph.trains
    images = graph.batch_size if training else INFERENCE_BATCH_SIZE
    direct, winograd = (f(op, images, training=training) for f in (_direct_cost, _winograd_cost))
    w = fn.reshape_fixed(w, *op.filter_shape)
    # A sequence may have any number of images.
    knows_batch_size = training and x.rows is graph.batch.rows
    has_few_pixels = knows_batch_size and _im2col_cost(op, images) < min(direct, winograd)
    if op.groups == 1 and not op.transposed and (op.taps == 1 or has_few_pixels):
        windows = image.windows(x, op.down, op.across, op.channels)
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


def pool_the_convolution(rewriter: Editor, node: Node) -> Value | None:
    """Under a max pool, a convolution's gradient comes from the argmax pixels alone."""
    pool = node.op
    if not isinstance(pool, ops.WindowMax) or not (
        op := rewriter.private(node.input(0), ops.Convolve)
    ):
        return None
    feature_maps = node.input(0)
    x, w, bias = feature_maps.node.input(0), feature_maps.node.input(1), feature_maps.node.inputs[2]
    is_plain = op.groups == 1 and not op.transposed and w.rows.count
    # The bias does not reach an empty window.
    is_per_filter = pool.depth == op.filters and all((*pool.down, *pool.across))
    axes = op.down, op.across
    saving = prod(axis.window * (POINTS + 1 - axis.window) / POINTS for axis in axes)
    is_profitable = (
        op.across.window * op.channels >= MIN_LINE_SIZE
        and feature_maps.width >= MIN_POOLING_FACTOR * pool.width
        and not (op.by_winograd and feature_maps.width <= saving * pool.width)
    )
    if not (is_plain and is_per_filter and is_profitable and rewriter.graph.trains):
        return None
    if op.down.padding or op.across.padding:
        x = image.padded(x, *axes, op.channels)
        y_axis, x_axis = (ops.Side(len(s.padded), s.window, s.stride, 0, s.total) for s in axes)
        op = replace(op, down=y_axis, across=x_axis)
    return apply(ops.ConvolveMax(op, pool), [x, w, bias], feature_maps.rows, pool.width)


def unfold(rewriter: Editor, node: Node) -> Value | None:
    """A GPU convolves by im2col and a GEMM."""
    if not isinstance(node.op, ops.Convolve):
        return None
    return apply(ops.Unfolded(node.op), node.inputs, node.outputs[0].rows, node.outputs[0].width)
