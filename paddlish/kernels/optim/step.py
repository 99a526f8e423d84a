"""The arithmetic of the optimizers, for one element or a vector of them.

All seven share one step, `v = momentum * v - rate * s * (direction + l2 * w)` and then `w += v`.
A method is `f(g, a, b, rule, now)`, which gives (direction, s, a, b) from its statistics a and b.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import Formula, Real, inline, sqrt, where
from paddlish.kernels.libm import at_least, at_most, clamp

# The cells of a learner's clock: this batch's scheduled rate, and its number from 1.
RATE, STEP, CLOCK_CELLS = range(3)


class Rule(NamedTuple):
    """How one parameter is updated."""

    multiplier: float
    momentum: float
    l1: float
    l2: float
    clip: float
    """Infinite if gradients are not clipped."""
    fade_a: float
    """The share of a statistic that is left after a step: rho or beta."""
    fade_b: float
    epsilon: float


class Now(NamedTuple):
    """What is the same for every element that takes a step together."""

    rate: float
    fade_a: float
    fade_b: float
    fresh: float
    """The weight of a new squared gradient: all of it at the first step."""
    unbias_a: float
    unbias_b: float


@inline
def at_step(rule: Rule, rate: float, step: float) -> Now:
    fresh = 1.0 if step == 1 else 1 - rule.fade_a
    unbias_a = 1 / (1 - rule.fade_a**step) if rule.fade_a < 1 else 1.0
    return Now(
        rate * rule.multiplier,
        rule.fade_a,
        rule.fade_b,
        fresh,
        unbias_a,
        sqrt(1 - rule.fade_b**step),
    )


@inline
def unit_scale(a: Real, b: Real, epsilon: float) -> Real:
    return 1.0


@inline
def root_scale(a: Real, b: Real, epsilon: float) -> Real:
    return 1 / sqrt(a + epsilon)


@inline
def deviation_scale(a: Real, b: Real, epsilon: float) -> Real:
    return 1 / sqrt(at_least(a - b * b, 0.0) + epsilon)


@inline
def sgd(g: Real, a: Real, b: Real, rule: Rule, now: Now) -> tuple[Real, Real, Real, Real]:
    return g, 1.0, a, b


@inline
def adagrad(g: Real, a: Real, b: Real, rule: Rule, now: Now) -> tuple[Real, Real, Real, Real]:
    a = a + g * g
    return g, root_scale(a, b, rule.epsilon), a, b


@inline
def decayed_adagrad(
    g: Real, a: Real, b: Real, rule: Rule, now: Now
) -> tuple[Real, Real, Real, Real]:
    a = now.fade_a * a + now.fresh * g * g
    return g, root_scale(a, b, rule.epsilon), a, b


@inline
def rmsprop(g: Real, a: Real, b: Real, rule: Rule, now: Now) -> tuple[Real, Real, Real, Real]:
    a = now.fade_a * a + now.fresh * g * g
    b = now.fade_b * b + (1 - rule.fade_b) * g
    return g, deviation_scale(a, b, rule.epsilon), a, b


@inline
def adadelta(g: Real, a: Real, b: Real, rule: Rule, now: Now) -> tuple[Real, Real, Real, Real]:
    a = now.fade_a * a + (1 - rule.fade_a) * g * g
    s = sqrt((b + rule.epsilon) / (a + rule.epsilon))
    return g, s, a, now.fade_b * b + (1 - rule.fade_b) * (s * g) * (s * g)


@inline
def adam_ratio(m: Real, u: Real, epsilon: float) -> Real:
    return m / (sqrt(u) + max(epsilon, 1e-30))


@inline
def adam(g: Real, m: Real, u: Real, rule: Rule, now: Now) -> tuple[Real, Real, Real, Real]:
    m = now.fade_a * m + (1 - rule.fade_a) * g
    u = now.fade_b * u + (1 - rule.fade_b) * g * g
    return (now.unbias_a * now.unbias_b) * adam_ratio(m, u, rule.epsilon), 1.0, m, u


@inline
def adamax_ratio(m: Real, u: Real, epsilon: float) -> Real:
    return where(u == 0, 0.0, m / u)


@inline
def adamax(g: Real, m: Real, u: Real, rule: Rule, now: Now) -> tuple[Real, Real, Real, Real]:
    m = now.fade_a * m + (1 - rule.fade_a) * g
    u = at_least(abs(g), now.fade_b * u)
    return now.unbias_a * adamax_ratio(m, u, 0.0), 1.0, m, u


class Method(NamedTuple):
    formula: Formula
    statistics: int
    """How many of a and b it keeps."""
    scale: Formula | None = None
    """The latest s, from the statistics. Only methods that have one honour `sparse_update`."""
    ratio: Formula | None = None
    """The direction in which an element coasts when its gradient is zero."""


METHODS = {
    "momentum": Method(sgd, 0, scale=unit_scale),
    "adagrad": Method(adagrad, 1, scale=root_scale),
    "decayed_adagrad": Method(decayed_adagrad, 1, scale=root_scale),
    "rmsprop": Method(rmsprop, 2, scale=deviation_scale),
    "adadelta": Method(adadelta, 2),
    "adam": Method(adam, 2, ratio=adam_ratio),
    "adamax": Method(adamax, 2, ratio=adamax_ratio),
}


@inline
def shrink(w: Real, stride: Real, rule: Rule) -> Real:
    """Apply L1 and L2 for `stride`, which is rate * s * the number of batches."""
    pull = stride * rule.l1
    return (w - clamp(w, -pull, pull)) / (1 + stride * rule.l2)


@inline
def step(
    method: Formula, w: Real, v: Real, a: Real, b: Real, g: Real, rule: Rule, now: Now, owed: int
) -> tuple[Real, Real, Real, Real]:
    """One update. If decay is `owed` for some batches, it is paid by `shrink` after the step."""
    if rule.clip < math.inf:
        g = clamp(g, -rule.clip, rule.clip)
    direction, s, a, b = method(g, a, b, rule, now)
    stride = now.rate * s
    v = rule.momentum * v - stride * direction
    if owed:
        return shrink(w + v, owed * stride, rule), v, a, b
    if rule.l2:
        v -= at_most(stride * rule.l2, 1.0) * w  # Decay never carries a weight past zero.
    return w + v, v, a, b
