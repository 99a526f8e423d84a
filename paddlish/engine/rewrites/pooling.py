"""Sequence pooling rules: never materialize the rows that are about to be pooled."""

from paddlish.engine.rewrites.lookups import match_gather
from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.engine.rewrites.sparse_gradients import lookup_ids
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.embedding import unique
from paddlish.graph.ir import Coverage, Node, Value, apply
from paddlish.graph.ops.elementwise import ADD, MULTIPLY
from paddlish.kernels.cpu.matmul import MAX_DOT_COLUMNS


def fuse_gather_into_pooling(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """Pooling x[index] reads x through the index."""
    if not isinstance(op := node.op, ops.EmbeddingBag | ops.SegmentMax) or node[op.index]:
        return None
    match = match_gather(node[op.x])
    if not match or match[1].width > 1:
        return None
    x, index = match
    return node.with_inputs({op.x: x, op.index: index})


def fuse_scale_into_bag(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """A sum of scaled rows is a weighted bag."""
    if not isinstance(op := node.op, ops.EmbeddingBag) or node[op.index] or node[op.weights]:
        return None
    scaled = node[op.x]
    if rewriter.single_use_op(scaled, ops.Binary) != MULTIPLY:
        return None
    weights, x = sorted((scaled.node[MULTIPLY.a], scaled.node[MULTIPLY.b]), key=lambda x: x.width)
    if weights.width > 1 or weights.rows is not x.rows:
        return None
    return node.with_inputs({op.x: x, op.weights: weights})


def hoist_matmul_above_bag(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """bag(x) @ w is bag(x @ w). With a few outputs, that is less work than to pool wide rows."""
    if not isinstance(op := node.op, ops.MatMul) or op.transposed or node[op.base]:
        return None
    pooled, w = node[op.x], node[op.w]
    bag = rewriter.single_use_op(pooled, ops.EmbeddingBag)
    if not bag or w.width > min(MAX_DOT_COLUMNS, pooled.width // 8):
        return None
    x, index = pooled.node[bag.x], pooled.node[bag.index]
    if not x.rows.is_unique:
        # Finding the unique ids pays only if it saves work in the backward pass too.
        saves_backward = rewriter.graph.is_training and isinstance(x.op, ops.Weight)
        if not (saves_backward and (ids := lookup_ids(pooled.node, x))):
            return None
        unique_ids, index = unique(x, [ids])
        x = ragged.gather(x, unique_ids)
    # With a long row for each output, the forward and both backward GEMMs fill their vectors.
    projected = apply(ops.MatMul(transposed=True), [x, fn.transpose(w)], x.rows, w.width)
    inputs = [projected, pooled.node[bag.spans], index, pooled.node[bag.weights]]
    return [apply(bag, inputs, pooled.rows, w.width)]


def sink_activation_below_segment_max(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """max f(x) is f(max x) for a non-decreasing f. Ties made by f have no gradient either way."""
    op = node.op
    if not isinstance(op, ops.SegmentMax) or node[op.index] or rewriter.users(node.outputs[1]):
        return None
    activation = rewriter.single_use_op(x := node[op.x], ops.Unary)
    if not activation or not activation.formula.is_monotonic_through_zero:
        return None
    y, argmax = fn.segment_max(x.node[activation.x], node[op.spans])
    return [fn.unary(activation.formula, y), argmax]


def fuse_matmul_maxpool(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """Under a max pool, a matmul's gradient comes from the argmax rows alone."""
    op = node.op
    if not isinstance(op, ops.SegmentMax) or node[op.index] or node[op.spans].rows.root.loop:
        return None
    product, bias = node[op.x], None
    if rewriter.single_use_op(product, ops.Binary) == ADD:
        product, bias = product.node[ADD.a], product.node[ADD.b]
        if bias.rows.count != 1 or bias.width != product.width:
            return None
    matmul = rewriter.single_use_op(product, ops.MatMul)
    if not matmul or product.node[matmul.base]:
        return None
    x, w, index = product.node[matmul.x], product.node[matmul.w], None
    if (match := match_gather(x)) and Coverage.ONCE < match[1].coverage < Coverage.SOME:
        x, index = match
    w_transposed = w if matmul.transposed else fn.transpose(w)
    fused = Node(ops.MatMulSegmentMax(), [x, node[op.spans], index, w_transposed, bias])
    return fused.add_outputs_like(node)
