"""Gather rules: do row-wise work once for each unique row, and copy rows only once."""

from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.engine.rewrites.sparse_gradients import lookup_ids
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.embedding import unique
from paddlish.graph.ir import Coverage, Kind, Node, Value, apply
from paddlish.graph.ops.elementwise import ADD


def match_gather(value: Value | None) -> tuple[Value, Value] | None:
    """(x, index), if `value` is a plain gather of dense rows."""
    if (
        value
        and isinstance(value.op, ops.Gather)
        and value.kind is Kind.DENSE
        and not value.node[value.op.base]
    ):
        return value.node[value.op.x], value.node[value.op.index]
    return None


def compose_indices(inner: Value, outer: Value) -> Value:
    """inner[outer]: the single index that does the work of both gathers."""
    index = outer.rows.cached(("composed", inner, outer), lambda: ragged.gather(inner, outer))
    index.coverage = max(inner.coverage, outer.coverage)
    return index


def compose_gathers(rewriter: Rewriter, node: Node) -> Value | None:
    """x[a][b] is x[a[b]]."""
    outer = match_gather(node.outputs[0]) if node.outputs else None
    inner = outer and match_gather(outer[0])
    if not outer or not inner or inner[1].width > 1 or outer[0].rows.is_unique:
        return None
    (x, a), b = inner, outer[1]
    is_identity = (
        a.node is b.node and a.coverage is b.coverage is Coverage.ONCE and x.rows is b.rows
    )
    return x if is_identity else ragged.gather(x, compose_indices(a, b))


def deduplicate_lookups(rewriter: Rewriter, node: Node) -> Value | None:
    """Fetch each row of a table once, so that the rules below have few rows to work on."""
    match = match_gather(node.outputs[0]) if node.outputs else None
    if not match or not isinstance(match[0].op, ops.Weight) or not lookup_ids(node, match[0]):
        return None
    table, ids = match
    if ids.rows.is_unique:
        return None
    unique_ids, inverse = unique(table, [ids])
    return ragged.gather(ragged.gather(table, unique_ids), inverse)


def hoist_above_gather(rewriter: Rewriter, node: Node) -> Value | None:
    """f(x[index]) is f(x)[index], for an f that treats each row alone."""
    op = node.op
    if not isinstance(op, ops.Slice | ops.MatMul | ops.Unary | ops.Binary):
        return None
    first, *others = node.inputs
    match = match_gather(first)
    if not match or match[1].width > 1 or not _is_profitable(*match):
        return None
    x, index = match
    if any(other and other.rows.count is None for other in others):
        return None
    keeps_zeros = isinstance(op, ops.Slice) or (isinstance(op, ops.MatMul) and not node[op.base])
    is_shift = op == ADD and index.coverage <= Coverage.MANY
    is_activation = isinstance(op, ops.Unary) and op.formula.has_linear_backward
    # Rows that no index names could make a NaN.
    reads_all = index.coverage is Coverage.ONCE or (
        index.coverage is Coverage.MANY and x.rows.is_unique
    )
    if not (keeps_zeros or is_shift or (is_activation and reads_all)):
        return None
    return ragged.gather(apply(op, [x, *others], x.rows, node.outputs[0].width), index)


def _is_profitable(x: Value, index: Value) -> bool:
    """Whether `x` has fewer rows, or is time-major, which the next loop will want again."""
    if index.coverage is Coverage.ONCE:
        return x.rows.loop is not None and index is x.rows.loop.position
    return index.coverage < Coverage.SOME and x.rows.count is None


def hoist_matmul_above_context(rewriter: Rewriter, node: Node) -> Value | None:
    """Concatenated rows times w are the sum of each row times its own block of w."""
    if not isinstance(op := node.op, ops.MatMul) or op.transposed or node[op.base]:
        return None
    match = match_gather(node[op.x])
    if not match or match[1].width == 1 or match[1].coverage is Coverage.SOME:
        return None
    (x, index), w = match, node[op.w]
    if not x.rows.is_unique and w.width > x.width:
        return None  # The projected rows would be more to copy than the windows.
    terms = []
    for k in range(index.width):
        block = fn.reshape(w, x.width, w.width, k * x.width * w.width)
        column = fn.slice_columns(index, k, 1)
        column.coverage = index.coverage
        terms.append(ragged.gather(fn.matmul(x, block), column))
    return fn.add(*terms)
