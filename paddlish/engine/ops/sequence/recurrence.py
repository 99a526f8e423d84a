"""Memories, the state that they carry between batches, and fused cells."""

from contextlib import nullcontext
from itertools import count

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.gather_scatter import scatter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.ops.sequence.beam_search import last_step
from paddlish.engine.rnn_state import CarriedRows, SpreadRows
from paddlish.graph.ir import Node, Search, Value
from paddlish.graph.ops import core as ops
from paddlish.jit.language import Block
from paddlish.jit.target import LANES
from paddlish.kernels.cpu import elementwise, gather_scatter, ragged
from paddlish.kernels.cpu.sequence import rnn_cells
from paddlish.kernels.formulas import UNARY
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT


@forward(ops.Recall)
def _(emit: Emitter, node: Node, op: ops.Recall) -> None:
    source, previous, starter = (node.input(index) for index in range(3))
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
        emit.read(starter),
        op.fill,
    )


@backward(ops.Recall)
def _(emit: Emitter, grads: Gradients, node: Node, op: ops.Recall) -> None:
    dy = grads.of(node.outputs[0])
    for x, index in ((node.inputs[0], node.input(1)), (node.inputs[3], node.input(2))):
        if x and grads.wanted(x):
            scatter(emit, grads.accumulator(x), dy, emit.read(index), distinct=True)


class _Kept:
    def __init__(self, emit: Emitter, value: Value) -> None:
        self.rows = rows = emit.scratch(value.rows, value.width, emit.dtype_of(value), pinned=True)
        self.store = SpreadRows(rows, emit.ranks) if emit.peers else CarriedRows(rows)
        self.count = self.store.count
        self.fresh = emit.scratch(value.rows, 1, np.int32)
        """Each sample's own number if nothing was kept for it, and else -1."""
        names = (f"{emit.tape.owner}/{number}" for number in count())
        emit.carried[next(name for name in names if name not in emit.carried)] = self.store


@forward(ops.Carried)
def _(emit: Emitter, node: Node, op: ops.Carried) -> None:
    y = node.outputs[0]
    kept = emit.once(node, lambda: _Kept(emit, y))
    if isinstance(kept.store, SpreadRows):
        emit.tape.host(kept.store.deal, kept.rows, View.of(kept.count))
    elif emit.training:  # The batch overwrites what the search for a NaN in it would need.
        copy = emit.scratch(y.rows, y.width, emit.dtype_of(y), pinned=True)
        kept.store.earlier = earlier = CarriedRows(copy)
        emit.call(elementwise.copy, copy, kept.rows, False)
        emit.call(elementwise.copy, earlier.count[None], kept.count[None], False)
    previous = emit.scratch(y.rows, 1, np.int32)
    emit.call(gather_scatter.carry_in, previous, kept.fresh, kept.count)
    emit.call(
        gather_scatter.recall,
        emit.write(y),
        kept.rows,
        previous,
        emit.optional(node.inputs[0]),
        kept.fresh,
        op.fill,
    )


@backward(ops.Carried)
def _(emit: Emitter, grads: Gradients, node: Node, op: ops.Carried) -> None:
    kept: _Kept = emit.made(node)
    scatter(
        emit, grads.accumulator(node.input(0)), grads.of(node.outputs[0]), kept.fresh, distinct=True
    )


@forward(ops.Carry)
def _(emit: Emitter, node: Node, op: ops.Carry) -> None:
    carried, source, index = (node.input(at) for at in range(3))
    kept: _Kept = emit.made(carried.node)
    own = emit.scratch(carried.rows, 1, np.int32)
    emit.call(ragged.row_numbers, own)
    emit.call(
        gather_scatter.recall,
        kept.rows,
        emit.whole(source),
        emit.read(index),
        emit.whole(carried),
        own,
        0,
    )
    emit.call(gather_scatter.carry_out, kept.count, kept.rows)
    if isinstance(kept.store, SpreadRows):
        emit.tape.host(kept.store.pool, kept.rows)


class _Lstm:
    """The operands of either form of the cell."""

    def __init__(self, node: Node, op: ops.LstmCell) -> None:
        self.loop = op.loop if isinstance(op, ops.LstmStep) else None
        first = 1 if self.loop else 0
        self.z, (self.start, self.peepholes) = node.input(first), node.inputs[first + 1 :][:2]
        self.c, self.indices = node.outputs[1], node.inputs[4:] or (None, None)
        self.samples = self.loop.samples if self.loop else self.z.rows

    def by_sample(self, emit: Emitter, view: View) -> View:
        """Without a loop of its own, each of the current rows is a sample."""
        return view if self.loop else emit.current(view, self.samples)

    def memory(self, emit: Emitter) -> tuple[View | None, ...]:
        """What both kernels need to know of the cell before."""
        start = emit.whole(self.start) if self.start else emit.zeros(self.samples, self.c.width)
        return (
            emit.optional(self.peepholes),
            self.by_sample(emit, start),
            self.by_sample(emit, emit.whole(self.c)),
            *(index and emit.read(index) for index in self.indices),
        )

    def sums(self, emit: Emitter, width: int) -> View:
        view = emit.scratch(self.samples, width)
        with emit.before_loops():
            emit.call(elementwise.fill, view.flat(), 0.0)
        return view


@forward(ops.LstmCell, ops.LstmStep)
def _(emit: Emitter, node: Node, op: ops.LstmCell) -> None:
    lstm = _Lstm(node, op)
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
def _(emit: Emitter, grads: Gradients, node: Node, op: ops.LstmCell) -> None:
    lstm = _Lstm(node, op)
    z, peepholes, (h, c) = lstm.z, lstm.peepholes, node.outputs
    gates, dz = emit.current(emit.made(node), z.rows), emit.like(z)
    dstart, dpeepholes = lstm.sums(emit, c.width), peepholes and lstm.sums(emit, peepholes.width)
    emit.call(
        rnn_cells.lstm_cell_gradient,
        UNARY[op.act].back,
        UNARY[op.gate_act].back,
        UNARY[op.state_act].value,
        UNARY[op.state_act].back,
        dz,
        lstm.by_sample(emit, dstart),
        dpeepholes and lstm.by_sample(emit, dpeepholes),
        grads.of(h),
        grads.of(c),
        gates,
        emit.read(c),
        *lstm.memory(emit),
        overwrite=(gates, dz),
    )
    grads.pass_back(z, dz)
    with emit.after_loops() if lstm.loop else nullcontext():
        grads.pass_back(lstm.start, dstart)
    if dpeepholes:
        grads.pass_back(peepholes, dpeepholes, lstm.samples)


@forward(ops.GruGates)
def _(emit: Emitter, node: Node, op: ops.GruGates) -> None:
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
def _(emit: Emitter, grads: Gradients, node: Node, op: ops.GruGates) -> None:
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
def _(emit: Emitter, node: Node, op: ops.GruOutput) -> None:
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
def _(emit: Emitter, grads: Gradients, node: Node, op: ops.GruOutput) -> None:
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
