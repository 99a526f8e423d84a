"""Rules about gathers: do row-wise work once for each distinct row, and move rows only once."""

from paddlish.engine.rewrites.rewriter import Editor
from paddlish.engine.rewrites.sparse_gradients import looked_up
from paddlish.graph import functional
from paddlish.graph.ir import Coverage, Kind, Node, Value, apply
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged
from paddlish.graph.ops.embedding import distinct


def gathered(value: Value | None) -> tuple[Value, Value] | None:
    """(x, index), if `value` is a plain gather of real rows."""
    if (
        value
        and isinstance(value.op, ops.Gather)
        and value.kind is Kind.REAL
        and not value.node.inputs[2]
    ):
        return value.node.input(0), value.node.input(1)
    return None


def composed(inner: Value, outer: Value) -> Value:
    """The index that reads what `outer` reads of the rows that `inner` has read."""
    index = outer.rows.derive(("composed", inner, outer), lambda: ragged.gather(inner, outer))
    index.coverage = max(inner.coverage, outer.coverage)
    return index


def compose(editor: Editor, node: Node) -> Value | None:
    """x[a][b] is x[a[b]]."""
    outer = gathered(node.outputs[0]) if node.outputs else None
    inner = outer and gathered(outer[0])
    if not outer or not inner or inner[1].width > 1 or outer[0].rows.is_distinct:
        return None
    (x, a), b = inner, outer[1]
    undoes = a.node is b.node and a.coverage is b.coverage is Coverage.ONCE and x.rows is b.rows
    return x if undoes else ragged.gather(x, composed(a, b))


def look_up_distinct(editor: Editor, node: Node) -> Value | None:
    """Fetch each row of a table once, so that the rules below have few rows to work on."""
    found = gathered(node.outputs[0]) if node.outputs else None
    if not found or not isinstance(found[0].op, ops.Weight) or not looked_up(node, found[0]):
        return None
    table, ids = found
    if ids.rows.is_distinct:
        return None
    own, local = distinct(table, [ids])
    return ragged.gather(ragged.gather(table, own), local)


def work_before_gather(editor: Editor, node: Node) -> Value | None:
    """f(x[index]) is f(x)[index], for an f that treats each row alone."""
    found = gathered(node.inputs[0]) if node.inputs else None
    if not found or found[1].width > 1 or not _pays(*found):
        return None
    x, index = found
    others = node.inputs[1:]
    if any(other and other.rows.count is None for other in others):
        return None
    keeps_zeros = isinstance(node.op, ops.Columns) or (
        isinstance(node.op, ops.MatMul) and not others[1]
    )
    is_shift = node.op == ops.Binary("add") and index.coverage <= Coverage.MANY
    # Rows that no index names could make a NaN, and clipping a sum is not summing the clipped.
    is_activation = isinstance(node.op, ops.Unary) and node.op.formula != "clip_gradient"
    reads_all = index.coverage is Coverage.ONCE or (
        index.coverage is Coverage.MANY and x.rows.is_distinct
    )
    if not (keeps_zeros or is_shift or (is_activation and reads_all)):
        return None
    return ragged.gather(apply(node.op, [x, *others], x.rows, node.outputs[0].width), index)


def _pays(x: Value, index: Value) -> bool:
    """Whether `x` has fewer rows, or is in order of time, which the next loop will want again."""
    if index.coverage is Coverage.ONCE:
        return x.rows.loop is not None and index is x.rows.loop.position
    return index.coverage < Coverage.SOME and x.rows.count is None


def project_before_window(editor: Editor, node: Node) -> Value | None:
    """Rows side by side, times w, are the sum of each row times its own block of w."""
    found = gathered(node.input(0)) if node.op == ops.MatMul() and not node.inputs[2] else None
    if not found or found[1].width == 1 or found[1].coverage is Coverage.SOME:
        return None
    (x, index), w = found, node.input(1)
    if not x.rows.is_distinct and w.width > x.width:
        return None  # The products would be more to move than the windows.
    terms = []
    for k in range(index.width):
        block = functional.reshape_fixed(w, x.width, w.width, k * x.width * w.width)
        column = functional.columns(index, k, 1)
        column.coverage = index.coverage
        terms.append(ragged.gather(functional.matmul(x, block), column))
    return functional.add(*terms)
