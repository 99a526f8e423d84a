"""Dense results at sparse cost: a table's idle rows catch up in closed form when next read.

The passage from the step at which a row was last `seen` is the same for every row seen then, so one
small `history` serves them all. Steps are grouped in blocks. Row `s` of the history leads from step
`s` to the end of its block, and a row for each block leads from there to now. So a step updates a
few hundred numbers, and a lookup joins two passages. Every PERIOD steps all rows catch up and the
history restarts. Reading a row changes nothing, so a test or a save cannot alter the run.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    Formula,
    Lanes,
    Part,
    Real,
    convert,
    inline,
    kernel,
    lanes,
    prefetch,
    share,
)
from paddlish.kernels.optim.catch_up import REST, Gap, Passage, then
from paddlish.kernels.optim.dense import NEW, OLD, recall, remember
from paddlish.kernels.optim.step import RATE, STEP, Rule, at_step, step

PERIOD = 16384
BLOCK = 128
PASSAGE = len(Passage._fields)
AHEAD = 512
"""How many numbers ahead to start loading: many narrow rows, or a few wide ones."""


class Past(NamedTuple):
    time: Array
    """Steps since the history restarted."""
    history: Array
    """A `Gap`'s two passages in each row: those of the steps, then those of the blocks."""
    fades: Array
    """What is left of the two statistics, by the number of idle steps."""
    clock: Array
    rule: Rule


def history_rows(period: int) -> int:
    return period + 1 + period // BLOCK + 1


