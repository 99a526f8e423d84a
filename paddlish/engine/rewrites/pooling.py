"""Rules about pooling: never build the rows that are about to be pooled."""

from paddlish.engine.rewrites.lookups import gathered
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.engine.rewrites.sparse_gradients import looked_up
from paddlish.graph import functional
from paddlish.graph.ir import Coverage, Node, Op, Value, apply
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged
from paddlish.graph.ops.embedding import distinct
from paddlish.kernels.cpu.matmul import FEW_COLUMNS

RISING_THROUGH_ZERO = ("tanh", "stanh", "relu", "brelu")
"""Activations that keep the order of values, and the zeros of an empty sequence."""


def _like(node: Node, op: Op, inputs: list[Value | None]) -> list[Value]:
    new = Node(op, inputs)
    return [new.add_output(y.rows, y.width, y.kind) for y in node.outputs]


def pool_through_index(editor: Editor, node: Node) -> list[Value] | None:
    """Pooling x[index] reads x through the index."""
    found = gathered(node.input(0)) if isinstance(node.op, ops.Bag | ops.MaxPool) else None
    if not found or node.inputs[2] or found[1].width > 1:
        return None
    x, index = found
    return _like(node, node.op, [x, node.inputs[1], index, *node.inputs[3:]])


def weigh_in_bag(editor: Editor, node: Node) -> list[Value] | None:
    """A sum of scaled rows is a weighted bag."""
    if not isinstance(node.op, ops.Bag) or any(node.inputs[2:]):
        return None
    scaled = node.input(0)
    if editor.private(scaled, ops.Binary) != ops.Binary("multiply"):
        return None
    weights, x = sorted(map(scaled.node.input, (0, 1)), key=lambda value: value.width)
    if weights.width > 1 or weights.rows is not x.rows:
        return None
    return _like(node, node.op, [x, node.inputs[1], None, weights])


def project_before_bag(editor: Editor, node: Node) -> list[Value] | None:
    """bag(x) @ w is bag(x @ w). With a few outputs, that is less work than to pool wide rows."""
    if node.op != ops.MatMul() or node.inputs[2]:
        return None
    pooled, w = node.input(0), node.input(1)
    if not editor.private(pooled, ops.Bag) or w.width > min(FEW_COLUMNS, pooled.width // 8):
        return None
    x, (spans, index, weights) = pooled.node.input(0), pooled.node.inputs[1:]
    if not x.rows.is_distinct:
        # Finding the distinct ids pays only if it spares the backward pass too.
        spares = editor.graph.trains and isinstance(x.op, ops.Weight)
        if not (spares and (ids := looked_up(pooled.node, x))):
            return None
        own, index = distinct(x, [ids])
        x = ragged.gather(x, own)
    # With a long row for each output, all three products fill their vectors.
    inputs = [x, functional.transpose_fixed(w), None]
    projected = apply(ops.MatMul(transposed=True), inputs, x.rows, w.width)
    return [apply(pooled.op, [projected, spans, index, weights], pooled.rows, w.width)]


def pool_before_activation(editor: Editor, node: Node) -> list[Value] | None:
    """max f(x) is f(max x) for a rising f. Ties that f makes have no gradient either way."""
    if not isinstance(node.op, ops.MaxPool) or node.inputs[2] or editor.users(node.outputs[1]):
        return None
    activation = editor.private(node.input(0), ops.Unary)
    if not activation or activation.formula not in RISING_THROUGH_ZERO:
        return None
    y, winners = functional.max_pool(node.input(0).node.input(0), node.input(1))
    return [functional.unary(activation.formula, y), winners]


def pool_the_product(editor: Editor, node: Node) -> list[Value] | None:
    """Under a maximum, a product's gradient comes from the winning rows alone."""
    if not isinstance(node.op, ops.MaxPool) or node.inputs[2] or node.input(1).rows.root.loop:
        return None
    product, bias = node.input(0), None
    if editor.private(product, ops.Binary) == ops.Binary("add"):
        product, bias = product.node.input(0), product.node.input(1)
        if bias.rows.count != 1 or bias.width != product.width:
            return None
    matmul = editor.private(product, ops.MatMul)
    if not matmul or product.node.inputs[2]:
        return None
    x, w, index = product.node.input(0), product.node.input(1), None
    if (found := gathered(x)) and Coverage.ONCE < found[1].coverage < Coverage.SOME:
        x, index = found
    w_transposed = w if matmul.transposed else functional.transpose_fixed(w)
    return _like(node, ops.ProjectMax(), [x, node.inputs[1], index, w_transposed, bias])
