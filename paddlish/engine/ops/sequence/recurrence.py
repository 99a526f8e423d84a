"""Lowering of memories, of RNN state between batches, and of fused LSTM and GRU cells."""

from contextlib import nullcontext
from itertools import count

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.gather_scatter import scatter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.sequence.beam_search import last_step
from paddlish.engine.rnn_state import CarriedRows, SpreadRows
from paddlish.graph import ops
from paddlish.graph.ir import Node, Search, Value
from paddlish.jit.language import Block
from paddlish.jit.target import LANES
from paddlish.kernels.cpu import elementwise, gather_scatter, ragged
from paddlish.kernels.cpu.sequence import rnn_cells
from paddlish.kernels.formulas import UNARY
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT


@forward(ops.Recall)
def delay_forward(emit: Emitter, node: Node, op: ops.Recall) -> None:
    source, previous, boot_index = (node.input(index) for index in range(3))
    y = emit.write(node.outputs[0])
    boot = emit.optional(node.inputs[3])
    source_view = emit.promise(source)  # In a cycle the source comes later.
    if isinstance(op.loop, Search):
        source_view = last_step(emit, source)
    emit.call(
        gather_scatter.recall,
        y,
        source_view,
        emit.read(previous),
        boot,
        emit.read(boot_index),
        op.fill,
    )


@backward(ops.Recall)
def delay_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Recall) -> None:
    dy = grads.of(node.outputs[0])
    for x, index in ((node.inputs[0], node.input(1)), (node.inputs[3], node.input(2))):
        if x and grads.wanted(x):
            scatter(emit, grads.accumulator(x), dy, emit.read(index), unique=True)


class _StateBuffers:
    def __init__(self, emit: Emitter, value: Value) -> None:
        self.rows = rows = emit.scratch(value.rows, value.width, emit.dtype_of(value), pinned=True)
        self.store = SpreadRows(rows, emit.ranks) if emit.peers else CarriedRows(rows)
        self.count = self.store.count
        self.boot_index = emit.scratch(value.rows, 1, np.int32)
        """Each sample's own index if it has no saved state, and else -1."""
        names = (f"{emit.tape.owner}/{number}" for number in count())
        emit.carried[next(name for name in names if name not in emit.carried)] = self.store


@forward(ops.Carried)
def load_state_forward(emit: Emitter, node: Node, op: ops.Carried) -> None:
    y = node.outputs[0]
    buffers = emit.once(node, lambda: _StateBuffers(emit, y))
    if isinstance(buffers.store, SpreadRows):
        emit.tape.host(buffers.store.deal, buffers.rows, View.of(buffers.count))
    elif emit.training:  # The batch overwrites the state that a NaN diagnosis replays it from.
        copy = emit.scratch(y.rows, y.width, emit.dtype_of(y), pinned=True)
        buffers.store.earlier = snapshot = CarriedRows(copy)
        emit.call(elementwise.copy, copy, buffers.rows, False)
        emit.call(elementwise.copy, snapshot.count[None], buffers.count[None], False)
    previous = emit.scratch(y.rows, 1, np.int32)
    emit.call(gather_scatter.carry_in, previous, buffers.boot_index, buffers.count)
    emit.call(
        gather_scatter.recall,
        emit.write(y),
        buffers.rows,
        previous,
        emit.optional(node.inputs[0]),
        buffers.boot_index,
        op.fill,
    )


@backward(ops.Carried)
def load_state_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.Carried) -> None:
    buffers: _StateBuffers = emit.made(node)
    scatter(
        emit,
        grads.accumulator(node.input(0)),
        grads.of(node.outputs[0]),
        buffers.boot_index,
        unique=True,
    )


@forward(ops.Carry)
def store_state_forward(emit: Emitter, node: Node, op: ops.Carry) -> None:
    loaded, source, index = (node.input(at) for at in range(3))
    buffers: _StateBuffers = emit.made(loaded.node)
    row_indices = emit.scratch(loaded.rows, 1, np.int32)
    emit.call(ragged.row_numbers, row_indices)
    emit.call(
        gather_scatter.recall,
        buffers.rows,
        emit.whole(source),
        emit.read(index),
        emit.whole(loaded),
        row_indices,
        0,
    )
    emit.call(gather_scatter.carry_out, buffers.count, buffers.rows)
    if isinstance(buffers.store, SpreadRows):
        emit.tape.host(buffers.store.pool, buffers.rows)


