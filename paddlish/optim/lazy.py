"""Tables that are updated row by row, and the choice of how each parameter is updated."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.manifest import StoredArray
from paddlish.engine.emitter import Store
from paddlish.engine.program import LOOKUP_WORK, Gradient
from paddlish.engine.schedule import FEWEST_BRANCHES
from paddlish.graph.ir import Value
from paddlish.graph.model import Parameter
from paddlish.graph.ops.embedding import NARROW
from paddlish.graph.settings import Optimizer, Settings
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.optim import catch_up, lazy, sparse
from paddlish.kernels.optim.step import METHODS, STEP, Rule
from paddlish.optim.dense import RowReader, Trained, rule_for
from paddlish.optim.lr_schedule import is_constant
from paddlish.runtime.buffers import View, aligned_zeros, page_in, words
from paddlish.runtime.executor import Machine
from paddlish.runtime.options import Tuning
from paddlish.runtime.tape import ELEMENT, Label, Tape

logger = logging.getLogger("paddlish")

ROW = 10_000
"""Picoseconds to reach a row of a large table."""
IDS_PER_LIST = 32
"""A guess at the distinct ids that one sequence, or one sparse vector, adds to a batch."""
ADAM_SPREAD = 0.006
"""The most that sqrt(u) may vary while a row coasts, for `idling` to be exact in float32."""
_STATELESS = "stateless"
"""The saved mode of a parameter that has nothing but its values."""


class LazyTable(Trained):
    """Gives the dense result, but touches only the rows that a batch uses."""

    mode = "lazy"

    def __init__(
        self, values: NDArray[Any], optimizer: Optimizer, rule: Rule, clock: NDArray[np.float64]
    ) -> None:
        super().__init__(values, optimizer, rule, clock)
        self.by_rows = True
        self._is_adam = optimizer.method == "adam"
        self._coasting = _coasting_ratio(optimizer, rule)
        self._coast = {"adam": catch_up.coast_adam, "adamax": catch_up.coast_adamax}.get(
            optimizer.method, catch_up.coast
        )
        if optimizer.method == "adagrad" and rule.l2:
            self._coast = catch_up.decay_adagrad
        self._work = ROW + 5 * ELEMENT * values.shape[1]
        self._sums: NDArray[np.float64] | None = None
        self._keep_time(not _rests(rule))

    def _keep_time(self, is_needed: bool) -> None:
        period = lazy.PERIOD if is_needed else 0
        self._seen = np.zeros((len(self.values), 1), np.int32) if is_needed else None
        self._time = words(0)
        self._history = np.zeros((lazy.history_rows(period), 2 * lazy.PASSAGE))
        self._history[[0, period + 1]] = catch_up.REST * 2
        self._fades = np.power([self.rule.fade_a, self.rule.fade_b], np.arange(period + 1)[:, None])
        self._fades.flags.writeable = False  # So a GPU needs it just once.
        time, history, fades, clock = map(
            View.of, (self._time, self._history, self._fades, self.clock)
        )
        self._past = lazy.Past(time, history, fades, clock, self.rule)
        self._state = self.values, self.velocity, self.a, self.b, self._seen, self._past

    @property
    def lags(self) -> bool:
        return self._seen is not None

    def average_by(self, counts: NDArray[np.int64]) -> None:
        """Keep the two sums of `ModelAverage`, which `record_roll` moves on."""
        self._keep_time(True)
        self._counts = counts
        self._sums, self._old_sums = aligned_zeros((2, *self.values.shape), np.float64)

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        statistics = (None, None) if self._coast is catch_up.coast else (self.a, self.b)
        state = self.values, self.velocity, *statistics, self._seen, self._past
        tape.call(lazy.read_rows, self._coast, out, ids, *state, work=self._work)

    def settled(self) -> Store:
        return self if self._sums is None else RowReader(self.values, self._read_averages)

    def _read_averages(self, tape: Tape, out: View, ids: View) -> None:
        sums = self._sums, self._old_sums, self._counts
        tape.call(lazy.read_averages, self._coast, out, ids, *self._state, *sums, work=self._work)

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        if gradient:
            by_rows = gradient.values, gradient.ids, gradient.rows
            arguments = self.method.formula, self._coast, *by_rows, *self._state, self._sums
            tape.call(lazy.update_rows, *arguments, work=self._work)
        if self._seen is not None:
            within_period = Label()
            tape.call(
                lazy.record_step, self._past, self._coasting, self._is_adam, jump=within_period
            )
            self._record_catch_up(tape)
            tape.place(within_period)

    def _record_catch_up(self, tape: Tape) -> None:
        tape.call(lazy.catch_up_all, self._coast, *self._state, self._sums, work=self._work)
        tape.call(lazy.restart_history, self._past)

    def record_roll(self, tape: Tape) -> None:
        """Let the new sum become the old one."""
        self._record_catch_up(tape)
        tape.call(elementwise.copy, self._old_sums, self._sums, False)
        tape.call(elementwise.fill, np.ravel(self._sums), 0.0)  # type: ignore[arg-type]

    def state(self) -> dict[str, NDArray[Any]]:
        arrays = super().state()
        if self._seen is not None:
            arrays |= {"seen": self._seen, "history": self._history, "time": self._time}
        if self._sums is not None:
            arrays |= {"new sums": self._sums, "old sums": self._old_sums}
        return arrays

    def statistics(self, rows: slice) -> tuple[Any, Any]:
        a, b = super().statistics(rows)
        idle = 0 if self._seen is None else self._time[0] - self._seen[rows]
        return a * self._fades[idle, 0], b * self._fades[idle, 1]


class SparseTable(Trained):
    """Follows `sparse_update`, where that differs from dense training."""

    mode = "sparse_update"

    def __init__(
        self, values: NDArray[Any], optimizer: Optimizer, rule: Rule, clock: NDArray[np.float64]
    ) -> None:
        super().__init__(values, optimizer, rule, clock)
        self.by_rows = True
        self._paid = words(0)
        self._past = np.zeros((len(values), 1), np.int64), self._paid, rule, clock
        self._state = values, self.velocity, self.a, self.b
        self._coasts = optimizer.sparse_momentum
        self._work = ROW + 5 * ELEMENT * values.shape[1]

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        if gradient:
            arguments = gradient.values, gradient.ids, *self._state, *self._past, self._coasts
            tape.call(sparse.update_rows, self.method.formula, *arguments, work=self._work)

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"last": self._past[0], "paid": self._paid}

    def end_pass(self, machine: Machine) -> None:
        if self.rule.l1 or self.rule.l2:
            tape = Tape()
            arguments = self.method.scale, self.values, self.a, self.b, *self._past
            tape.call(sparse.pay_decay, *arguments, work=self._work)
            machine.link(tape).run()
            self._paid[0] = self.clock[STEP]

    def settled(self) -> Store:
        return RowReader(self.values, self._read_settled)

    def _read_settled(self, tape: Tape, out: View, ids: View) -> None:
        arguments = out, ids, *self._state, *self._past, self._coasts
        tape.call(sparse.read_settled, self.method.scale, *arguments, work=self._work)


def record_updates(
    tape: Tape, stores: Mapping[str, Trained], gradients: Mapping[str, Gradient], batch: View
) -> None:
    """Threads take a narrow table each, if there are enough of them, and else share each update."""
    narrow = [
        name for name, store in stores.items() if store.by_rows and store.values.shape[1] <= NARROW
    ]
    if len(narrow) < FEWEST_BRANCHES:
        narrow = []
    for name in tape.fork(narrow, batch, LOOKUP_WORK):
        stores[name].record_update(tape, gradients.get(name))
    for name, store in stores.items():
        if name not in narrow:
            store.record_update(tape, gradients.get(name))


def trained(
    parameter: Parameter,
    values: NDArray[Any],
    lookups: Sequence[Value],
    settings: Settings,
    clock: NDArray[np.float64],
    tuning: Tuning,
    saved_mode: str | None = None,
) -> Trained:
    """`lookups` are the ids that read the parameter, or none if anything else reads it."""
    rule = rule_for(parameter, settings.optimizer)
    kind, reason = choose(parameter, lookups, settings, rule, tuning, saved_mode)
    if lookups or parameter.sparse_update:
        log_mode(parameter, reason)
    store = kind(values, settings.optimizer, rule, clock)
    if not store.by_rows:
        page_in(*store.state().values())
    return store


def log_mode(table: Parameter, mode: str) -> None:
    logger.info("Table %s (%d x %d): %s", table.name, *table.shape, mode)


def choose(
    parameter: Parameter,
    lookups: Sequence[Value],
    settings: Settings,
    rule: Rule,
    tuning: Tuning,
    saved_mode: str | None = None,
) -> tuple[type[Trained], str]:
    """A continued run keeps to the `saved_mode` that `saved_modes` gives, as its state needs."""
    if not lookups:
        return Trained, "dense updates, since it is not read by the provider's ids alone"
    if parameter.sparse_update and _sparse_update_differs(settings.optimizer, rule):
        return SparseTable, "sparse updates, of the rows that each batch uses"
    touched = settings.batch_size * sum(IDS_PER_LIST if ids.rows.level else 1 for ids in lookups)
    is_small = touched * (3 * parameter.shape[1] + 40) >= parameter.size
    is_free = not saved_mode or (saved_mode == _STATELESS and _rests(rule))
    if not is_free and saved_mode != LazyTable.mode:
        return Trained, "dense updates, as in the checkpoint"
    if is_free and (tuning.never_lazy or (is_small and not tuning.always_lazy)):
        return Trained, "dense updates, which are the faster at this size"
    if obstacle := _obstacle(settings, rule):
        return Trained, f"dense updates, since idle rows have no closed form {obstacle}"
    return LazyTable, "lazy updates, with the results of dense ones"


def saved_modes(parameters: Iterable[str], stored: Sequence[StoredArray]) -> dict[str, str]:
    """How each parameter was updated, which the names in a checkpoint's state show."""
    paths = (array.name.split("/") for array in stored)
    found = {path[2]: path[3] for path in paths if path[:2] == ["learner", "parameter"]}
    return {name: found.get(name, _STATELESS) for name in parameters}