@inline
def row_ahead(ids: Array, i: int, width: int) -> int:
    return max(ids[min(i + AHEAD // (width + 16) + 1, len(ids) - 1), 0], 0)


@inline
def prefetch_row(table: Array, row: int) -> None:
    if table is not None:
        prefetch(table[row])


@inline
def _load(row: Array) -> Passage:
    return Passage(row[0], row[1], row[2], row[3], row[4], row[5])


@inline
def _store(row: Array, passage: Passage) -> None:
    row[0], row[1], row[2], row[3], row[4], row[5] = passage


@inline
def _gap(past: Past, seen: Array, row: int) -> Gap:
    """Without `seen`, nothing happens to an idle row."""
    if seen is None:
        return Gap(0, REST, REST, 0.0)
    since = seen[row, 0]
    near, far = past.history[since], past.history[len(past.fades) + since // BLOCK]
    passage = then(_load(near), _load(far))
    unfaded = then(_load(near[PASSAGE:]), _load(far[PASSAGE:]))
    return Gap(past.time[0] - since, passage, unfaded, past.clock[RATE] * past.rule.multiplier)


@inline
def _caught_up(
    coast: Formula, w: Array, v: Array, a: Array, b: Array, key: Lanes, gap: Gap, rule: Rule
) -> tuple[Real, Real, Real]:
    return coast(w[key], recall(v, key), recall(a, key), recall(b, key), gap, rule)  # type: ignore[no-any-return]


@inline
def _add(sums: Array, key: Lanes, value: Real) -> None:
    if sums is not None:
        sums[key] += convert(value, sums[key])


@kernel
def read_rows(
    part: Part,
    coast: Formula,
    out: Array,
    ids: Array,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    seen: Array,
    past: Past,
) -> None:
    """Give None for the state that `coast` does not read."""
    for i in share(part, len(ids)):
        ahead = row_ahead(ids, i, w.shape[1])
        prefetch_row(seen, ahead)
        prefetch_row(w, ahead)
        prefetch_row(v, ahead)
        prefetch_row(a, ahead)
        prefetch_row(b, ahead)
        row = ids[i, 0]
        gap = _gap(past, seen, max(row, 0))
        for j in lanes(out.shape[1]):
            out[i, j] = (
                _caught_up(coast, w, v, a, b, (row, j), gap, past.rule)[0] if row >= 0 else 0.0
            )


@kernel
def read_averages(
    part: Part,
    coast: Formula,
    out: Array,
    ids: Array,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    seen: Array,
    past: Past,
    new: Array,
    old: Array,
    counts: Array,
) -> None:
    batches = counts[NEW] + counts[OLD]
    for i in share(part, len(ids)):
        row = max(ids[i, 0], 0)
        gap = _gap(past, seen, row)
        for j in lanes(out.shape[1]):
            now, _, idle_sum = _caught_up(coast, w, v, a, b, (row, j), gap, past.rule)
            mean = convert(
                (old[row, j] + new[row, j] + convert(idle_sum, new[row, j])) / batches, now
            )
            out[i, j] = 0.0 if ids[i, 0] < 0 else mean if batches else now


@kernel
def update_rows(
    part: Part,
    method: Formula,
    coast: Formula,
    g: Array,
    ids: Array,
    rows: Array,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    seen: Array,
    past: Past,
    sums: Array,
) -> None:
    """Step the `rows` that `read_rows` caught up, and write them to the table."""
    rule = past.rule
    now = at_step(rule, past.clock[RATE], past.clock[STEP])
    for i in share(part, len(ids)):
        ahead = row_ahead(ids, i, w.shape[1])
        prefetch_row(w, ahead)
        prefetch_row(v, ahead)
        prefetch_row(a, ahead)
        prefetch_row(b, ahead)
        prefetch_row(sums, ahead)
        row = ids[i, 0]
        if row < 0:
            continue
        gap = _gap(past, seen, row)
        fade_a, fade_b = past.fades[gap.steps, 0], past.fades[gap.steps, 1]
        for j in lanes(w.shape[1]):
            key = (row, j)
            _, old_v, idle_sum = _caught_up(coast, w, v, a, b, key, gap, rule)
            old_a, old_b = fade_a * recall(a, key), fade_b * recall(b, key)
            new_w, new_v, new_a, new_b = step(
                method, rows[i, j], old_v, old_a, old_b, g[i, j], rule, now, 0
            )
            w[key] = new_w
            remember(v, key, new_v)
            remember(a, key, new_a)
            remember(b, key, new_b)
            _add(sums, key, idle_sum + new_w)
        remember(seen, (row, 0), past.time[0] + 1)


@kernel
def begin_passages(past: Past, now: int) -> None:
    """Start those that lead from step `now`."""
    for half in range(2):
        _store(past.history[now, half * PASSAGE :], REST)
        _store(past.history[len(past.fades) + now // BLOCK, half * PASSAGE :], REST)


@kernel
def extend_history(part: Part, past: Past, coasting: float, unbias_b: bool) -> None:
    """`coasting` is the ratio of each idle step to the last; negative but for Adam and Adamax."""
    rule, history, time = past.rule, past.history, past.time[0]
    now = at_step(rule, past.clock[RATE], past.clock[STEP])
    loss = min(now.rate * rule.l2, 1.0)
    for half in range(2 if unbias_b else 1):
        wq, qw, qq = rule.momentum, -loss, rule.momentum
        if coasting >= 0:
            qw, qq = 0.0, rule.fade_a if half else coasting
            wq = -now.rate * now.unbias_a * (now.unbias_b if unbias_b else 1.0) * qq
        passage = Passage(1 - loss, wq, qw, qq, 1 - loss, wq)
        for back in share(part, time % BLOCK + 1):
            row = history[time - back, half * PASSAGE :]
            _store(row, then(_load(row), passage))
        for block in share(part, time // BLOCK):
            row = history[len(past.fades) + block, half * PASSAGE :]
            _store(row, then(_load(row), passage))
    if part.number == 0:
        begin_passages(past, time + 1)


@kernel
def count_step(time: Array, fades: Array) -> int:
    """Returns 0 when the period is over."""
    time[0] += 1
    return 1 if time[0] + 1 < len(fades) else 0


@kernel
def record_step(past: Past, coasting: float, unbias_b: bool) -> int:
    extend_history(Part(0, 1), past, coasting, unbias_b)
    return count_step(past.time, past.fades)


@kernel
def catch_up_all(
    part: Part,
    coast: Formula,
    w: Array,
    v: Array,
    a: Array,
    b: Array,
    seen: Array,
    past: Past,
    sums: Array,
) -> None:
    for row in share(part, len(w)):
        gap = _gap(past, seen, row)
        for j in lanes(w.shape[1]):
            key = (row, j)
            w[key], new_v, idle_sum = _caught_up(coast, w, v, a, b, key, gap, past.rule)
            remember(v, key, new_v)
            remember(a, key, past.fades[gap.steps, 0] * recall(a, key))
            remember(b, key, past.fades[gap.steps, 1] * recall(b, key))
            _add(sums, key, idle_sum)
        seen[row, 0] = 0


@kernel
def restart_history(past: Past) -> None:
    past.time[0] = 0
    begin_passages(past, 0)
