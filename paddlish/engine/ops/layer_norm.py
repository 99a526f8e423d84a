"""Lowering of layer normalisation."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.conv.pool2d import row_or_zeros
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.softmax import ROW_WORK
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import layer_norm
from paddlish.runtime.tape import WORK_PER_ELEMENT


@forward(ops.LayerNorm)
def layer_norm_forward(emit: Emitter, node: Node, op: ops.LayerNorm) -> None:
    x, y = emit.read(node[op.x]), emit.write(node.outputs[0])
    gain, bias = emit.all_rows(node[op.gain]), row_or_zeros(emit, node[op.bias], y.width)
    work = ROW_WORK + 3 * WORK_PER_ELEMENT * y.width
    emit.call(layer_norm.layer_norm, y, x, gain, bias, op.epsilon, work=work, overwrite=(x, y))


@backward(ops.LayerNorm)
def layer_norm_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.LayerNorm) -> None:
    x, gain, y = node[op.x], node[op.gain], node.outputs[0]
    dy, dgains = grads.of(y), emit.empty_like(y)
    emit.call(
        layer_norm.layer_norm_gradient,
        *grads.output_buffer(x),
        *(dgains, dy, emit.read(x), emit.all_rows(gain), op.epsilon),
        work=ROW_WORK + 5 * WORK_PER_ELEMENT * y.width,
    )
    grads.accumulate(gain, dgains, y.rows)
    grads.accumulate(node[op.bias], dy, y.rows)
