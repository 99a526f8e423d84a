"""Operator fusion: rules that save a pass over a layer's output."""

from paddlish.engine.rewrites.rewriter import Rewriter, Rule
from paddlish.engine.schedule import loop_depths, plan
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.ir import Node, Value
from paddlish.graph.lowering import Graph
from paddlish.graph.ops.elementwise import ADD


def fuse_softmax_cross_entropy(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """The gradient of a softmax's cross entropy is p minus the target."""
    op = node.op
    if not isinstance(op, ops.CrossEntropy | ops.SmoothedCrossEntropy):
        return None
    if not isinstance((p := node[op.p]).op, ops.Softmax):
        return None
    return node.with_inputs({op.p: fn.detach(p), op.logits: p.node[ops.Softmax.x]})


def fuse_add_into_matmul(graph: Graph, *, late_lookups: bool) -> Rule:
    """A rule that fuses each addition of a sum into the matmul or gather that makes its term.

    Terms outside a loop come first, so that they stay outside it. With `late_lookups`, those that
    only copy unique rows come last instead: each step adds them while its sum is in the cache.
    """
    depth = loop_depths(plan(graph.nodes()))

    def fuse(rewriter: Rewriter, node: Node) -> Value | None:
        if node.op != ADD:
            return None
        y = node.outputs[0]

        def is_partial_sum(value: Value) -> bool:
            return rewriter.single_use_op(value, ops.Binary) == ADD and _same_shape(value, y)

        def can_add(value: Value) -> bool:
            op = rewriter.single_use_op(value, ops.MatMul) or rewriter.single_use_op(
                value, ops.Gather
            )
            return op is not None and value.rows is y.rows and not value.node[op.base]

        if (
            is_partial_sum(y)
            and rewriter.users(y)[0].op == ADD
            and _same_shape(y, rewriter.users(y)[0].outputs[0])
        ):
            return None  # The last addition deals with all of them.
        terms, pending = [], [node[ADD.b], node[ADD.a]]
        while pending:
            term = pending.pop()
            if is_partial_sum(term):
                pending += (term.node[ADD.b], term.node[ADD.a])
            else:
                terms.append(term)
        if any(term.width != y.width for term in terms):
            return None

        def is_late(term: Value) -> bool:
            is_hoisted = depth.get(term.node, 0) == 0 < depth.get(node, 0)
            return late_lookups and is_hoisted and can_add(term) and _is_lookup(term)

        total, *others = sorted(terms, key=lambda x: (is_late(x), depth.get(x.node, 0), can_add(x)))
        for term in others:
            if isinstance(op := term.op, ops.MatMul | ops.Gather) and can_add(term):
                (total,) = term.node.with_inputs({op.base: total})
                if is_late(term):
                    total.node.op = ops.LoopInvariantGather()
            else:
                total = fn.add(term, total)
        depth[total.node] = depth.get(node, 0)
        return total

    return fuse


def _is_lookup(value: Value) -> bool:
    return value.op == ops.Gather() and value.node[ops.Gather.x].rows.is_unique


def _same_shape(a: Value, b: Value) -> bool:
    return a.rows is b.rows and a.width == b.width
