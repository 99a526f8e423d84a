"""Sequence pooling rules: never materialize the rows that are about to be pooled."""

from paddlish.engine.rewrites.lookups import match_gather
from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.engine.rewrites.sparse_gradients import lookup_ids
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.embedding import unique
from paddlish.graph.ir import Coverage, Node, Op, Value, apply
from paddlish.graph.ops.elementwise import ADD, MULTIPLY
from paddlish.kernels.cpu.matmul import MAX_DOT_COLUMNS


def _outputs_like(node: Node, op: Op, inputs: list[Value | None]) -> list[Value]:
    new = Node(op, inputs)
    return [new.add_output(y.rows, y.width, y.kind) for y in node.outputs]


def fuse_gather_into_pooling(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """Pooling x[index] reads x through the index."""
    match = (
        match_gather(node.input(0))
        if isinstance(node.op, ops.EmbeddingBag | ops.SegmentMax)
        else None
    )
    if not match or node.inputs[2] or match[1].width > 1:
        return None
    x, index = match
    return _outputs_like(node, node.op, [x, node.inputs[1], index, *node.inputs[3:]])


def fuse_scale_into_bag(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """A sum of scaled rows is a weighted bag."""
    if not isinstance(node.op, ops.EmbeddingBag) or any(node.inputs[2:]):
        return None
    scaled = node.input(0)
    if rewriter.single_use_op(scaled, ops.Binary) != MULTIPLY:
        return None
    weights, x = sorted(map(scaled.node.input, (0, 1)), key=lambda value: value.width)
    if weights.width > 1 or weights.rows is not x.rows:
        return None
    return _outputs_like(node, node.op, [x, node.inputs[1], None, weights])


def hoist_matmul_above_bag(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """bag(x) @ w is bag(x @ w). With a few outputs, that is less work than to pool wide rows."""
    if node.op != ops.MatMul() or node.inputs[2]:
        return None
    pooled, w = node.input(0), node.input(1)
    if not rewriter.single_use_op(pooled, ops.EmbeddingBag) or w.width > min(
        MAX_DOT_COLUMNS, pooled.width // 8
    ):
        return None
    x, (spans, index, weights) = pooled.node.input(0), pooled.node.inputs[1:]
    if not x.rows.is_unique:
        # Finding the unique ids pays only if it saves work in the backward pass too.
        saves_backward = rewriter.graph.is_training and isinstance(x.op, ops.Weight)
        if not (saves_backward and (ids := lookup_ids(pooled.node, x))):
            return None
        unique_ids, index = unique(x, [ids])
        x = ragged.gather(x, unique_ids)
    # With a long row for each output, the forward and both backward GEMMs fill their vectors.
    inputs = [x, fn.transpose(w), None]
    projected = apply(ops.MatMul(transposed=True), inputs, x.rows, w.width)
    return [apply(pooled.op, [projected, spans, index, weights], pooled.rows, w.width)]


def sink_activation_below_segment_max(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """max f(x) is f(max x) for a non-decreasing f. Ties made by f have no gradient either way."""
    if not isinstance(node.op, ops.SegmentMax) or node.inputs[2] or rewriter.users(node.outputs[1]):
        return None
    activation = rewriter.single_use_op(node.input(0), ops.Unary)
    if not activation or not activation.formula.is_monotonic_through_zero:
        return None
    y, argmax = fn.segment_max(node.input(0).node.input(0), node.input(1))
    return [fn.unary(activation.formula, y), argmax]


def fuse_matmul_maxpool(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """Under a max pool, a matmul's gradient comes from the argmax rows alone."""
    if not isinstance(node.op, ops.SegmentMax) or node.inputs[2] or node.input(1).rows.root.loop:
        return None
    product, bias = node.input(0), None
    if rewriter.single_use_op(product, ops.Binary) == ADD:
        product, bias = product.node.input(0), product.node.input(1)
        if bias.rows.count != 1 or bias.width != product.width:
            return None
    matmul = rewriter.single_use_op(product, ops.MatMul)
    if not matmul or product.node.inputs[2]:
        return None
    x, w, index = product.node.input(0), product.node.input(1), None
    if (match := match_gather(x)) and Coverage.ONCE < match[1].coverage < Coverage.SOME:
        x, index = match
    w_transposed = w if matmul.transposed else fn.transpose(w)
    return _outputs_like(
        node, ops.MatMulSegmentMax(), [x, node.inputs[1], index, w_transposed, bias]
    )
