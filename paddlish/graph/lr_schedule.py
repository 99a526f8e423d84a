"""Learning rate schedules. Each is one row of `RULES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Progress(NamedTuple):
    """Where each of some batches lies in the run."""

    samples: NDArray[np.float64]
    """The samples so far, the batch's included."""
    pass_id: int
    passes: NDArray[np.float64]
    """The passes so far, at the middle of the batch, so that no batch has a rate of zero."""


@dataclass(frozen=True)
class Schedule:
    name: str = "poly"
    rate: float = 1e-3
    a: float = 0.0
    b: float = 0.0
    steps: tuple[tuple[int, float], ...] = ()
    """The (bound, factor) pairs of `learning_rate_args`."""
    warmup_passes: float = 0.0
    warmup_ratio: float = 0.0
    decay_passes: float = 0.0
    decay_ratio: float = 0.0
    min_learning_rate: float = 0.0
    run_passes: int | None = None
    """The length of the run, which the trainer sets if the schedule `needs_run_passes`."""
    pass_size: int | None = None
    """The samples in a pass, which the trainer sets if the schedule `needs_pass_size`."""

    @property
    def is_constant(self) -> bool:
        return RULES[self.name].is_constant(self) and not self.needs_pass_size

    @property
    def needs_pass_size(self) -> bool:
        return bool(self.warmup_passes or self.warmup_ratio or RULES[self.name].takes_length)

    @property
    def needs_run_passes(self) -> bool:
        return bool(self.warmup_ratio or (RULES[self.name].takes_length and not self.decay_passes))

    @property
    def warmup_end(self) -> float:
        """In passes."""
        return self.warmup_passes or self.warmup_ratio * (self.run_passes or 0)

    @property
    def decay_end(self) -> float:
        """In passes. It is infinite for a rule with no length."""
        if not RULES[self.name].takes_length:
            return np.inf
        run = self.run_passes or 0
        length = self.decay_passes or self.decay_ratio * run
        return self.warmup_end + length if length else max(run, self.warmup_end)

    def rates(
        self, sizes: NDArray[np.int64], pass_id: int, done: int, done_in_pass: int
    ) -> NDArray[np.float64]:
        """The learning rates of batches of these `sizes`, which follow `done` samples."""
        if self.needs_pass_size and self.pass_size is None:
            raise ValueError("the schedule has not been given the size of a pass")
        ends = sizes.cumsum(dtype=np.float64)
        fraction = np.minimum((done_in_pass + ends - sizes / 2) / (self.pass_size or 1), 1)
        at = Progress(done + ends, pass_id, pass_id + fraction)
        rates = np.full_like(ends, RULES[self.name].rate(self, at))
        return rates * np.minimum(at.passes / self.warmup_end, 1) if self.warmup_end else rates


@dataclass(frozen=True)
class Rule:
    rate: Callable[[Schedule, Progress], Any]
    """The rate, before any warm-up scales it."""
    is_constant: Callable[[Schedule], bool] = lambda s: False
    needs: Callable[[Schedule], str] = lambda s: ""
    """What the schedule's arguments lack, if anything."""
    takes_steps: bool = False
    takes_length: bool = False
    """Whether it falls to `min_learning_rate` over a number of passes."""


def _needs_a(s: Schedule) -> str:
    return "" if s.a > 0 else "a positive learning_rate_decay_a"


def _needs_a_and_b(s: Schedule) -> str:
    both = "a positive learning_rate_decay_a and a non-zero learning_rate_decay_b"
    return "" if s.a > 0 and s.b else both


def _piecewise(s: Schedule, at: Any) -> Any:
    bounds, factors = np.array(s.steps).T
    return s.rate * factors[np.minimum(np.searchsorted(bounds, at), len(factors) - 1)]


def _annealing(shape: Callable[[Any], Any]) -> Rule:
    """`shape` falls from 1 to 0, as the fraction of the decay that is over rises from 0 to 1."""

    def rate(s: Schedule, at: Progress) -> Any:
        over = np.interp(at.passes, (s.warmup_end, s.decay_end), (0, 1))
        return s.min_learning_rate + (s.rate - s.min_learning_rate) * shape(over)

    return Rule(rate, takes_length=True)


def _caffe_poly(s: Schedule, at: Progress) -> Any:
    return np.where(at.samples > s.a, 0.0, s.rate * np.maximum(1 - at.samples / s.a, 0) ** s.b)


RULES = {
    "constant": Rule(lambda s, _: s.rate, is_constant=lambda s: True),
    "poly": Rule(
        lambda s, at: s.rate * (1 + s.a * at.samples) ** -s.b,
        is_constant=lambda s: not (s.a and s.b),
    ),
    "caffe_poly": Rule(_caffe_poly, needs=_needs_a),
    "exp": Rule(lambda s, at: s.rate * s.a ** (at.samples / s.b), needs=_needs_a_and_b),
    "discexp": Rule(lambda s, at: s.rate * s.a ** np.floor(at.samples / s.b), needs=_needs_a_and_b),
    "linear": Rule(lambda s, at: np.maximum(s.rate - s.a * at.samples, s.b)),
    "manual": Rule(lambda s, at: _piecewise(s, at.samples), takes_steps=True),
    "pass_manual": Rule(lambda s, at: _piecewise(s, at.pass_id), takes_steps=True),
    "cosine": _annealing(lambda over: (1 + np.cos(np.pi * over)) / 2),
    "linear_decay": _annealing(lambda over: 1 - over),
}
