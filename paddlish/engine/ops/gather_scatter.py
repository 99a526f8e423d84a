"""Lowering of gathers and embedding bags, whose gradients are scatter-adds."""

from contextlib import nullcontext

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.split_k import call_by_halves
from paddlish.graph import ops
from paddlish.graph.functional.embedding import NARROW
from paddlish.graph.ir import Coverage, Kind, Node, Value
from paddlish.graph.slots import SKIP
from paddlish.jit.language import Block
from paddlish.kernels.cpu import embedding_bag, gather_scatter
from paddlish.kernels.cpu.elementwise import CACHE_LINE
from paddlish.kernels.cpu.embedding_bag import POOLING_POWERS
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT

LOOKUP = 1000
"""Picoseconds to find a row, however narrow."""
MANY_ROWS = 10_000
"""A table with this many rows has far more than a batch has samples."""


def gather(emit: Emitter, y: View, base: View | None, x: View, index: View) -> None:
    arguments = y, base or y, base is not None, x, index, Block.covering(min(x.width, 32))
    emit.call(
        gather_scatter.gather,
        *arguments,
        work=LOOKUP + 2 * ELEMENT * y.width,
        overwrite=base and (base, y),
    )


def scatter(emit: Emitter, dx: View, dy: View, index: View, *, unique: bool) -> None:
    arguments = dx, dy, index, unique, Block.covering(min(dx.width, 32))
    emit.call(gather_scatter.scatter, *arguments, rows=dy, work=index.width * row_work(dx.width))


def row_work(width: int) -> int:
    """The cost of one indexed row. Narrow ones cost more to pass between cores than to add."""
    return LOOKUP + ELEMENT * width if width >= CACHE_LINE else 0


def entries_of(emit: Emitter, spans: Value, index: Value | None, x: Value) -> View:
    """A view whose height is the number of rows that the current spans cover."""
    return emit.whole(spans).over(emit.window((index or x).rows))


@forward(ops.Gather, ops.GatherOutside)
def gather_forward(emit: Emitter, node: Node, op: ops.Gather) -> None:
    x, index, base, y = node.input(0), emit.read(node.input(1)), node.inputs[2], node.outputs[0]
    if x.kind is Kind.IDS:
        emit.call(
            gather_scatter.gather_ids,
            emit.write(y),
            emit.whole(x),
            index,
            SKIP,
            work=LOOKUP * y.width,
        )
    else:
        gather(emit, emit.write(y), base and emit.fit(base, y.rows), emit.whole(x), index)


@backward(ops.Gather, ops.GatherOutside)
def gather_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Gather) -> None:
    x, index, base, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    if grads.wanted(x):
        unique = index.coverage is Coverage.ONCE or index.rows.is_distinct
        with nullcontext() if op.scatters else emit.after_loops():
            scatter(emit, grads.accumulator(x), grads.of(y), emit.read(index), unique=unique)
    grads.pass_back(base, grads.of(y), y.rows)


def _bag_entries(emit: Emitter, node: Node, op: ops.Bag) -> tuple[View | float | None, ...]:
    index, weights = (x and emit.whole(x).for_lookups() for x in node.inputs[2:])
    return emit.read(node.input(1)), index, weights, POOLING_POWERS[op.pooling]


@forward(ops.Bag)
def embedding_bag_forward(emit: Emitter, node: Node, op: ops.Bag) -> None:
    x, spans, index, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    operands = emit.whole(x).for_lookups(), *_bag_entries(emit, node, op), Block.covering(x.width)
    rows, work = entries_of(emit, spans, index, x), row_work(x.width)
    splits_rows = x.rows.is_distinct and x.width > NARROW and emit.training
    if index and splits_rows and not (emit.in_loop or emit.options.gpu):
        outputs = emit.write(y), emit.like(y)
        call_by_halves(emit, embedding_bag.bag_halves, *outputs, *operands, rows=rows, work=work)
    else:
        emit.call(embedding_bag.bag, emit.write(y), *operands, rows=rows, work=work)


@backward(ops.Bag)
def embedding_bag_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Bag) -> None:
    x, spans, (index, weights) = node.input(0), node.input(1), node.inputs[2:]
    dy, power, rows = (
        grads.of(node.outputs[0]),
        POOLING_POWERS[op.pooling],
        entries_of(emit, spans, index, x),
    )
    if grads.wanted(x):
        dx, block = grads.accumulator(x).for_lookups(), Block.covering(x.width)
        operands = dx, dy, *_bag_entries(emit, node, op), block
        emit.call(embedding_bag.bag_gradient, *operands, rows=rows, work=row_work(x.width))
        if not weights and (x.rows.count or 0) >= MANY_ROWS and not spans.rows.level:
            grads.note_terms(x, node.outputs[0])
    if weights and grads.wanted(weights):
        arguments = (
            grads.accumulator(weights),
            dy,
            emit.whole(x),
            emit.read(spans),
            emit.optional(index),
        )
        emit.call(
            embedding_bag.bag_weight_gradient,
            *arguments,
            power,
            rows=rows,
            work=LOOKUP + ELEMENT * x.width,
        )


@forward(ops.BagScale)
def embedding_bag_scale_forward(emit: Emitter, node: Node, op: ops.BagScale) -> None:
    spans, ids = node.input(0), node.input(1)
    entries = emit.read(spans), emit.whole(ids), emit.optional(node.inputs[2])
    emit.call(
        embedding_bag.bag_scale,
        emit.write(node.outputs[0]),
        *entries,
        op.root,
        rows=emit.read(ids),
        work=LOOKUP,
    )
