"""Make a graph give one machine's results when each rank has only a part of the batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from paddlish.engine.schedule import depths, plan
from paddlish.graph import functional as fn
from paddlish.graph.ir import Kind, Node, Op, Rows, Value, walk
from paddlish.graph.lowering import Graph
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import labels, ragged, sampled_softmax
from paddlish.graph.ops.image import BatchNorm


@dataclass(frozen=True)
class Place(Op):
    """[segments above], [spans], [order], [owner] -> each row's number on one machine; its segment.

    One machine would hold the rows in order of segment, and each segment in order of rank. The
    batch is one segment, tokens are in that of their sample, and each step of a loop is one.
    """

    reverse: bool = False
    passes_gradient = False
    rearranges = True


def spread(graph: Graph, rank: int, *, training: bool) -> None:
    for node in graph.nodes():
        op = node.op
        if isinstance(op, ops.Dropout) and training:
            node.inputs[1] = _dropout_keys(node)
        elif isinstance(op, labels.DrawColumn | sampled_softmax.DrawNoise):
            node.inputs[-1] = _numbers(node.input(0).rows)
        elif isinstance(op, ops.Watch) and not op.apart:
            watched = list(filter(None, node.inputs))
            node.op = replace(op, forms=tuple(_forms(watched)))
            node.inputs = [*watched, *(_numbers(x.rows) or _own_numbers(x.rows) for x in watched)]
        elif isinstance(op, ops.Total | ops.Objective) and _is_everywhere(graph, node.input(0)):
            node.inputs[0] = fn.affine(node.input(0), float(rank == 0))
        for new in walk((x.node for x in node.inputs if x), known=lambda x: x.owner is not None):
            new.owner = node.owner


def indivisible(graph: Graph, *, training: bool) -> Node | None:
    """A node that needs the rows of other samples where ranks cannot meet, if there is one."""
    for node, depth in depths(plan(graph.nodes())).items():
        op = node.op
        if isinstance(op, BatchNorm):
            is_bound = depth > 0 and (training if op.uses_moving is None else not op.uses_moving)
        elif isinstance(op, labels.DrawColumn | sampled_softmax.DrawNoise | ops.Watch):
            is_bound = _is_searched(node.input(0).rows)
        else:
            is_bound = isinstance(op, ops.Transpose) and node.input(0).rows.count is None
        if is_bound:
            return node
    return None


def _is_searched(rows: Rows) -> bool:
    root = rows.root
    return bool(root.search) or bool(root.loop and _is_searched(root.loop.samples))


def _is_everywhere(graph: Graph, x: Value) -> bool:
    """Whether every rank works out all of x, so that only one may count it."""
    return x.rows.count is not None and graph.batch.node not in walk([x.node])


def _place(rows: Rows) -> Node:
    def make() -> Node:
        node = Node(Place(), [])
        if rows.parent and rows.root.loop:
            node.inputs = [_place(rows.parent).outputs[1], rows.spans]
        elif loop := rows.loop:
            above = _place(loop.samples).outputs[1] if loop.outer else None
            node = Node(Place(loop.reverse), [above, loop.spans, loop.order, loop.owner])
        for _ in range(2):
            node.add_output(rows, 1, Kind.IDS)
        return node

    return rows.derive("place", make)


def _numbers(rows: Rows) -> Value | None:
    """None for rows that every rank has, and for those of a search, which are all on rank 0."""
    return None if rows.count is not None or _is_searched(rows) else _place(rows).outputs[0]


def _own_numbers(rows: Rows) -> Value:
    return ragged.arrange("row_numbers", [], rows, 1)


def _dropout_keys(node: Node) -> Value | None:
    keys = node.inputs[1]
    if keys is None:
        return _numbers(node.input(0).rows)
    source = keys.node.input(0) if isinstance(keys.op, ops.Gather) else keys
    if source.op == ops.Arrange("span_owners") and (samples := _numbers(source.node.input(0).rows)):
        return ragged.gather(samples, keys)
    return keys


def _forms(watched: Sequence[Value]) -> Iterator[str]:
    spans = {each for x in watched for each in _spans_above(x.rows)}
    for x in watched:
        if x in spans or x.op in (ops.Arrange("unit_spans"), ops.Arrange("join_spans")):
            yield "spans"
        else:
            yield "numbers" if x.op == ops.Arrange("row_numbers") else "rows"


def _spans_above(rows: Rows) -> Iterator[Value]:
    if rows.parent and rows.spans:
        yield rows.spans
        yield from _spans_above(rows.parent)
