"""Lowering of run-time assertions."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.errors import DataError
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import asserts as kernels


@forward(ops.AssertInRange)
def assert_in_range_forward(emit: Emitter, node: Node, op: ops.AssertInRange) -> None:
    x, samples = node[op.x], node[op.sample_ids]

    def raise_error(status: int) -> None:
        origin = emit.inputs.origin
        location = origin(status - 1) if samples else f"the batch of {origin(0)}"
        raise DataError(f"{location}: {node.owner} {op.error_message}")

    emit.write(node.outputs[0])
    sample_ids = samples and emit.read(samples)
    emit.call(
        kernels.assert_in_range, emit.read(x), op.low, op.high, sample_ids, on_stop=raise_error
    )
