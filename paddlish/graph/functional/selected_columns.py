"""Rows of which only some columns were computed, as `selective_fc_layer` gives them.

Most layers see them as sparse (CSR) rows. Costs, evaluators and predictions see them packed
instead: the stored values side by side, in a row whose width depends on the data. These functions
take dense rows too.
"""

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import asserts, ragged
from paddlish.graph.ir import Kind, Node, Value, apply
from paddlish.kernels.cpu import selected_columns as kernels


def selected(ids: Value, values: Value, width: int, *, shows_columns: bool) -> Value:
    spans = ragged.inner_spans(ids.rows)
    if not shows_columns:
        widths = _widths(values)
        first = ragged.gather(widths, fn.constant(np.int32(0), spans.rows))
        message = "needs every row of a batch to select the same number of columns"
        same = asserts.assert_in_range(fn.sub(widths, first), message, 0, 0)
        values = asserts.with_dependency(same, values)
    return apply(ops.SelectedColumns(shows_columns), [ids, values], spans.rows, width, Kind.SPARSE)


def _entries(x: Value) -> Value | None:
    return x.node[x.op.weights] if isinstance(x.op, ops.SelectedColumns) else None


def stored_values(x: Value) -> Value:
    """A value with the elements of `x`, even if the batch decides how wide `x` is."""
    return x.node[x.op.x] if isinstance(x.op, ops.Transpose) else _entries(x) or x


def _widths(entries: Value) -> Value:
    spans = ragged.inner_spans(entries.rows)
    return fn.to_float(ragged.index_op(kernels.span_lengths, [spans], spans.rows, 1))


def _position(label: Value, x: Value, entries: Value) -> Value:
    """`label` as a column of the packed row."""
    label = fn.class_label(label, x)
    margin = fn.sub(_widths(entries), fn.to_float(label))
    message = "needs its label to be below the number of selected columns"
    return asserts.with_dependency(asserts.assert_in_range(margin, message, 1), label)


def _rows_of(entries: Value, positions: Value) -> Value:
    spans = ragged.inner_spans(entries.rows)
    return apply(ops.SegmentRows(), [spans, positions], spans.rows, positions.width, Kind.IDS)


def as_dense(x: Value, width: int) -> Value:
    """Dense rows as they are; packed ones, which each batch must make `width` wide, as dense."""
    if not (entries := _entries(x)):
        return fn.check_dense(x)
    message = f"needs {width} selected column(s) in each row"
    check = asserts.assert_in_range(_widths(entries), message, width, width)
    return apply(ops.Reshape(), [entries, check], x.rows, width)


def row_sum(x: Value) -> Value:
    if not (entries := _entries(x)):
        return fn.row_sum(x)
    return fn.segment_reduce(entries, ragged.inner_spans(entries.rows), "sum")


def last_column(x: Value) -> Value:
    if not (entries := _entries(x)):
        return fn.slice_columns(fn.check_dense(x), x.width - 1, 1)
    return ragged.gather(entries, ragged.span_ends(ragged.inner_spans(entries.rows), last=True))


def at_label(x: Value, label: Value) -> Value | None:
    """x[label] for each row, or None if `x` is not a selection of columns."""
    entries = _entries(x)
    return entries and ragged.gather(entries, _rows_of(entries, _position(label, x, entries)))


def topk_error(x: Value, label: Value, top_k: int) -> Value:
    """1 where the label's column is not among the `top_k` largest, and else 0."""
    if not (entries := _entries(x)):
        return apply(ops.TopKError(top_k), [fn.check_dense(x), fn.class_label(label, x)], x.rows, 1)
    inputs = [entries, ragged.inner_spans(entries.rows), _position(label, x, entries)]
    return apply(ops.SegmentTopKError(top_k), inputs, x.rows, 1)


def topk(x: Value, count: int = 1) -> tuple[Value, Value]:
    """(indices, values) of each row's `count` largest elements, largest first."""
    if not isinstance(x.op, ops.SelectedColumns) or not (entries := _entries(x)):
        return fn.topk(x, count)
    message = f"needs at least {count} selected column(s) in each row"
    enough = asserts.assert_in_range(_widths(entries), message, count)
    node = Node(ops.SegmentTopK(), [entries, ragged.inner_spans(entries.rows), enough])
    ids, best = node.add_output(x.rows, count, Kind.IDS), node.add_output(x.rows, count)
    if x.op.shows_columns:
        ids = ragged.gather(x.node[x.op.ids], _rows_of(entries, ids))
    ids.id_range = x.width
    return ids, best
