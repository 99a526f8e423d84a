"""Lowering of fused local response normalisation."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.conv.conv2d import flat
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.conv import response_norm
from paddlish.kernels.formulas import ResponseNorm


def _spec(op: ops.LocalResponseNorm) -> response_norm.ResponseSpec:
    return response_norm.ResponseSpec(op.channels, op.before, op.after, op.slope, op.exponent)


@forward(ops.LocalResponseNorm)
def response_norm_forward(emit: Emitter, node: Node, op: ops.LocalResponseNorm) -> None:
    y = node.outputs[0]
    x, out = flat(emit, emit.all_rows(node[op.x]), y.rows), emit.write(y).flat()
    work = ResponseNorm.work * y.width
    emit.call(response_norm.response_norm, out, x, _spec(op), work=work, overwrite=(x, out))


@backward(ops.LocalResponseNorm)
def response_norm_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.LocalResponseNorm
) -> None:
    y = node.outputs[0]
    x, dy = flat(emit, emit.all_rows(node[op.x]), y.rows), flat(emit, grads.all_rows(y), y.rows)
    dx, add = grads.output_buffer(node[op.x])
    arguments, work = (dx.flat(), add, dy, x, _spec(op)), ResponseNorm.work * y.width
    emit.call(response_norm.response_norm_gradient, *arguments, work=work, overwrite=(dy, dx))
