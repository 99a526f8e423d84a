"""Lowering of attention and of sinusoidal positions."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence import attention, positions
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_FMA

TYPICAL_KEYS = 32
"""What a query's work is estimated from. Longer sequences have rows enough to be split anyway."""
SINE_WORK = 10_000
_LOG_TOTALS = SavedKey[View]()


def _operands(
    emit: Emitter, node: Node, op: ops.Attention
) -> tuple[attention.Operands, attention.AttentionSpec]:
    q, k, v = (emit.all_rows(node[x]) for x in (op.q, op.k, op.v))
    query_spans, key_spans, ids = (
        emit.read(node[x]) for x in (op.query_spans, op.key_spans, op.span_ids)
    )
    rate = op.dropout_rate if emit.training else 0.0
    rounding = emit.rounding(q.width // op.heads, q.width // op.heads)
    return (
        attention.Operands(q, k, v, query_spans, key_spans, ids, View.of(emit.inputs.step)),
        attention.AttentionSpec(op.heads, op.causal, rate, emit.seed(node), rounding),
    )


@forward(ops.Attention)
def attention_forward(emit: Emitter, node: Node, op: ops.Attention) -> None:
    y = node.outputs[0]
    log_totals = emit.save_for_backward(node, _LOG_TOTALS, emit.scratch(y.rows, op.heads))
    emit.call(
        attention.attention,
        *(emit.declare(y), log_totals, *_operands(emit, node, op)),
        rows=emit.read(y),
        work=2 * WORK_PER_FMA * TYPICAL_KEYS * y.width,
    )


@backward(ops.Attention)
def attention_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Attention) -> None:
    y, inputs = node.outputs[0], [node[x] for x in (op.q, op.k, op.v)]
    gradients = [emit.scratch(x.rows, x.width) for x in inputs]
    emit.call(
        attention.attention_gradient,
        *gradients,
        *(grads.all_rows(y), emit.all_rows(y), emit.saved(node, _LOG_TOTALS)),
        *_operands(emit, node, op),
        rows=emit.read(y),
        work=5 * WORK_PER_FMA * TYPICAL_KEYS * y.width,
    )
    for x, gradient in zip(inputs, gradients, strict=True):
        grads.accumulate(x, gradient)


@forward(ops.Sinusoids)
def sinusoids_forward(emit: Emitter, node: Node, op: ops.Sinusoids) -> None:
    y = emit.write(node.outputs[0])
    emit.call(
        positions.sinusoids, y, emit.read(node[op.positions]), op.base, work=SINE_WORK * y.width
    )
