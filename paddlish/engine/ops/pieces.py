"""Products of one row with another of the same sample."""

from collections.abc import Callable
from typing import Any

from paddlish.engine.emitter import Emitter
from paddlish.engine.gradients import Gradients
from paddlish.engine.memory import View
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.tape import ELEMENT
from paddlish.graph import pieces
from paddlish.graph.values import Node, Value
from paddlish.kernels.cpu import pieces as kernels
from paddlish.kernels.language import Kernel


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


forward(pieces.Dots)(_product(kernels.dots))
forward(pieces.Blend)(_product(kernels.blend))
forward(pieces.Outer)(_product(kernels.outer))


@backward(pieces.Dots)
def _(emit: Emitter, grads: Gradients, node: Node, op: pieces.Dots) -> None:
    (x, long), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.blend, dy, long)
    _contribute(emit, grads, node.input(1), kernels.outer, dy, x)


@backward(pieces.Blend)
def _(emit: Emitter, grads: Gradients, node: Node, op: pieces.Blend) -> None:
    (weights, long), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.dots, dy, long)
    _contribute(emit, grads, node.input(1), kernels.outer, weights, dy)


@backward(pieces.Outer)
def _(emit: Emitter, grads: Gradients, node: Node, op: pieces.Outer) -> None:
    (weights, x), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.dots, x, dy)
    _contribute(emit, grads, node.input(1), kernels.blend, weights, dy)


@forward(pieces.Cosine)
def _(emit: Emitter, node: Node, op: pieces.Cosine) -> None:
    emit.call(kernels.cosine, *map(emit.write, node.outputs), *_operands(emit, node))


@backward(pieces.Cosine)
def _(emit: Emitter, grads: Gradients, node: Node, op: pieces.Cosine) -> None:
    saved = grads.of(node.outputs[0]), *map(emit.read, node.outputs), *_operands(emit, node)
    for side in (0, 1):
        _contribute(emit, grads, node.input(side), kernels.cosine_gradient, side == 1, *saved)


@forward(pieces.CircularConvolution)
def _(emit: Emitter, node: Node, op: pieces.CircularConvolution) -> None:
    (a, b), y = _operands(emit, node), emit.write(node.outputs[0])
    emit.call(kernels.circular_convolution, y, False, a, b, 1, work=ELEMENT * a.width * b.width)


@backward(pieces.CircularConvolution)
def _(emit: Emitter, grads: Gradients, node: Node, op: pieces.CircularConvolution) -> None:
    (a, b), dy = _operands(emit, node), grads.of(node.outputs[0])
    _contribute(emit, grads, node.input(0), kernels.circular_convolution, dy, b, -1)
    _contribute(emit, grads, node.input(1), kernels.circular_filter_gradient, dy, a)
