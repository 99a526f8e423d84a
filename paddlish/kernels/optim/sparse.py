"""Paddle's `sparse_update`: a row steps only in the batches that use it, and owes decay in between.

`last` holds the step at which each row last moved, or 0. `paid` holds the step up to which every
row has paid its decay.
"""

from paddlish.jit.language import Array, Formula, Lanes, Part, Real, inline, kernel, lanes, share
from paddlish.kernels.optim.dense import recall, remember
from paddlish.kernels.optim.lazy import prefetch_row, row_ahead
from paddlish.kernels.optim.step import RATE, STEP, Now, Rule, at_step, shrink, step


@inline
def _coasted(momentum: float, batches: int) -> float:
    """How far a velocity of 1 carries a row in some idle batches."""
    return batches if momentum == 1 else momentum * (1 - momentum**batches) / (1 - momentum)


@inline
def _owed_stride(last: int, paid: Array, rule: Rule, clock: Array, always_scaled: bool) -> float:
    """rate * the batches that a row owes. One that never moved has no scale to decay by."""
    batches = clock[STEP] - max(last, paid[0]) if last or always_scaled else 0
    return batches * clock[RATE] * rule.multiplier  # type: ignore[no-any-return]


@inline
def _paid_up(
    scale: Formula, w: Array, a: Array, b: Array, key: Lanes, stride: float, rule: Rule
) -> Real:
    return shrink(w[key], stride * scale(recall(a, key), recall(b, key), rule.epsilon), rule)


@kernel
def update_rows(
    part: Part,
    method: Formula,
    g: Array,
    ids: Array,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    last: Array,
    paid: Array,
    rule: Rule,
    clock: Array,
    coasts: bool,
) -> None:
    base = at_step(rule, clock[RATE], clock[STEP])
    t = int(clock[STEP])
    for i in share(part, len(ids)):
        ahead = row_ahead(ids, i, w.shape[1])
        prefetch_row(last, ahead)
        prefetch_row(v, ahead)
        prefetch_row(a, ahead)
        prefetch_row(b, ahead)
        row = ids[i, 0]
        if row < 0:
            continue
        gap = t - last[row, 0]
        fade = rule.fade_a**gap if rule.fade_a < 1 else 1.0
        now = Now(base.rate, fade, fade, 1 - rule.fade_a if last[row, 0] else 1.0, 1.0, 1.0)
        travel, slowing = (
            (_coasted(rule.momentum, gap - 1), rule.momentum ** (gap - 1)) if coasts else (0.0, 1.0)
        )
        owed = t - max(last[row, 0], paid[0])
        for j in lanes(w.shape[1]):
            key = (row, j)
            velocity = recall(v, key)
            moved = w[key] + travel * velocity
            w[key], new_v, new_a, new_b = step(
                method,
                moved,
                slowing * velocity,
                recall(a, key),
                recall(b, key),
                g[i, j],
                rule,
                now,
                owed,
            )
            remember(v, key, new_v)
            remember(a, key, new_a)
            remember(b, key, new_b)
        last[row, 0] = t


@kernel
def read_settled(
    part: Part,
    scale: Formula,
    out: Array,
    ids: Array,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    last: Array,
    paid: Array,
    rule: Rule,
    clock: Array,
    coasts: bool,
) -> None:
    """Rows as they would be with their decay paid and their pending movement made."""
    for i in share(part, len(ids)):
        row = max(ids[i, 0], 0)
        stride = _owed_stride(last[row, 0], paid, rule, clock, a is None)
        travel = _coasted(rule.momentum, int(clock[STEP]) - last[row, 0]) if coasts else 0.0
        for j in lanes(w.shape[1]):
            value = _paid_up(scale, w, a, b, (row, j), stride, rule) + travel * recall(v, (row, j))
            out[i, j] = value if ids[i, 0] >= 0 else 0.0


@kernel
def pay_decay(
    part: Part,
    scale: Formula,
    w: Array,
    a: Array,
    b: Array,
    last: Array,
    paid: Array,
    rule: Rule,
    clock: Array,
) -> None:
    for row in share(part, len(w)):
        stride = _owed_stride(last[row, 0], paid, rule, clock, a is None)
        for j in lanes(w.shape[1] if stride else 0):
            w[row, j] = _paid_up(scale, w, a, b, (row, j), stride, rule)
