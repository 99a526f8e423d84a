"""Lowering of negative sampling and of the logits of sampled classes."""

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.gather_scatter import LOOKUP
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.jit.language import Block
from paddlish.kernels.cpu import embedding_bag
from paddlish.kernels.cpu import sampled_softmax as kernels
from paddlish.runtime.tape import ELEMENT

SAMPLE_WORK = 5000
"""Picoseconds for a random class."""


@forward(ops.Score)
def sampled_dot_forward(emit: Emitter, node: Node, op: ops.Score) -> None:
    table, spans, ids, x = map(node.input, range(4))
    y = node.outputs[0]
    entries = emit.write(y)
    arguments = emit.whole(table), emit.read(spans), emit.whole(ids), emit.read(x)
    emit.call(
        kernels.score, emit.whole(y), *arguments, rows=entries, work=LOOKUP + ELEMENT * x.width
    )


@backward(ops.Score)
def sampled_dot_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Score) -> None:
    table, spans, ids, x = map(node.input, range(4))
    y = node.outputs[0]
    entries = emit.read(spans), emit.whole(ids), grads.whole(y), 0.0
    rows, work = grads.of(y), LOOKUP + ELEMENT * x.width
    if grads.wanted(x):
        dx, block = emit.like(x), Block.covering(x.width)
        emit.call(embedding_bag.bag, dx, emit.whole(table), *entries, block, rows=rows, work=work)
        grads.pass_back(x, dx)
    if grads.wanted(table):
        dtable = grads.accumulator(table)
        block = Block.covering(x.width)
        emit.call(
            embedding_bag.bag_gradient, dtable, emit.read(x), *entries, block, rows=rows, work=work
        )


@forward(ops.DrawNoise)
def negative_sample_forward(emit: Emitter, node: Node, op: ops.DrawNoise) -> None:
    cumulative = guide = None
    if op.probabilities is not None:
        cumulative = op.probabilities.cumsum()
        cumulative /= cumulative[-1]
        guide = cumulative.searchsorted(np.arange(op.classes) / op.classes, "right")
    outputs = map(emit.write, node.outputs)
    inputs = map(emit.optional, node.inputs)
    noise = op.classes, cumulative, guide, emit.stream(node), emit.inputs.step
    emit.call(kernels.draw_noise, *outputs, *inputs, *noise, work=SAMPLE_WORK)
