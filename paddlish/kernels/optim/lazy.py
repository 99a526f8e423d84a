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
    Constants,
    Control,
    Formula,
    Lanes,
    Mutable,
    Out,
    Part,
    Real,
    Shape,
    cast_like,
    inline,
    kernel,
    lanes,
    thread_range,
)
from paddlish.kernels.optim.catch_up import IDENTITY, CaughtUp, MissedSteps, Transition, compose
from paddlish.kernels.optim.dense import NEW_COUNT, OLD_COUNT
from paddlish.kernels.optim.state import (
    MomentArrays,
    load_decayed_moments,
    load_moments,
    load_state,
    prefetch_moments,
    prefetch_row,
    store_moments,
    store_state,
)
from paddlish.kernels.optim.step import RATE, STEP, Hyperparameters, Method, current_step, take_step

PERIOD = 16384
BLOCK = 128
TRANSITION_SIZE = len(Transition._fields)
PREFETCH_DISTANCE = 512
"""How many elements ahead to prefetch: many narrow rows, or a few wide ones."""


class History(NamedTuple):
    time: Control
    """Steps since the history restarted."""
    transitions: Out
    """The two transitions of `MissedSteps`, in a row for each step and then for each block."""
    decay_powers: Array
    """Row n has what n idle steps multiply each moment by."""
    clock: Array
    hyper: Hyperparameters


class Rule(NamedTuple):
    """A `CatchUp`'s formula for the missed steps, and its `self`."""

    missed_steps: Formula
    optimizer: Constants


def history_rows(period: int) -> int:
    return period + 1 + period // BLOCK + 1


