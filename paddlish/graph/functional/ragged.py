"""The structure of ragged batches: spans, indices, and gathers by them."""

from collections.abc import Sequence

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.ir import Coverage, Kind, Rows, Value, apply
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import ragged as kernels


def index_op(
    kernel: Kernel,
    inputs: Sequence[Value | None],
    rows: Rows,
    width: int,
    *constants: int,
    error_message: str = "",
) -> Value:
    """An index, or spans, computed by a kernel. See `ops.IndexOp`."""
    return apply(ops.IndexOp(kernel, constants, error_message), inputs, rows, width, Kind.IDS)


def child_rows(spans: Value) -> Rows:
    """The new rows, one level down, that `spans` partitions."""
    return Rows(parent=spans.rows, spans=spans, height_source=spans)


def inner_spans(rows: Rows) -> Value:
    """The spans that group `rows` one level up: by inner sequence if they are nested."""
    if rows.spans is None:
        raise ConfigError("needs a sequence, but its input has one row for each sample")
    return rows.spans


def sample_spans(rows: Rows) -> Value:
    """For each sample, the span of all its rows."""
    if rows.parent is None:
        return rows.cached("spans", lambda: index_op(kernels.unit_spans, [], rows, 2))
    if rows.level == 1:
        return inner_spans(rows)
    inputs = [sample_spans(rows.parent), inner_spans(rows)]
    return rows.cached("spans", lambda: index_op(kernels.flatten_spans, inputs, rows.root, 2))


def sequence_spans(rows: Rows) -> Value:
    """Like `sample_spans`, for a layer that needs a sequence."""
    inner_spans(rows)
    return sample_spans(rows)


def segment_ids(rows: Rows, spans: Value) -> Value:
    """For each of `rows`, the index of the span that holds it."""
    index = rows.cached(
        ("segment_ids", spans), lambda: index_op(kernels.spans_to_segment_ids, [spans], rows, 1)
    )
    index.coverage = Coverage.MANY
    return index


def span_ends(spans: Value, *, last: bool) -> Value:
    """The first or the last row of each span, and -1 for an empty one."""
    return index_op(kernels.span_ends, [spans], spans.rows, 1, int(last))


def context_index(rows: Rows, start: int, count: int, *, padded: bool = False) -> Value:
    """For each token, its neighbours from `start` on, and -1 for those outside its sequence.

    If `padded`, the reverse: -1 inside the sequence, and outside it the row of a padding table.
    """
    constants = (start, int(padded))
    index = rows.cached(
        ("neighbours", count, *constants),
        lambda: index_op(
            kernels.context_window_rows, [sequence_spans(rows)], rows, count, *constants
        ),
    )
    index.coverage = Coverage.SOME if padded else Coverage.MANY_OR_NONE
    return index


def gather(x: Value, index: Value) -> Value:
    """x[index], for dense rows, ids or sparse rows."""
    if x.kind is Kind.SPARSE:
        ids, weights = sparse_parts(x)
        entries = select_sequences(ids.rows, index)
        parts = gather(ids, entries), weights and gather(weights, entries)
        return apply(x.op, parts, index.rows, x.width, Kind.SPARSE)
    y = apply(ops.Gather(), [x, index], index.rows, x.width * index.width, x.kind)
    y.id_range = x.id_range
    return y


def select_sequences(rows: Rows, index: Value, spans: Value | None = None) -> Value:
    """An index of all `rows` in the spans that `index` names. Its own rows are a new sequence."""
    source_spans = spans or inner_spans(rows)

    def make() -> Value:
        new_spans = index_op(kernels.gather_spans, [source_spans, index], index.rows, 2)
        entries = index_op(
            kernels.gather_span_rows, [new_spans, source_spans, index], child_rows(new_spans), 1
        )
        entries.coverage = index.coverage
        return entries

    return rows.cached(("selected", index, source_spans), make)


def select_samples(x: Value, index: Value) -> Value:
    """All that `x` holds for each of the samples that `index` names, however it is nested."""

    def rows_of(rows: Rows) -> Value:
        return select_sequences(rows, rows_of(rows.parent)) if rows.parent else index

    return gather(x, rows_of(x.rows))


def broadcast_samples(x: Value, rows: Rows) -> Value:
    """`x` on `rows`. If it has a row for each sample, that is repeated for the sample's tokens."""
    if x.rows.level or not rows.level:
        return align(x, rows)
    spans = sample_spans(rows)
    return gather(align(x, spans.rows), segment_ids(rows, spans))


def split_rows(x: Value, width: int) -> Value:
    """Each row as a sequence of narrower ones."""

    def new_rows() -> Rows:
        unit_spans = index_op(kernels.unit_spans, [], x.rows, 2)
        return child_rows(index_op(kernels.reshaped_spans, [unit_spans], x.rows, 2, x.width, width))

    # Only buffers with the same rows can reuse each other's memory.
    rows = x.rows.cached(("split", x.width / width), new_rows)
    return apply(ops.Reshape(), [x], rows, width)


def sparse(ids: Value, weights: Value | None, width: int) -> Value:
    """Sparse rows of `width` columns, from ids and weights that lie one level below them."""
    return apply(ops.Sparse(), [ids, weights], inner_spans(ids.rows).rows, width, Kind.SPARSE)


def sparse_parts(x: Value) -> tuple[Value, Value | None]:
    """The ids of sparse rows and their weights, if they have any. Both are a level below `x`."""
    return x.node[ops.Sparse.ids], x.node[ops.Sparse.weights]


def align(x: Value, rows: Rows, what: str = "its inputs") -> Value:
    """`x` on `rows`. Each batch is checked to give every sample equally many rows in both."""
    if x.rows is rows or x.rows.count == 1:
        return x
    if x.rows.count is not None and x.rows.count == rows.count:
        return apply(ops.Reshape(), [x], rows, x.width, x.kind)
    if x.rows.root is not rows.root:
        raise ConfigError("mixes layers from inside and outside a recurrent group")
    message = f"needs {what} to have the same length"
    if 0 in (x.rows.level, rows.level):
        message += (
            ", but one is a sequence and the other has one row for each sample; reduce the "
            "sequence with pooling_layer or last_seq, or spread the row with expand_layer"
        )
    check = rows.cached(
        ("same", x.rows),
        lambda: index_op(
            kernels.assert_equal_spans,
            [sample_spans(rows), sample_spans(x.rows)],
            rows.root,
            0,
            error_message=message,
        ),
    )
    if x.kind is Kind.SPARSE:
        return gather(x, align(index_op(kernels.row_numbers, [], x.rows, 1), rows, what))
    y = apply(ops.Reshape(), [x, check], rows, x.width, x.kind)
    y.id_range = x.id_range
    return y