class _LstmOperands:
    """The operands of either form of the cell."""

    def __init__(self, node: Node, op: ops.LstmCell) -> None:
        self.loop = op.loop if isinstance(op, ops.LstmStep) else None
        first = 1 if self.loop else 0
        self.z, (self.initial, self.peepholes) = node.input(first), node.inputs[first + 1 :][:2]
        self.c, self.indices = node.outputs[1], node.inputs[4:] or (None, None)
        self.samples = self.loop.samples if self.loop else self.z.rows

    def sample_rows(self, emit: Emitter, view: View) -> View:
        """Without a loop of its own, each of the current rows is a sample."""
        return view if self.loop else emit.current(view, self.samples)

    def memory(self, emit: Emitter) -> tuple[View | None, ...]:
        """The operands from which both kernels find the previous cell state."""
        initial = (
            emit.whole(self.initial) if self.initial else emit.zeros(self.samples, self.c.width)
        )
        return (
            emit.optional(self.peepholes),
            self.sample_rows(emit, initial),
            self.sample_rows(emit, emit.whole(self.c)),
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
    gates = emit.once(node, lambda: emit.like(z))
    emit.call(
        rnn_cells.lstm_cell,
        *(UNARY[name].value for name in (op.act, op.gate_act, op.state_act)),
        *map(emit.write, node.outputs),
        gates,
        emit.read(z),
        *lstm.memory(emit),
        # Several vectors at once overlap better, unless a row ends in the middle of them.
        Block(LANES if lstm.c.width % (4 * LANES) else 4 * LANES),
        work=5 * ELEMENT * z.width,
        overwrite=(emit.read(z), gates),
    )


@backward(ops.LstmCell, ops.LstmStep)
def lstm_cell_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.LstmCell) -> None:
    lstm = _LstmOperands(node, op)
    z, peepholes, (h, c) = lstm.z, lstm.peepholes, node.outputs
    gates, dz = emit.current(emit.made(node), z.rows), emit.like(z)
    dinitial, dpeepholes = (
        lstm.zeroed(emit, c.width),
        peepholes and lstm.zeroed(emit, peepholes.width),
    )
    emit.call(
        rnn_cells.lstm_cell_gradient,
        UNARY[op.act].back,
        UNARY[op.gate_act].back,
        UNARY[op.state_act].value,
        UNARY[op.state_act].back,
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
    grads.pass_back(z, dz)
    with emit.after_loops() if lstm.loop else nullcontext():
        grads.pass_back(lstm.initial, dinitial)
    if dpeepholes:
        grads.pass_back(peepholes, dpeepholes, lstm.samples)


@forward(ops.GruGates)
def gru_gates_forward(emit: Emitter, node: Node, op: ops.GruGates) -> None:
    z, state = node.input(0), node.input(1)
    outputs = *map(emit.write, node.outputs), emit.once(node, lambda: emit.like(state))
    emit.call(
        rnn_cells.gru_gates,
        UNARY[op.gate_act].value,
        *outputs,
        emit.read(z),
        emit.read(state),
        work=4 * ELEMENT * z.width,
    )


@backward(ops.GruGates)
def gru_gates_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.GruGates) -> None:
    z, state = node.input(0), node.input(1)
    saved = emit.read(node.outputs[0]), emit.current(emit.made(node), z.rows), emit.read(state)
    dz = emit.like(z)
    emit.call(
        rnn_cells.gru_gates_gradient,
        UNARY[op.gate_act].back,
        dz,
        *grads.sink(state),
        *map(grads.of, node.outputs),
        *saved,
    )
    grads.pass_back(z, dz)


@forward(ops.GruOutput)
def gru_output_forward(emit: Emitter, node: Node, op: ops.GruOutput) -> None:
    z, update, state = (emit.read(node.input(at)) for at in range(3))
    y, candidate = emit.write(node.outputs[0]), emit.once(node, lambda: emit.like(node.input(0)))
    emit.call(
        rnn_cells.gru_output,
        UNARY[op.act].value,
        y,
        candidate,
        z,
        update,
        state,
        work=6 * ELEMENT * z.width,
        overwrite=(z, candidate),
    )


@backward(ops.GruOutput)
def gru_output_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.GruOutput) -> None:
    z, update, state = (node.input(at) for at in range(3))
    candidate, dz, du = emit.current(emit.made(node), z.rows), emit.like(z), emit.like(update)
    saved = candidate, emit.read(update), emit.read(state)
    dy = grads.of(node.outputs[0])
    emit.call(
        rnn_cells.gru_output_gradient,
        UNARY[op.act].back,
        dz,
        du,
        *grads.sink(state),
        dy,
        *saved,
        overwrite=(candidate, dz),
    )
    grads.pass_back(z, dz)
    grads.pass_back(update, du)
