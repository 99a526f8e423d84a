"""Run-time assertions on the data."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class AssertInRange(Op):
    """No columns. Rejects a number outside [low, high].

    A NaN passes, so that a run that has diverged is reported as such.
    """

    x = RequiredInput()
    sample_ids = OptionalInput()

    low: float
    high: float
    error_message: str
    differentiable = False
