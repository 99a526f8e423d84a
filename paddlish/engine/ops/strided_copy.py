"""Lowering of strided copies and of the concatenation of sequences."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous
from paddlish.graph import ops
from paddlish.graph.ir import Node, Value
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu import elementwise, strided_copy
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT


def _copy(
    emit: Emitter, op: ops.StridedCopy, y: View, add: bool, x: View, *, is_backward: bool
) -> None:
    trips, y_strides, x_strides = zip(*op.loops, strict=True)
    strides = [
        strided_copy.Strides(op.y_start, *y_strides),
        strided_copy.Strides(op.x_start, *x_strides),
    ]
    overlaps = is_backward and op.may_overlap
    if not add and (overlaps or op.size < y.width):
        emit.call(elementwise.fill, y.flat(), 0.0)
    bands = 1 if overlaps and op.outer_iterations_overlap else max(1, trips[0])
    trip_counts = strided_copy.TripCounts._make((*trips, op.length, bands))
    loop_nest = *strides[:: -1 if is_backward else 1], trip_counts
    block = BlockSize.covering(min(op.length, 32))
    emit.call(
        strided_copy.strided_copy,
        y,
        add or overlaps,
        x,
        *loop_nest,
        block,
        work=2 * WORK_PER_ELEMENT * op.size,
    )


@forward(ops.StridedCopy)
def strided_copy_forward(emit: Emitter, node: Node, op: ops.StridedCopy) -> None:
    _copy(emit, op, emit.write(node.outputs[0]), False, emit.read(node[op.x]), is_backward=False)


@backward(ops.StridedCopy)
def strided_copy_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.StridedCopy) -> None:
    _copy(emit, op, *grads.output_buffer(node[op.x]), grads.of(node.outputs[0]), is_backward=True)


def _parts(node: Node, op: ops.SequenceConcat) -> list[tuple[Value, Value, bool]]:
    return [(node[op.a], node[op.a_spans], False), (node[op.b], node[op.b_spans], True)]


@forward(ops.SequenceConcat)
def sequence_concat_forward(emit: Emitter, node: Node, op: ops.SequenceConcat) -> None:
    y, both = node.outputs[0], emit.read(node[op.spans])
    out = emit.declare(y).flat()
    for x, x_spans, is_second in _parts(node, op):
        spans = emit.read(x_spans)
        rows = contiguous(emit, emit.all_rows(x), x.rows).flat()
        arguments = out, False, rows, both, spans, y.width, is_second
        emit.call(
            strided_copy.copy_spans,
            *arguments,
            rows=emit.read(x),
            work=2 * WORK_PER_ELEMENT * y.width,
        )


@backward(ops.SequenceConcat)
def sequence_concat_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.SequenceConcat
) -> None:
    y, both = node.outputs[0], emit.read(node[op.spans])
    dy = contiguous(emit, grads.all_rows(y), y.rows).flat()
    for x, x_spans, is_second in _parts(node, op):
        if grads.requires_grad(x):
            (dx, add), spans = grads.output_buffer(x), emit.read(x_spans)
            arguments = grads.all_rows(x).flat(), add, dy, spans, both, y.width, is_second
            emit.call(
                strided_copy.copy_spans, *arguments, rows=dx, work=2 * WORK_PER_ELEMENT * y.width
            )
