"""Ops that work out indices and spans."""

import pkgutil
from collections.abc import Callable

import numpy as np

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.errors import DataError
from paddlish.graph.ir import Node, Rows
from paddlish.graph.ops import core as ops
from paddlish.kernels.cpu import elementwise, gather_scatter, ragged
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import words


def refusal(emit: Emitter, node: Node, complaint: str) -> Callable[[int], None]:
    """The `on_stop` of a kernel that returns the first output's row at fault, plus one."""

    def refuse(status: int) -> None:
        rows = node.outputs[0].rows
        is_sample = rows.origin is not None and isinstance(rows.origin.op, ops.Batch)
        place = (
            emit.inputs.origin(status - 1) if is_sample else f"the batch of {emit.inputs.origin(0)}"
        )
        line = f" ({node.owner.place})" if node.owner else ""
        raise DataError(f"{place}: {node.owner}{line} {complaint}")

    return refuse


@forward(ops.Arrange)
def _(emit: Emitter, node: Node, op: ops.Arrange) -> None:
    refuse = refusal(emit, node, op.complaint or "would have over 2**31 rows")
    outputs = [emit.write(value) for value in node.outputs]
    inputs = [emit.optional(value) for value in node.inputs]
    module, _, name = op.rule.rpartition(".")
    rule = pkgutil.resolve_name(f"paddlish.kernels.cpu.{module or 'ragged'}:{name}")
    emit.call(rule, *outputs, *inputs, *op.constants, on_stop=refuse)


@forward(ops.Distinct)
def _(emit: Emitter, node: Node, op: ops.Distinct) -> None:
    distinct, *numbered = node.outputs
    given = [emit.read(ids) for ids in filter(None, node.inputs)]
    all_ids = Rows()
    for at, ids in enumerate(given):
        emit.tape.resize(emit.extent(all_ids), control_flow.add_height, ids.window, at > 0)
    found, total = emit.scratch(all_ids, 1, np.int32), words(0, 0)
    places = emit.scratch(all_ids, ragged.PLACES_PER_ID, np.int32).flat()
    emit.call(ragged.clear_places, places, total, op.limit)
    # Lone stores are slow to take a line back from another thread, so none reads the drafts.
    drafts = [
        emit.scratch(y.rows, 1, np.int32, pinned=True) if op.dealt else emit.write(y)
        for y in numbered
    ]
    for ids, draft in zip(given, drafts, strict=True):
        emit.call(ragged.number_ids, draft, found, total, ids, places, op.limit)
    emit.tape.resize(emit.extent(distinct.rows), control_flow.add_height, total, False)
    out = emit.write(distinct)
    if not op.dealt:
        emit.call(elementwise.copy, out, found, False, work=0)
        return
    moved_to = emit.scratch(distinct.rows, 1, np.int32)
    emit.call(ragged.deal_ids, out, moved_to, found.over(out.window))
    for y, draft in zip(numbered, drafts, strict=True):
        emit.call(gather_scatter.gather_ids, emit.write(y), moved_to, draft, 0, work=0)
