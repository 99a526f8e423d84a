"""The dense optimizer step, over all elements of a parameter, and model averaging.

State that an optimizer does not keep is passed as None.
"""

import math

from paddlish.jit.language import (
    Array,
    Block,
    Formula,
    Lanes,
    Part,
    Real,
    blocks,
    convert,
    cut,
    inline,
    kernel,
    lanes,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.elementwise import CACHE_LINE
from paddlish.kernels.optim.step import RATE, STEP, Rule, at_step, step

# The entries of an average's counts: the batches in each sum, the bounds of the window, and
# whether the new sum replaces the old one after this batch.
NEW, OLD, LOW, HIGH, ROLLS, COUNT_CELLS = range(6)
PAIR = Block(2 * LANES)
"""Two vectors at a time keep the divider busy."""


@inline
def recall(state: Array, key: Lanes) -> Real:
    if state is None:
        return 0.0
    return state[key]


@inline
def remember(state: Array, key: Lanes, value: Real) -> None:
    if state is not None:
        state[key] = value


@kernel
def tick(clock: Array, rates: Array, cursor: Array) -> None:
    clock[RATE] = rates[cursor[0]]
    clock[STEP] += 1


@inline
def _take_step(
    part: Part,
    method: Formula,
    state: tuple[Array, ...],
    zero_grad: bool,
    hyper: Rule,
    clock: Array,
) -> None:
    w, v, moment1, moment2, g = state
    constants = at_step(hyper, clock[RATE], clock[STEP])
    pending_decay_steps = 1 if hyper.l1 else 0
    start, stop = cut(part, len(w), CACHE_LINE)
    for at in blocks(stop - start, PAIR):
        j = at + start
        w[j], new_v, new_moment1, new_moment2 = step(
            method,
            w[j],
            recall(v, j),
            recall(moment1, j),
            recall(moment2, j),
            g[j],
            hyper,
            constants,
            pending_decay_steps,
        )
        remember(v, j, new_v)
        remember(moment1, j, new_moment1)
        remember(moment2, j, new_moment2)
        if zero_grad:
            g[j] = 0.0


@kernel
def update(
    part: Part,
    method: Formula,
    w: Array,
    v: Array,
    moment1: Array,
    moment2: Array,
    g: Array,
    zero_grad: bool,
    hyper: Rule,
    clock: Array,
) -> None:
    """All arrays are flat. With `zero_grad`, g is left as zeros."""
    state = w, v, moment1, moment2, g
    if hyper.l1 or hyper.l2 or hyper.clip < math.inf:
        _take_step(part, method, state, zero_grad, hyper, clock)
    else:  # With these as constants, the loop tests none of them.
        lr_scale, momentum, _, _, _, beta1, beta2, epsilon = hyper
        plain = Rule(lr_scale, momentum, 0.0, 0.0, math.inf, beta1, beta2, epsilon)
        _take_step(part, method, state, zero_grad, plain, clock)


@kernel
def count_average(counts: Array, clock: Array, window: float) -> None:
    """Count this batch, and decide whether the new sum becomes the old one after it."""
    counts[NEW] += 1
    counts[ROLLS] = counts[NEW] >= max(counts[LOW], min(counts[HIGH], int(window * clock[STEP])))
    if counts[ROLLS]:
        counts[OLD], counts[NEW] = counts[NEW], 0


@kernel
def add_to_average(part: Part, new: Array, old: Array, w: Array, counts: Array) -> None:
    start, stop = cut(part, len(w), CACHE_LINE)
    for at in lanes(stop - start):
        j = at + start
        total = new[j] + convert(w[j], new[j])
        if counts[ROLLS]:
            old[j], new[j] = total, 0.0
        else:
            new[j] = total
