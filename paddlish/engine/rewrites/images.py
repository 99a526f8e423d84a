"""Rules about images: change their layout only where a stack of layers ends, and pool early."""

from paddlish.engine.rewrites.editor import Editor
from paddlish.engine.rewrites.pooling import RISING_THROUGH_ZERO
from paddlish.graph import ops
from paddlish.graph.images import TransposeEach, WindowMax, transpose_each
from paddlish.graph.values import Kind, Node, Value, apply


def cancel_transposes(editor: Editor, node: Node) -> Value | None:
    if not isinstance(node.op, TransposeEach):
        return None
    x = node.input(0)
    return x.node.input(0) if x.op == TransposeEach(x.width // node.op.height) else None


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