@inline
def row_to_prefetch(ids: Array, i: int, width: int) -> int:
    return max(ids[min(i + PREFETCH_DISTANCE // (width + 16) + 1, len(ids) - 1), 0], 0)


@inline
def _load(row: Array) -> Transition:
    return Transition(row[0], row[1], row[2], row[3], row[4], row[5])


@inline
def _store(row: Array, transition: Transition) -> None:
    row[0], row[1], row[2], row[3], row[4], row[5] = transition


@inline
def _missed_steps(history: History, last_seen: Array, row: int) -> MissedSteps:
    """Without `last_seen`, nothing happens to an idle row."""
    if last_seen is None:
        return MissedSteps(0, IDENTITY, IDENTITY, 0.0)
    since = last_seen[row, 0]
    to_block_end, from_block_end = (
        history.transitions[since],
        history.transitions[len(history.decay_powers) + since // BLOCK],
    )
    transition = compose(_load(to_block_end), _load(from_block_end))
    second = compose(_load(to_block_end[TRANSITION_SIZE:]), _load(from_block_end[TRANSITION_SIZE:]))
    return MissedSteps(
        history.time[0] - since, transition, second, history.clock[RATE] * history.hyper.lr_scale
    )


@inline
def _caught_up(
    rule: Rule,
    w: Array,
    v: Array,
    moments: MomentArrays,
    key: Lanes,
    missed: MissedSteps,
    hyper: Hyperparameters,
) -> CaughtUp:
    state = load_state(v, key), load_moments(moments, key)
    return rule.missed_steps(rule.optimizer, w[key], state[0], state[1], missed, hyper)  # type: ignore[no-any-return]


@inline
def _add(sums: Array, key: Lanes, value: Real) -> None:
    if sums is not None:
        sums[key] += cast_like(value, sums[key])


@kernel
def read_rows(
    part: Part,
    rule: Rule,
    out: Out,
    ids: Array,
    w: Array,
    v: Array,
    moments: MomentArrays,
    last_seen: Array,
    history: History,
) -> None:
    """out[i] = row ids[i], caught up. Pass None for state that the rule does not read."""
    for i in thread_range(part, len(ids)):
        ahead = row_to_prefetch(ids, i, w.shape[1])
        prefetch_row(last_seen, ahead)
        prefetch_row(w, ahead)
        prefetch_row(v, ahead)
        prefetch_moments(moments, ahead)
        row = ids[i, 0]
        missed = _missed_steps(history, last_seen, max(row, 0))
        for j in lanes(out.shape[1]):
            out[i, j] = (
                _caught_up(rule, w, v, moments, (row, j), missed, history.hyper)[0]
                if row >= 0
                else 0.0
            )


@kernel
def read_averages(
    part: Part,
    rule: Rule,
    out: Out,
    ids: Array,
    w: Array,
    v: Array,
    moments: MomentArrays,
    last_seen: Array,
    history: History,
    new: Array,
    old: Array,
    counts: Array,
) -> None:
    """out[i] = the model average of row ids[i], including the steps that it missed."""
    batches = counts[NEW_COUNT] + counts[OLD_COUNT]
    for i in thread_range(part, len(ids)):
        row = max(ids[i, 0], 0)
        missed = _missed_steps(history, last_seen, row)
        for j in lanes(out.shape[1]):
            current, _, idle_sum = _caught_up(rule, w, v, moments, (row, j), missed, history.hyper)
            mean = cast_like(
                (old[row, j] + new[row, j] + cast_like(idle_sum, new[row, j])) / batches, current
            )
            out[i, j] = 0.0 if ids[i, 0] < 0 else mean if batches else current


@kernel
def update_rows(
    part: Part,
    method: Method,
    rule: Rule,
    g: Array,
    ids: Array,
    rows: Array,
    w: Out,
    v: Out,
    moments: Mutable[MomentArrays],
    last_seen: Out,
    history: History,
    sums: Out,
) -> None:
    """Step the `rows` that `read_rows` caught up, and write them to the table."""
    hyper = history.hyper
    step = current_step(method, hyper, history.clock[RATE], history.clock[STEP])
    for i in thread_range(part, len(ids)):
        ahead = row_to_prefetch(ids, i, w.shape[1])
        prefetch_row(w, ahead)
        prefetch_row(v, ahead)
        prefetch_moments(moments, ahead)
        prefetch_row(sums, ahead)
        row = ids[i, 0]
        if row < 0:
            continue
        missed = _missed_steps(history, last_seen, row)
        decays = history.decay_powers[missed.steps]
        for j in lanes(w.shape[1]):
            key = (row, j)
            _, old_v, idle_sum = _caught_up(rule, w, v, moments, key, missed, hyper)
            old_moments = load_decayed_moments(moments, key, decays)
            new_w, new_v, new_moments = take_step(
                method, rows[i, j], old_v, old_moments, g[i, j], hyper, step, 0
            )
            w[key] = new_w
            store_state(v, key, new_v)
            store_moments(moments, key, new_moments)
            _add(sums, key, idle_sum + new_w)
        store_state(last_seen, (row, 0), history.time[0] + 1)


@kernel
def begin_transitions(history: Mutable[History], time: int) -> None:
    """Reset the transitions that start at step `time` to the identity."""
    for variant in range(2):
        _store(history.transitions[time, variant * TRANSITION_SIZE :], IDENTITY)
        _store(
            history.transitions[
                len(history.decay_powers) + time // BLOCK, variant * TRANSITION_SIZE :
            ],
            IDENTITY,
        )


@kernel
def extend_history(
    part: Part, history: Mutable[History], method: Method, idle_step: Formula
) -> None:
    """Compose this step onto the open transitions. `idle_step` is a `CatchUp`'s `transitions`."""
    hyper, transitions, time = history.hyper, history.transitions, history.time[0]
    step = current_step(method, hyper, history.clock[RATE], history.clock[STEP])
    variants = idle_step(method.optimizer, step, hyper)
    for variant in range(len(variants)):
        transition = variants[variant]
        for back in thread_range(part, time % BLOCK + 1):
            row = transitions[time - back, variant * TRANSITION_SIZE :]
            _store(row, compose(_load(row), transition))
        for block in thread_range(part, time // BLOCK):
            row = transitions[len(history.decay_powers) + block, variant * TRANSITION_SIZE :]
            _store(row, compose(_load(row), transition))
    if part.number == 0:
        begin_transitions(history, time + 1)


@kernel
def count_step(time: Control, decay_powers: Shape) -> int:
    """Returns 0 when the period is over."""
    time[0] += 1
    return 1 if time[0] + 1 < len(decay_powers) else 0


@kernel
def record_step(history: Mutable[History], method: Method, idle_step: Formula) -> int:
    extend_history(Part(0, 1), history, method, idle_step)
    return count_step(history.time, history.decay_powers)


@kernel
def catch_up_all(
    part: Part,
    rule: Rule,
    w: Out,
    v: Out,
    moments: Mutable[MomentArrays],
    last_seen: Out,
    history: History,
    sums: Out,
) -> None:
    for row in thread_range(part, len(w)):
        missed = _missed_steps(history, last_seen, row)
        decays = history.decay_powers[missed.steps]
        for j in lanes(w.shape[1]):
            key = (row, j)
            w[key], new_v, idle_sum = _caught_up(rule, w, v, moments, key, missed, history.hyper)
            store_state(v, key, new_v)
            store_moments(moments, key, load_decayed_moments(moments, key, decays))
            _add(sums, key, idle_sum)
        last_seen[row, 0] = 0


@kernel
def restart_history(history: Mutable[History]) -> None:
    history.time[0] = 0
    begin_transitions(history, 0)
