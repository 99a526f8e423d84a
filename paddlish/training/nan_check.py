"""Stops training when a cost or gradient is NaN or infinite, and then finds the cause."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.parameter_file import is_finite
from paddlish.data.chunks import BatchGroup
from paddlish.engine.parameters import Gradient, ParameterStore, by_branch
from paddlish.engine.program import Program
from paddlish.engine.rnn_state import RnnState
from paddlish.engine.submodels import BRANCH_WORK
from paddlish.errors import PaddlishError
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Node, Value
from paddlish.graph.lowering import Network
from paddlish.graph.model import Layer
from paddlish.kernels.cpu import finite_check
from paddlish.optim.dense import read_row_blocks
from paddlish.runtime.buffers import View
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import WORK_PER_ELEMENT, Label, Tape
from paddlish.training.process_group import ProcessGroup

_CHECK_COST = WORK_PER_ELEMENT / 4
_LARGE_INPUT = 1e3
_DIVERGENCE_ADVICE = "lower the learning_rate, or set a gradient_clipping_threshold"


class DivergenceError(PaddlishError):
    """Training met a NaN or an infinity."""


class _Element(NamedTuple):
    row: int
    number: float


class _Cause(NamedTuple):
    order: tuple[int, int]
    """Orders the causes that ranks find: the smallest happened first."""
    text: str
    layers: list[Any]


def record_finite_checks(
    tape: Tape,
    costs: Iterable[NDArray[Any]],
    gradients: Mapping[str, Gradient],
    batch: View,
    threads: int,
) -> None:
    """Stop the tape if a cost or a gradient is not finite."""

    def check(what: str, x: View, terms: View | None = None) -> None:
        is_safe, work = Label(), _CHECK_COST * x.width
        if terms:
            tape.call(finite_check.cannot_overflow, terms, jump=is_safe)
        tape.call(finite_check.not_finite, x, work=work, on_stop=partial(_halt, what))
        if terms:
            tape.place(is_safe)

    def check_gradients(names: Iterable[str]) -> None:
        for name in names:
            check(_gradient_name(name), gradients[name].values.flat(), gradients[name].terms)

    others = [name for name, x in gradients.items() if x.branch is None]
    tables = [name for name in others if gradients[name].ids or gradients[name].terms]
    with tape.independent(threads):
        for accumulator in costs:
            check("the cost", View.of(accumulator))
        check_gradients(name for name in others if name not in tables)
    check_gradients(tables)
    for names in tape.fork(by_branch(gradients), batch, BRANCH_WORK):
        check_gradients(names)


def _gradient_name(parameter: str) -> str:
    return f"the gradient of parameter '{parameter}'"


def record_shared_finite_checks(
    tape: Tape,
    costs: Iterable[NDArray[Any]],
    gradients: Mapping[str, Gradient],
    group: ProcessGroup,
) -> None:
    """Stop the tape on all ranks, if a cost or a gradient is not finite on any."""
    checks = [("the cost", View.of(accumulator)) for accumulator in costs]
    checks += [(_gradient_name(name), x.values.flat()) for name, x in gradients.items()]

    def halt_all_ranks(failed: NDArray[np.int32]) -> None:
        if (first := group.all_reduce_min(int(np.append(failed, 1).argmax()))) < len(checks):
            raise DivergenceError(checks[first][0])

    flags = np.zeros(len(checks), np.int32)
    for number, (_, x) in enumerate(checks):
        tape.call(finite_check.mark_not_finite, x, flags, number, work=_CHECK_COST * x.width)
    tape.call_host(halt_all_ranks, View.of(flags))


def _halt(what: str, _: int) -> None:
    raise DivergenceError(what)


def diagnose(
    network: Network,
    stores: Mapping[str, ParameterStore],
    rnn_state: Mapping[str, RnnState],
    executor: Executor,
    batch: BatchGroup,
    step: int,
    group: ProcessGroup,
) -> str:
    """The cause and the likely remedy. `step` counts the batches before this one."""
    for name, parameter in network.model.parameters.items():
        is_ok = parameter.static or all(map(is_finite, read_row_blocks(stores[name], executor)))
        if not all(group.all_gather(is_ok)):
            return f"An earlier update overflowed parameter '{name}'; {_DIVERGENCE_ADVICE}"
    replay = _Replay(network, executor.options.beam_size, rnn_state)
    # With every value kept, the batch may not fit in memory. Other ranks could not go on then.
    with suppress(PaddlishError) if group.size == 1 else nullcontext():
        replay.run(stores, executor, batch, step, group)
    local = replay.bad_value(batch) or replay.bad_gradient() or _Cause((2, 0), "", [])
    found = local.order, local.text, replay.positive_only_function(local.layers)
    _, cause, function = min(group.all_gather(found), key=lambda each: each[0])
    if large := max(group.all_gather(replay.large_input(batch)))[1]:
        remedy = f"{large}, so scale the inputs or mend that sample"
    elif function:
        remedy = f"It takes a {function}, so keep what it is given above 0"
    elif step == 0:
        remedy = "No update has been made yet, so look at the inputs and the initial values"
    else:
        remedy = f"Training has probably diverged; {_DIVERGENCE_ADVICE}"
    return f"{cause}. {remedy}" if cause else remedy


class _Replay:
    """Runs the batch again with no rewrites and no update, and inspects every value."""

    def __init__(self, network: Network, beam_size: int, rnn_state: Mapping[str, RnnState]) -> None:
        self._rnn_state = {name: rows.before_last_batch() for name, rows in rnn_state.items()}
        self._graph = graph = network.graph(beam_size)
        graph.roots = [node for node in graph.roots if not _is_evaluator(node)]
        self._nodes = graph.nodes()
        computed = [x for node in self._nodes for x in node.outputs if _is_watched(x)]
        self._layers = {x: layer for layer, x in reversed(graph.values.items()) if x in computed}
        self._values: dict[Value, _Element] = {}
        self._gradients: dict[Value, _Element] = {}
        self._largest: dict[Value, _Element] = {}
        self._spans: dict[Value, NDArray[Any]] = {}
        for x in computed:
            self._watch(x, partial(_store_non_finite, self._gradients, x), gradients=True)
            if isinstance(x.op, ops.Input):
                self._watch(x, partial(_store_largest, self._largest, x))
            elif x in self._layers:
                self._watch(x, partial(_store_non_finite, self._values, x))
            else:
                continue
            if x.rows.root is graph.batch.rows:
                self._watch(ragged.sample_spans(x.rows), partial(_store_copy, self._spans, x))

    def _watch(self, x: Value, callback: Any, *, gradients: bool = False) -> None:
        self._graph.roots.append(
            Node(
                ops.HostCallback(callback, None, gradients, per_rank=True), [x], owner=x.node.owner
            )
        )

    def run(
        self,
        stores: Mapping[str, ParameterStore],
        executor: Executor,
        batch: BatchGroup,
        step: int,
        group: ProcessGroup,
    ) -> None:
        program = Program(
            self._graph, stores, executor, lambda *_: None, gradient_sync=group.gradient_sync()
        )
        program.inputs.step[0] = step
        for name, rows in self._rnn_state.items():
            program.rnn_states[name].restore(rows)
        program.run(batch)

    def bad_value(self, batch: BatchGroup) -> _Cause | None:
        bad = [x for x in self._graph.values.values() if x in self._values]
        if not bad:
            return None
        first = bad[0]
        if first.rows.loop:  # A memory spreads it to every layer, but only in later steps.
            same_rows = (x for x in bad if x.rows is first.rows)
            first = min(same_rows, key=lambda x: self._values[x].row)
        layer: Layer = self._layers[first]
        cause = f"The first layer to give {self._values[first].number:g} is {layer} ({layer.place})"
        if seen := next((x for x in bad if x in self._spans), None):
            cause += f", for {self._origin(batch, seen, self._values[seen].row)}"
        return _Cause((0, list(self._graph.values).index(layer)), cause, [layer])

    def bad_gradient(self) -> _Cause | None:
        outputs = (x for node in reversed(self._nodes) for x in node.outputs)
        if not (first := next((x for x in outputs if x in self._gradients), None)):
            return None
        users = list(dict.fromkeys(node.owner for node in self._nodes if first in node.inputs))
        named = " or ".join(f"{user} ({user.place})" for user in users if user)
        number = self._gradients[first].number
        cause = f"Every layer's values are finite, but {named} passes back {number:g}"
        return _Cause((1, -self._nodes.index(first.node)), cause, users)

    def large_input(self, batch: BatchGroup) -> tuple[float, str]:
        fed = [x for x in self._largest if x in self._spans]
        x = max(fed, key=lambda x: abs(self._largest[x].number), default=None)
        if x is None or abs(self._largest[x].number) < _LARGE_INPUT:
            return 0, ""
        row, number = self._largest[x]
        return abs(number), f"The {x.node.owner} is fed {number:g} by {self._origin(batch, x, row)}"

    def positive_only_function(self, layers: list[Any]) -> str | None:
        layer_ops = (node.op for node in self._nodes if node.owner in layers)
        found = (
            op.formula.needs_positive_input_for for op in layer_ops if isinstance(op, ops.Unary)
        )
        return next(filter(None, found), None)

    def _origin(self, batch: BatchGroup, x: Value, row: int) -> str:
        sample = self._spans[x][:, 1].searchsorted(row, "right")
        return batch.samples.origin(int(batch.order[batch.bounds[0] + sample]))


def _is_evaluator(node: Node) -> bool:
    return isinstance(node.op, ops.HostCallback) or not isinstance(node.owner, Layer)


def _is_watched(x: Value) -> bool:
    return x.kind is Kind.DENSE and x.width > 0 and not isinstance(x.op, ops.Weight)


def _store_non_finite(found: dict[Value, _Element], x: Value, rows: NDArray[Any]) -> None:
    if not is_finite(rows):
        row, column = np.unravel_index(np.isfinite(rows).argmin(), rows.shape)
        found.setdefault(x, _Element(int(row), float(rows[row, column])))


def _store_largest(largest: dict[Value, _Element], x: Value, rows: NDArray[Any]) -> None:
    if rows.size:
        row, column = np.unravel_index(np.abs(rows).argmax(), rows.shape)
        largest[x] = _Element(int(row), float(rows[row, column]))


def _store_copy(arrays: dict[Value, NDArray[Any]], x: Value, rows: NDArray[Any]) -> None:
    arrays[x] = rows.copy()
