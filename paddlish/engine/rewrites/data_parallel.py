"""The data-parallel transform: ranks with slices of a batch give a single process's results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from paddlish.engine.schedule import loop_depths, plan
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Node, Rows, Value, topological_sort
from paddlish.graph.lowering import Graph
from paddlish.kernels.cpu import ragged as kernels


def make_data_parallel(graph: Graph, rank: int, *, training: bool) -> None:
    """Key random numbers by global row, gather for callbacks, and count replicated sums once."""
    for node in graph.nodes():
        op = node.op
        if isinstance(op, ops.Dropout) and training:
            node[op.row_keys] = _dropout_keys(node[op.x], node[op.row_keys])
        elif isinstance(op, ops.Attention) and op.dropout_rate and training:
            node[op.span_ids] = _global_indices(node[op.span_ids].rows) or node[op.span_ids]
        elif isinstance(op, ops.Multinomial | ops.NegativeSample):
            node[op.row_keys] = _global_indices(_first_input(node).rows)
        elif isinstance(op, ops.HostCallback) and not op.per_rank:
            inputs = node[op.values]
            node.op = replace(op, gather_formats=tuple(_gather_formats(inputs)))
            node.inputs = [
                *inputs,
                *(_global_indices(x.rows) or _local_indices(x.rows) for x in inputs),
            ]
        elif isinstance(op, ops.Accumulate | ops.Loss) and _is_replicated(graph, node[op.x]):
            node[op.x] = fn.affine(node[op.x], float(rank == 0))
        for new in topological_sort(
            (x.node for x in node.inputs if x), known=lambda x: x.owner is not None
        ):
            new.owner = node.owner


def find_unsplittable_node(graph: Graph, *, training: bool) -> Node | None:
    """A node that needs other samples' rows where no collective is possible, if there is one."""
    for node, depth in loop_depths(plan(graph.nodes())).items():
        op = node.op
        if isinstance(op, ops.BatchNorm):
            needs_full_batch = depth > 0 and (
                training if op.use_global_stats is None else not op.use_global_stats
            )
        elif isinstance(op, ops.Multinomial | ops.NegativeSample | ops.HostCallback):
            needs_full_batch = _in_beam_search(_first_input(node).rows)
        else:
            needs_full_batch = isinstance(op, ops.Transpose) and node[op.x].rows.count is None
        if needs_full_batch:
            return node
    return None


def _first_input(node: Node) -> Value:
    return next(filter(None, node.inputs))


def _in_beam_search(rows: Rows) -> bool:
    root = rows.root
    return bool(root.search) or bool(root.loop and _in_beam_search(root.loop.samples))


def _is_replicated(graph: Graph, x: Value) -> bool:
    """Whether every rank computes all of x, so that only one may count it."""
    return x.rows.count is not None and graph.batch.node not in topological_sort([x.node])


def _global_index_node(rows: Rows) -> Node:
    def make() -> Node:
        node = Node(ops.GlobalRowIndex(), [])
        if rows.parent and rows.root.loop:
            node = Node(node.op, [_global_index_node(rows.parent).outputs[1], rows.spans])
        elif loop := rows.loop:
            outer_segments = _global_index_node(loop.samples).outputs[1] if loop.outer else None
            node = Node(
                ops.GlobalRowIndex(loop.reverse),
                [outer_segments, loop.spans, loop.order, loop.sample_ids],
            )
        for _ in range(2):
            node.add_output(rows, 1, Kind.IDS)
        return node

    return rows.cached("global_index", make)


def _global_indices(rows: Rows) -> Value | None:
    """None for replicated rows, and for those of a beam search, which are all on rank 0."""
    return (
        None
        if rows.count is not None or _in_beam_search(rows)
        else _global_index_node(rows).outputs[0]
    )


def _local_indices(rows: Rows) -> Value:
    return ragged.index_op(kernels.row_numbers, [], rows, 1)


def _dropout_keys(x: Value, keys: Value | None) -> Value | None:
    if keys is None:
        return _global_indices(x.rows)
    source = keys.node[keys.op.x] if isinstance(keys.op, ops.Gather) else keys
    if source.op == ops.IndexOp(kernels.spans_to_segment_ids) and (
        samples := _global_indices(_first_input(source.node).rows)
    ):
        return ragged.gather(samples, keys)
    if source.op == ops.IndexOp(kernels.row_numbers) and (rows := _global_indices(source.rows)):
        return ragged.gather(rows, keys)
    return keys


def _gather_formats(inputs: Sequence[Value]) -> Iterator[str]:
    spans = {each for x in inputs for each in _spans_above(x.rows)}
    for x in inputs:
        if x in spans or x.op in (
            ops.IndexOp(kernels.unit_spans),
            ops.IndexOp(kernels.flatten_spans),
        ):
            yield "spans"
        else:
            yield "numbers" if x.op == ops.IndexOp(kernels.row_numbers) else "rows"


def _spans_above(rows: Rows) -> Iterator[Value]:
    if rows.parent and rows.spans:
        yield rows.spans
        yield from _spans_above(rows.parent)
