"""Rules about images: change their layout only where a stack of layers ends, and pool cheaply."""

from paddlish.engine.rewrites.pooling import RISING_THROUGH_ZERO
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.graph.ir import Kind, Node, Value, apply
from paddlish.graph.ops import core as ops
from paddlish.graph.ops.image import (
    SINGLE,
    TransposeEach,
    WindowMax,
    WindowSum,
    transpose_each,
    window_max,
    window_sum,
)
from paddlish.jit.language import SQUARE

VERY_FEW_CHANNELS, SOME_CHANNELS = 3, 16
"""Up to the first, lines always repay their transposes. Up to the second, they may."""


def merge_transposes(editor: Editor, node: Node) -> Value | None:
    """Each moves some leading axes of a row to its end. All of them together move nothing."""
    if not isinstance(node.op, TransposeEach):
        return None
    x = node.input(0)
    if not isinstance(x.op, TransposeEach):
        return None
    height = x.op.height * node.op.height
    return None if x.width % height else transpose_each(x.node.input(0), height)


def transpose_later(editor: Editor, node: Node) -> Value | None:
    """Work on each element before a transpose, which may then meet its inverse."""
    if not isinstance(node.op, ops.Unary | ops.Binary | ops.Dropout):
        return None
    y, given = node.outputs[0], [x for x in node.inputs if x and x.kind is Kind.REAL]
    turn = next((x.op for x in given if x.width == y.width and x.rows is y.rows), None)
    if not isinstance(turn, TransposeEach):
        return None
    inputs: list[Value | None] = []
    for x in given:
        if x.op == turn:
            inputs.append(x.node.input(0))
        elif x.width == 1:
            inputs.append(x)
        elif x.rows is not y.rows:
            inputs.append(transpose_each(x, x.width // turn.height))
        else:
            return None
    op = node.op
    if isinstance(op, ops.Dropout):
        if op.height > 1 or any(node.inputs[1:]):
            return None
        op = ops.Dropout(op.rate, op.upscale, turn.height)
        inputs += [None, None]
    return transpose_each(apply(op, inputs, y.rows, y.width), turn.height)


def activate_the_winners(editor: Editor, node: Node) -> Value | None:
    """max f(x) is f(max x) for a rising f."""
    activation = isinstance(node.op, WindowMax) and editor.private(node.input(0), ops.Unary)
    if not activation or activation.formula not in RISING_THROUGH_ZERO:
        return None
    y = node.outputs[0]
    pooled = apply(node.op, node.input(0).node.inputs, y.rows, y.width)
    return apply(activation, [pooled], y.rows, y.width)


def pool_by_lines(editor: Editor, node: Node) -> Value | None:
    """A few channels would not fill a vector. Whole lines do, and so do columns once transposed."""
    op = node.op
    if not isinstance(op, WindowSum | WindowMax) or any(node.inputs[1:]) or op.across == SINGLE:
        return None
    x, is_max = node.input(0), isinstance(op, WindowMax)
    build, line = window_max if is_max else window_sum, op.line(x.width)
    height = x.width // (line * op.depth)
    # The first of equal maxima is the leftmost in the top line. A sum transposes where it is lower.
    is_across_first = is_max or len(op.down) > height
    overlaps = sum(map(len, op.across)) > line
    transposes_little = not is_across_first and 4 * len(op.down) <= height
    most = SOME_CHANNELS if overlaps or transposes_little else VERY_FEW_CHANNELS
    if op.depth > most or min(height, line) < SQUARE:
        return None

    def down(x: Value) -> Value:
        lines = tuple(tuple((cell // line, weight) for cell, weight in at) for at in op.down)
        return build(x, lines, SINGLE, x.width // height)

    def across(x: Value) -> Value:
        lines = x.width // (line * op.depth)
        # The levels of a pyramid share this.
        columns = x.rows.derive(("columns", x, lines), lambda: transpose_each(x, lines))
        y = build(columns, op.across, SINGLE, x.width // line)
        return transpose_each(y, len(op.across) * op.depth)

    return down(across(x)) if is_across_first else across(down(x))