def _rests(rule: Rule) -> bool:
    """Whether nothing at all happens to an idle row."""
    return rule.fade_a == rule.fade_b == 1 and not (rule.momentum or rule.l1 or rule.l2)


def _sparse_update_differs(optimizer: Optimizer, rule: Rule) -> bool:
    has_sparse_rule = METHODS[optimizer.method].scale and not (rule.momentum and rule.l2)
    return bool(has_sparse_rule) and not _rests(rule)


def _obstacle(settings: Settings, rule: Rule) -> str:
    """What keeps idle rows from catching up, if anything."""
    method = settings.optimizer.method
    if rule.l1:
        return "under L1"
    if rule.momentum >= 1:
        return "under a momentum of 1 or more"
    if method in ("adam", "adamax"):
        spread = math.sqrt(rule.fade_a) / (1 - rule.fade_a) * (1 - math.sqrt(rule.fade_b))
        is_exact = method == "adamax" or spread <= ADAM_SPREAD
        return (
            "" if is_exact and _coasting_ratio(settings.optimizer, rule) < 1 else "with these betas"
        )
    if rule.l2 and method == "adagrad":
        is_steady = is_constant(settings.schedule) and not rule.momentum
        return "" if is_steady else "under AdaGrad with L2 and a momentum or a schedule"
    return f"under {method} with L2" if rule.l2 and method != "momentum" else ""


def _coasting_ratio(optimizer: Optimizer, rule: Rule) -> float:
    """How each idle step of Adam or Adamax compares with the one before; -1 for other methods."""
    fade_b = {"adam": math.sqrt(rule.fade_b), "adamax": rule.fade_b}.get(optimizer.method)
    return -1.0 if fade_b is None else rule.fade_a / fade_b if fade_b else math.inf
