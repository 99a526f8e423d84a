"""Lazy updates with dense results: a table's idle rows catch up in closed form when next read.

The transition from a row's `last_seen` step is the same for every row seen then, so one small
`History` serves them all. Steps are grouped in blocks. Row `s` of its transitions leads from step
`s` to the end of its block, and a row for each block leads from there to the current step. So a
step updates a few hundred numbers, and a lookup composes two transitions. Every PERIOD steps all
rows catch up and the history restarts. Reading a row changes nothing, so a test or a save cannot
alter the run.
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
PREFETCH_DISTANCE = 512
"""How many elements ahead to prefetch: many narrow rows, or a few wide ones."""


class Past(NamedTuple):
    time: Array
    """Steps since the history restarted."""
    transitions: Array
    """The two transitions of `MissedSteps`, in a row for each step and then for each block."""
    fades: Array
    """beta1**n and beta2**n, by the number n of idle steps."""
    clock: Array
    hyper: Rule


def history_rows(period: int) -> int:
    return period + 1 + period // BLOCK + 1


@inline
def row_ahead(ids: Array, i: int, width: int) -> int:
    return max(ids[min(i + PREFETCH_DISTANCE // (width + 16) + 1, len(ids) - 1), 0], 0)


@inline
def prefetch_row(table: Array, row: int) -> None:
    if table is not None:
        prefetch(table[row])


@inline
def _load(row: Array) -> Passage:
    return Passage(row[0], row[1], row[2], row[3], row[4], row[5])


@inline
def _store(row: Array, transition: Passage) -> None:
    row[0], row[1], row[2], row[3], row[4], row[5] = transition


@inline
def _missed_steps(history: Past, last_seen: Array, row: int) -> Gap:
    """Without `last_seen`, nothing happens to an idle row."""
    if last_seen is None:
        return Gap(0, REST, REST, 0.0)
    since = last_seen[row, 0]
    to_block_end, from_block_end = (
        history.transitions[since],
        history.transitions[len(history.fades) + since // BLOCK],
    )
    transition = then(_load(to_block_end), _load(from_block_end))
    undecayed = then(_load(to_block_end[PASSAGE:]), _load(from_block_end[PASSAGE:]))
    return Gap(
        history.time[0] - since, transition, undecayed, history.clock[RATE] * history.hyper.lr_scale
    )


@inline
def _caught_up(
    catch_up: Formula,
    w: Array,
    v: Array,
    moment1: Array,
    moment2: Array,
    key: Lanes,
    missed: Gap,
    hyper: Rule,
) -> tuple[Real, Real, Real]:
    return catch_up(
        w[key], recall(v, key), recall(moment1, key), recall(moment2, key), missed, hyper
    )  # type: ignore[no-any-return]


@inline
def _add(sums: Array, key: Lanes, value: Real) -> None:
    if sums is not None:
        sums[key] += convert(value, sums[key])


@kernel
def read_rows(
    part: Part,
    catch_up: Formula,
    out: Array,
    ids: Array,
    w: Array,
    v: Array,
    moment1: Array,
    moment2: Array,
    last_seen: Array,
    history: Past,
) -> None:
    """out[i] = row ids[i], caught up. Pass None for state that `catch_up` does not read."""
    for i in share(part, len(ids)):
        ahead = row_ahead(ids, i, w.shape[1])
        prefetch_row(last_seen, ahead)
        prefetch_row(w, ahead)
        prefetch_row(v, ahead)
        prefetch_row(moment1, ahead)
        prefetch_row(moment2, ahead)
        row = ids[i, 0]
        missed = _missed_steps(history, last_seen, max(row, 0))
        for j in lanes(out.shape[1]):
            out[i, j] = (
                _caught_up(catch_up, w, v, moment1, moment2, (row, j), missed, history.hyper)[0]
                if row >= 0
                else 0.0
            )


@kernel
def read_averages(
    part: Part,
    catch_up: Formula,
    out: Array,
    ids: Array,
    w: Array,
    v: Array,
    moment1: Array,
    moment2: Array,
    last_seen: Array,
    history: Past,
    new: Array,
    old: Array,
    counts: Array,
) -> None:
    """out[i] = the model average of row ids[i], including the steps that it missed."""
    batches = counts[NEW] + counts[OLD]
    for i in share(part, len(ids)):
        row = max(ids[i, 0], 0)
        missed = _missed_steps(history, last_seen, row)
        for j in lanes(out.shape[1]):
            current, _, idle_sum = _caught_up(
                catch_up, w, v, moment1, moment2, (row, j), missed, history.hyper
            )
            mean = convert(
                (old[row, j] + new[row, j] + convert(idle_sum, new[row, j])) / batches, current
            )
            out[i, j] = 0.0 if ids[i, 0] < 0 else mean if batches else current


@kernel
def update_rows(
    part: Part,
    method: Formula,
    catch_up: Formula,
    g: Array,
    ids: Array,
    rows: Array,
    w: Array,
    v: Array,
    moment1: Array,
    moment2: Array,
    last_seen: Array,
    history: Past,
    sums: Array,
) -> None:
    """Step the `rows` that `read_rows` caught up, and write them to the table."""
    hyper = history.hyper
    constants = at_step(hyper, history.clock[RATE], history.clock[STEP])
    for i in share(part, len(ids)):
        ahead = row_ahead(ids, i, w.shape[1])
        prefetch_row(w, ahead)
        prefetch_row(v, ahead)
        prefetch_row(moment1, ahead)
        prefetch_row(moment2, ahead)
        prefetch_row(sums, ahead)
        row = ids[i, 0]
        if row < 0:
            continue
        missed = _missed_steps(history, last_seen, row)
        decay1, decay2 = history.fades[missed.steps, 0], history.fades[missed.steps, 1]
        for j in lanes(w.shape[1]):
            key = (row, j)
            _, old_v, idle_sum = _caught_up(catch_up, w, v, moment1, moment2, key, missed, hyper)
            old_moment1, old_moment2 = decay1 * recall(moment1, key), decay2 * recall(moment2, key)
            new_w, new_v, new_moment1, new_moment2 = step(
                method, rows[i, j], old_v, old_moment1, old_moment2, g[i, j], hyper, constants, 0
            )
            w[key] = new_w
            remember(v, key, new_v)
            remember(moment1, key, new_moment1)
            remember(moment2, key, new_moment2)
            _add(sums, key, idle_sum + new_w)
        remember(last_seen, (row, 0), history.time[0] + 1)


@kernel
def begin_passages(history: Past, time: int) -> None:
    """Reset the transitions that start at step `time` to the identity."""
    for variant in range(2):
        _store(history.transitions[time, variant * PASSAGE :], REST)
        _store(history.transitions[len(history.fades) + time // BLOCK, variant * PASSAGE :], REST)


@kernel
def extend_history(part: Part, history: Past, idle_ratio: float, is_adam: bool) -> None:
    """Compose this step onto the open transitions.

    `idle_ratio` is the ratio of each idle step to the one before; negative but for Adam and Adamax.
    """
    hyper, transitions, time = history.hyper, history.transitions, history.time[0]
    constants = at_step(hyper, history.clock[RATE], history.clock[STEP])
    decay = min(constants.lr * hyper.l2, 1.0)
    for variant in range(2 if is_adam else 1):
        wq, qw, qq = hyper.momentum, -decay, hyper.momentum
        if idle_ratio >= 0:
            qw, qq = 0.0, hyper.beta1 if variant else idle_ratio
            wq = (
                -constants.lr
                * constants.bias_correction1
                * (constants.bias_correction2 if is_adam else 1.0)
                * qq
            )
        transition = Passage(1 - decay, wq, qw, qq, 1 - decay, wq)
        for back in share(part, time % BLOCK + 1):
            row = transitions[time - back, variant * PASSAGE :]
            _store(row, then(_load(row), transition))
        for block in share(part, time // BLOCK):
            row = transitions[len(history.fades) + block, variant * PASSAGE :]
            _store(row, then(_load(row), transition))
    if part.number == 0:
        begin_passages(history, time + 1)


@kernel
def count_step(time: Array, fades: Array) -> int:
    """Returns 0 when the period is over."""
    time[0] += 1
    return 1 if time[0] + 1 < len(fades) else 0


@kernel
def record_step(history: Past, idle_ratio: float, is_adam: bool) -> int:
    extend_history(Part(0, 1), history, idle_ratio, is_adam)
    return count_step(history.time, history.fades)


@kernel
def catch_up_all(
    part: Part,
    catch_up: Formula,
    w: Array,
    v: Array,
    moment1: Array,
    moment2: Array,
    last_seen: Array,
    history: Past,
    sums: Array,
) -> None:
    for row in share(part, len(w)):
        missed = _missed_steps(history, last_seen, row)
        for j in lanes(w.shape[1]):
            key = (row, j)
            w[key], new_v, idle_sum = _caught_up(
                catch_up, w, v, moment1, moment2, key, missed, history.hyper
            )
            remember(v, key, new_v)
            remember(moment1, key, history.fades[missed.steps, 0] * recall(moment1, key))
            remember(moment2, key, history.fades[missed.steps, 1] * recall(moment2, key))
            _add(sums, key, idle_sum)
        last_seen[row, 0] = 0


@kernel
def restart_history(history: Past) -> None:
    history.time[0] = 0
    begin_passages(history, 0)
