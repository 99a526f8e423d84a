"""Closed forms for an element of a table over any number of steps with a gradient of zero.

Its moments decay, and its weight w changes linearly with one other variable q: by default the
velocity. One step is a linear `Transition`, and transitions compose, so a few numbers bring every
element of a row up to date, under any schedule, weight decay and averaging.
"""

from typing import NamedTuple, TypeAlias

from paddlish.jit.language import Constants, Real, inline
from paddlish.kernels.optim.step import Hyperparameters, Moments, Step

CaughtUp: TypeAlias = tuple[Real, Real, Real]
"""w and the velocity after some missed steps, and the sum of w over those steps."""


class Transition(NamedTuple):
    """w, q and the sum of w over the steps, each as a linear function of the initial w and q."""

    ww: float
    wq: float
    qw: float
    qq: float
    sw: float
    sq: float


IDENTITY = Transition(1.0, 0.0, 0.0, 1.0, 0.0, 0.0)
"""No steps at all."""


class MissedSteps(NamedTuple):
    """The steps that one row has missed."""

    steps: int
    transition: Transition
    second_transition: Transition
    """For an optimizer whose idle step has two."""
    lr: float


@inline
def compose(first: Transition, second: Transition) -> Transition:
    return Transition(
        second.ww * first.ww + second.wq * first.qw,
        second.ww * first.wq + second.wq * first.qq,
        second.qw * first.ww + second.qq * first.qw,
        second.qw * first.wq + second.qq * first.qq,
        first.sw + second.sw * first.ww + second.sq * first.qw,
        first.sq + second.sw * first.wq + second.sq * first.qq,
    )


@inline
def apply_transition(t: Transition, w: Real, q: Real) -> CaughtUp:
    return t.ww * w + t.wq * q, t.qw * w + t.qq * q, t.sw * w + t.sq * q


@inline
def _weight_decay(step: Step, hyper: Hyperparameters) -> float:
    return min(step.lr * hyper.l2, 1.0)


@inline
def geometric_transition(
    step: Step, hyper: Hyperparameters, ratio: float, rate: float
) -> Transition:
    """The idle step `q *= ratio`, then `w -= rate * q`, with weight decay."""
    kept, moved = 1 - _weight_decay(step, hyper), -rate * ratio
    return Transition(kept, moved, 0.0, ratio, kept, moved)


# The default rule, for an optimizer whose direction is zero wherever the gradient is.


@inline
def velocity_transitions(
    optimizer: Constants, step: Step, hyper: Hyperparameters
) -> tuple[Transition]:
    decay, momentum = _weight_decay(step, hyper), hyper.momentum
    return (Transition(1 - decay, momentum, -decay, momentum, 1 - decay, momentum),)


@inline
def velocity_steps(
    optimizer: Constants,
    w: Real,
    v: Real,
    moments: Moments,
    missed: MissedSteps,
    hyper: Hyperparameters,
) -> CaughtUp:
    return apply_transition(missed.transition, w, v)
