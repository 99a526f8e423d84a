"""Lowering of memories, of RNN state between batches, and of fused LSTM and GRU cells."""

from contextlib import nullcontext
from itertools import count

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.gather_scatter import scatter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.sequence.beam_search import previous_step
from paddlish.engine.rnn_state import DistributedRnnState, RnnState
from paddlish.graph import ops
from paddlish.graph.ir import BeamSearch, Node, Value
from paddlish.jit.language import BlockSize
from paddlish.jit.target import LANES
from paddlish.kernels.cpu import elementwise, gather_scatter, ragged
from paddlish.kernels.cpu.sequence import rnn_cells
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT

_LSTM_GATES = SavedKey[View]()
_GRU_RESET_GATE = SavedKey[View]()
_GRU_CANDIDATE = SavedKey[View]()


@forward(ops.Delay)
def delay_forward(emit: Emitter, node: Node, op: ops.Delay) -> None:
    source, previous, boot_index = node[op.source], node[op.previous], node[op.boot_index]
    y = emit.write(node.outputs[0])
    boot = emit.optional(node[op.boot])
    source_view = emit.declare(source)  # In a cycle the source comes later.
    if isinstance(op.loop, BeamSearch):
        source_view = previous_step(emit, source)
    emit.call(
        gather_scatter.delay,
        y,
        source_view,
        emit.read(previous),
        boot,
        emit.read(boot_index),
        op.fill,
    )


@backward(ops.Delay)
def delay_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Delay) -> None:
    dy = grads.of(node.outputs[0])
    for x, index in ((node[op.source], node[op.previous]), (node[op.boot], node[op.boot_index])):
        if x and grads.requires_grad(x):
            scatter(emit, grads.scatter_buffer(x), dy, emit.read(index), unique=True)


class _StateBuffers:
    def __init__(self, emit: Emitter, value: Value) -> None:
        self.rows = rows = emit.scratch(value.rows, value.width, emit.dtype_of(value), pinned=True)
        self.store = (
            DistributedRnnState(rows, emit.collectives) if emit.gradient_sync else RnnState(rows)
        )
        self.count = self.store.count
        self.boot_index = emit.scratch(value.rows, 1, np.int32)
        """Each sample's own index if it has no saved state, and else -1."""
        names = (f"{emit.tape.owner}/{number}" for number in count())
        emit.rnn_states[next(name for name in names if name not in emit.rnn_states)] = self.store


_STATE = SavedKey[_StateBuffers]()


@forward(ops.LoadState)
def load_state_forward(emit: Emitter, node: Node, op: ops.LoadState) -> None:
    y = node.outputs[0]
    buffers = emit.save_for_backward(node, _STATE, _StateBuffers(emit, y))
    if isinstance(buffers.store, DistributedRnnState):
        emit.tape.call_host(buffers.store.load_local, buffers.rows, View.of(buffers.count))
    elif emit.training:  # The batch overwrites the state that a NaN diagnosis replays it from.
        copy = emit.scratch(y.rows, y.width, emit.dtype_of(y), pinned=True)
        buffers.store.snapshot = snapshot = RnnState(copy)
        emit.call(elementwise.copy, copy, buffers.rows, False)
        emit.call(elementwise.copy, snapshot.count[None], buffers.count[None], False)
    previous = emit.scratch(y.rows, 1, np.int32)
    emit.call(gather_scatter.index_loaded_state, previous, buffers.boot_index, buffers.count)
    emit.call(
        gather_scatter.delay,
        emit.write(y),
        buffers.rows,
        previous,
        emit.optional(node[op.boot]),
        buffers.boot_index,
        op.fill,
    )


@backward(ops.LoadState)
def load_state_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.LoadState) -> None:
    if boot := node[op.boot]:
        dy, boot_index = grads.of(node.outputs[0]), emit.saved(node, _STATE).boot_index
        scatter(emit, grads.scatter_buffer(boot), dy, boot_index, unique=True)


@forward(ops.StoreState)
def store_state_forward(emit: Emitter, node: Node, op: ops.StoreState) -> None:
    loaded, source, index = node[op.loaded], node[op.source], node[op.index]
    buffers = emit.saved(loaded.node, _STATE)
    row_indices = emit.scratch(loaded.rows, 1, np.int32)
    emit.call(ragged.row_numbers, row_indices)
    emit.call(
        gather_scatter.delay,
        buffers.rows,
        emit.all_rows(source),
        emit.read(index),
        emit.all_rows(loaded),
        row_indices,
        0,
    )
    emit.call(gather_scatter.count_stored_state, buffers.count, buffers.rows)
    if isinstance(buffers.store, DistributedRnnState):
        emit.tape.call_host(buffers.store.all_gather, buffers.rows)


