"""Lowering of segment max pooling, alone and fused with the matmul before it."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.gather_scatter import LOOKUP, entries_of
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.jit.language import Block
from paddlish.kernels.cpu.sequence import segment_max
from paddlish.runtime.tape import ELEMENT, MULTIPLY_ADD


@forward(ops.MaxPool)
def segment_max_forward(emit: Emitter, node: Node, op: ops.MaxPool) -> None:
    x, spans, index = node.input(0), node.input(1), node.inputs[2]
    arguments = (
        *map(emit.write, node.outputs),
        emit.whole(x),
        emit.read(spans),
        emit.optional(index),
    )
    emit.call(
        segment_max.max_pool,
        *arguments,
        rows=entries_of(emit, spans, index, x),
        work=ELEMENT * x.width,
    )


@backward(ops.MaxPool)
def segment_max_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.MaxPool) -> None:
    dx, (y, argmax) = grads.accumulator(node.input(0)), node.outputs
    arguments = grads.of(y), emit.read(argmax), emit.optional(node.inputs[2])
    emit.call(
        segment_max.max_pool_gradient, dx, *arguments, rows=grads.of(y), work=2 * LOOKUP * y.width
    )


@forward(ops.ProjectMax)
def matmul_segment_max_forward(emit: Emitter, node: Node, op: ops.ProjectMax) -> None:
    x, spans, index, w_transposed, bias = (
        node.input(0),
        node.input(1),
        node.inputs[2],
        node.input(3),
        node.inputs[4],
    )
    y, argmax = map(emit.write, node.outputs)
    strips = min(emit.options.threads, -(-y.width // segment_max.STRIP))
    workspace = emit.scratch(x.rows, strips * (w_transposed.width // x.width) * segment_max.STRIP)
    rows = emit.whole(x), emit.read(spans), emit.optional(index)
    weights = emit.whole(w_transposed), emit.optional(bias)
    work = MULTIPLY_ADD * w_transposed.width * y.width
    emit.call(
        segment_max.project_max,
        y,
        argmax,
        *rows,
        *weights,
        workspace.flat(),
        rows=workspace,
        work=work,
    )


@backward(ops.ProjectMax)
def matmul_segment_max_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.ProjectMax
) -> None:
    x, w_transposed, bias = node.input(0), node.input(3), node.inputs[4]
    dy, argmax = grads.of(node.outputs[0]), emit.read(node.outputs[1])
    selection = dy, argmax, emit.optional(node.inputs[2])
    work = ELEMENT * dy.width * w_transposed.width
    if grads.wanted(x):
        arguments = (
            grads.accumulator(x),
            *selection,
            emit.whole(w_transposed),
            Block.covering(min(x.width, 32)),
        )
        emit.call(segment_max.winners_input_gradient, *arguments, rows=dy, work=work)
    if grads.wanted(w_transposed):
        dw = emit.scratch(w_transposed.rows, w_transposed.width)
        emit.call(
            segment_max.winners_weight_gradient,
            dw,
            *selection,
            emit.whole(x),
            Block.covering(x.width),
            rows=dy,
            work=work,
        )
        grads.pass_back(w_transposed, dw)
    if bias and grads.wanted(bias):
        emit.call(segment_max.winners_bias_gradient, *grads.sink(bias), dy, argmax)
