"""Lowering of a linear-chain CRF: its cost by forward-backward, and Viterbi decoding."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.matmul import gemm_transposed
from paddlish.engine.ops.ragged import data_error_handler
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows, Value
from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.cpu.sequence import crf
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT, WORK_PER_FMA

TOKEN_WORK = 50_000
"""Picoseconds that a token costs, however few the tags."""
_PARAMETERS = SavedKey[crf.CrfParameters]()
_LATTICE = SavedKey[crf.ForwardState]()


def _padded_width(w: Value) -> int:
    return -(-w.width // crf.BLOCK) * crf.BLOCK


def _padded_scratch(emit: Emitter, w: Value, rows: int) -> View:
    return emit.scratch(Rows(count=rows), _padded_width(w))


def _padded(emit: Emitter, w: Value) -> tuple[View, View]:
    """The parameter, padded to full blocks of tags, and its transition matrix."""
    padded = _padded_scratch(emit, w, crf.TRANSITIONS + w.width)
    emit.call(crf.pad_rows, padded, emit.all_rows(w))
    square = emit.extent(Rows(count=w.width)).descriptor
    return padded, padded.reshaped(square, padded.width, crf.TRANSITIONS * padded.width)


def _transposed(emit: Emitter, w: Value, matrix: View) -> View:
    transposed, padded = (
        emit.scratch(Rows(count=w.width), w.width),
        _padded_scratch(emit, w, w.width),
    )
    emit.call(gather_scatter.transpose, transposed, matrix.columns(0, w.width))
    emit.call(crf.pad_rows, padded, transposed)
    return padded


def _chain(emit: Emitter, w: Value) -> crf.CrfParameters:
    padded, transitions = _padded(emit, w)
    maxima, exp_transitions = _padded_scratch(emit, w, 1), _padded_scratch(emit, w, w.width)
    emit.call(
        crf.prepare,
        maxima,
        exp_transitions,
        transitions,
        rows=transitions,
        work=5 * WORK_PER_ELEMENT * w.width,
    )
    transitions_t, exp_transitions_t = (
        _transposed(emit, w, transitions),
        _transposed(emit, w, exp_transitions),
    )
    return crf.CrfParameters(padded, transitions_t, maxima, exp_transitions, exp_transitions_t)


def _token_work(w: Value) -> int:
    return TOKEN_WORK + 2 * WORK_PER_FMA * w.width * _padded_width(w)


@forward(ops.CrfCost)
def crf_cost_forward(emit: Emitter, node: Node, op: ops.CrfCost) -> None:
    x, spans, w, label = node[op.x], node[op.spans], node[op.w], node[op.label]
    with emit.before_loops():
        chain = emit.save_for_backward(node, _PARAMETERS, _chain(emit, w))
    lattice = crf.ForwardState(
        *(emit.scratch(x.rows, _padded_width(w)) for _ in crf.ForwardState._fields)
    )
    emit.save_for_backward(node, _LATTICE, lattice)
    emit.call(
        crf.cost,
        *(emit.write(node.outputs[0]), emit.all_rows(x), emit.read(spans)),
        *(emit.all_rows(label), chain, lattice),
        rows=emit.read(x),
        work=2 * _token_work(w),
        on_stop=data_error_handler(emit, node, "needs a label for every token"),
    )


@backward(ops.CrfCost)
def crf_cost_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.CrfCost) -> None:
    x, spans, w = node[op.x], node[op.spans], node[op.w]
    y, label = node.outputs[0], emit.all_rows(node[op.label])
    chain, lattice = emit.saved(node, _PARAMETERS), emit.saved(node, _LATTICE)
    marginals, ratios = (emit.scratch(x.rows, _padded_width(w)) for _ in range(2))
    current, add = grads.output_buffer(x)
    emit.call(
        crf.input_gradient,
        *(
            grads.all_rows(x),
            add,
            marginals,
            ratios,
            grads.of(y),
            emit.read(spans),
            label,
            chain,
            lattice,
        ),
        rows=current,
        work=_token_work(w),
    )
    if grads.requires_grad(w):
        with emit.after_loops():
            pair_sums = _padded_scratch(emit, w, w.width)
            gemm_transposed(emit, pair_sums, False, ratios.columns(0, w.width), lattice.alpha)
            emit.call(
                crf.weight_gradient,
                *(*grads.output_buffer(w), pair_sums, marginals, grads.of(y), emit.read(spans)),
                *(label, chain, lattice),
                work=5 * WORK_PER_ELEMENT * w.width,
            )


@forward(ops.CrfDecode)
def crf_decode_forward(emit: Emitter, node: Node, op: ops.CrfDecode) -> None:
    x, spans, w = node[op.x], node[op.spans], node[op.w]
    with emit.before_loops():
        padded, transitions = _padded(emit, w)
        transitions_t = _transposed(emit, w, transitions)
    path, scores = emit.declare(node.outputs[0]), emit.scratch(x.rows, padded.width)
    emit.call(
        crf.viterbi,
        *(path, scores, emit.all_rows(x), emit.read(spans), padded, transitions_t),
        rows=emit.read(x),
        work=_token_work(w),
    )
