"""Conversions of labels for costs and evaluators, and ids that layers compute."""

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Rows, Value, apply
from paddlish.kernels.cpu import labels as labels_kernels
from paddlish.kernels.cpu import ragged as ragged_kernels


def to_sparse(label: Value, x: Value, classes: int) -> tuple[Value, Value, Value | None]:
    """An id, or a sparse row, for each row of `x`, in CSR form: spans, ids and any weights."""
    if fn.check_kind(label, Kind.IDS, Kind.SPARSE, role="its label").kind is Kind.IDS:
        ids = fn.class_label(label, x, classes)
        return ragged.index_op(ragged_kernels.unit_spans, [], x.rows, 2), ids, None
    reason = "the number of classes that the model predicts"
    fn.check_ids_below(ragged.sparse_parts(label)[0], classes, reason)
    ids, weights = ragged.sparse_parts(ragged.align(label, x.rows, "its input and its label"))
    return ragged.inner_spans(ids.rows), ids, weights


def to_dense(label: Value, x: Value) -> Value:
    """Any label as dense rows in the shape of `x`, with no gradient. An id is one-hot."""
    if label.kind is not Kind.IDS:
        fn.check_kind(label, label.kind, width=x.width, role="its label")
    if label.kind is Kind.DENSE:
        return ragged.align(fn.detach(label), x.rows, "its input and its label")
    return apply(ops.ToDense(), to_sparse(label, x, x.width), x.rows, x.width)


def binary_label(label: Value, x: Value) -> Value:
    """The ids 0 and 1, or a dense column, as a number for each row of `x`."""
    if label.kind is Kind.IDS:
        return fn.to_float(fn.class_label(label, x, 2))
    return to_dense(label, x)


def bincount(ids: Value, weights: Value | None, size: int) -> Value:
    """One row for the batch, with the total weight of each id. The ids are below `size`."""
    batch = ragged.index_op(labels_kernels.whole_span, [ids], Rows(count=1), 2)
    return apply(ops.ToDense(), [batch, ids, weights], batch.rows, size)


def eq(ids: Value, value: int) -> Value:
    y = apply(ops.Equal(value), [fn.check_kind(ids, Kind.IDS)], ids.rows, ids.width, Kind.IDS)
    y.id_range = 2
    return y


def multinomial(x: Value) -> Value:
    """Sample a column index for each row of probabilities."""
    ids = apply(ops.Multinomial(), [fn.check_dense(x)], x.rows, 1, Kind.IDS)
    ids.id_range = x.width
    return ids
