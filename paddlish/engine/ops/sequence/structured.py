"""CTC, ranked lists, and the counts that compare a sequence of ids with its label."""

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.ragged import refusal
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph.ir import Node, Rows
from paddlish.graph.ops import structured
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.sequence import ctc, metrics, ranking
from paddlish.runtime.tape import ELEMENT

TOKEN = 100_000
"""Picoseconds that a token costs when it meets the rest of a typical list or label."""


@forward(structured.CtcCost)
def _(emit: Emitter, node: Node, op: structured.CtcCost) -> None:
    p, label, threads = node.input(0), node.input(2), emit.options.threads
    spans, label_spans = emit.read(node.input(1)), emit.read(node.input(3))
    cells = Rows()
    emit.tape.resize(emit.extent(cells), ctc.measure, spans, label_spans, threads, LANES)
    # The gradient is taken at once, so that each thread holds one sequence's alignments at a time.
    slopes = emit.once(node, lambda: emit.scratch(p.rows, p.width)) if emit.training else None
    emit.call(
        ctc.cost,
        *(emit.write(node.outputs[0]), slopes, emit.scratch(cells, 1).flat()),
        *(emit.whole(p), emit.optional(node.inputs[4]), spans, emit.whole(label), label_spans),
        *(op.blank, threads),
        rows=emit.read(p),
        work=TOKEN + ELEMENT * p.width,
        on_stop=refusal(emit, node, f"needs a label of ids other than the blank, {op.blank}"),
    )


@backward(structured.CtcCost)
def _(emit: Emitter, grads: Gradients, node: Node, op: structured.CtcCost) -> None:
    p, spans, slopes = node.input(0), emit.read(node.input(1)), emit.made(node)
    current, add = grads.sink(p)
    emit.call(
        ctc.scale_spans,
        *(grads.whole(p), add, slopes, grads.of(node.outputs[0]), spans, op.norm_by_times),
        rows=current,
        work=2 * ELEMENT * p.width,
        overwrite=(slopes, grads.whole(p)),
    )


@forward(structured.LambdaRank)
def _(emit: Emitter, node: Node, op: structured.LambdaRank) -> None:
    x, spans, relevance = map(node.input, range(3))
    kinds = (np.int32 if field == "rows" else emit.dtype for field in ranking.Ranked._fields)
    ranked = ranking.Ranked(*(emit.scratch(x.rows, 1, kind).flat() for kind in kinds))
    emit.call(
        ranking.ndcg,
        *(emit.promise(node.outputs[0]), emit.whole(x), emit.whole(relevance), emit.read(spans)),
        *(op.depth, emit.once(node, lambda: ranked)),
        rows=emit.read(x),
        work=TOKEN,
    )


@backward(structured.LambdaRank)
def _(emit: Emitter, grads: Gradients, node: Node, op: structured.LambdaRank) -> None:
    x, spans = node.input(0), emit.read(node.input(1))
    current, add = grads.sink(x)
    emit.call(
        ranking.lambdas,
        *(grads.whole(x), add, grads.whole(node.outputs[0]), emit.whole(x), spans),
        *(op.sorted_size, emit.made(node)),
        rows=current,
        work=TOKEN,
    )


@forward(structured.Differs)
def _(emit: Emitter, node: Node, op: structured.Differs) -> None:
    a, b = emit.read(node.input(0)), emit.read(node.input(1))
    emit.call(metrics.differs, emit.write(node.outputs[0]), a, b)


@forward(structured.ChunkCounts)
def _(emit: Emitter, node: Node, op: structured.ChunkCounts) -> None:
    tags, spans, label = map(node.input, range(3))
    inside = [
        (kind, position in "BS", position in "ES", counted)
        for kind, counted in enumerate(op.counted)
        for position in op.positions
    ]
    table = np.array([*inside, (-1, True, True, False)], np.int32)
    emit.call(
        metrics.chunk_counts,
        *(emit.write(node.outputs[0]), emit.whole(tags), emit.whole(label), emit.read(spans)),
        table,
        rows=emit.read(tags),
        work=25 * ELEMENT,
        on_stop=refusal(emit, node, f"needs ids from 0 to {len(inside)}, the id outside chunks"),
    )


@forward(structured.EditErrors)
def _(emit: Emitter, node: Node, op: structured.EditErrors) -> None:
    frames, spans, label, label_spans = map(node.input, range(4))
    emit.call(
        metrics.edit_errors,
        *(emit.write(node.outputs[0]), emit.scratch(label.rows, 2, np.int32)),
        *(emit.whole(frames), emit.read(spans), emit.whole(label), emit.read(label_spans)),
        op.blank,
        rows=emit.read(label),
        work=TOKEN,
    )
