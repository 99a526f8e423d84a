"""Lowering of gathers and embedding bags, whose gradients are scatter-adds."""

from contextlib import nullcontext

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.split_k import call_split_k
from paddlish.graph import ops
from paddlish.graph.functional.embedding import NARROW_TABLE_WIDTH
from paddlish.graph.ir import Coverage, Kind, Node, Value
from paddlish.graph.slots import SKIP
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu import embedding_bag, gather_scatter
from paddlish.kernels.cpu.elementwise import CACHE_LINE
from paddlish.kernels.cpu.embedding_bag import POOLING_POWERS
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT

ROW_LOOKUP_WORK = 1000
"""Picoseconds to find a row, however narrow."""
MANY_ROWS = 10_000
"""A table with this many rows has far more than a batch has samples."""


def gather(emit: Emitter, y: View, base: View | None, x: View, index: View) -> None:
    arguments = y, base or y, base is not None, x, index, BlockSize.covering(min(x.width, 32))
    emit.call(
        gather_scatter.gather,
        *arguments,
        work=ROW_LOOKUP_WORK + 2 * WORK_PER_ELEMENT * y.width,
        overwrite=base and (base, y),
    )


def scatter(emit: Emitter, dx: View, dy: View, index: View, *, unique: bool) -> None:
    arguments = dx, dy, index, unique, BlockSize.covering(min(dx.width, 32))
    emit.call(gather_scatter.scatter, *arguments, rows=dy, work=index.width * row_work(dx.width))


def row_work(width: int) -> int:
    """The cost of one indexed row. Narrow ones cost more to pass between cores than to add."""
    return ROW_LOOKUP_WORK + WORK_PER_ELEMENT * width if width >= CACHE_LINE else 0


def entries_of(emit: Emitter, spans: Value, index: Value | None, x: Value) -> View:
    """A view whose height is the number of rows that the current spans cover."""
    return emit.all_rows(spans).with_window(emit.window((index or x).rows))


@forward(ops.Gather, ops.LoopInvariantGather)
def gather_forward(emit: Emitter, node: Node, op: ops.Gather) -> None:
    x, index, base, y = node[op.x], emit.read(node[op.index]), node[op.base], node.outputs[0]
    if x.kind is Kind.IDS:
        emit.call(
            gather_scatter.gather_ids,
            emit.write(y),
            emit.all_rows(x),
            index,
            SKIP,
            work=ROW_LOOKUP_WORK * y.width,
        )
    else:
        gather(emit, emit.write(y), base and emit.broadcast(base, y.rows), emit.all_rows(x), index)


@backward(ops.Gather, ops.LoopInvariantGather)
def gather_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Gather) -> None:
    x, index, base, y = node[op.x], node[op.index], node[op.base], node.outputs[0]
    if grads.requires_grad(x):
        unique = index.coverage is Coverage.ONCE or index.rows.is_unique
        with nullcontext() if op.x.scatter_gradient else emit.after_loops():
            scatter(emit, grads.scatter_buffer(x), grads.of(y), emit.read(index), unique=unique)
    grads.accumulate(base, grads.of(y), y.rows)


def _bag_entries(
    emit: Emitter, node: Node, op: ops.EmbeddingBag
) -> tuple[View | float | None, ...]:
    index, weights = (
        x and emit.all_rows(x).for_lookups() for x in (node[op.index], node[op.weights])
    )
    return emit.read(node[op.spans]), index, weights, POOLING_POWERS[op.pooling]


@forward(ops.EmbeddingBag)
def embedding_bag_forward(emit: Emitter, node: Node, op: ops.EmbeddingBag) -> None:
    x, spans, index, y = node[op.x], node[op.spans], node[op.index], node.outputs[0]
    operands = (
        emit.all_rows(x).for_lookups(),
        *_bag_entries(emit, node, op),
        BlockSize.covering(x.width),
    )
    rows, work = entries_of(emit, spans, index, x), row_work(x.width)
    work = work or emit.narrow_work(2 * WORK_PER_ELEMENT, 1)
    splits_rows = x.rows.is_unique and x.width > NARROW_TABLE_WIDTH and emit.training
    if index and splits_rows and not (emit.in_loop or emit.options.gpu):
        outputs = emit.write(y), emit.empty_like(y)
        call_split_k(emit, embedding_bag.bag_split_k, *outputs, *operands, rows=rows, work=work)
    else:
        emit.call(embedding_bag.bag, emit.write(y), *operands, rows=rows, work=work)


@backward(ops.EmbeddingBag)
def embedding_bag_backward(
    emit: Emitter, grads: Gradients, node: Node, op: ops.EmbeddingBag
) -> None:
    x, spans, index, weights = node[op.x], node[op.spans], node[op.index], node[op.weights]
    dy, power, rows = (
        grads.of(node.outputs[0]),
        POOLING_POWERS[op.pooling],
        entries_of(emit, spans, index, x),
    )
    if grads.requires_grad(x):
        dx, block = grads.scatter_buffer(x).for_lookups(), BlockSize.covering(x.width)
        operands = dx, dy, *_bag_entries(emit, node, op), block
        emit.call(embedding_bag.bag_gradient, *operands, rows=rows, work=row_work(x.width))
        if not weights and (x.rows.count or 0) >= MANY_ROWS and not spans.rows.level:
            grads.record_terms(x, node.outputs[0])
    if weights and grads.requires_grad(weights):
        arguments = (
            grads.scatter_buffer(weights),
            dy,
            emit.all_rows(x),
            emit.read(spans),
            emit.optional(index),
        )
        emit.call(
            embedding_bag.bag_weight_gradient,
            *arguments,
            power,
            rows=rows,
            work=ROW_LOOKUP_WORK + WORK_PER_ELEMENT * x.width,
        )


@forward(ops.EmbeddingBagScale)
def embedding_bag_scale_forward(emit: Emitter, node: Node, op: ops.EmbeddingBagScale) -> None:
    spans, ids = node[op.spans], node[op.ids]
    entries = emit.read(spans), emit.all_rows(ids), emit.optional(node[op.weights])
    emit.call(
        embedding_bag.bag_scale,
        emit.write(node.outputs[0]),
        *entries,
        op.sqrt,
        rows=emit.read(ids),
        work=ROW_LOOKUP_WORK,
    )
