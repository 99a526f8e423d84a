"""Conversions of labels for costs and evaluators, and ids that layers compute."""

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Rows, Value, apply


def members(label: Value, x: Value, classes: int) -> tuple[Value, Value, Value | None]:
    """An id, or a sparse row, for each row of `x`, in CSR form: spans, ids and any weights."""
    if fn.expect(label, Kind.IDS, Kind.SPARSE, role="its label").kind is Kind.IDS:
        ids = fn.class_label(label, x, classes)
        return ragged.arrange("unit_spans", [], x.rows, 2), ids, None
    reason = "the number of classes that the model predicts"
    fn.ids_below(ragged.sparse_parts(label)[0], classes, reason)
    ids, weights = ragged.sparse_parts(ragged.align(label, x.rows, "its input and its label"))
    return ragged.own_spans(ids.rows), ids, weights


def dense_rows(label: Value, x: Value) -> Value:
    """Any label as dense rows in the shape of `x`, with no gradient. An id is one-hot."""
    if label.kind is not Kind.IDS:
        fn.expect(label, label.kind, width=x.width, role="its label")
    if label.kind is Kind.REAL:
        return ragged.align(fn.detach(label), x.rows, "its input and its label")
    return apply(ops.Densify(), members(label, x, x.width), x.rows, x.width)


def binary_label(label: Value, x: Value) -> Value:
    """The ids 0 and 1, or a dense column, as a number for each row of `x`."""
    if label.kind is Kind.IDS:
        return fn.as_real(fn.class_label(label, x, 2))
    return dense_rows(label, x)


def histogram(ids: Value, weights: Value | None, size: int) -> Value:
    """One row for the batch, with the total weight of each id. The ids are below `size`."""
    batch = ragged.arrange("labels.whole_span", [ids], Rows(count=1), 2)
    return apply(ops.Densify(), [batch, ids, weights], batch.rows, size)


def equals(ids: Value, wanted: int) -> Value:
    y = apply(ops.Equals(wanted), [fn.expect(ids, Kind.IDS)], ids.rows, ids.width, Kind.IDS)
    y.id_range = 2
    return y


def draw_column(x: Value) -> Value:
    """Sample a column index for each row of probabilities."""
    ids = apply(ops.DrawColumn(), [fn.dense(x), None], x.rows, 1, Kind.IDS)
    ids.id_range = x.width
    return ids
