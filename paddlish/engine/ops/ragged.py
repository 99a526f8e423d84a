"""Lowering of ops that compute indices, spans and unique ids."""

from collections.abc import Callable

import numpy as np

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.errors import DataError
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.kernels.cpu import elementwise, gather_scatter, unique
from paddlish.kernels.cpu.elementwise import CACHE_LINE
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import aligned_zeros, words
from paddlish.runtime.tape import Label

MAX_BITMAP_IDS = 1 << 20
ID_WORK = 800
"""Picoseconds to mark an id in a bitmap, or to look it up."""


def data_error_handler(emit: Emitter, node: Node, message: str) -> Callable[[int], None]:
    """The `on_stop` of a kernel that returns the first output's row at fault, plus one."""

    def raise_error(status: int) -> None:
        rows = node.outputs[0].rows
        is_sample = rows.height_source is not None and isinstance(rows.height_source.op, ops.Batch)
        location = (
            emit.inputs.origin(status - 1) if is_sample else f"the batch of {emit.inputs.origin(0)}"
        )
        line = f" ({node.owner.place})" if node.owner else ""
        raise DataError(f"{location}: {node.owner}{line} {message}")

    return raise_error


@forward(ops.IndexOp)
def index_op_forward(emit: Emitter, node: Node, op: ops.IndexOp) -> None:
    raise_error = data_error_handler(emit, node, op.error_message or "would have over 2**31 rows")
    outputs = [emit.write(value) for value in node.outputs]
    inputs = [emit.optional(value) for value in node.inputs]
    emit.call(op.kernel, *outputs, *inputs, *op.constants, on_stop=raise_error)


@forward(ops.Unique)
def unique_forward(emit: Emitter, node: Node, op: ops.Unique) -> None:
    all_ids = Rows()
    for at, ids in enumerate(map(emit.read, node[op.ids])):
        emit.tape.resize(emit.extent(all_ids), control_flow.add_height, ids.window, at > 0)
    if not op.hash_ordered or op.limit > MAX_BITMAP_IDS or emit.options.gpu:
        _unique_by_hash_table(emit, node, op, all_ids)
        return
    few, done = Label(), Label()
    emit.call(unique.are_ids_few, emit.window(all_ids), unique.group_count(op.limit), jump=few)
    _unique_by_bitmap(emit, node, op)
    emit.call(control_flow.always, jump=done)
    emit.tape.place(few)
    _unique_by_hash_table(emit, node, op, all_ids)
    emit.tape.place(done)


def _unique_by_bitmap(emit: Emitter, node: Node, op: ops.Unique) -> None:
    distinct, *inverses = node.outputs
    inputs, groups = [emit.read(ids) for ids in node[op.ids]], unique.group_count(op.limit)
    shape = min(emit.options.threads, unique.MAX_BITMAPS), -(-groups // CACHE_LINE) * CACHE_LINE
    bitmaps, ranks = aligned_zeros(shape, np.int32), aligned_zeros((groups, 2), np.int32)
    for ids in inputs:
        emit.call(unique.mark_ids, bitmaps, ids, rows=ids, work=ID_WORK)
    emit.call(unique.rank_groups, ranks, bitmaps, total := words(0, 0))
    emit.tape.resize(emit.extent(distinct.rows), control_flow.add_height, total, False)
    emit.call(unique.list_marked, emit.write(distinct), ranks, work=2 * ID_WORK)
    for y, ids in zip(inverses, inputs, strict=True):
        emit.call(unique.rank_ids, emit.write(y), ids, ranks, work=ID_WORK)


def _unique_by_hash_table(emit: Emitter, node: Node, op: ops.Unique, all_ids: Rows) -> None:
    distinct, *inverses = node.outputs
    first_seen, total = emit.scratch(all_ids, 1, np.int32), words(0, 0)
    hash_slots = emit.scratch(all_ids, unique.HASH_ENTRIES_PER_ID, np.int32).flat()
    emit.call(unique.clear_hash_table, hash_slots, total, op.limit)
    # Scattered stores to a cache line that another thread has read are slow, so the first
    # inverse indices go to private buffers.
    staged = [
        emit.scratch(y.rows, 1, np.int32, pinned=True) if op.hash_ordered else emit.write(y)
        for y in inverses
    ]
    for ids, inverse in zip(map(emit.read, node[op.ids]), staged, strict=True):
        emit.call(unique.unique_ids, inverse, first_seen, total, ids, hash_slots, op.limit)
    emit.tape.resize(emit.extent(distinct.rows), control_flow.add_height, total, False)
    out = emit.write(distinct)
    if not op.hash_ordered:
        emit.call(elementwise.copy, out, first_seen, False, work=0)
        return
    permutation = emit.scratch(distinct.rows, 1, np.int32)
    emit.call(unique.order_by_hash, out, permutation, first_seen.with_window(out.window))
    for y, inverse in zip(inverses, staged, strict=True):
        emit.call(gather_scatter.gather_ids, emit.write(y), permutation, inverse, 0, work=0)
