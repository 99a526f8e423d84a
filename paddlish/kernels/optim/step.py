"""The optimizers' update formulas, for one element or a SIMD vector.

All seven have the same step: `v = momentum * v - lr * s * (direction + l2 * w)`, then `w += v`. A
method is `f(g, moment1, moment2, hyper, constants)`, and returns the direction, the adaptive scale
s and the new moments. For methods other than Adam and Adamax, the moments are simply their first
and second accumulators.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import Formula, Real, inline, sqrt, where
from paddlish.kernels.libm import at_least, at_most, clamp

# The entries of a learner's clock: this batch's scheduled learning rate, and its step from 1.
RATE, STEP, CLOCK_SIZE = range(3)


class Hyperparameters(NamedTuple):
    """The optimizer's settings for one parameter."""

    lr_scale: float
    momentum: float
    l1: float
    l2: float
    clip: float
    """Infinite if gradients are not clipped."""
    beta1: float
    """The decay rate of moment1: Adam's beta1, rho, or 1 if it does not decay."""
    beta2: float
    epsilon: float


class StepConstants(NamedTuple):
    """The values that are the same for all elements in one step."""

    lr: float
    beta1: float
    beta2: float
    square_weight: float
    """The weight of a new squared gradient, which is 1 at the first step."""
    bias_correction1: float
    bias_correction2: float


@inline
def step_constants(hyper: Hyperparameters, lr: float, step: float) -> StepConstants:
    square_weight = 1.0 if step == 1 else 1 - hyper.beta1
    bias_correction1 = 1 / (1 - hyper.beta1**step) if hyper.beta1 < 1 else 1.0
    return StepConstants(
        lr * hyper.lr_scale,
        hyper.beta1,
        hyper.beta2,
        square_weight,
        bias_correction1,
        sqrt(1 - hyper.beta2**step),
    )


@inline
def unit_scale(moment1: Real, moment2: Real, epsilon: float) -> Real:
    return 1.0


@inline
def rsqrt_scale(moment1: Real, moment2: Real, epsilon: float) -> Real:
    return 1 / sqrt(moment1 + epsilon)


@inline
def centered_rsqrt_scale(moment1: Real, moment2: Real, epsilon: float) -> Real:
    return 1 / sqrt(at_least(moment1 - moment2 * moment2, 0.0) + epsilon)


@inline
def sgd(
    g: Real, moment1: Real, moment2: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    return g, 1.0, moment1, moment2


@inline
def adagrad(
    g: Real, moment1: Real, moment2: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    moment1 = moment1 + g * g
    return g, rsqrt_scale(moment1, moment2, hyper.epsilon), moment1, moment2


@inline
def decayed_adagrad(
    g: Real, moment1: Real, moment2: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    moment1 = constants.beta1 * moment1 + constants.square_weight * g * g
    return g, rsqrt_scale(moment1, moment2, hyper.epsilon), moment1, moment2


@inline
def rmsprop(
    g: Real, moment1: Real, moment2: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    moment1 = constants.beta1 * moment1 + constants.square_weight * g * g
    moment2 = constants.beta2 * moment2 + (1 - hyper.beta2) * g
    return g, centered_rsqrt_scale(moment1, moment2, hyper.epsilon), moment1, moment2


@inline
def adadelta(
    g: Real, moment1: Real, moment2: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    moment1 = constants.beta1 * moment1 + (1 - hyper.beta1) * g * g
    s = sqrt((moment2 + hyper.epsilon) / (moment1 + hyper.epsilon))
    return g, s, moment1, constants.beta2 * moment2 + (1 - hyper.beta2) * (s * g) * (s * g)


@inline
def adam_ratio(m: Real, u: Real, epsilon: float) -> Real:
    return m / (sqrt(u) + max(epsilon, 1e-30))


@inline
def adam(
    g: Real, m: Real, u: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    m = constants.beta1 * m + (1 - hyper.beta1) * g
    u = constants.beta2 * u + (1 - hyper.beta2) * g * g
    return (
        (constants.bias_correction1 * constants.bias_correction2) * adam_ratio(m, u, hyper.epsilon),
        1.0,
        m,
        u,
    )


@inline
def adamax_ratio(m: Real, u: Real, epsilon: float) -> Real:
    return where(u == 0, 0.0, m / u)


@inline
def adamax(
    g: Real, m: Real, u: Real, hyper: Hyperparameters, constants: StepConstants
) -> tuple[Real, Real, Real, Real]:
    m = constants.beta1 * m + (1 - hyper.beta1) * g
    u = at_least(abs(g), constants.beta2 * u)
    return constants.bias_correction1 * adamax_ratio(m, u, 0.0), 1.0, m, u


class Method(NamedTuple):
    formula: Formula
    moment_count: int
    """How many of moment1 and moment2 it keeps."""
    scale: Formula | None = None
    """The latest s, from the moments. Only methods that have one honour `sparse_update`."""
    ratio: Formula | None = None
    """The direction, from the moments, in which an element moves while its gradient is zero."""


METHODS = {
    "momentum": Method(sgd, 0, scale=unit_scale),
    "adagrad": Method(adagrad, 1, scale=rsqrt_scale),
    "decayed_adagrad": Method(decayed_adagrad, 1, scale=rsqrt_scale),
    "rmsprop": Method(rmsprop, 2, scale=centered_rsqrt_scale),
    "adadelta": Method(adadelta, 2),
    "adam": Method(adam, 2, ratio=adam_ratio),
    "adamax": Method(adamax, 2, ratio=adamax_ratio),
}


@inline
def proximal_decay(w: Real, step_size: Real, hyper: Hyperparameters) -> Real:
    """Proximal L1 and L2 decay for `step_size`, which is lr * s * the number of steps."""
    threshold = step_size * hyper.l1
    return (w - clamp(w, -threshold, threshold)) / (1 + step_size * hyper.l2)


@inline
def step(
    method: Formula,
    w: Real,
    v: Real,
    moment1: Real,
    moment2: Real,
    g: Real,
    hyper: Hyperparameters,
    constants: StepConstants,
    pending_decay_steps: int,
) -> tuple[Real, Real, Real, Real]:
    """One update. With `pending_decay_steps`, weight decay is `proximal_decay` after the step."""
    if hyper.clip < math.inf:
        g = clamp(g, -hyper.clip, hyper.clip)
    direction, s, moment1, moment2 = method(g, moment1, moment2, hyper, constants)
    step_size = constants.lr * s
    v = hyper.momentum * v - step_size * direction
    if pending_decay_steps:
        return proximal_decay(w + v, pending_decay_steps * step_size, hyper), v, moment1, moment2
    if hyper.l2:
        v -= at_most(step_size * hyper.l2, 1.0) * w  # Decay never overshoots zero.
    return w + v, v, moment1, moment2
