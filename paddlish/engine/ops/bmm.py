"""Lowering of batched products (bmm) of one row with another of the same sample."""

from typing import Any

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Value
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import bmm as kernels
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT


def _operands(emit: Emitter, node: Node) -> tuple[View, View]:
    rows = node.outputs[0].rows
    return emit.broadcast(node.input(0), rows), emit.broadcast(node.input(1), rows)


def _product(emit: Emitter, node: Node, kernel: Kernel) -> None:
    emit.call(kernel, emit.write(node.outputs[0]), False, *_operands(emit, node))


def _input_gradient(emit: Emitter, grads: Gradients, x: Value, kernel: Kernel, *rest: Any) -> None:
    if grads.requires_grad(x):
        emit.call(kernel, *grads.output_buffer(x), *rest)


@forward(ops.BatchedMatVec)
def batched_matvec_forward(emit: Emitter, node: Node, op: ops.BatchedMatVec) -> None:
    _product(emit, node, kernels.batched_matvec)


@forward(ops.BatchedVecMat)
def batched_vecmat_forward(emit: Emitter, node: Node, op: ops.BatchedVecMat) -> None:
    _product(emit, node, kernels.batched_vecmat)


@forward(ops.BatchedOuter)
def batched_outer_forward(emit: Emitter, node: Node, op: ops.BatchedOuter) -> None:
    _product(emit, node, kernels.batched_outer)


@backward(ops.BatchedMatVec)
def batched_matvec_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedMatVec
) -> None:
    (x, matrix), dy = _operands(emit, node), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node.input(0), kernels.batched_vecmat, dy, matrix)
    _input_gradient(emit, grads, node.input(1), kernels.batched_outer, dy, x)


@backward(ops.BatchedVecMat)
def batched_vecmat_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedVecMat
) -> None:
    (weights, matrix), dy = _operands(emit, node), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node.input(0), kernels.batched_matvec, dy, matrix)
    _input_gradient(emit, grads, node.input(1), kernels.batched_outer, weights, dy)


@backward(ops.BatchedOuter)
def batched_outer_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.BatchedOuter
) -> None:
    (weights, x), dy = _operands(emit, node), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node.input(0), kernels.batched_matvec, x, dy)
    _input_gradient(emit, grads, node.input(1), kernels.batched_vecmat, weights, dy)


@forward(ops.CosineSimilarity)
def cosine_similarity_forward(emit: Emitter, node: Node, op: ops.CosineSimilarity) -> None:
    emit.call(kernels.cosine, *map(emit.write, node.outputs), *_operands(emit, node))


@backward(ops.CosineSimilarity)
def cosine_similarity_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.CosineSimilarity
) -> None:
    saved = grads.of(node.outputs[0]), *map(emit.read, node.outputs), *_operands(emit, node)
    for side in (0, 1):
        _input_gradient(emit, grads, node.input(side), kernels.cosine_gradient, side == 1, *saved)


@forward(ops.CircularConvolution)
def circular_convolution_forward(emit: Emitter, node: Node, op: ops.CircularConvolution) -> None:
    (a, b), y = _operands(emit, node), emit.write(node.outputs[0])
    emit.call(
        kernels.circular_convolution, y, False, a, b, 1, work=WORK_PER_ELEMENT * a.width * b.width
    )


@backward(ops.CircularConvolution)
def circular_convolution_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.CircularConvolution
) -> None:
    (a, b), dy = _operands(emit, node), grads.of(node.outputs[0])
    _input_gradient(emit, grads, node.input(0), kernels.circular_convolution, dy, b, -1)
    _input_gradient(emit, grads, node.input(1), kernels.circular_filter_gradient, dy, a)
