"""Sparse gradients for embedding tables: a batch's rows get a compact copy and gradient."""

from collections.abc import Collection

from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.embedding import is_parameter_free, unique
from paddlish.graph.ir import Node, Value, apply
from paddlish.graph.lowering import Graph

_INDEX_INPUT = {ops.Gather: 1, ops.EmbeddingBag: 2, ops.SampledDot: 2}


def lookup_ids(node: Node, table: Value) -> Value | None:
    """The ids by which `node` reads `table`, if it only looks up rows, by parameter-free ids."""
    at = _INDEX_INPUT.get(type(node.op))
    if at is None or node.inputs[0] is not table or node.inputs.count(table) > 1:
        return None
    ids = node.inputs[at]
    return ids if ids and is_parameter_free(ids) else None


def table_lookups(graph: Graph) -> dict[str, list[Value]]:
    """The parameters that can be read row by row, and the ids that each is read by."""
    rewriter, lookups = Rewriter(graph), {}
    for node in graph.nodes():
        if isinstance(node.op, ops.Weight):
            ids = [lookup_ids(user, node.outputs[0]) for user in rewriter.users(node.outputs[0])]
            if all(ids):
                lookups[node.op.parameter.name] = list(filter(None, ids))
    return lookups


def read_row_wise(rewriter: Rewriter, names: Collection[str]) -> None:
    """Make the users of the named tables read a `TableRows` of the batch's unique ids."""
    for node in rewriter.graph.nodes():
        if not isinstance(node.op, ops.Weight) or node.op.parameter.name not in names:
            continue
        table = node.outputs[0]
        users = list(rewriter.users(table))
        per_user = [unique(table, [user.input(_INDEX_INPUT[type(user.op)])]) for user in users]
        ids, *inverses = (
            unique(table, [unique_ids for unique_ids, _ in per_user])
            if len(users) > 1
            else per_user[0][:1]
        )
        rows = apply(ops.TableRows(node.op.parameter), [ids], ids.rows, table.width)
        sources = [ragged.gather(rows, inverse) for inverse in inverses] or [rows]
        for user, source, (_, local) in zip(users, sources, per_user, strict=True):
            inputs = [source, *user.inputs[1:]]
            inputs[_INDEX_INPUT[type(user.op)]] = local
            y = user.outputs[0]
            rewriter.replace(user, [apply(user.op, inputs, y.rows, y.width)])
