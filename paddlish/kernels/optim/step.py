"""The step that all optimizers share, for one element or a SIMD vector.

It is `v = momentum * v - lr * scale * (direction + l2 * w)`, then `w += v`. An optimizer's `update`
gives the direction, the scale and the new moments.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from paddlish.jit.language import Constants, Formula, Real, inline
from paddlish.kernels.libm import at_most, clamp

# The entries of a learner's clock: this batch's scheduled learning rate, and its step from 1.
RATE, STEP, CLOCK_SIZE = range(3)

Moments: TypeAlias = tuple[Real, ...]
"""An element's optimizer state: as many numbers as its optimizer keeps."""
Update: TypeAlias = tuple[Real, Real, Moments]
"""The direction, the scale of the learning rate, and the new moments."""


class Hyperparameters(NamedTuple):
    """The settings of one parameter, which apply under any optimizer."""

    lr_scale: float
    momentum: float
    l1: float
    l2: float
    clip: float
    """Infinite if gradients are not clipped."""


class Step(NamedTuple):
    """What is the same for all elements in one step, or under `sparse_update` in one row."""

    lr: float
    """The scheduled learning rate, times the parameter's own."""
    number: float
    """The batches so far, this one included."""
    elapsed: int
    """The batches since the previous step: 1, except under `sparse_update`."""
    is_first: bool
    constants: Any
    """What the optimizer's `step_constants` returned."""


class Method(NamedTuple):
    """An optimizer as kernels take it."""

    update: Formula
    step_constants: Formula
    optimizer: Constants
    """The `self` of its formulas: a named tuple of its hyperparameters."""


@inline
def row_step(method: Method, lr: float, number: float, elapsed: int, is_first: bool) -> Step:
    constants = method.step_constants(method.optimizer, Step(lr, number, elapsed, is_first, 0.0))
    return Step(lr, number, elapsed, is_first, constants)


@inline
def current_step(method: Method, hyper: Hyperparameters, rate: float, number: float) -> Step:
    return row_step(method, rate * hyper.lr_scale, number, 1, number == 1)


@inline
def proximal_decay(w: Real, step_size: Real, hyper: Hyperparameters) -> Real:
    """Proximal L1 and L2 decay for `step_size`, which is lr * scale * the number of steps."""
    threshold = step_size * hyper.l1
    return (w - clamp(w, -threshold, threshold)) / (1 + step_size * hyper.l2)


@inline
def take_step(
    method: Method,
    w: Real,
    v: Real,
    moments: Moments,
    g: Real,
    hyper: Hyperparameters,
    step: Step,
    pending_decay_steps: int,
) -> tuple[Real, Real, Moments]:
    """One update. With `pending_decay_steps`, weight decay is `proximal_decay` after the step."""
    if hyper.clip < math.inf:
        g = clamp(g, -hyper.clip, hyper.clip)
    direction, scale, new_moments = method.update(method.optimizer, w, g, moments, step)
    step_size = step.lr * scale
    v = hyper.momentum * v - step_size * direction
    if pending_decay_steps:
        return proximal_decay(w + v, pending_decay_steps * step_size, hyper), v, new_moments
    if hyper.l2:
        v -= at_most(step_size * hyper.l2, 1.0) * w  # Decay never overshoots zero.
    return w + v, v, new_moments
