"""Lowering of softmax, cross entropy, top-k and norm clipping."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.views import contiguous
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.jit.target import LANES
from paddlish.kernels.cpu import softmax
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT

ROW_WORK = 20_000
"""Picoseconds that a row costs, however narrow."""


@forward(ops.Softmax)
def softmax_forward(emit: Emitter, node: Node, op: ops.Softmax) -> None:
    x, y = emit.read(node[op.x]), emit.write(node.outputs[0])
    # In place, a narrow row's load would stall on the store of the row before.
    overwrite = (x, y) if y.width >= LANES else None
    work = ROW_WORK + 5 * WORK_PER_ELEMENT * y.width
    emit.call(softmax.softmax, y, x, work=work, overwrite=overwrite)


@backward(ops.Softmax)
def softmax_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Softmax) -> None:
    y = node.outputs[0]
    emit.call(softmax.softmax_gradient, *grads.output_buffer(node[op.x]), grads.of(y), emit.read(y))


@forward(ops.SegmentSoftmax)
def segment_softmax_forward(emit: Emitter, node: Node, op: ops.SegmentSoftmax) -> None:
    x, spans, y = node[op.x], emit.read(node[op.spans]), node.outputs[0]
    emit.write(y)
    logits = contiguous(emit, emit.all_rows(x), x.rows)
    emit.call(
        softmax.segment_softmax,
        emit.all_rows(y).flat(),
        logits.flat(),
        spans,
        rows=spans,
        work=2 * ROW_WORK,
    )


@backward(ops.SegmentSoftmax)
def segment_softmax_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.SegmentSoftmax
) -> None:
    x, spans, y = node[op.x], emit.read(node[op.spans]), node.outputs[0]
    views = grads.scatter_buffer(x), contiguous(emit, grads.all_rows(y), y.rows), emit.all_rows(y)
    emit.call(
        softmax.segment_softmax_gradient,
        *(view.flat() for view in views),
        spans,
        rows=spans,
        work=2 * ROW_WORK,
    )


@forward(ops.ClipNorm)
def clip_norm_forward(emit: Emitter, node: Node, op: ops.ClipNorm) -> None:
    emit.call(softmax.clip_norm, emit.write(node.outputs[0]), emit.read(node[op.x]), op.limit)


@backward(ops.ClipNorm)
def clip_norm_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.ClipNorm) -> None:
    x, dy = node[op.x], grads.of(node.outputs[0])
    emit.call(softmax.clip_norm_gradient, *grads.output_buffer(x), dy, emit.read(x), op.limit)


@forward(ops.CrossEntropy)
def cross_entropy_forward(emit: Emitter, node: Node, op: ops.CrossEntropy) -> None:
    p, label = emit.read(node[op.p]), emit.read(node[op.label])
    emit.call(softmax.cross_entropy, emit.write(node.outputs[0]), p, label, work=ROW_WORK / 2)


@backward(ops.CrossEntropy)
def cross_entropy_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.CrossEntropy
) -> None:
    p, label, logits = node[op.p], node[op.label], node[op.logits]
    dx, add = grads.output_buffer(logits or p)
    arguments = grads.of(node.outputs[0]), emit.read(p), emit.read(label), logits is not None
    work, overwrite = ROW_WORK / 4 + 2 * WORK_PER_ELEMENT * p.width, (emit.read(p), dx)
    emit.call(softmax.cross_entropy_gradient, dx, add, *arguments, work=work, overwrite=overwrite)


def _smoothed_operands(
    emit: Emitter, node: Node, op: ops.SmoothedCrossEntropy
) -> tuple[View, View, View, float]:
    p, label = emit.read(node[op.p]), emit.read(node[op.label])
    return p, label, emit.all_rows(node[op.weights]), op.smoothing


@forward(ops.SmoothedCrossEntropy)
def smoothed_cross_entropy_forward(emit: Emitter, node: Node, op: ops.SmoothedCrossEntropy) -> None:
    cost, operands = emit.write(node.outputs[0]), _smoothed_operands(emit, node, op)
    work = ROW_WORK + 5 * WORK_PER_ELEMENT * node[op.p].width
    emit.call(softmax.smoothed_cross_entropy, cost, *operands, work=work)


@backward(ops.SmoothedCrossEntropy)
def smoothed_cross_entropy_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.SmoothedCrossEntropy
) -> None:
    logits, operands = node[op.logits], _smoothed_operands(emit, node, op)
    dx, add = grads.output_buffer(logits or node[op.p])
    arguments = grads.of(node.outputs[0]), *operands, logits is not None
    emit.call(softmax.smoothed_cross_entropy_gradient, dx, add, *arguments)


@forward(ops.TopKError)
def topk_error_forward(emit: Emitter, node: Node, op: ops.TopKError) -> None:
    x, label = emit.read(node[op.x]), emit.read(node[op.label])
    work = ROW_WORK / 4 + WORK_PER_ELEMENT * x.width
    emit.call(softmax.top_k_error, emit.write(node.outputs[0]), x, label, op.top_k, work=work)


@forward(ops.TopK)
def topk_forward(emit: Emitter, node: Node, op: ops.TopK) -> None:
    kernel = softmax.top_1 if node.outputs[0].width == 1 else softmax.top_k
    emit.call(kernel, *map(emit.write, node.outputs), emit.read(node[op.x]))
