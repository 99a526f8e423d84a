"""Ops that copy long runs of numbers."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous
from paddlish.graph.ir import Node
from paddlish.graph.ops.strided_copy import Join, Move
from paddlish.jit.language import Block
from paddlish.kernels.cpu import elementwise, strided_copy
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT


def _move(emit: Emitter, op: Move, y: View, add: bool, x: View, *, back: bool) -> None:
    totals, y_steps, x_steps = zip(*op.loops, strict=True)
    places = [strided_copy.Places(op.y_start, *y_steps), strided_copy.Places(op.x_start, *x_steps)]
    overlaps = back and op.may_overlap
    if not add and (overlaps or op.size < y.width):
        emit.call(elementwise.fill, y.flat(), 0.0)
    bands = 1 if overlaps and op.outer_turns_overlap else max(1, totals[0])
    turns = strided_copy.Turns._make((*totals, op.length, bands))
    walk = *places[:: -1 if back else 1], turns
    block = Block.covering(min(op.length, 32))
    emit.call(strided_copy.move, y, add or overlaps, x, *walk, block, work=2 * ELEMENT * op.size)


@forward(Move)
def _(emit: Emitter, node: Node, op: Move) -> None:
    _move(emit, op, emit.write(node.outputs[0]), False, emit.read(node.input(0)), back=False)


@backward(Move)
def _(emit: Emitter, grads: Gradients, node: Node, op: Move) -> None:
    _move(emit, op, *grads.sink(node.input(0)), grads.of(node.outputs[0]), back=True)


@forward(Join)
def _(emit: Emitter, node: Node, op: Join) -> None:
    y, both = node.outputs[0], emit.read(node.input(4))
    out = emit.promise(y).flat()
    for side in (0, 1):
        x, spans = node.input(side), emit.read(node.input(2 + side))
        rows = contiguous(emit, emit.whole(x), x.rows).flat()
        arguments = out, False, rows, both, spans, y.width, side == 1
        emit.call(
            strided_copy.copy_spans, *arguments, rows=emit.read(x), work=2 * ELEMENT * y.width
        )


@backward(Join)
def _(emit: Emitter, grads: Gradients, node: Node, op: Join) -> None:
    y, both = node.outputs[0], emit.read(node.input(4))
    dy = contiguous(emit, grads.whole(y), y.rows).flat()
    for side in (0, 1):
        if grads.wanted(x := node.input(side)):
            (dx, add), spans = grads.sink(x), emit.read(node.input(2 + side))
            arguments = grads.whole(x).flat(), add, dy, spans, both, y.width, side == 1
            emit.call(strided_copy.copy_spans, *arguments, rows=dx, work=2 * ELEMENT * y.width)
