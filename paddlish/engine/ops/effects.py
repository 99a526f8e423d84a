"""Lowering of ops whose results leave the graph: the loss, accumulators, callbacks and outputs."""

from typing import Any

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.data_parallel import assembled
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import View


@forward(ops.Objective)
def loss_forward(emit: Emitter, node: Node, op: ops.Objective) -> None:
    emit.bind(node.outputs[0], emit.whole(node.input(0)))


@backward(ops.Objective)
def loss_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Objective) -> None:
    cost = node.input(0)
    scale = View.of(np.full((1, cost.width), op.scale, emit.dtype))
    grads.pass_back(cost, scale.repeated(emit.window(cost.rows)))


@forward(ops.Total)
def accumulate_forward(emit: Emitter, node: Node, op: ops.Total) -> None:
    x = node.input(0)
    emit.call(
        elementwise.tally, emit.tallies.new_sums(op.key, 1 if op.merged else x.width), emit.read(x)
    )


def watch(emit: Emitter, op: ops.Watch, views: list[View]) -> None:
    def call_back(*arrays: Any) -> None:
        if gathered := assembled(emit.ranks, op.forms, arrays) if op.forms else arrays:
            emit.tallies.add(op.key, op.function(*gathered))

    emit.tape.host(call_back, *views)


@forward(ops.Watch)
def host_callback_forward(emit: Emitter, node: Node, op: ops.Watch) -> None:
    if not op.gradients:
        watch(emit, op, [emit.read(value) for value in filter(None, node.inputs)])


@forward(ops.Keep)
def output_forward(emit: Emitter, node: Node, op: ops.Keep) -> None:
    for value in filter(None, node.inputs):
        emit.whole(value).buffer.pinned = True
