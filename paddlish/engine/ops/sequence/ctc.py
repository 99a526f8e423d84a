"""Lowering of the CTC cost."""

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.ragged import data_error_handler
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.sequence import ctc
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT

TOKEN_WORK = 100_000
"""Picoseconds that a frame costs against a typical label."""
_JACOBIAN = SavedKey[View]()


@forward(ops.CtcCost)
def ctc_cost_forward(emit: Emitter, node: Node, op: ops.CtcCost) -> None:
    p, label, threads = node[op.p], node[op.label], emit.options.threads
    spans, label_spans = emit.read(node[op.spans]), emit.read(node[op.label_spans])
    lattice = Rows()
    emit.tape.resize(emit.extent(lattice), ctc.size_workspaces, spans, label_spans, threads, LANES)
    # The gradient is taken at once, so that each thread holds one sequence's alignments at a time.
    jacobian = (
        emit.save_for_backward(node, _JACOBIAN, emit.scratch(p.rows, p.width))
        if emit.training
        else None
    )
    emit.call(
        ctc.cost,
        *(emit.write(node.outputs[0]), jacobian, emit.scratch(lattice, 1).flat()),
        *(
            emit.all_rows(p),
            emit.optional(node[op.logits]),
            spans,
            emit.all_rows(label),
            label_spans,
        ),
        *(op.blank, threads),
        rows=emit.read(p),
        work=TOKEN_WORK + WORK_PER_ELEMENT * p.width,
        on_stop=data_error_handler(
            emit, node, f"needs a label of ids other than the blank, {op.blank}"
        ),
    )


@backward(ops.CtcCost)
def ctc_cost_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.CtcCost) -> None:
    p, spans, jacobian = node[op.p], emit.read(node[op.spans]), emit.saved(node, _JACOBIAN)
    current, add = grads.output_buffer(p)
    emit.call(
        ctc.scale_spans,
        *(grads.all_rows(p), add, jacobian, grads.of(node.outputs[0]), spans, op.norm_by_times),
        rows=current,
        work=2 * WORK_PER_ELEMENT * p.width,
        overwrite=(jacobian, grads.all_rows(p)),
    )
