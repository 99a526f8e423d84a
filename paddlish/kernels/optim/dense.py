"""Apply an optimizer to a whole parameter, and average its values over time.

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

# The cells of an average's counts.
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
    part: Part, method: Formula, state: tuple[Array, ...], clears: bool, rule: Rule, clock: Array
) -> None:
    w, v, a, b, g = state
    now = at_step(rule, clock[RATE], clock[STEP])
    owed = 1 if rule.l1 else 0
    start, stop = cut(part, len(w), CACHE_LINE)
    for at in blocks(stop - start, PAIR):
        j = at + start
        w[j], new_v, new_a, new_b = step(
            method, w[j], recall(v, j), recall(a, j), recall(b, j), g[j], rule, now, owed
        )
        remember(v, j, new_v)
        remember(a, j, new_a)
        remember(b, j, new_b)
        if clears:
            g[j] = 0.0


@kernel
def update(
    part: Part,
    method: Formula,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    g: Array,
    clears: bool,
    rule: Rule,
    clock: Array,
) -> None:
    """All arrays are flat. With `clears`, g is left as zeros."""
    state = w, v, a, b, g
    if rule.l1 or rule.l2 or rule.clip < math.inf:
        _take_step(part, method, state, clears, rule, clock)
    else:  # With these as constants, the loop tests none of them.
        multiplier, momentum, _, _, _, fade_a, fade_b, epsilon = rule
        plain = Rule(multiplier, momentum, 0.0, 0.0, math.inf, fade_a, fade_b, epsilon)
        _take_step(part, method, state, clears, plain, clock)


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
