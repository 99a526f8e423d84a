"""Embedding lookups: by id, in weighted bags, and once for each unique id."""

from collections.abc import Sequence
from typing import Literal

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Coverage, Kind, Node, Rows, Value, apply, topological_sort

Combiner = Literal["sum", "mean", "sqrtn"]

NARROW_TABLE_WIDTH = 32
"""Threads gain little from splitting the rows of a table that is no wider than this."""


def unique(table: Value, ids: Sequence[Value]) -> list[Value]:
    """The unique ids in all `ids` of `table`, and then the inverse indices of each of `ids`."""
    return unique_below(ids, table.rows.count or 0, hash_ordered=table.width > NARROW_TABLE_WIDTH)


def unique_below(ids: Sequence[Value], limit: int, *, hash_ordered: bool = False) -> list[Value]:
    """The same for any ids below `limit`."""
    op = ops.Unique(limit, hash_ordered)

    def new_node() -> Node:
        node, rows = Node(op, list(ids)), Rows(is_unique=True)
        rows.height_source = node.add_output(rows, 1, Kind.IDS)
        rows.height_source.id_range = limit
        for value in ids:
            node.add_output(value.rows, 1, Kind.IDS).coverage = Coverage.MANY
        return node

    # Tables that are read by the same ids, as an ensemble's are, share the work.
    return ids[0].rows.cached((op, *ids), new_node).outputs


def is_parameter_free(ids: Value) -> bool:
    """Whether these ids depend on no parameter, and so are known before any layer runs."""
    is_column = ids.id_range is not None and ids.width == 1
    return is_column and all(node.op.is_index_op for node in topological_sort([ids.node]))


def embedding(
    table: Value, x: Value, combiner: Combiner | None = None, max_norm: float | None = None
) -> Value:
    """The table's row for each id; or a bag for each sparse row or, with a combiner, sequence."""
    ids, weights = ragged.sparse_parts(x) if x.kind is Kind.SPARSE else (x, None)
    fn.check_kind(x, Kind.IDS, Kind.SPARSE)
    limit = table.rows.count or 0
    fn.check_ids_below(ids, limit, "the number of rows in the table", may_skip=True)
    rows = table
    index: Value | None = ids
    if max_norm is not None:
        # Ids that a model chooses step by step cannot be deduplicated beforehand.
        unique_ids, index = unique(table, [ids]) if is_parameter_free(ids) else (ids, None)
        rows = apply(
            ops.ClipNorm(max_norm), [ragged.gather(table, unique_ids)], unique_ids.rows, table.width
        )
    if x.kind is Kind.IDS and (combiner is None or x.rows.spans is None):
        # Every combiner leaves a bag of one as it is.
        return ragged.gather(rows, index) if index else rows

    spans = ragged.inner_spans(ids.rows) if x.kind is Kind.SPARSE else ragged.sample_spans(ids.rows)
    total = apply(ops.EmbeddingBag(), [rows, spans, index, weights], spans.rows, table.width)
    if combiner in (None, "sum"):
        return total
    return fn.mul(
        total,
        apply(ops.EmbeddingBagScale(combiner == "sqrtn"), [spans, ids, weights], spans.rows, 1),
    )
