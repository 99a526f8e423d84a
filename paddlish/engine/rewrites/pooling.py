"""Sequence pooling rules: never materialize the rows that are about to be pooled."""

from paddlish.engine.rewrites.lookups import gathered
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.engine.rewrites.sparse_gradients import looked_up
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.embedding import distinct
from paddlish.graph.ir import Coverage, Node, Op, Value, apply
from paddlish.kernels.cpu.matmul import FEW_COLUMNS

RISING_THROUGH_ZERO = ("tanh", "stanh", "relu", "brelu")
"""Activations that keep the order of values, and the zeros of an empty sequence."""


def _outputs_like(node: Node, op: Op, inputs: list[Value | None]) -> list[Value]:
    new = Node(op, inputs)
    return [new.add_output(y.rows, y.width, y.kind) for y in node.outputs]


def pool_through_index(rewriter: Editor, node: Node) -> list[Value] | None:
    """Pooling x[index] reads x through the index."""
    match = gathered(node.input(0)) if isinstance(node.op, ops.Bag | ops.MaxPool) else None
    if not match or node.inputs[2] or match[1].width > 1:
        return None
    x, index = match
    return _outputs_like(node, node.op, [x, node.inputs[1], index, *node.inputs[3:]])


def weigh_in_bag(rewriter: Editor, node: Node) -> list[Value] | None:
    """A sum of scaled rows is a weighted bag."""
    if not isinstance(node.op, ops.Bag) or any(node.inputs[2:]):
        return None
    scaled = node.input(0)
    if rewriter.private(scaled, ops.Binary) != ops.Binary("multiply"):
        return None
    weights, x = sorted(map(scaled.node.input, (0, 1)), key=lambda value: value.width)
    if weights.width > 1 or weights.rows is not x.rows:
        return None
    return _outputs_like(node, node.op, [x, node.inputs[1], None, weights])


def project_before_bag(rewriter: Editor, node: Node) -> list[Value] | None:
    """bag(x) @ w is bag(x @ w). With a few outputs, that is less work than to pool wide rows."""
    if node.op != ops.MatMul() or node.inputs[2]:
        return None
    pooled, w = node.input(0), node.input(1)
    if not rewriter.private(pooled, ops.Bag) or w.width > min(FEW_COLUMNS, pooled.width // 8):
        return None
    x, (spans, index, weights) = pooled.node.input(0), pooled.node.inputs[1:]
    if not x.rows.is_distinct:
        # Finding the unique ids pays only if it saves work in the backward pass too.
        saves_backward = rewriter.graph.trains and isinstance(x.op, ops.Weight)
        if not (saves_backward and (ids := looked_up(pooled.node, x))):
            return None
        unique_ids, index = distinct(x, [ids])
        x = ragged.gather(x, unique_ids)
    # With a long row for each output, the forward and both backward GEMMs fill their vectors.
    inputs = [x, fn.transpose_fixed(w), None]
    projected = apply(ops.MatMul(transposed=True), inputs, x.rows, w.width)
    return [apply(pooled.op, [projected, spans, index, weights], pooled.rows, w.width)]


def pool_before_activation(rewriter: Editor, node: Node) -> list[Value] | None:
    """max f(x) is f(max x) for a non-decreasing f. Ties made by f have no gradient either way."""
    if not isinstance(node.op, ops.MaxPool) or node.inputs[2] or rewriter.users(node.outputs[1]):
        return None
    activation = rewriter.private(node.input(0), ops.Unary)
    if not activation or activation.formula not in RISING_THROUGH_ZERO:
        return None
    y, argmax = fn.max_pool(node.input(0).node.input(0), node.input(1))
    return [fn.unary(activation.formula, y), argmax]


def pool_the_product(rewriter: Editor, node: Node) -> list[Value] | None:
    """Under a max pool, a matmul's gradient comes from the argmax rows alone."""
    if not isinstance(node.op, ops.MaxPool) or node.inputs[2] or node.input(1).rows.root.loop:
        return None
    product, bias = node.input(0), None
    if rewriter.private(product, ops.Binary) == ops.Binary("add"):
        product, bias = product.node.input(0), product.node.input(1)
        if bias.rows.count != 1 or bias.width != product.width:
            return None
    matmul = rewriter.private(product, ops.MatMul)
    if not matmul or product.node.inputs[2]:
        return None
    x, w, index = product.node.input(0), product.node.input(1), None
    if (match := gathered(x)) and Coverage.ONCE < match[1].coverage < Coverage.SOME:
        x, index = match
    w_transposed = w if matmul.transposed else fn.transpose_fixed(w)
    return _outputs_like(node, ops.ProjectMax(), [x, node.inputs[1], index, w_transposed, bias])
