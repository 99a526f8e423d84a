"""Run-time assertions on the data."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class AssertInRange(Op):
    """x, [the sample of each row] -> no columns. Rejects a number outside [low, high].

    A NaN passes, so that a run that has diverged is reported as such.
    """

    low: float
    high: float
    error_message: str
    differentiable = False
