"""Lowering of batched products (bmm) of one row with another of the same sample."""

from typing import Any

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, RequiredInput, Value
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import bmm as kernels
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT


def _operands(emit: Emitter, node: Node, *inputs: RequiredInput) -> list[View]:
    return [emit.broadcast(node[spec], node.outputs[0].rows) for spec in inputs]


def _product(emit: Emitter, node: Node, kernel: Kernel, *inputs: RequiredInput) -> None:
    emit.call(kernel, emit.write(node.outputs[0]), False, *_operands(emit, node, *inputs))


def _input_gradient(emit: Emitter, grads: Gradients, x: Value, kernel: Kernel, *rest: Any) -> None:
    if grads.requires_grad(x):
        emit.call(kernel, *grads.output_buffer(x), *rest)


@forward(ops.BatchedMatVec)
def batched_matvec_forward(emit: Emitter, node: Node, op: ops.BatchedMatVec) -> None:
    _product(emit, node, kernels.batched_matvec, op.x, op.matrix)


@forward(ops.BatchedVecMat)
def batched_vecmat_forward(emit: Emitter, node: Node, op: ops.BatchedVecMat) -> None:
    _product(emit, node, kernels.batched_vecmat, op.weights, op.matrix)


@forward(ops.BatchedOuter)
def batched_outer_forward(emit: Emitter, node: Node, op: ops.BatchedOuter) -> None:
    _product(emit, node, kernels.batched_outer, op.weights, op.x)


@backward(ops.BatchedMatVec)
def batched_matvec_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedMatVec
) -> None:
    (x, matrix), dy = _operands(emit, node, op.x, op.matrix), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node[op.x], kernels.batched_vecmat, dy, matrix)
    _input_gradient(emit, grads, node[op.matrix], kernels.batched_outer, dy, x)


@backward(ops.BatchedVecMat)
def batched_vecmat_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedVecMat
) -> None:
    (weights, matrix), dy = _operands(emit, node, op.weights, op.matrix), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node[op.weights], kernels.batched_matvec, dy, matrix)
    _input_gradient(emit, grads, node[op.matrix], kernels.batched_outer, weights, dy)


@backward(ops.BatchedOuter)
def batched_outer_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedOuter
) -> None:
    (weights, x), dy = _operands(emit, node, op.weights, op.x), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node[op.weights], kernels.batched_matvec, x, dy)
    _input_gradient(emit, grads, node[op.x], kernels.batched_vecmat, weights, dy)


@forward(ops.CosineSimilarity)
def cosine_similarity_forward(emit: Emitter, node: Node, op: ops.CosineSimilarity) -> None:
    emit.call(
        kernels.cosine, *map(emit.write, node.outputs), *_operands(emit, node, op.x, op.matrix)
    )


@backward(ops.CosineSimilarity)
def cosine_similarity_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.CosineSimilarity
) -> None:
    operands = _operands(emit, node, op.x, op.matrix)
    saved = grads.of(node.outputs[0]), *map(emit.read, node.outputs), *operands
    _input_gradient(emit, grads, node[op.x], kernels.cosine_gradient, False, *saved)
    _input_gradient(emit, grads, node[op.matrix], kernels.cosine_gradient, True, *saved)


@forward(ops.CircularConvolution)
def circular_convolution_forward(emit: Emitter, node: Node, op: ops.CircularConvolution) -> None:
    (a, b), y = _operands(emit, node, op.a, op.b), emit.write(node.outputs[0])
    emit.call(
        kernels.circular_convolution, y, False, a, b, 1, work=WORK_PER_ELEMENT * a.width * b.width
    )


@backward(ops.CircularConvolution)
def circular_convolution_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.CircularConvolution
) -> None:
    (a, b), dy = _operands(emit, node, op.a, op.b), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node[op.a], kernels.circular_convolution, dy, b, -1)
    _input_gradient(emit, grads, node[op.b], kernels.circular_filter_gradient, dy, a)
