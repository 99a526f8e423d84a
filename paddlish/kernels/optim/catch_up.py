"""Closed forms for an element of a table over any number of steps with a gradient of zero.

Its moments decay, and its weight w changes linearly with one other variable q: the velocity or,
under Adam, m / (sqrt(u) + epsilon). One step is a linear `Transition`, and transitions compose, so
a few numbers bring every element of a row up to date, under any schedule, weight decay and
averaging.

Adam's epsilon does not decay with sqrt(u), so its q is not quite linear. The steps that a row
missed add up to m * sum(c[j] / (sqrt(u) * beta2**(j/2) + epsilon)). With undecayed = sum(c[j]) and
decayed = sum(c[j] / beta2**(j/2)), that is taken to be m * decayed / (sqrt(u) + epsilon * decayed /
undecayed). It is exact when either term of the denominator dominates, and in between is off by
about a quarter of the variance of beta2**(j/2), which is 6e-6 of those steps with the default
betas.
"""

from typing import NamedTuple

from paddlish.jit.language import Real, inline, where
from paddlish.kernels import libm
from paddlish.kernels.optim.step import Hyperparameters, adam_ratio, adamax_ratio, rsqrt_scale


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
    undecayed: Transition
    """Under Adam, the transition if u did not decay."""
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


# Each formula returns w and v after the missed steps, and the sum of w over them.


@inline
def zero_grad_steps(
    w: Real, v: Real, moment1: Real, moment2: Real, missed: MissedSteps, hyper: Hyperparameters
) -> tuple[Real, Real, Real]:
    t = missed.transition
    return t.ww * w + t.wq * v, t.qw * w + t.qq * v, t.sw * w + t.sq * v


@inline
def zero_grad_steps_adamax(
    w: Real, v: Real, m: Real, u: Real, missed: MissedSteps, hyper: Hyperparameters
) -> tuple[Real, Real, Real]:
    return zero_grad_steps(w, adamax_ratio(m, u, 0.0), m, u, missed, hyper)


@inline
def zero_grad_steps_adam(
    w: Real, v: Real, m: Real, u: Real, missed: MissedSteps, hyper: Hyperparameters
) -> tuple[Real, Real, Real]:
    decayed, undecayed = missed.transition, missed.undecayed
    moved = decayed.wq * adam_ratio(
        m, u, hyper.epsilon * decayed.wq / undecayed.wq if undecayed.wq else 1.0
    )
    summed = decayed.sq * adam_ratio(
        m, u, hyper.epsilon * decayed.sq / undecayed.sq if undecayed.sq else 1.0
    )
    return decayed.ww * w + moved, v, decayed.sw * w + summed


@inline
def zero_grad_steps_adagrad(
    w: Real, v: Real, moment1: Real, moment2: Real, missed: MissedSteps, hyper: Hyperparameters
) -> tuple[Real, Real, Real]:
    """L2 at a constant learning rate: each element loses its own fixed fraction at every step."""
    decay = libm.at_most(missed.lr * hyper.l2 * rsqrt_scale(moment1, moment2, hyper.epsilon), 1.0)
    exponent = missed.steps * libm.at_least(libm.log1p(-decay), libm.EXP_LOW)
    half = libm.tanh(-0.5 * exponent)
    total_decay = 2 * half / (1 + half)  # 1 - exp(exponent), with no cancellation.
    return (
        w * libm.exp(exponent),
        v,
        w * where(decay > 0, (1 - decay) * total_decay / decay, missed.steps),
    )
