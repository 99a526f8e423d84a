"""Ops that refuse a batch."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.errors import DataError
from paddlish.graph.ir import Node
from paddlish.graph.ops import asserts
from paddlish.kernels.cpu import asserts as kernels


@forward(asserts.Within)
def _(emit: Emitter, node: Node, op: asserts.Within) -> None:
    x, samples = node.input(0), node.inputs[1]

    def refuse(status: int) -> None:
        origin = emit.inputs.origin
        place = origin(status - 1) if samples else f"the batch of {origin(0)}"
        raise DataError(f"{place}: {node.owner} {op.complaint}")

    emit.write(node.outputs[0])
    numbers = samples and emit.read(samples)
    emit.call(kernels.within, emit.read(x), op.low, op.high, numbers, on_stop=refuse)
