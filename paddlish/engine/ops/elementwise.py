"""Lowering of elementwise ops, row sums and dropout."""

from typing import Any

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.jit.language import Constants, Formula, Kernel
from paddlish.kernels import formulas
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT

_FLAT_FORMS: dict[Kernel, Kernel] = {
    elementwise.unary: elementwise.flat_unary,
    elementwise.unary_gradient: elementwise.flat_unary_gradient,
    elementwise.binary: elementwise.flat_binary,
    elementwise.binary_gradient: elementwise.flat_binary_gradient,
}


def _call(
    emit: Emitter,
    kernel: Kernel,
    method: tuple[Formula, Constants],
    y: View,
    *rest: Any,
    **options: Any,
) -> None:
    """Record a kernel of `_FLAT_FORMS`, or its flat form if no view is strided or broadcast."""

    def is_scalar(x: View) -> bool:
        return x.width == 1 and x.stride == 0

    def flattened(x: View) -> View:
        return (x.reshaped(emit.window(Rows(count=1)), 1) if is_scalar(x) else x).flat()

    views = [x for x in rest if isinstance(x, View) and not is_scalar(x)]
    if all(x.width == x.stride == y.width for x in (y, *views)):
        kernel, y = _FLAT_FORMS[kernel], y.flat()
        rest = tuple(flattened(x) if isinstance(x, View) else x for x in rest)
    emit.call(kernel, *method, y, *rest, **options)


@forward(ops.Unary)
def unary_forward(emit: Emitter, node: Node, op: ops.Unary) -> None:
    formula = op.formula
    if formula.is_identity:
        emit.bind(node.outputs[0], emit.all_rows(node[op.x]))
        return
    x, y = emit.read(node[op.x]), emit.write(node.outputs[0])
    work = (2 * WORK_PER_ELEMENT + formula.work) * y.width
    _call(emit, elementwise.unary, formula.bound("value"), y, x, work=work, overwrite=(x, y))


@backward(ops.Unary)
def unary_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Unary) -> None:
    x, y = node[op.x], node.outputs[0]
    formula, dy = op.formula, grads.of(y)
    saved = dy if formula.saves == "_" else emit.read(y if formula.saves == "y" else x)
    dx, add = grads.output_buffer(x)
    _call(
        emit,
        elementwise.unary_gradient,
        formula.bound("backward"),
        dx,
        add,
        dy,
        saved,
        overwrite=(dy, dx),
    )


@forward(ops.Binary)
def binary_forward(emit: Emitter, node: Node, op: ops.Binary) -> None:
    formula, rows = op.formula, node.outputs[0].rows
    a, b, y = (
        emit.broadcast(node[op.a], rows),
        emit.broadcast(node[op.b], rows),
        emit.write(node.outputs[0]),
    )
    work = (3 * WORK_PER_ELEMENT + formula.work) * y.width
    _call(emit, elementwise.binary, formula.bound("value"), y, a, b, work=work, overwrite=(a, y))


@backward(ops.Binary)
def binary_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Binary) -> None:
    formula, y = op.formula, node.outputs[0]

    def emit_derivative(derivative: str, dx: View, add: bool) -> None:
        if getattr(formula, derivative) is None:
            emit.call(elementwise.row_sums, dx, add, grads.of(y))
        else:
            operands = emit.broadcast(node[op.a], y.rows), emit.broadcast(node[op.b], y.rows)
            method = formula.bound(derivative)
            _call(emit, elementwise.binary_gradient, method, dx, add, grads.of(y), *operands)

    for x, derivative in ((node[op.a], "left_derivative"), (node[op.b], "right_derivative")):
        if getattr(formula, derivative) is None and x.width == y.width:
            grads.accumulate(x, grads.of(y), y.rows)
        elif grads.requires_grad(x) and x.rows is y.rows:
            emit_derivative(derivative, *grads.output_buffer(x))
        elif grads.requires_grad(x):
            with emit.after_loops():
                terms = emit.scratch(y.rows, x.width)
                emit_derivative(derivative, terms, False)
                grads.accumulate(x, terms, y.rows)


@forward(ops.Cast)
def cast_forward(emit: Emitter, node: Node, op: ops.Cast) -> None:
    emit.call(elementwise.cast, emit.write(node.outputs[0]), emit.read(node[op.ids]))


@forward(ops.RowSum)
def row_sum_forward(emit: Emitter, node: Node, op: ops.RowSum) -> None:
    emit.call(elementwise.row_sums, emit.write(node.outputs[0]), False, emit.read(node[op.x]))


@backward(ops.RowSum)
def row_sum_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.RowSum) -> None:
    dx, add = grads.output_buffer(node[op.x])
    emit.call(elementwise.copy, dx, grads.of(node.outputs[0]), add)


def _apply_mask(emit: Emitter, node: Node, op: ops.Dropout, y: View, add: bool, x: View) -> None:
    rows, columns = node[op.row_keys], node[op.column_keys]
    keys = rows and emit.read(rows), emit.optional(columns)
    scale = 1 / (1 - op.rate) if op.upscale else 1.0
    mask = elementwise.DropoutMask(op.rate, scale, op.height, emit.seed(node) ^ op.stream)
    emit.call(
        elementwise.dropout, y, add, x, mask, emit.inputs.step, y.window, *keys, overwrite=(x, y)
    )


@forward(ops.Dropout)
def dropout_forward(emit: Emitter, node: Node, op: ops.Dropout) -> None:
    if op.upscale and not emit.training:
        emit.bind(node.outputs[0], emit.all_rows(node[op.x]))
        return
    x, y = emit.read(node[op.x]), emit.write(node.outputs[0])
    if emit.training:
        _apply_mask(emit, node, op, y, False, x)
    else:
        scale = formulas.Affine(1 - op.rate)
        _call(emit, elementwise.unary, scale.bound("value"), y, x, overwrite=(x, y))


@backward(ops.Dropout)
def dropout_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Dropout) -> None:
    _apply_mask(emit, node, op, *grads.output_buffer(node[op.x]), grads.of(node.outputs[0]))
