"""Fuses the memory of an LSTM's cell state into the cell."""

from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.ir import Loop, Node, Value


def fuse_lstm_state(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """A cell whose memory nothing else reads can read its own previous state, with no `Delay`."""
    if type(op := node.op) is not ops.LstmCell:
        return None
    z, memory, c = node.input(0), node.input(1), node.outputs[1]
    delay = rewriter.single_use_op(memory, ops.Delay)
    if not delay or not isinstance(loop := delay.loop, Loop) or z.rows is not loop.rows:
        return None
    source, previous, _, boot = memory.node.inputs
    # The boot's gradient comes after all loops, which is too late for one around this.
    if source is not c or (boot and loop.outer):
        return None
    inputs = [None, z, boot, node.inputs[2], previous, loop.sample_ids]
    step = Node(ops.LstmStep(op.act, op.gate_act, op.state_act, loop), inputs)
    outputs = [step.add_output(y.rows, y.width) for y in node.outputs]
    step.inputs[0] = outputs[1]
    return outputs
