"""Lowering of ops whose results leave the graph: the loss, accumulators, callbacks and outputs."""

from typing import Any

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.data_parallel import gather_to_root
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import View


@forward(ops.Loss)
def loss_forward(emit: Emitter, node: Node, op: ops.Loss) -> None:
    emit.bind(node.outputs[0], emit.all_rows(node[op.x]))


@backward(ops.Loss)
def loss_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Loss) -> None:
    cost = node[op.x]
    scale = View.of(np.full((1, cost.width), op.scale, emit.dtype))
    grads.accumulate(cost, scale.broadcast_row(emit.window(cost.rows)))


@forward(ops.Accumulate)
def accumulate_forward(emit: Emitter, node: Node, op: ops.Accumulate) -> None:
    x = node[op.x]
    emit.call(
        elementwise.accumulate,
        emit.accumulators.new_sums(op.key, 1 if op.merged else x.width),
        emit.read(x),
    )


def record_callback(emit: Emitter, op: ops.HostCallback, views: list[View]) -> None:
    def call_back(*arrays: Any) -> None:
        if (
            gathered := gather_to_root(emit.collectives, op.gather_formats, arrays)
            if op.gather_formats
            else arrays
        ):
            emit.accumulators.add(op.key, op.function(*gathered))

    emit.tape.call_host(call_back, *views)


@forward(ops.HostCallback)
def host_callback_forward(emit: Emitter, node: Node, op: ops.HostCallback) -> None:
    if not op.gradients:
        record_callback(emit, op, list(map(emit.read, node[op.values])))


@forward(ops.Output)
def output_forward(emit: Emitter, node: Node, op: ops.Output) -> None:
    for value in node[op.values]:
        emit.all_rows(value).buffer.persistent = True
