"""The cheapest way to convolve: directly, by Winograd's method, or as one matrix product.

The choice follows from the model alone, never from a batch or the number of threads.
"""

from dataclasses import replace
from functools import reduce
from itertools import pairwise, product
from math import inf, prod

from paddlish.engine.ops.conv.indirection import panels_of, tiling_of, zones_of
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.graph import functional as fn
from paddlish.graph.ir import Node, Value, apply
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import image, strided_copy
from paddlish.graph.ops.image import Convolve, ConvolveMax, Side, Unfolded, WindowMax
from paddlish.graph.ops.strided_copy import Steps
from paddlish.jit.language import TILE_COLUMNS
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.conv.winograd_transforms import POINTS

# Measured costs of one pass, counted in the multiply-adds that take as long.
REPACKING, PACKING = 40, 18
"""For each weight in training: by the direct kernels, and by a product."""
LOWEST_TILE = 6
"""A zone of fewer pixels takes about as long."""
UNFOLDING = 50
"""For each number of each window."""
FILTER_TRANSFORM, PATCH_TRANSFORM = 450, 480
"""For each pair of channels, and for each channel of each patch."""
PREDICTED_IMAGES = 3
"""A guess at a batch outside training, which serves both single images and large batches."""

NARROW_WINDOW = 4
"""The most taps in a piece of a filter that is too wide for Winograd's method."""
SHORTEST_LINE = 48
"""A filter's lines must have this many numbers to be worth walking for each winner."""
PIXELS_PER_WINNER = 3
"""Walking them is slower than a register tile, so there must be fewer by this much."""


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _direct_cost(op: Convolve, count: int, *, training: bool) -> float:
    down, across = (zones_of(side, op.transposed).items() for side in (op.down, op.across))
    steps = sum(
        len(down_taps) * len(across_taps) * max(count * len(lines) * len(columns), LOWEST_TILE)
        for (down_taps, lines), (across_taps, columns) in product(down, across)
    )
    pairs = op.source[0] * _whole(op.target[0] // op.groups, LANES)
    return pairs * (steps + training * REPACKING * op.taps)


def _product_cost(op: Convolve, count: int) -> float:
    pixels, filters = count * prod(op.target[1:]), _whole(op.filters, LANES)
    return op.channels * op.taps * (pixels * (filters + UNFOLDING) + PACKING * filters)


def _narrow_sides(side: Side) -> list[Side]:
    count = 1 if side.window < POINTS else -(-side.window // NARROW_WINDOW)
    ends = [side.window * k // count for k in range(count + 1)]
    return [side._replace(window=b - a, padding=side.padding - a) for a, b in pairwise(ends)]


def _terms(op: Convolve) -> list[Convolve]:
    """Convolutions by Winograd's method, whose sum is `op`."""
    sides = product(_narrow_sides(op.down), _narrow_sides(op.across))
    return [replace(op, down=down, across=across, by_winograd=True) for down, across in sides]


def _winograd_cost(op: Convolve, count: int, *, training: bool) -> float:
    if any(side.stride > 1 or side.window == 1 for side in (op.down, op.across)):
        return inf
    tilings, panels = list(map(tiling_of, _terms(op))), panels_of(op)
    inputs, outputs = (_whole(n, TILE_COLUMNS) for n in (panels.inputs, panels.outputs))
    pairs = panels.inputs * outputs
    patches = count * sum(tiling.down.patches * tiling.across.patches for tiling in tilings)
    each_patch = POINTS**2 * pairs + PATCH_TRANSFORM * (inputs + outputs)
    slicing = REPACKING * op.taps if training and len(tilings) > 1 else 0
    return op.groups * (patches * each_patch + (len(tilings) * FILTER_TRANSFORM + slicing) * pairs)


def _filters_of(term: Convolve, op: Convolve, w: Value) -> Value:
    top, left = op.down.padding - term.down.padding, op.across.padding - term.across.padding
    planes = Steps(op.channels // op.groups, term.taps, op.taps)
    lines = Steps(term.down.window, term.across.window, op.across.window)
    start, width = top * op.across.window + left, term.filter_shape[1]
    return strided_copy.move(w, width, term.across.window, lines, planes, x_start=start)


def choose_method(editor: Editor, node: Node) -> Value | None:
    op, graph = node.op, editor.graph
    if not isinstance(op, Convolve) or not node.input(1).rows.count:
        return None
    x, w, bias, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    training = graph.trains
    count = graph.batch_size if training else PREDICTED_IMAGES
    direct, winograd = (f(op, count, training=training) for f in (_direct_cost, _winograd_cost))
    w = fn.reshape_fixed(w, *op.filter_shape)
    # A sequence may have any number of images.
    is_counted = training and x.rows is graph.batch.rows
    has_few_pixels = is_counted and _product_cost(op, count) < min(direct, winograd)
    if op.groups == 1 and not op.transposed and (op.taps == 1 or has_few_pixels):
        windows = image.windows(x, op.down, op.across, op.channels)
        pixels = fn.matmul(windows, w, transposed=True)
        return apply(ops.Reshape(), [fn.add(pixels, bias) if bias else pixels], y.rows, y.width)
    if direct <= winograd:
        return None
    terms = _terms(op)
    if len(terms) == 1:
        return apply(terms[0], node.inputs, y.rows, y.width)
    sums = (
        apply(term, [x, _filters_of(term, op, w), None if k else bias], y.rows, y.width)
        for k, term in enumerate(terms)
    )
    return reduce(fn.add, sums)


def pool_the_convolution(editor: Editor, node: Node) -> Value | None:
    """Under a maximum, a convolution's gradient comes from the winning pixels alone."""
    pool = node.op
    if not isinstance(pool, WindowMax) or not (op := editor.private(node.input(0), Convolve)):
        return None
    maps = node.input(0)
    x, w, bias = maps.node.input(0), maps.node.input(1), maps.node.inputs[2]
    is_plain = op.groups == 1 and not op.transposed and w.rows.count
    # The bias does not reach an empty window.
    is_per_filter = pool.depth == op.filters and all((*pool.down, *pool.across))
    sides = op.down, op.across
    saving = prod(side.window * (POINTS + 1 - side.window) / POINTS for side in sides)
    pays = (
        op.across.window * op.channels >= SHORTEST_LINE
        and maps.width >= PIXELS_PER_WINNER * pool.width
        and not (op.by_winograd and maps.width <= saving * pool.width)
    )
    if not (is_plain and is_per_filter and pays and editor.graph.trains):
        return None
    if op.down.padding or op.across.padding:
        x = image.padded(x, *sides, op.channels)
        down, across = (Side(len(s.padded), s.window, s.stride, 0, s.total) for s in sides)
        op = replace(op, down=down, across=across)
    return apply(ConvolveMax(op, pool), [x, w, bias], maps.rows, pool.width)


def unfold(editor: Editor, node: Node) -> Value | None:
    """A GPU convolves by a matrix product."""
    if not isinstance(node.op, Convolve):
        return None
    return apply(Unfolded(node.op), node.inputs, node.outputs[0].rows, node.outputs[0].width)
