"""Compiles a graph to a tape that runs forward, backward and update over a batch group."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from numpy.typing import NDArray

from paddlish.data.chunks import BatchGroup
from paddlish.engine import submodels
from paddlish.engine.accumulators import Accumulators
from paddlish.engine.autodiff import Gradients
from paddlish.engine.collectives import GradientSync, ShardedRead
from paddlish.engine.constant_folding import constant_nodes
from paddlish.engine.emitter import Emitter
from paddlish.engine.inputs import Inputs
from paddlish.engine.ops import BACKWARD, FORWARD
from paddlish.engine.ops.effects import record_callback
from paddlish.engine.ops.registry import check_outputs_are_written
from paddlish.engine.ops.views import contiguous
from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.engine.rewrites import optimize_graph
from paddlish.engine.rewrites.data_parallel import make_data_parallel
from paddlish.engine.rewrites.int8 import use_int8_products
from paddlish.engine.schedule import Cycle, Plan, lookup_branches, loop_depths, pair_cycles, plan
from paddlish.graph import ops
from paddlish.graph.ir import Loop, Node, topological_sort
from paddlish.graph.lowering import Graph
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import Call, Label, Tape
from paddlish.user_code import is_user_defined

LOOKUP_WORK = 30_000
"""Picoseconds that one narrow table takes for each sample, in each direction."""


Update = Callable[[Tape, Inputs, dict[str, Gradient]], None]
"""Records what follows the backward pass. A parameter that got no gradient has no entry."""


class LayerProfile(NamedTuple):
    name: str
    seconds: float
    ops: int
    bytes: int


class Program:
    """Runs the forward pass or, given an `update`, trains. It rewrites the graph in place.

    Without an `update`, it assumes that the parameters are unchanged until
    `constants.invalidate()`.
    """

    def __init__(
        self,
        graph: Graph,
        stores: Mapping[str, ParameterStore],
        executor: Executor,
        update: Update | None = None,
        accumulators: Accumulators | None = None,
        gradient_sync: GradientSync | None = None,
    ) -> None:
        """An `update` that reads the running sums passes the `accumulators` that hold them."""
        if update is None:
            graph.roots = [node for node in graph.roots if not _is_training_only(node)]
        tables = {name for name, store in stores.items() if store.is_row_wise}
        optimize_graph(
            graph, tables.union(gradient_sync.row_wise if gradient_sync else ()), executor.options
        )
        use_int8_products(graph, stores)
        if gradient_sync:
            make_data_parallel(graph, gradient_sync.collectives.rank, training=update is not None)
        nodes = graph.nodes()
        order = plan(nodes)
        sharded_reads = [
            node for node in nodes if gradient_sync and _table_of(node) in gradient_sync.sharded
        ]
        branches = [] if sharded_reads else lookup_branches(order)
        branched = {node for branch in branches for node in branch}
        order = [item for item in order if item not in branched]
        stages = submodels.Stages(order, [], [])
        if update and not gradient_sync:
            stages = submodels.divide(order, nodes, executor.options, graph.batch_size)
        order, after = pair_cycles(stages.before), pair_cycles(stages.after)

        self.inputs = inputs = Inputs(graph.slots)
        self._emit = emit = Emitter(inputs, stores, executor.options, training=update is not None)
        emit.accumulators = accumulators or emit.accumulators
        emit.gradient_sync = gradient_sync
        self.rnn_states = emit.rnn_states
        self.constants = emit.constants
        if update is None and executor.options.tuning.rewrites and not executor.options.gpu:
            constant = constant_nodes(nodes)
            _fold_constants(emit, [node for node in nodes if node in constant])
            order, *branches = (
                [x for x in each if x not in constant] for each in (order, *branches)
            )
        next_batch, done = Label(), Label()
        emit.tape.place(next_batch)
        emit.call(
            control_flow.next_batch,
            inputs.order.window,
            inputs.cursor,
            inputs.step,
            inputs.bounds,
            jump=done,
        )
        _forward(emit, order[:1])  # The batch itself.
        for branch in emit.tape.fork(branches, inputs.order, LOOKUP_WORK):
            _forward(emit, branch)
        grads = Gradients(emit, nodes) if update else None
        done_early = (
            _read_sharded(emit, gradient_sync, grads, order, sharded_reads)
            if gradient_sync and sharded_reads
            else ()
        )
        _forward(emit, [item for item in order[1:] if item not in done_early])
        _fork_forward(emit, stages.branches)
        _forward(emit, after)
        if update and grads:
            _backward(emit, grads, after)
            for submodel in emit.tape.fork(stages.branches, inputs.order, submodels.BRANCH_WORK):
                _backward(emit, grads, submodel)
            for item in reversed(order):
                _backward(emit, grads, [item])
                if gradient_sync and isinstance(item, Node):
                    _start_all_reduce(emit, gradient_sync, grads, item)
            for branch in emit.tape.fork(branches, inputs.order, LOOKUP_WORK):
                _backward(emit, grads, branch)
            gradients = _finish_backward(emit, grads, nodes, stages.branches)
            if gradient_sync:
                gradients = gradient_sync.record_all_reduce(emit.tape, stores, gradients)
            update(emit.tape, inputs, gradients)
        emit.tape.owner = ""
        emit.call(control_flow.always, jump=next_batch)
        emit.tape.place(done)
        self.constants.prepend_to(emit.tape)
        if executor.options.gpu:
            _name_parameters(emit.tape, graph, stores)
        self._tape = executor.link(emit.tape)

    def run(self, batches: BatchGroup) -> dict[object, Any]:
        """Returns the accumulated costs and metrics of these batches."""
        self.inputs.rebind(batches)
        self._tape.run()
        self.constants.mark_fresh()
        return self._emit.accumulators.drain()

    def profile(self, batches: BatchGroup) -> list[LayerProfile]:
        """Run, and say where the time and the memory went."""
        self.inputs.rebind(batches)
        timings: dict[str, list[tuple[Call, float]]] = {}
        for call, seconds in self._tape.run_timed():
            timings.setdefault(call.owner or "(batches)", []).append((call, seconds))
        self._emit.accumulators.drain()
        return [_profile(name, timed) for name, timed in timings.items()]

    def reset_state(self) -> None:
        """Start the next batch without the RNN state of earlier ones."""
        for rows in self.rnn_states.values():
            rows.reset()

    def outputs(self, node: Node) -> list[NDArray[Any] | None]:
        """The last batch's arrays for an `Output` node, valid until the program runs again."""
        return [value and self._emit.all_rows(value).array() for value in node.inputs]


