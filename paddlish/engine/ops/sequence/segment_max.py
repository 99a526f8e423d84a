"""Lowering of segment max pooling, alone and fused with the matmul before it."""

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.gather_scatter import ROW_LOOKUP_WORK, entries_of
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu.sequence import segment_max
from paddlish.runtime.tape import WORK_PER_ELEMENT, WORK_PER_FMA


@forward(ops.SegmentMax)
def segment_max_forward(emit: Emitter, node: Node, op: ops.SegmentMax) -> None:
    x, spans, index = node[op.x], node[op.spans], node[op.index]
    arguments = (
        *map(emit.write, node.outputs),
        emit.all_rows(x),
        emit.read(spans),
        emit.optional(index),
    )
    emit.call(
        segment_max.segment_max,
        *arguments,
        rows=entries_of(emit, spans, index, x),
        work=WORK_PER_ELEMENT * x.width,
    )


@backward(ops.SegmentMax)
def segment_max_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.SegmentMax) -> None:
    dx, (y, argmax) = grads.scatter_buffer(node[op.x]), node.outputs
    arguments = grads.of(y), emit.read(argmax), emit.optional(node[op.index])
    emit.call(
        segment_max.segment_max_gradient,
        dx,
        *arguments,
        rows=grads.of(y),
        work=2 * ROW_LOOKUP_WORK * y.width,
    )


@forward(ops.MatMulSegmentMax)
def matmul_segment_max_forward(emit: Emitter, node: Node, op: ops.MatMulSegmentMax) -> None:
    x, spans, index = node[op.x], node[op.spans], node[op.index]
    w_transposed, bias = node[op.w_transposed], node[op.bias]
    y, argmax = map(emit.write, node.outputs)
    strips = min(emit.options.threads, -(-y.width // segment_max.STRIP))
    workspace = emit.scratch(x.rows, strips * (w_transposed.width // x.width) * segment_max.STRIP)
    rows = emit.all_rows(x), emit.read(spans), emit.optional(index)
    weights = emit.all_rows(w_transposed), emit.optional(bias)
    work = WORK_PER_FMA * w_transposed.width * y.width
    emit.call(
        segment_max.matmul_segment_max,
        y,
        argmax,
        *rows,
        *weights,
        workspace.flat(),
        emit.rounding(x.width, y.width),
        rows=workspace,
        work=work,
    )


@backward(ops.MatMulSegmentMax)
def matmul_segment_max_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.MatMulSegmentMax
) -> None:
    x, w_transposed, bias = node[op.x], node[op.w_transposed], node[op.bias]
    dy, argmax = grads.of(node.outputs[0]), emit.read(node.outputs[1])
    samples, terms = node.outputs[0].rows, w_transposed.width // x.width
    rows = emit.current(emit.scratch(samples, terms * dy.width, np.int32), samples)
    index, work = emit.optional(node[op.index]), ROW_LOOKUP_WORK * rows.width
    emit.call(segment_max.argmax_rows, rows, dy, argmax, index, work=work)
    selection = dy, rows
    work = WORK_PER_ELEMENT * dy.width * w_transposed.width
    if grads.requires_grad(x):
        arguments = (
            grads.scatter_buffer(x),
            *selection,
            emit.all_rows(w_transposed),
            BlockSize.covering(min(x.width, 32)),
        )
        emit.call(segment_max.matmul_max_input_gradient, *arguments, rows=dy, work=work)
    if grads.requires_grad(w_transposed):
        dw = emit.scratch(w_transposed.rows, w_transposed.width)
        emit.call(
            segment_max.matmul_max_weight_gradient,
            dw,
            *selection,
            emit.all_rows(x),
            BlockSize.covering(x.width),
            rows=dy,
            work=work,
        )
        grads.accumulate(w_transposed, dw)
    if bias and grads.requires_grad(bias):
        emit.call(segment_max.matmul_max_bias_gradient, *grads.output_buffer(bias), dy, argmax)
