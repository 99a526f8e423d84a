"""Sparse gradients for embedding tables: a batch's rows get a compact copy and gradient."""

from collections.abc import Collection
from typing import cast

from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.embedding import is_parameter_free, unique
from paddlish.graph.ir import Node, Value, apply
from paddlish.graph.lowering import Graph

_Lookup = ops.Gather | ops.EmbeddingBag | ops.SampledDot
"""The ops that read their input `x` at the rows in their input `index`."""


def lookup_ids(node: Node, table: Value) -> Value | None:
    """The ids by which `node` reads `table`, if it only looks up rows, by parameter-free ids."""
    op = node.op
    if not isinstance(op, _Lookup) or node[op.x] is not table or node.inputs.count(table) > 1:
        return None
    ids = node[op.index]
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
        users = [(user, cast(_Lookup, user.op)) for user in rewriter.users(table)]
        per_user = [unique(table, [index]) for user, op in users if (index := user[op.index])]
        ids, *inverses = (
            unique(table, [unique_ids for unique_ids, _ in per_user])
            if len(users) > 1
            else per_user[0][:1]
        )
        rows = apply(ops.TableRows(node.op.parameter), [ids], ids.rows, table.width)
        sources = [ragged.gather(rows, inverse) for inverse in inverses] or [rows]
        for (user, op), source, (_, local) in zip(users, sources, per_user, strict=True):
            rewriter.replace(user, user.with_inputs({op.x: source, op.index: local}))
