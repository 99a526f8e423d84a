"""Lazy updates of embedding tables: only a batch's rows are touched, yet results are dense."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.graph.settings import Optimizer, Settings
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.optim import catch_up, lazy
from paddlish.kernels.optim.step import Hyperparameters
from paddlish.optim.dense import ROW_ACCESS, DenseParameter, RowReader
from paddlish.optim.lr_schedule import is_constant
from paddlish.runtime.buffers import View, aligned_zeros, words
from paddlish.runtime.tape import WORK_PER_ELEMENT, Label, Tape

MAX_ADAM_VARIATION = 0.006
"""The most that sqrt(u) may vary while a row is idle, for `catch_up` to be exact in float32."""


class LazyTable(DenseParameter):
    """Gives the dense result, but touches only the rows that a batch uses."""

    mode = "lazy"

    def __init__(
        self,
        values: NDArray[Any],
        optimizer: Optimizer,
        hyper: Hyperparameters,
        clock: NDArray[np.float64],
    ) -> None:
        super().__init__(values, optimizer, hyper, clock)
        self.is_row_wise = True
        self._is_adam = optimizer.method == "adam"
        self._idle_ratio = _idle_step_ratio(optimizer, hyper)
        self._catch_up = {
            "adam": catch_up.zero_grad_steps_adam,
            "adamax": catch_up.zero_grad_steps_adamax,
        }.get(optimizer.method, catch_up.zero_grad_steps)
        if optimizer.method == "adagrad" and hyper.l2:
            self._catch_up = catch_up.zero_grad_steps_adagrad
        self._work = ROW_ACCESS + 5 * WORK_PER_ELEMENT * values.shape[1]
        self._sums: NDArray[np.float64] | None = None
        self._track_idle_steps(not leaves_idle_rows_unchanged(hyper))

    def _track_idle_steps(self, is_needed: bool) -> None:
        period = lazy.PERIOD if is_needed else 0
        self._last_seen = np.zeros((len(self.values), 1), np.int32) if is_needed else None
        self._time = words(0)
        self._transitions = np.zeros((lazy.history_rows(period), 2 * lazy.TRANSITION_SIZE))
        self._transitions[[0, period + 1]] = catch_up.IDENTITY * 2
        self._decay_powers = np.power(
            [self.hyper.beta1, self.hyper.beta2], np.arange(period + 1)[:, None]
        )
        self._decay_powers.flags.writeable = False  # So it is uploaded to a GPU once.
        time, transitions, decay_powers, clock = map(
            View.of, (self._time, self._transitions, self._decay_powers, self.clock)
        )
        self._history = lazy.History(time, transitions, decay_powers, clock, self.hyper)
        self._state = (
            self.values,
            self.velocity,
            self.moment1,
            self.moment2,
            self._last_seen,
            self._history,
        )

    @property
    def is_stale(self) -> bool:
        return self._last_seen is not None

    def average_with(self, counts: NDArray[np.int64]) -> None:
        """Keep the two sums of `ModelAverage`, which `record_roll` rotates."""
        self._track_idle_steps(True)
        self._counts = counts
        self._sums, self._old_sums = aligned_zeros((2, *self.values.shape), np.float64)

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        moments = (
            (None, None)
            if self._catch_up is catch_up.zero_grad_steps
            else (self.moment1, self.moment2)
        )
        state = self.values, self.velocity, *moments, self._last_seen, self._history
        tape.call(lazy.read_rows, self._catch_up, out, ids, *state, work=self._work)

    def materialized(self) -> ParameterStore:
        return self if self._sums is None else RowReader(self.values, self._read_averages)

    def _read_averages(self, tape: Tape, out: View, ids: View) -> None:
        sums = self._sums, self._old_sums, self._counts
        tape.call(
            lazy.read_averages, self._catch_up, out, ids, *self._state, *sums, work=self._work
        )

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        if gradient:
            by_rows = gradient.values, gradient.ids, gradient.rows
            arguments = self.method.formula, self._catch_up, *by_rows, *self._state, self._sums
            tape.call(lazy.update_rows, *arguments, work=self._work)
        if self._last_seen is not None:
            within_period = Label()
            tape.call(
                lazy.record_step, self._history, self._idle_ratio, self._is_adam, jump=within_period
            )
            self._record_catch_up(tape)
            tape.place(within_period)

    def _record_catch_up(self, tape: Tape) -> None:
        tape.call(lazy.catch_up_all, self._catch_up, *self._state, self._sums, work=self._work)
        tape.call(lazy.restart_history, self._history)

    def record_roll(self, tape: Tape) -> None:
        """Let the new sum become the old one."""
        self._record_catch_up(tape)
        tape.call(elementwise.copy, self._old_sums, self._sums, False)
        tape.call(elementwise.fill, np.ravel(self._sums), 0.0)  # type: ignore[arg-type]

    def state(self) -> dict[str, NDArray[Any]]:
        arrays = super().state()
        if self._last_seen is not None:
            arrays |= {"seen": self._last_seen, "history": self._transitions, "time": self._time}
        if self._sums is not None:
            arrays |= {"new sums": self._sums, "old sums": self._old_sums}
        return arrays

    def moments(self, rows: slice) -> tuple[Any, Any]:
        moment1, moment2 = super().moments(rows)
        idle = 0 if self._last_seen is None else self._time[0] - self._last_seen[rows]
        return moment1 * self._decay_powers[idle, 0], moment2 * self._decay_powers[idle, 1]


def leaves_idle_rows_unchanged(hyper: Hyperparameters) -> bool:
    """Whether nothing at all happens to an idle row."""
    return hyper.beta1 == hyper.beta2 == 1 and not (hyper.momentum or hyper.l1 or hyper.l2)


def catch_up_obstacle(settings: Settings, hyper: Hyperparameters) -> str:
    """What keeps idle rows from catching up, if anything."""
    method = settings.optimizer.method
    if hyper.l1:
        return "under L1"
    if hyper.momentum >= 1:
        return "under a momentum of 1 or more"
    if method in ("adam", "adamax"):
        variation = math.sqrt(hyper.beta1) / (1 - hyper.beta1) * (1 - math.sqrt(hyper.beta2))
        is_exact = method == "adamax" or variation <= MAX_ADAM_VARIATION
        return (
            ""
            if is_exact and _idle_step_ratio(settings.optimizer, hyper) < 1
            else "with these betas"
        )
    if hyper.l2 and method == "adagrad":
        is_constant_decay = is_constant(settings.schedule) and not hyper.momentum
        return "" if is_constant_decay else "under AdaGrad with L2 and a momentum or a schedule"
    return f"under {method} with L2" if hyper.l2 and method != "momentum" else ""


def _idle_step_ratio(optimizer: Optimizer, hyper: Hyperparameters) -> float:
    """How each idle step of Adam or Adamax compares with the one before; -1 for other methods."""
    beta2 = {"adam": math.sqrt(hyper.beta2), "adamax": hyper.beta2}.get(optimizer.method)
    return -1.0 if beta2 is None else hyper.beta1 / beta2 if beta2 else math.inf
