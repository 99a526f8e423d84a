"""Products of one row with another of the same sample."""

from collections.abc import Callable
from typing import Any

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph.ir import Node, Value
from paddlish.graph.ops import bmm
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import bmm as kernels
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT


def _operands(emit: Emitter, node: Node) -> tuple[View, View]:
    rows = node.outputs[0].rows
    return emit.fit(node.input(0), rows), emit.fit(node.input(1), rows)


def _product(kernel: Kernel) -> Callable[[Emitter, Node, Any], Any]:
    return lambda emit, node, _: emit.call(
        kernel, emit.write(node.outputs[0]), False, *_operands(emit, node)
    )


def _contribute(emit: Emitter, grads: Gradients, x: Value, kernel: Kernel, *rest: Any) -> None:
    if grads.wanted(x):
        emit.call(kernel, *grads.sink(x), *rest)


forward(bmm.Dots)(_product(kernels.dots))
forward(bmm.Blend)(_product(kernels.blend))
forward(bmm.Outer)(_product(kernels.outer))


@backward(bmm.Dots)
def _(emit: Emitter, grads: Gradients, node: Node, op: bmm.Dots) -> None:
    (x, long), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.blend, dy, long)
    _contribute(emit, grads, node.input(1), kernels.outer, dy, x)


@backward(bmm.Blend)
def _(emit: Emitter, grads: Gradients, node: Node, op: bmm.Blend) -> None:
    (weights, long), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.dots, dy, long)
    _contribute(emit, grads, node.input(1), kernels.outer, weights, dy)


@backward(bmm.Outer)
def _(emit: Emitter, grads: Gradients, node: Node, op: bmm.Outer) -> None:
    (weights, x), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.dots, x, dy)
    _contribute(emit, grads, node.input(1), kernels.blend, weights, dy)


@forward(bmm.Cosine)
def _(emit: Emitter, node: Node, op: bmm.Cosine) -> None:
    emit.call(kernels.cosine, *map(emit.write, node.outputs), *_operands(emit, node))


@backward(bmm.Cosine)
def _(emit: Emitter, grads: Gradients, node: Node, op: bmm.Cosine) -> None:
    saved = grads.of(node.outputs[0]), *map(emit.read, node.outputs), *_operands(emit, node)
    for side in (0, 1):
        _contribute(emit, grads, node.input(side), kernels.cosine_gradient, side == 1, *saved)


@forward(bmm.CircularConvolution)
def _(emit: Emitter, node: Node, op: bmm.CircularConvolution) -> None:
    (a, b), y = _operands(emit, node), emit.write(node.outputs[0])
    emit.call(kernels.circular_convolution, y, False, a, b, 1, work=ELEMENT * a.width * b.width)


@backward(bmm.CircularConvolution)
def _(emit: Emitter, grads: Gradients, node: Node, op: bmm.CircularConvolution) -> None:
    (a, b), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.circular_convolution, dy, b, -1)
    _contribute(emit, grads, node.input(1), kernels.circular_filter_gradient, dy, a)
