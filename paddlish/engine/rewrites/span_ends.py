"""Predicate pushdown: where only a sequence's first or last row is read, compute just that row."""

from paddlish.engine.rewrites.lookups import match_gather
from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Node, Value
from paddlish.kernels.cpu import ragged as kernels


def hoist_span_ends(rewriter: Rewriter, node: Node) -> Value | None:
    """first(f(x)) is f(first(x)), for an f that treats each row alone, as attention does queries.

    f runs on sequences that are cut to one row, so an empty one stays empty and still gives zeros.
    """
    match = match_gather(node.outputs[0]) if node.outputs else None
    if not match or match[0].rows.depth:
        return None
    y, ends = match
    if not isinstance(op := ends.op, ops.IndexOp) or op.kernel is not kernels.span_ends:
        return None
    (spans,), (last,) = filter(None, ends.node.inputs), op.constants
    region = _row_wise_region(rewriter, node, y, None if last else spans)
    if not any(isinstance(each.op, ops.MatMul) for each in region):
        return None
    cut_spans = ragged.index_op(kernels.strided_spans, [spans], spans.rows, 2, kernels.MAX_ROWS)
    rows = ragged.child_rows(cut_spans)
    kept = ragged.gather(ends, ragged.segment_ids(rows, cut_spans))
    cut: dict[Value, Value] = {}
    for old in reversed(region):
        new = Node(old.op, list(old.inputs), owner=old.owner)
        for position in _row_wise_inputs(old):
            if x := old.inputs[position]:
                new.inputs[position] = cut[x] = cut.get(x) or ragged.gather(x, kept)
        if isinstance(old.op, ops.Attention):
            new[old.op.query_spans] = cut_spans
        elif isinstance(old.op, ops.Dropout):  # A row keeps the mask that it would have had.
            numbers = ragged.index_op(kernels.row_numbers, [], y.rows, 1)
            new[old.op.row_keys] = ragged.gather(numbers, kept)
        cut[old.outputs[0]] = new.add_output(rows, old.outputs[0].width)
    return ragged.gather(cut[y], ragged.span_ends(cut_spans, last=False))


def _row_wise_region(rewriter: Rewriter, reader: Node, y: Value, spans: Value | None) -> list[Node]:
    """The row-wise nodes that serve only to give `y` to its reader, each after all its users.

    They include attention whose queries have these `spans`: first rows keep their positions.
    """
    region, pending = {reader: None}, [y]
    while pending:
        node = (value := pending.pop()).node
        users = rewriter.users(value)
        is_private = all(x in region and not _is_key_or_value(value, x) for x in users)
        if is_private and node not in region and _is_row_wise(node, spans):
            region[node] = None
            pending += filter(None, (node.inputs[at] for at in _row_wise_inputs(node)))
    return list(region)[1:]


def _is_row_wise(node: Node, query_spans: Value | None) -> bool:
    op = node.op
    if isinstance(op, ops.Attention):
        return node[op.query_spans] is query_spans
    if isinstance(op, ops.Dropout):
        return node[op.row_keys] is None
    if isinstance(op, ops.MatMul):
        return node[op.w].rows.count is not None
    return isinstance(op, ops.Unary | ops.Binary | ops.LayerNorm)


def _row_wise_inputs(node: Node) -> list[int]:
    """The positions of the inputs whose row i gives the output's row i."""
    if isinstance(node.op, ops.Attention):
        return [node.op.q.position]
    rows = node.outputs[0].rows
    return [at for at, x in enumerate(node.inputs) if x and x.rows is rows]


def _is_key_or_value(x: Value, user: Node) -> bool:
    return isinstance(op := user.op, ops.Attention) and x in (user[op.k], user[op.v])
