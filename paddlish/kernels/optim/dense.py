"""The dense optimizer step, over all elements of a parameter, and model averaging.

State that an optimizer does not keep is passed as None.
"""

import math

from paddlish.jit.language import (
    Array,
    BlockSize,
    Formula,
    Lanes,
    Part,
    Real,
    blocks,
    cast_like,
    inline,
    kernel,
    lanes,
    thread_bounds,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.elementwise import CACHE_LINE
from paddlish.kernels.optim.step import RATE, STEP, Hyperparameters, step, step_constants

# The entries of an average's counts: the batches in each sum, the bounds of the window, and
# whether the new sum replaces the old one after this batch.
NEW_COUNT, OLD_COUNT, MIN_WINDOW, MAX_WINDOW, ROLLS, COUNTS_SIZE = range(6)
PAIR = BlockSize(2 * LANES)
"""Two vectors at a time keep the divider busy."""


@inline
def load_state(state: Array, key: Lanes) -> Real:
    if state is None:
        return 0.0
    return state[key]


@inline
def store_state(state: Array, key: Lanes, value: Real) -> None:
    if state is not None:
        state[key] = value


@kernel
def advance_clock(clock: Array, rates: Array, cursor: Array) -> None:
    clock[RATE] = rates[cursor[0]]
    clock[STEP] += 1


@inline
def _take_step(
    part: Part,
    method: Formula,
    state: tuple[Array, ...],
    zero_grad: bool,
    hyper: Hyperparameters,
    clock: Array,
) -> None:
    w, v, moment1, moment2, g = state
    constants = step_constants(hyper, clock[RATE], clock[STEP])
    pending_decay_steps = 1 if hyper.l1 else 0
    start, stop = thread_bounds(part, len(w), CACHE_LINE)
    for at in blocks(stop - start, PAIR):
        j = at + start
        w[j], new_v, new_moment1, new_moment2 = step(
            method,
            w[j],
            load_state(v, j),
            load_state(moment1, j),
            load_state(moment2, j),
            g[j],
            hyper,
            constants,
            pending_decay_steps,
        )
        store_state(v, j, new_v)
        store_state(moment1, j, new_moment1)
        store_state(moment2, j, new_moment2)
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
    hyper: Hyperparameters,
    clock: Array,
) -> None:
    """All arrays are flat. With `zero_grad`, g is left as zeros."""
    state = w, v, moment1, moment2, g
    if hyper.l1 or hyper.l2 or hyper.clip < math.inf:
        _take_step(part, method, state, zero_grad, hyper, clock)
    else:  # With these as constants, the loop tests none of them.
        lr_scale, momentum, _, _, _, beta1, beta2, epsilon = hyper
        plain = Hyperparameters(lr_scale, momentum, 0.0, 0.0, math.inf, beta1, beta2, epsilon)
        _take_step(part, method, state, zero_grad, plain, clock)


@kernel
def count_average(counts: Array, clock: Array, window: float) -> None:
    """Count this batch, and decide whether the new sum becomes the old one after it."""
    counts[NEW_COUNT] += 1
    counts[ROLLS] = counts[NEW_COUNT] >= max(
        counts[MIN_WINDOW], min(counts[MAX_WINDOW], int(window * clock[STEP]))
    )
    if counts[ROLLS]:
        counts[OLD_COUNT], counts[NEW_COUNT] = counts[NEW_COUNT], 0


@kernel
def add_to_average(part: Part, new: Array, old: Array, w: Array, counts: Array) -> None:
    start, stop = thread_bounds(part, len(w), CACHE_LINE)
    for at in lanes(stop - start):
        j = at + start
        total = new[j] + cast_like(w[j], new[j])
        if counts[ROLLS]:
            old[j], new[j] = total, 0.0
        else:
            new[j] = total
