"""Lowering of negative sampling and of the logits of sampled classes."""

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.gather_scatter import ROW_LOOKUP_WORK
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu import embedding_bag
from paddlish.kernels.cpu import sampled_softmax as kernels
from paddlish.runtime.tape import WORK_PER_ELEMENT

SAMPLE_WORK = 5000
"""Picoseconds for a random class."""


@forward(ops.SampledDot)
def sampled_dot_forward(emit: Emitter, node: Node, op: ops.SampledDot) -> None:
    table, spans, ids, x = node[op.x], node[op.spans], node[op.index], node[op.queries]
    y = node.outputs[0]
    entries = emit.write(y)
    arguments = emit.all_rows(table), emit.read(spans), emit.all_rows(ids), emit.read(x)
    emit.call(
        kernels.sampled_dot,
        emit.all_rows(y),
        *arguments,
        rows=entries,
        work=ROW_LOOKUP_WORK + WORK_PER_ELEMENT * x.width,
    )


@backward(ops.SampledDot)
def sampled_dot_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.SampledDot) -> None:
    table, spans, ids, x = node[op.x], node[op.spans], node[op.index], node[op.queries]
    y = node.outputs[0]
    entries = emit.read(spans), emit.all_rows(ids), grads.all_rows(y), 0.0
    rows, work = grads.of(y), ROW_LOOKUP_WORK + WORK_PER_ELEMENT * x.width
    if grads.requires_grad(x):
        dx, block = emit.empty_like(x), BlockSize.covering(x.width)
        emit.call(
            embedding_bag.bag, dx, emit.all_rows(table), *entries, block, rows=rows, work=work
        )
        grads.accumulate(x, dx)
    if grads.requires_grad(table):
        dtable = grads.scatter_buffer(table)
        block = BlockSize.covering(x.width)
        emit.call(
            embedding_bag.bag_gradient, dtable, emit.read(x), *entries, block, rows=rows, work=work
        )


@forward(ops.NegativeSample)
def negative_sample_forward(emit: Emitter, node: Node, op: ops.NegativeSample) -> None:
    cumulative = guide = None
    if op.probabilities is not None:
        cumulative = op.probabilities.cumsum()
        cumulative /= cumulative[-1]
        guide = cumulative.searchsorted(np.arange(op.classes) / op.classes, "right")
    outputs = map(emit.write, node.outputs)
    inputs = map(
        emit.optional, (node[op.spans], node[op.true_spans], node[op.true_ids], node[op.row_keys])
    )
    noise = op.classes, cumulative, guide, emit.seed(node), emit.inputs.step
    emit.call(kernels.negative_sample, *outputs, *inputs, *noise, work=SAMPLE_WORK)
