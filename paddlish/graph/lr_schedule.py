"""Learning rate schedules. Each is one row of `RULES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Schedule:
    name: str = "poly"
    rate: float = 1e-3
    a: float = 0.0
    b: float = 0.0
    steps: tuple[tuple[int, float], ...] = ()
    """The (bound, factor) pairs of `learning_rate_args`."""

    @property
    def is_constant(self) -> bool:
        return RULES[self.name].is_constant(self)

    def rates(self, samples: NDArray[np.int64], pass_id: int) -> NDArray[np.float64]:
        """The learning rates of batches after which `samples` samples have been seen in all."""
        n = samples.astype(np.float64)
        return np.full_like(n, RULES[self.name].rate(self, n, pass_id))


@dataclass(frozen=True)
class Rule:
    rate: Callable[[Schedule, NDArray[np.float64], int], Any]
    """The rate, from the schedule `s`, the samples so far `n`, and the pass."""
    is_constant: Callable[[Schedule], bool] = lambda s: False
    needs: Callable[[Schedule], str] = lambda s: ""
    """What the schedule's arguments lack, if anything."""
    takes_steps: bool = False


def _needs_a(s: Schedule) -> str:
    return "" if s.a > 0 else "a positive learning_rate_decay_a"


def _needs_a_and_b(s: Schedule) -> str:
    both = "a positive learning_rate_decay_a and a non-zero learning_rate_decay_b"
    return "" if s.a > 0 and s.b else both


def _piecewise(s: Schedule, at: Any) -> Any:
    bounds, factors = np.array(s.steps).T
    return s.rate * factors[np.minimum(np.searchsorted(bounds, at), len(factors) - 1)]


RULES = {
    "constant": Rule(lambda s, n, _: s.rate, is_constant=lambda s: True),
    "poly": Rule(
        lambda s, n, _: s.rate * (1 + s.a * n) ** -s.b, is_constant=lambda s: not (s.a and s.b)
    ),
    "caffe_poly": Rule(
        lambda s, n, _: np.where(n > s.a, 0.0, s.rate * np.maximum(1 - n / s.a, 0) ** s.b),
        needs=_needs_a,
    ),
    "exp": Rule(lambda s, n, _: s.rate * s.a ** (n / s.b), needs=_needs_a_and_b),
    "discexp": Rule(lambda s, n, _: s.rate * s.a ** np.floor(n / s.b), needs=_needs_a_and_b),
    "linear": Rule(lambda s, n, _: np.maximum(s.rate - s.a * n, s.b)),
    "manual": Rule(lambda s, n, _: _piecewise(s, n), takes_steps=True),
    "pass_manual": Rule(lambda s, _, pass_id: _piecewise(s, pass_id), takes_steps=True),
}
