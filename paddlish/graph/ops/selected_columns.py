"""Rows of which only some columns were computed, as `selective_fc_layer` gives them.

They are sparse rows to most layers. Costs, evaluators and predictions see them packed instead: the
values side by side, in a row whose width only the data knows. These builders take dense rows too.
"""

from dataclasses import dataclass

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph.ir import Kind, Node, Op, Value, apply
from paddlish.graph.ops import asserts, ragged
from paddlish.graph.ops import core as ops


@dataclass(frozen=True)
class Selected(ops.Sparse):
    """ids, values -> sparse rows that can be read packed."""

    shows_columns: bool
    """Whether predictions name the columns of the whole row, and not of the packed one."""


@dataclass(frozen=True)
class SpanMisses(Op):
    """values, spans, label -> `Misses`, with each span as a row."""

    top_k: int
    passes_gradient = False


@dataclass(frozen=True)
class SpanTopIds(Op):
    """values, spans, check -> `TopIds`, with each span as a row."""

    passes_gradient = False


@dataclass(frozen=True)
class SpanRows(Op):
    """spans, positions -> the rows at those positions in each span. -1 stays -1."""


def selected(ids: Value, values: Value, width: int, *, shows_columns: bool) -> Value:
    spans = ragged.own_spans(ids.rows)
    if not shows_columns:
        widths = _widths(values)
        first = ragged.gather(widths, fn.constant(np.int32(0), spans.rows))
        complaint = "needs every row of a batch to select the same number of columns"
        same = asserts.within(fn.binary("subtract", widths, first), complaint, 0, 0)
        values = asserts.after(same, values)
    return apply(Selected(shows_columns), [ids, values], spans.rows, width, Kind.SPARSE)


def _entries(x: Value) -> Value | None:
    return x.node.input(1) if isinstance(x.op, Selected) else None


def numbers(x: Value) -> Value:
    """A value with the numbers of `x`, even if the batch decides how wide `x` is."""
    return x.node.input(0) if isinstance(x.op, ops.Transpose) else _entries(x) or x


def _widths(entries: Value) -> Value:
    spans = ragged.own_spans(entries.rows)
    return fn.as_real(ragged.arrange("selected_columns.span_lengths", [spans], spans.rows, 1))


def _position(label: Value, x: Value, entries: Value) -> Value:
    """`label` as a column of the packed row."""
    label = fn.class_label(label, x)
    room = fn.binary("subtract", _widths(entries), fn.as_real(label))
    complaint = "needs its label to be below the number of selected columns"
    return asserts.after(asserts.within(room, complaint, 1), label)


def _rows_of(entries: Value, positions: Value) -> Value:
    spans = ragged.own_spans(entries.rows)
    return apply(SpanRows(), [spans, positions], spans.rows, positions.width, Kind.IDS)


def as_dense(x: Value, width: int) -> Value:
    """Dense rows as they are; packed ones, which each batch must make `width` wide, as dense."""
    if not (entries := _entries(x)):
        return fn.dense(x)
    complaint = f"needs {width} selected column(s) in each row"
    check = asserts.within(_widths(entries), complaint, width, width)
    return apply(ops.Reshape(), [entries, check], x.rows, width)


def row_sum(x: Value) -> Value:
    if not (entries := _entries(x)):
        return fn.row_sum(x)
    return fn.pool(entries, ragged.own_spans(entries.rows), "sum")


def last_column(x: Value) -> Value:
    if not (entries := _entries(x)):
        return fn.columns(fn.dense(x), x.width - 1, 1)
    return ragged.gather(entries, ragged.span_ends(ragged.own_spans(entries.rows), last=True))


def cross_entropy(p: Value, label: Value) -> Value:
    if not (entries := _entries(p)):
        return fn.cross_entropy(p, label)
    picked = ragged.gather(entries, _rows_of(entries, _position(label, p, entries)))
    return fn.affine(fn.unary("log", picked), -1)


def misses(x: Value, label: Value, top_k: int) -> Value:
    """1 where the label's column is not among the `top_k` largest, and else 0."""
    if not (entries := _entries(x)):
        return apply(ops.Misses(top_k), [fn.dense(x), fn.class_label(label, x)], x.rows, 1)
    inputs = [entries, ragged.own_spans(entries.rows), _position(label, x, entries)]
    return apply(SpanMisses(top_k), inputs, x.rows, 1)


def top_ids(x: Value, count: int = 1) -> tuple[Value, Value]:
    """The columns of each row's `count` largest values, best first, and those values."""
    if not isinstance(x.op, Selected):
        return fn.top_ids(x, count)
    columns, entries = x.node.input(0), x.node.input(1)
    complaint = f"needs at least {count} selected column(s) in each row"
    enough = asserts.within(_widths(entries), complaint, count)
    node = Node(SpanTopIds(), [entries, ragged.own_spans(entries.rows), enough])
    ids, best = node.add_output(x.rows, count, Kind.IDS), node.add_output(x.rows, count)
    if x.op.shows_columns:
        ids = ragged.gather(columns, _rows_of(entries, ids))
    ids.id_range = x.width
    return ids, best
