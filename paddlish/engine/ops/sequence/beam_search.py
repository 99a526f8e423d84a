"""Lowering of beam search: a loop whose rows are the hypotheses that are live at each step."""

import numpy as np

from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.registry import forward
from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows, Value
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.cpu.ragged import MAX_ROWS
from paddlish.kernels.cpu.sequence import beam_search
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import View, words

CANDIDATE_WORK = 20_000
"""Picoseconds to score and rank one extension of a hypothesis."""


class _BeamBuffers:
    def __init__(self, emit: Emitter, samples: Rows, op: ops.BeamState) -> None:
        self.beam = beam_search.Beam(op.bos_id, op.eos_id, op.beam_size, op.max_length)
        self.time = words(0)
        self.counts = emit.scratch(samples, beam_search.COUNTS, np.int32)
        self.scores = emit.scratch(samples, 3 * op.beam_size, np.float64)
        self.backpointers = emit.scratch(
            samples, op.max_length * op.beam_size * beam_search.BACKPOINTER_WIDTH, np.int32
        )
        self.finished = emit.scratch(samples, op.beam_size * beam_search.END_WIDTH, np.int32)


_BEAM = SavedKey[_BeamBuffers]()


def previous_step(emit: Emitter, value: Value) -> View:
    """`value` as it was in the step before, which had rows of its own."""
    saved = emit.scratch(value.rows, value.width, emit.dtype_of(value), pinned=True)
    with emit.tape.recording_into(emit.frame.tail):
        emit.call(elementwise.copy, saved, emit.all_rows(value), False)
    return saved.with_window(words(0, MAX_ROWS))


@forward(ops.BeamState)
def beam_state_forward(emit: Emitter, node: Node, op: ops.BeamState) -> None:
    place = node.owner.place if node.owner else ""
    if emit.training:
        raise ConfigError("beam_search generates, so it runs only under --job=test", place)
    samples = node[op.spans].rows
    if len(emit.frames) > 1:
        raise ConfigError("no memory of an outer group can depend on a beam_search", place)
    state = emit.save_for_backward(node, _BEAM, _BeamBuffers(emit, samples, op))
    with emit.before_loops():
        emit.call(beam_search.begin, state.time, state.counts, state.scores)
    total = words(0, 0)
    emit.call(beam_search.count_hypotheses, total, state.time, state.counts, jump=emit.frame.end)
    emit.tape.resize(emit.extent(node.outputs[0].rows), control_flow.add_height, total, False)
    emit.call(
        beam_search.list_hypotheses,
        *map(emit.write, node.outputs),
        state.counts,
        state.backpointers,
        state.time,
        state.beam,
    )


@forward(ops.BeamStep)
def beam_step_forward(emit: Emitter, node: Node, op: ops.BeamStep) -> None:
    state = emit.saved(node[op.sample_ids].node, _BEAM)
    choices = emit.read(node[op.ids]), emit.read(node[op.probabilities])
    arguments = (
        state.counts,
        state.scores,
        state.backpointers,
        state.finished,
        *choices,
        state.time,
        state.beam,
    )
    emit.call(beam_search.extend, *arguments, work=CANDIDATE_WORK * state.beam.size**2)


@forward(ops.BeamResult)
def beam_result_forward(emit: Emitter, node: Node, op: ops.BeamResult) -> None:
    state = emit.saved(node[op.step].node[ops.BeamStep.sample_ids].node, _BEAM)
    spans, ids, scores = node.outputs
    arguments = state.counts, state.scores, state.finished, op.framed, state.beam
    emit.call(beam_search.result_spans, emit.write(spans), emit.write(scores), *arguments)
    emit.call(
        beam_search.result_ids,
        emit.write(ids),
        emit.read(spans),
        state.backpointers,
        state.finished,
        op.framed,
        state.beam,
    )
