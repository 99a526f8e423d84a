"""Lazy updates of embedding tables: only a batch's rows are touched, yet results are dense."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.graph.optimizer import CatchUp
from paddlish.graph.settings import Settings
from paddlish.jit.language import inline
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.optim import catch_up, lazy
from paddlish.kernels.optim.state import moment_arrays
from paddlish.kernels.optim.step import Hyperparameters, Moments
from paddlish.optim.dense import ROW_ACCESS, DenseParameter, RowReader
from paddlish.runtime.buffers import View, aligned_zeros, words
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import WORK_PER_ELEMENT, Label, Tape


class LazyTable(DenseParameter):
    """Gives the dense result, but touches only the rows that a batch uses."""

    mode = "lazy"

    def __init__(
        self,
        values: NDArray[Any],
        settings: Settings,
        hyper: Hyperparameters,
        clock: NDArray[np.float64],
    ) -> None:
        super().__init__(values, settings, hyper, clock)
        self.is_row_wise = True
        rule = catch_up_rule(settings, hyper)
        if isinstance(rule, str):
            raise ValueError(f"idle rows have no closed form {rule}")
        self.method = self.method._replace(update=inline(rule.update or self.method.update))
        self._decays, self._idle_step = rule.decays, inline(rule.transitions)
        # The default formula reads neither the optimizer nor its moments.
        is_default = rule.missed_steps is catch_up.velocity_steps
        optimizer = None if is_default else self.method.optimizer
        self._rule = lazy.Rule(inline(rule.missed_steps), optimizer)
        self._moments_to_read = moment_arrays([]) if is_default else self._moment_views
        self._work = ROW_ACCESS + 5 * WORK_PER_ELEMENT * values.shape[1]
        self._sums: NDArray[np.float64] | None = None
        self._track_idle_steps(not leaves_idle_rows_unchanged(settings, hyper))

    def _track_idle_steps(self, is_needed: bool) -> None:
        period = lazy.PERIOD if is_needed else 0
        self._last_seen = np.zeros((len(self.values), 1), np.int32) if is_needed else None
        self._time = words(0)
        self._transitions = np.zeros((lazy.history_rows(period), 2 * lazy.TRANSITION_SIZE))
        self._transitions[[0, period + 1]] = catch_up.IDENTITY * 2
        self._decay_powers = np.power(
            self._decays or 1.0, np.arange(period + 1)[:, None], dtype=float
        )
        self._decay_powers.flags.writeable = False  # So it is uploaded to a GPU once.
        time, transitions, decay_powers, clock = map(
            View.of, (self._time, self._transitions, self._decay_powers, self.clock)
        )
        self._history = lazy.History(time, transitions, decay_powers, clock, self.hyper)
        self._state = self.values, self.velocity, self._moment_views, self._last_seen, self._history

    @property
    def is_stale(self) -> bool:
        return self._last_seen is not None

    def average_with(self, counts: NDArray[np.int64]) -> None:
        """Keep the two sums of `ModelAverage`, which `record_roll` rotates."""
        self._track_idle_steps(True)
        self._counts = counts
        self._sums, self._old_sums = aligned_zeros((2, *self.values.shape), np.float64)

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        state = self.values, self.velocity, self._moments_to_read, self._last_seen, self._history
        tape.call(lazy.read_rows, self._rule, out, ids, *state, work=self._work)

    def materialized(self) -> ParameterStore:
        return self if self._sums is None else RowReader(self.values, self._read_averages)

    def _read_averages(self, tape: Tape, out: View, ids: View) -> None:
        sums = self._sums, self._old_sums, self._counts
        tape.call(lazy.read_averages, self._rule, out, ids, *self._state, *sums, work=self._work)

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        if gradient:
            by_rows = gradient.values, gradient.ids, gradient.rows
            arguments = self.method, self._rule, *by_rows, *self._state, self._sums
            tape.call(lazy.update_rows, *arguments, work=self._work)
        if self._last_seen is not None:
            within_period = Label()
            tape.call(
                lazy.record_step, self._history, self.method, self._idle_step, jump=within_period
            )
            self._record_catch_up(tape)
            tape.place(within_period)

    def _record_catch_up(self, tape: Tape) -> None:
        tape.call(lazy.catch_up_all, self._rule, *self._state, self._sums, work=self._work)
        tape.call(lazy.restart_history, self._history)

    def record_roll(self, tape: Tape) -> None:
        """Let the new sum become the old one."""
        self._record_catch_up(tape)
        tape.call(elementwise.copy, self._old_sums, self._sums, False)
        tape.call(elementwise.fill, np.ravel(self._sums), 0.0)  # type: ignore[arg-type]

    def round(self, executor: Executor, step: float) -> None:
        if self._last_seen is not None:
            self._record_catch_up(tape := Tape())
            executor.link(tape).run()
        super().round(executor, step)

    def state(self) -> dict[str, NDArray[Any]]:
        arrays = super().state()
        if self._last_seen is not None:
            arrays |= {"seen": self._last_seen, "history": self._transitions, "time": self._time}
        if self._sums is not None:
            arrays |= {"new sums": self._sums, "old sums": self._old_sums}
        return arrays

    def moments(self, rows: slice) -> Moments:
        idle = 0 if self._last_seen is None else self._time[0] - self._last_seen[rows]
        return tuple(x * self._decay_powers[idle, i] for i, x in enumerate(super().moments(rows)))


def catch_up_rule(settings: Settings, hyper: Hyperparameters) -> CatchUp | str:
    """How a table's idle rows catch up, or else what keeps them from it."""
    if hyper.l1:
        return "under L1"
    if hyper.momentum >= 1:
        return "under a momentum of 1 or more"
    rule = settings.optimizer.catch_up(hyper, settings.schedule.is_constant)
    if isinstance(rule, CatchUp) and hyper.l2 and not rule.handles_l2:
        return f"under {settings.optimizer.name} with L2"
    return rule


def leaves_idle_rows_unchanged(settings: Settings, hyper: Hyperparameters) -> bool:
    """Whether the optimizer's rule says that nothing at all happens to an idle row."""
    rule = catch_up_rule(settings, hyper)
    return (
        isinstance(rule, CatchUp)
        and rule.leaves_state_unchanged
        and not (hyper.momentum or hyper.l2)
    )
