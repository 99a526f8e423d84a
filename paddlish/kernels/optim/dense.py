"""The dense optimizer step, over all elements of a parameter, and model averaging."""

import math

from paddlish.jit.language import (
    Array,
    BlockSize,
    Control,
    Mutable,
    Out,
    Part,
    blocks,
    cast_like,
    inline,
    kernel,
    lanes,
    thread_bounds,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.elementwise import CACHE_LINE
from paddlish.kernels.optim.state import (
    MomentArrays,
    load_moments,
    load_state,
    store_moments,
    store_state,
)
from paddlish.kernels.optim.step import RATE, STEP, Hyperparameters, Method, current_step, take_step

# The entries of an average's counts: the batches in each sum, the bounds of the window, and
# whether the new sum replaces the old one after this batch.
NEW_COUNT, OLD_COUNT, MIN_WINDOW, MAX_WINDOW, ROLLS, COUNTS_SIZE = range(6)
PAIR = BlockSize(2 * LANES)
"""Two vectors at a time keep the divider busy."""


@kernel
def advance_clock(clock: Control, rates: Array, cursor: Array) -> None:
    clock[RATE] = rates[cursor[0]]
    clock[STEP] += 1


@inline
def _update_part(
    part: Part,
    method: Method,
    state: tuple[Array, ...],
    zero_grad: bool,
    hyper: Hyperparameters,
    clock: Array,
) -> None:
    w, v, moments, g = state
    step = current_step(method, hyper, clock[RATE], clock[STEP])
    pending_decay_steps = 1 if hyper.l1 else 0
    start, stop = thread_bounds(part, len(w), CACHE_LINE)
    for at in blocks(stop - start, PAIR):
        j = at + start
        w[j], new_v, new_moments = take_step(
            method,
            w[j],
            load_state(v, j),
            load_moments(moments, j),
            g[j],
            hyper,
            step,
            pending_decay_steps,
        )
        store_state(v, j, new_v)
        store_moments(moments, j, new_moments)
        if zero_grad:
            g[j] = 0.0


@kernel
def update(
    part: Part,
    method: Method,
    w: Out,
    v: Out,
    moments: Mutable[MomentArrays],
    g: Out,
    zero_grad: bool,
    hyper: Hyperparameters,
    clock: Array,
) -> None:
    """All arrays are flat. With `zero_grad`, g is left as zeros."""
    state = w, v, moments, g
    if hyper.l1 or hyper.l2 or hyper.clip < math.inf:
        _update_part(part, method, state, zero_grad, hyper, clock)
    else:  # With these as constants, the loop tests none of them.
        plain = Hyperparameters(hyper.lr_scale, hyper.momentum, 0.0, 0.0, math.inf)
        _update_part(part, method, state, zero_grad, plain, clock)


@kernel
def count_average(counts: Control, clock: Array, window: float) -> None:
    """Count this batch, and decide whether the new sum becomes the old one after it."""
    counts[NEW_COUNT] += 1
    counts[ROLLS] = counts[NEW_COUNT] >= max(
        counts[MIN_WINDOW], min(counts[MAX_WINDOW], int(window * clock[STEP]))
    )
    if counts[ROLLS]:
        counts[OLD_COUNT], counts[NEW_COUNT] = counts[NEW_COUNT], 0


@kernel
def add_to_average(part: Part, new: Out, old: Out, w: Array, counts: Array) -> None:
    start, stop = thread_bounds(part, len(w), CACHE_LINE)
    for at in lanes(stop - start):
        j = at + start
        total = new[j] + cast_like(w[j], new[j])
        if counts[ROLLS]:
            old[j], new[j] = total, 0.0
        else:
            new[j] = total
