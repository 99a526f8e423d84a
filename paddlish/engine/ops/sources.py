"""Lowering of the graph's sources: the batch, its slots, parameters and constants."""

import numpy as np

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.errors import DataError
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.io import gather_batch
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT


@forward(ops.Batch)
def batch_forward(emit: Emitter, node: Node, op: ops.Batch) -> None:
    emit.tape.resize(
        emit.extent(node.outputs[0].rows), control_flow.add_height, emit.inputs.order.window, False
    )


@forward(ops.Input)
def input_forward(emit: Emitter, node: Node, op: ops.Input) -> None:
    def raise_error(status: int) -> None:
        raise DataError(
            f"{emit.inputs.origin(status - 1)}: its batch has too many '{op.slot.name}'"
        )

    column = emit.inputs.columns[op.slot.name]
    width, order = node.outputs[-1].width, emit.inputs.order
    if not column.offsets and width == 1:
        out = emit.write(node.outputs[0]).flat()
        emit.call(
            gather_batch.gather_scalars, out, column.values, order, work=10 * WORK_PER_ELEMENT
        )
        return
    if not column.offsets and width >= gather_batch.PREFETCH_VALUES:
        out = emit.write(node.outputs[0])
        emit.call(
            gather_batch.gather_rows, out, column.values, order, work=2 * WORK_PER_ELEMENT * width
        )
        return
    ranges = emit.scratch(node[op.batch].rows, 2, np.int64)
    emit.call(gather_batch.init_ranges, ranges, order)
    depth = len(column.offsets)
    for spans, offsets in zip(node.outputs[:depth], column.offsets, strict=True):
        emit.call(
            gather_batch.descend_level, emit.write(spans), ranges, offsets, on_stop=raise_error
        )
    for value, source in zip(node.outputs[depth:], (column.values, column.weights), strict=False):
        out = emit.write(value).flat()
        work = emit.narrow_work(2 * WORK_PER_ELEMENT * value.width, value.width)
        emit.call(gather_batch.gather_ranges, out, source, ranges, value.width, work=work)


@forward(ops.Weight)
def weight_forward(emit: Emitter, node: Node, op: ops.Weight) -> None:
    emit.bind(node.outputs[0], View.of(emit.stores[op.parameter.name].values))


@forward(ops.TableRows)
def table_rows_forward(emit: Emitter, node: Node, op: ops.TableRows) -> None:
    emit.stores[op.parameter.name].read_rows(
        emit.tape, emit.write(node.outputs[0]), emit.read(node[op.ids])
    )


@forward(ops.Constant)
def constant_forward(emit: Emitter, node: Node, op: ops.Constant) -> None:
    y = node.outputs[0]
    view = View.of(np.ascontiguousarray(op.values, emit.dtype_of(y)))
    emit.bind(y, view if len(op.values) == y.rows.count else view.broadcast_row(view.window))