class _LstmOperands:
    """The operands of either form of the cell."""

    def __init__(self, node: Node, op: ops.LstmCell) -> None:
        step = op if isinstance(op, ops.LstmStep) else None
        self.loop = step.loop if step else None
        self.indices = (node[step.previous], node[step.sample_ids]) if step else (None, None)
        self.z, self.initial, self.peepholes = node[op.z], node[op.initial_cell], node[op.peepholes]
        self.c = node.outputs[1]
        self.samples = self.loop.samples if self.loop else self.z.rows

    def sample_rows(self, emit: Emitter, view: View) -> View:
        """Without a loop of its own, each of the current rows is a sample."""
        return view if self.loop else emit.current(view, self.samples)

    def memory(self, emit: Emitter) -> tuple[View | None, ...]:
        """The operands from which both kernels find the previous cell state."""
        initial = (
            emit.all_rows(self.initial) if self.initial else emit.zeros(self.samples, self.c.width)
        )
        return (
            emit.optional(self.peepholes),
            self.sample_rows(emit, initial),
            self.sample_rows(emit, emit.all_rows(self.c)),
            *(index and emit.read(index) for index in self.indices),
        )

    def zeroed(self, emit: Emitter, width: int) -> View:
        view = emit.scratch(self.samples, width)
        with emit.before_loops():
            emit.call(elementwise.fill, view.flat(), 0.0)
        return view


@forward(ops.LstmCell, ops.LstmStep)
def lstm_cell_forward(emit: Emitter, node: Node, op: ops.LstmCell) -> None:
    lstm = _LstmOperands(node, op)
    z = lstm.z
    gates = emit.save_for_backward(node, _LSTM_GATES, emit.empty_like(z))
    emit.call(
        rnn_cells.lstm_cell,
        *op.act.bound("value"),
        *op.gate_act.bound("value"),
        *op.state_act.bound("value"),
        *map(emit.write, node.outputs),
        gates,
        emit.read(z),
        *lstm.memory(emit),
        # Several vectors at once overlap better, unless a row ends in the middle of them.
        BlockSize(LANES if lstm.c.width % (4 * LANES) else 4 * LANES),
        work=5 * WORK_PER_ELEMENT * z.width,
        overwrite=(emit.read(z), gates),
    )


@backward(ops.LstmCell, ops.LstmStep)
def lstm_cell_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.LstmCell) -> None:
    lstm = _LstmOperands(node, op)
    z, peepholes, (h, c) = lstm.z, lstm.peepholes, node.outputs
    gates, dz = emit.current(emit.saved(node, _LSTM_GATES), z.rows), emit.empty_like(z)
    dinitial, dpeepholes = (
        lstm.zeroed(emit, c.width),
        peepholes and lstm.zeroed(emit, peepholes.width),
    )
    emit.call(
        rnn_cells.lstm_cell_gradient,
        *op.act.bound("backward"),
        *op.gate_act.bound("backward"),
        type(op.state_act).value,
        *op.state_act.bound("backward"),
        dz,
        lstm.sample_rows(emit, dinitial),
        dpeepholes and lstm.sample_rows(emit, dpeepholes),
        grads.of(h),
        grads.of(c),
        gates,
        emit.read(c),
        *lstm.memory(emit),
        overwrite=(gates, dz),
    )
    grads.accumulate(z, dz)
    with emit.after_loops() if lstm.loop else nullcontext():
        grads.accumulate(lstm.initial, dinitial)
    if dpeepholes:
        grads.accumulate(peepholes, dpeepholes, lstm.samples)


@forward(ops.GruGates)
def gru_gates_forward(emit: Emitter, node: Node, op: ops.GruGates) -> None:
    z, state = node[op.z], node[op.state]
    outputs = (
        *map(emit.write, node.outputs),
        emit.save_for_backward(node, _GRU_RESET_GATE, emit.empty_like(state)),
    )
    emit.call(
        rnn_cells.gru_gates,
        *op.gate_act.bound("value"),
        *outputs,
        emit.read(z),
        emit.read(state),
        work=4 * WORK_PER_ELEMENT * z.width,
    )


@backward(ops.GruGates)
def gru_gates_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.GruGates) -> None:
    z, state = node[op.z], node[op.state]
    reset = emit.current(emit.saved(node, _GRU_RESET_GATE), z.rows)
    saved = emit.read(node.outputs[0]), reset, emit.read(state)
    dz = emit.empty_like(z)
    emit.call(
        rnn_cells.gru_gates_gradient,
        *op.gate_act.bound("backward"),
        dz,
        *grads.output_buffer(state),
        *map(grads.of, node.outputs),
        *saved,
    )
    grads.accumulate(z, dz)


@forward(ops.GruOutput)
def gru_output_forward(emit: Emitter, node: Node, op: ops.GruOutput) -> None:
    z, update, state = map(emit.read, (node[op.z], node[op.update], node[op.state]))
    y, candidate = (
        emit.write(node.outputs[0]),
        emit.save_for_backward(node, _GRU_CANDIDATE, emit.empty_like(node[op.z])),
    )
    emit.call(
        rnn_cells.gru_output,
        *op.act.bound("value"),
        y,
        candidate,
        z,
        update,
        state,
        work=6 * WORK_PER_ELEMENT * z.width,
        overwrite=(z, candidate),
    )


@backward(ops.GruOutput)
def gru_output_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.GruOutput) -> None:
    z, update, state = node[op.z], node[op.update], node[op.state]
    candidate, dz, du = (
        emit.current(emit.saved(node, _GRU_CANDIDATE), z.rows),
        emit.empty_like(z),
        emit.empty_like(update),
    )
    saved = candidate, emit.read(update), emit.read(state)
    dy = grads.of(node.outputs[0])
    emit.call(
        rnn_cells.gru_output_gradient,
        *op.act.bound("backward"),
        dz,
        du,
        *grads.output_buffer(state),
        dy,
        *saved,
        overwrite=(candidate, dz),
    )
    grads.accumulate(z, dz)
    grads.accumulate(update, du)
