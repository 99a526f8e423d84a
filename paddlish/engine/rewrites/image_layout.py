"""Image rules: cancel NCHW-NHWC transposes between layers, and pool cheaply."""

from dataclasses import replace

from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.functional.image import (
    UNIT_AXIS,
    batched_transpose,
    max_pool2d,
    to_channels_first,
    to_channels_last,
    window_sum,
)
from paddlish.graph.ir import Kind, Node, Value, apply
from paddlish.jit.language import TRANSPOSE_TILE
from paddlish.kernels.cpu.conv import response_norm
from paddlish.kernels.formulas import ResponseNorm

VERY_FEW_CHANNELS, SOME_CHANNELS = 3, 16
"""Separable pooling always repays its transposes up to the first, and may up to the second."""


def merge_transposes(rewriter: Rewriter, node: Node) -> Value | None:
    """Compose two transposes. Each rotates a row's axes, and a full rotation is the identity."""
    if not isinstance(node.op, ops.BatchedTranspose):
        return None
    x = node[node.op.x]
    if not isinstance(x.op, ops.BatchedTranspose):
        return None
    height = x.op.height * node.op.height
    return None if x.width % height else batched_transpose(x.node[x.op.x], height)


def sink_transpose(rewriter: Rewriter, node: Node) -> Value | None:
    """Sink a transpose below an elementwise op, so that it may meet its inverse."""
    if not isinstance(node.op, ops.Unary | ops.Binary | ops.Dropout):
        return None
    y, operands = node.outputs[0], [x for x in node.inputs if x and x.kind is Kind.DENSE]
    transpose = next((x.op for x in operands if x.width == y.width and x.rows is y.rows), None)
    if not isinstance(transpose, ops.BatchedTranspose):
        return None
    inputs = []
    for x in operands:
        if x.op == transpose:
            inputs.append(x.node[transpose.x])
        elif x.width == 1:
            inputs.append(x)
        elif x.rows is not y.rows:
            inputs.append(batched_transpose(x, x.width // transpose.height))
        else:
            return None
    op = node.op
    if isinstance(op, ops.Dropout):
        if op.height > 1 or node[op.row_keys] or node[op.column_keys]:
            return None
        op = replace(op, height=transpose.height)
    return batched_transpose(apply(op, inputs, y.rows, y.width), transpose.height)


def sink_activation_below_maxpool(rewriter: Rewriter, node: Node) -> Value | None:
    """max f(x) is f(max x) for a non-decreasing f."""
    if not isinstance(op := node.op, ops.MaxPool2d):
        return None
    activation = rewriter.single_use_op(x := node[op.x], ops.Unary)
    if not activation or not activation.formula.is_monotonic_through_zero:
        return None
    (pooled,) = node.with_inputs({op.x: x.node[activation.x]})
    return apply(activation, [pooled], pooled.rows, pooled.width)


def fuse_response_norm(rewriter: Rewriter, node: Node) -> Value | None:
    """Local response normalisation in one pass, and in the layout of the layers around it."""
    op = node.op
    if not isinstance(op, ops.Binary) or not isinstance(formula := op.formula, ResponseNorm):
        return None
    x, sums = node[op.a], node[op.b]
    if not isinstance(windows := sums.op, ops.WindowSum):
        return None
    channels, first, last = len(windows.y_axis), windows.y_axis[0], windows.y_axis[-1]
    before, after = len(last) - 1, len(first) - 1
    if channels + before + after > response_norm.PADDED.size:
        return None
    fused = ops.LocalResponseNorm(channels, before, after, formula.slope, formula.exponent)
    y = apply(fused, [to_channels_last(x, channels)], x.rows, x.width)
    return to_channels_first(y, channels)


def separate_pooling(rewriter: Rewriter, node: Node) -> Value | None:
    """Pool one axis at a time. A few channels would not fill a vector, but entire lines do."""
    op = node.op
    if not isinstance(op, ops.WindowSum | ops.MaxPool2d) or op.x_axis == UNIT_AXIS:
        return None
    if isinstance(op, ops.WindowSum) and (node[op.filters] or node[op.bias]):
        return None
    x, is_max = node[op.x], isinstance(op, ops.MaxPool2d)
    build, line = max_pool2d if is_max else window_sum, op.line_length(x.width)
    height = x.width // (line * op.channels)
    # The first of equal maxima is the leftmost in the top line. A sum transposes where it is lower.
    is_x_first = is_max or len(op.y_axis) > height
    overlaps = sum(map(len, op.x_axis)) > line
    transposes_little = not is_x_first and 4 * len(op.y_axis) <= height
    max_channels = SOME_CHANNELS if overlaps or transposes_little else VERY_FEW_CHANNELS
    if op.channels > max_channels or min(height, line) < TRANSPOSE_TILE:
        return None

    def pool_y(x: Value) -> Value:
        lines = tuple(tuple((pixel // line, weight) for pixel, weight in at) for at in op.y_axis)
        return build(x, lines, UNIT_AXIS, x.width // height)

    def pool_x(x: Value) -> Value:
        lines = x.width // (line * op.channels)
        # The levels of a pyramid share this.
        columns = x.rows.cached(("columns", x, lines), lambda: batched_transpose(x, lines))
        y = build(columns, op.x_axis, UNIT_AXIS, x.width // line)
        return batched_transpose(y, len(op.x_axis) * op.channels)

    return pool_y(pool_x(x)) if is_x_first else pool_x(pool_y(x))
