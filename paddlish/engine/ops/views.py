"""Lowering of slices, reshapes, concatenation and transposes. Most are views and copy nothing."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.kernels.cpu import elementwise, gather_scatter
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import View, words
from paddlish.runtime.tape import WORK_PER_ELEMENT


def contiguous(emit: Emitter, view: View, rows: Rows) -> View:
    """Every row of `view` or, if it is strided, of a contiguous copy of the current rows."""
    if view.is_contiguous:
        return view
    copy = emit.scratch(rows, view.width, view.buffer.dtype)
    emit.call(elementwise.copy, emit.current(copy, rows), emit.current(view, rows), False)
    return copy


def split_rows(emit: Emitter, count: int, *views: View) -> list[View]:
    """Contiguous views of the same rows, with each row cut into `count`."""
    window = words(0, 0)
    emit.call(control_flow.scale_window, window, views[0].window, count)
    return [view.reshaped(window, view.width // count) for view in views]


@forward(ops.Detach)
def detach_forward(emit: Emitter, node: Node, op: ops.Detach) -> None:
    emit.bind(node.outputs[0], emit.all_rows(node[op.x]))


@forward(ops.Slice)
def slice_forward(emit: Emitter, node: Node, op: ops.Slice) -> None:
    y = node.outputs[0]
    emit.bind(y, emit.all_rows(node[op.x]).columns(op.start, y.width))


@backward(ops.Slice)
def slice_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Slice) -> None:
    x, y = node[op.x], node.outputs[0]
    target = emit.current(grads.scatter_buffer(x), x.rows).columns(op.start, y.width)
    emit.call(elementwise.copy, target, grads.of(y), True)


@forward(ops.Reshape)
def reshape_forward(emit: Emitter, node: Node, op: ops.Reshape) -> None:
    x, y = node[op.x], node.outputs[0]
    view = emit.all_rows(x)
    if x.width != y.width or op.offset:
        view = contiguous(emit, view, x.rows).reshaped(view.window, y.width, op.offset)
    emit.bind(y, view)


@backward(ops.Reshape)
def reshape_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Reshape) -> None:
    x, y = node[op.x], node.outputs[0]
    dy = grads.all_rows(y)
    if x.rows.count and y.rows.count and y.rows.count * y.width < x.rows.count * x.width:
        emit.call(
            elementwise.copy,
            grads.scatter_buffer(x).reshaped(dy.window, y.width, op.offset),
            dy,
            True,
        )
    elif x.width == y.width:
        grads.accumulate(x, dy)
    else:
        grads.accumulate(x, contiguous(emit, dy, y.rows).reshaped(dy.window, x.width))


@forward(ops.Concat)
def concat_forward(emit: Emitter, node: Node, op: ops.Concat) -> None:
    y, start = emit.write(node.outputs[0]), 0
    for part in node[op.parts]:
        emit.call(
            elementwise.copy,
            y.columns(start, part.width),
            emit.broadcast(part, node.outputs[0].rows),
            False,
        )
        start += part.width


@backward(ops.Concat)
def concat_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Concat) -> None:
    y, start = node.outputs[0], 0
    for part in node[op.parts]:
        grads.accumulate(part, grads.of(y).columns(start, part.width), y.rows)
        start += part.width


@forward(ops.Transpose)
def transpose_forward(emit: Emitter, node: Node, op: ops.Transpose) -> None:
    y = emit.write(node.outputs[0])
    emit.call(
        gather_scatter.transpose, y, emit.read(node[op.x]), work=2 * WORK_PER_ELEMENT * y.width
    )


@backward(ops.Transpose)
def transpose_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Transpose) -> None:
    x = node[op.x]
    dx = emit.scratch(x.rows, x.width)
    emit.call(
        gather_scatter.transpose, dx, grads.of(node.outputs[0]), work=2 * WORK_PER_ELEMENT * x.width
    )
    grads.accumulate(x, dx)