def _name_parameters(tape: Tape, graph: Graph, stores: Mapping[str, ParameterStore]) -> None:
    tape.parameters = {name: store.values for name, store in stores.items()}
    for layer in (layer for layer in graph.values if layer.stays_on_host):
        tape.host_layers.add(layer.full_name)
        tape.host_parameters.update(layer.parameters.values())


def _is_training_only(node: Node) -> bool:
    return isinstance(node.op, ops.Loss) or (
        isinstance(node.op, ops.HostCallback) and node.op.gradients
    )


def _set_owner(emit: Emitter, node: Node) -> None:
    emit.tape.owner = node.owner.full_name if node.owner else ""


def _loop_around(
    emit: Emitter, cycle: Cycle, grads: Gradients | None
) -> AbstractContextManager[None]:
    """The loop around a cycle's body: backward if `grads` are given."""
    loop = cycle.loop
    if not isinstance(loop, Loop):
        return emit.while_loop()

    def is_per_sample(node: Node | Cycle) -> bool:
        if isinstance(node, Cycle) or not node.op.is_per_sample:
            return False
        if any(y.rows.root is not loop.rows for y in node.outputs):
            return False  # An inner loop's order of time mixes the samples of a step.
        scattered = filter(grads.requires_grad, node.scattered_inputs()) if grads else ()
        return all(x.rows.root in (loop.rows, loop.samples) for x in scattered)

    per_sample = not emit.in_loop and all(map(is_per_sample, cycle.body))
    return emit.step_loop(loop, backward=grads is not None, per_sample=per_sample)


def _forward(emit: Emitter, order: Plan) -> None:
    for item in order:
        if isinstance(item, Cycle):
            with emit.side_by_side():
                for cycle in item.with_partner():
                    with _loop_around(emit, cycle, None):
                        _forward(emit, cycle.body)
        else:
            _set_owner(emit, item)
            rule, start = FORWARD.rule_for(item.op, emit), len(emit.tape.code)
            rule(emit, item, item.op)
            if is_user_defined(rule):
                check_outputs_are_written(emit, item, emit.tape.code[start:])


