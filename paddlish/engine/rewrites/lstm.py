"""Fuses the memory of an LSTM's cell state into the cell."""

from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.ir import Loop, Node, Value


def fuse_lstm_state(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """A cell whose memory nothing else reads can read its own previous state, with no `Delay`."""
    if type(op := node.op) is not ops.LstmCell:
        return None
    z, memory, (_, c) = node[op.z], node[op.initial_cell], node.outputs
    if not memory or not (delay := rewriter.single_use_op(memory, ops.Delay)):
        return None
    if not isinstance(loop := delay.loop, Loop) or z.rows is not loop.rows:
        return None
    boot = memory.node[delay.boot]
    # The boot's gradient comes after all loops, which is too late for one around this.
    if memory.node[delay.source] is not c or (boot and loop.outer):
        return None
    inputs = [z, boot, node[op.peepholes], memory.node[delay.previous], loop.sample_ids, None]
    step = Node(ops.LstmStep(op.act, op.gate_act, op.state_act, loop), inputs)
    _, step[ops.LstmStep.own_cell] = step.add_outputs_like(node)
    return step.outputs
