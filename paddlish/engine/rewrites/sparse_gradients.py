"""Tables that a batch reads only a few rows of. Those rows get a compact copy and gradient."""

from collections.abc import Collection

from paddlish.engine.rewrites.rewriter import Editor
from paddlish.graph.ir import Node, Value, apply
from paddlish.graph.lowering import Graph
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged, sampled_softmax
from paddlish.graph.ops.embedding import distinct, is_data

_INDEX_INPUT = {ops.Gather: 1, ops.Bag: 2, sampled_softmax.Score: 2}


def looked_up(node: Node, table: Value) -> Value | None:
    """The ids by which `node` reads `table`, if that is all it does with it and they are data."""
    at = _INDEX_INPUT.get(type(node.op))
    if at is None or node.inputs[0] is not table or node.inputs.count(table) > 1:
        return None
    ids = node.inputs[at]
    return ids if ids and is_data(ids) else None


def table_lookups(graph: Graph) -> dict[str, list[Value]]:
    """The parameters that can be read row by row, and the ids that each is read by."""
    editor, found = Editor(graph), {}
    for node in graph.nodes():
        if isinstance(node.op, ops.Weight):
            ids = [looked_up(user, node.outputs[0]) for user in editor.users(node.outputs[0])]
            if all(ids):
                found[node.op.parameter.name] = list(filter(None, ids))
    return found


def read_by_rows(editor: Editor, names: Collection[str]) -> None:
    for node in editor.graph.nodes():
        if not isinstance(node.op, ops.Weight) or node.op.parameter.name not in names:
            continue
        table = node.outputs[0]
        users = list(editor.users(table))
        each = [distinct(table, [user.input(_INDEX_INPUT[type(user.op)])]) for user in users]
        ids, *places = distinct(table, [own for own, _ in each]) if len(users) > 1 else each[0][:1]
        rows = apply(ops.TableRows(node.op.parameter), [ids], ids.rows, table.width)
        sources = [ragged.gather(rows, place) for place in places] or [rows]
        for user, source, (_, local) in zip(users, sources, each, strict=True):
            inputs = [source, *user.inputs[1:]]
            inputs[_INDEX_INPUT[type(user.op)]] = local
            y = user.outputs[0]
            editor.replace(user, [apply(user.op, inputs, y.rows, y.width)])