def _fork_forward(emit: Emitter, branches: list[Plan]) -> None:
    for node in loop_depths([item for branch in branches for item in branch]):
        for y in node.outputs:
            emit.extent(y.rows)  # Branches may share rows, so none of them may set the height.
    for branch in emit.tape.fork(branches, emit.inputs.order, submodels.BRANCH_WORK):
        _forward(emit, branch)


def _fold_constants(emit: Emitter, nodes: list[Node]) -> None:
    for node in nodes:
        with emit.folding_constants():
            _forward(emit, [node])
        for value in node.outputs:
            emit.constants.add(emit.all_rows(value))


def _table_of(node: Node) -> str | None:
    return node.op.parameter.name if isinstance(node.op, ops.TableRows) else None


def _read_sharded(
    emit: Emitter,
    gradient_sync: GradientSync,
    grads: Gradients | None,
    order: Plan,
    sharded_reads: list[Node],
) -> set[Node]:
    """Read all sharded tables in one collective, after the nodes that compute their ids."""
    early = set(topological_sort(sharded_reads))
    _forward(emit, [item for item in order[1:] if item in early and item not in sharded_reads])
    reads = {}
    for node in sharded_reads:
        _set_owner(emit, node)
        name, rows = str(_table_of(node)), node.outputs[0]
        requires_grad = grads is not None and grads.requires_grad(rows)
        reads[name] = ShardedRead(
            emit.stores[name], emit.write(rows), emit.read(node[ops.TableRows.ids]), requires_grad
        )
    gradient_sync.record_reads(emit.tape, reads)
    return early


def _start_all_reduce(
    emit: Emitter, gradient_sync: GradientSync, grads: Gradients, node: Node
) -> None:
    """The backward pass reaches a weight's own node after all that read it."""
    if isinstance(node.op, ops.Weight) and grads.requires_grad(node.outputs[0]):
        gradient_sync.record_gradient_ready(
            emit.tape, node.op.parameter.name, grads.all_rows(node.outputs[0])
        )


def _backward(emit: Emitter, grads: Gradients, order: Plan) -> None:
    for item in reversed(order):
        if isinstance(item, Cycle):
            with emit.side_by_side():
                for cycle in item.with_partner():
                    _backward_cycle(emit, grads, cycle)
        elif grads.is_active(item) and any(map(grads.requires_grad, item.inputs)):
            _set_owner(emit, item)
            BACKWARD.rule_for(item.op, emit)(emit, grads, item, item.op)


def _backward_cycle(emit: Emitter, grads: Gradients, cycle: Cycle) -> None:
    nodes = loop_depths(cycle.body)
    if any(map(grads.is_active, nodes)):
        grads.prepare_loop(nodes)
        with _loop_around(emit, cycle, grads):
            _backward(emit, grads, cycle.body)


def _finish_backward(
    emit: Emitter, grads: Gradients, nodes: list[Node], branches: list[Plan]
) -> dict[str, Gradient]:
    gradients = {}
    branch_of = {node: number for number, branch in enumerate(branches) for node in branch}
    for node in nodes:
        _set_owner(emit, node)
        if isinstance(node.op, ops.HostCallback) and node.op.gradients:
            values = node[node.op.values]
            row_indices = values[len(node.op.gather_formats) or len(values) :]
            gradient_views = map(grads.all_rows, values[: len(values) - len(row_indices)])
            record_callback(emit, node.op, [*gradient_views, *map(emit.all_rows, row_indices)])
        elif isinstance(node.op, ops.Weight | ops.TableRows) and grads.requires_grad(
            value := node.outputs[0]
        ):
            rows = contiguous(emit, grads.all_rows(value), value.rows)
            if isinstance(node.op, ops.TableRows):
                gradient = Gradient(rows, emit.all_rows(node[node.op.ids]), emit.all_rows(value))
            else:
                gradient = Gradient(
                    rows, zero_call=grads.zero_calls.get(value), terms=grads.terms.get(value)
                )
            gradients[node.op.parameter.name] = gradient._replace(branch=branch_of.get(node))
    return gradients


def _profile(name: str, timed: list[tuple[Call, float]]) -> LayerProfile:
    buffers: set[Buffer] = {
        view.buffer for call, _ in timed for view in call.views() if view.buffer.owner == name
    }
    size = sum(buffer.row_bytes * int(buffer.extent.descriptor[1]) for buffer in buffers)
    return LayerProfile(name, sum(seconds for _, seconds in timed), len(timed), size)
