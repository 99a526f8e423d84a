"""A linear-chain CRF's cost and its best path."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.matmul import multiply_transposed
from paddlish.engine.ops.ragged import refusal
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph.ir import Node, Rows, Value
from paddlish.graph.ops import structured
from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.cpu.sequence import crf
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT, MULTIPLY_ADD

STEP = 50_000
"""Picoseconds that a token costs, however few the tags."""


def _padded_width(w: Value) -> int:
    return -(-w.width // crf.BLOCK) * crf.BLOCK


def _table(emit: Emitter, w: Value, rows: int) -> View:
    return emit.scratch(Rows(count=rows), _padded_width(w))


def _padded(emit: Emitter, w: Value) -> tuple[View, View]:
    """The parameter in whole blocks of tags, and its rows of moves."""
    padded = _table(emit, w, crf.MOVES + w.width)
    emit.call(crf.pad_rows, padded, emit.whole(w))
    square = emit.extent(Rows(count=w.width)).cells
    return padded, padded.reshaped(square, padded.width, crf.MOVES * padded.width)


def _transposed(emit: Emitter, w: Value, table: View) -> View:
    flipped, padded = emit.scratch(Rows(count=w.width), w.width), _table(emit, w, w.width)
    emit.call(gather_scatter.transpose, flipped, table.columns(0, w.width))
    emit.call(crf.pad_rows, padded, flipped)
    return padded


def _chain(emit: Emitter, w: Value) -> crf.Chain:
    padded, moves = _padded(emit, w)
    peaks, factors = _table(emit, w, 1), _table(emit, w, w.width)
    emit.call(crf.prepare, peaks, factors, moves, rows=moves, work=5 * ELEMENT * w.width)
    moves_to, factors_to = _transposed(emit, w, moves), _transposed(emit, w, factors)
    return crf.Chain(padded, moves_to, peaks, factors, factors_to)


def _token_work(w: Value) -> int:
    return STEP + 2 * MULTIPLY_ADD * w.width * _padded_width(w)


@forward(structured.CrfCost)
def _(emit: Emitter, node: Node, op: structured.CrfCost) -> None:
    x, spans, w, label = map(node.input, range(4))
    with emit.before_loops():
        chain = _chain(emit, w)
    trail = crf.Trail(*(emit.scratch(x.rows, _padded_width(w)) for _ in crf.Trail._fields))
    shared = emit.once(node, lambda: (emit.whole(label), chain, trail))
    emit.call(
        crf.cost,
        *(emit.write(node.outputs[0]), emit.whole(x), emit.read(spans), *shared),
        rows=emit.read(x),
        work=2 * _token_work(w),
        on_stop=refusal(emit, node, "needs a label for every token"),
    )


@backward(structured.CrfCost)
def _(emit: Emitter, grads: Gradients, node: Node, op: structured.CrfCost) -> None:
    x, spans, w = map(node.input, range(3))
    y, (label, chain, trail) = node.outputs[0], emit.made(node)
    beliefs, ratios = (emit.scratch(x.rows, _padded_width(w)) for _ in range(2))
    current, add = grads.sink(x)
    emit.call(
        crf.input_gradient,
        *(grads.whole(x), add, beliefs, ratios, grads.of(y), emit.read(spans), label, chain, trail),
        rows=current,
        work=_token_work(w),
    )
    if grads.wanted(w):
        with emit.after_loops():
            flows = _table(emit, w, w.width)
            multiply_transposed(emit, flows, False, ratios.columns(0, w.width), trail.weights)
            emit.call(
                crf.weight_gradient,
                *(*grads.sink(w), flows, beliefs, grads.of(y), emit.read(spans)),
                *(label, chain, trail),
                work=5 * ELEMENT * w.width,
            )


@forward(structured.CrfPath)
def _(emit: Emitter, node: Node, op: structured.CrfPath) -> None:
    x, spans, w = map(node.input, range(3))
    with emit.before_loops():
        padded, moves = _padded(emit, w)
        moves_to = _transposed(emit, w, moves)
    path, scores = emit.promise(node.outputs[0]), emit.scratch(x.rows, padded.width)
    emit.call(
        crf.best_path,
        *(path, scores, emit.whole(x), emit.read(spans), padded, moves_to),
        rows=emit.read(x),
        work=_token_work(w),
    )
