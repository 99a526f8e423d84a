"""Paddle's `sparse_update`: a row steps only in batches that use it, with deferred weight decay.

`last_step` holds the step at which each row was last updated, or 0. `decayed_until` holds the step
up to which weight decay has been applied to every row.
"""

from paddlish.jit.language import (
    Array,
    Constants,
    Formula,
    Lanes,
    Mutable,
    Out,
    Part,
    Real,
    inline,
    kernel,
    lanes,
    thread_range,
)
from paddlish.kernels.optim.lazy import row_to_prefetch
from paddlish.kernels.optim.state import (
    MomentArrays,
    load_moments,
    load_state,
    prefetch_moments,
    prefetch_row,
    store_moments,
    store_state,
)
from paddlish.kernels.optim.step import (
    RATE,
    STEP,
    Hyperparameters,
    Method,
    proximal_decay,
    row_step,
    take_step,
)


@inline
def _idle_distance(momentum: float, batches: int) -> float:
    """How far a velocity of 1 moves a row in some idle batches."""
    return batches if momentum == 1 else momentum * (1 - momentum**batches) / (1 - momentum)


@inline
def _pending_step_size(
    last_step: int, decayed_until: Array, hyper: Hyperparameters, clock: Array, always_scaled: bool
) -> float:
    """lr * the steps of decay pending for a row. A row never updated has no adaptive scale yet."""
    batches = clock[STEP] - max(last_step, decayed_until[0]) if last_step or always_scaled else 0
    return batches * clock[RATE] * hyper.lr_scale  # type: ignore[no-any-return]


@inline
def _decayed(
    scale: Formula,
    optimizer: Constants,
    w: Array,
    moments: MomentArrays,
    key: Lanes,
    step_size: float,
    hyper: Hyperparameters,
) -> Real:
    return proximal_decay(w[key], step_size * scale(optimizer, load_moments(moments, key)), hyper)


@kernel
def update_rows(
    part: Part,
    method: Method,
    g: Array,
    ids: Array,
    w: Out,
    v: Out,
    moments: Mutable[MomentArrays],
    last_step: Out,
    decayed_until: Array,
    hyper: Hyperparameters,
    clock: Array,
    sparse_momentum: bool,
) -> None:
    lr = clock[RATE] * hyper.lr_scale
    t = int(clock[STEP])
    for i in thread_range(part, len(ids)):
        ahead = row_to_prefetch(ids, i, w.shape[1])
        prefetch_row(last_step, ahead)
        prefetch_row(v, ahead)
        prefetch_moments(moments, ahead)
        row = ids[i, 0]
        if row < 0:
            continue
        elapsed = t - last_step[row, 0]
        step = row_step(method, lr, clock[STEP], elapsed, last_step[row, 0] == 0)
        distance, velocity_decay = (
            (_idle_distance(hyper.momentum, elapsed - 1), hyper.momentum ** (elapsed - 1))
            if sparse_momentum
            else (0.0, 1.0)
        )
        pending_decay_steps = t - max(last_step[row, 0], decayed_until[0])
        for j in lanes(w.shape[1]):
            key = (row, j)
            velocity = load_state(v, key)
            moved = w[key] + distance * velocity
            w[key], new_v, new_moments = take_step(
                method,
                moved,
                velocity_decay * velocity,
                load_moments(moments, key),
                g[i, j],
                hyper,
                step,
                pending_decay_steps,
            )
            store_state(v, key, new_v)
            store_moments(moments, key, new_moments)
        last_step[row, 0] = t


@kernel
def read_materialized(
    part: Part,
    scale: Formula,
    optimizer: Constants,
    out: Out,
    ids: Array,
    w: Array,
    v: Array,
    moments: MomentArrays,
    last_step: Array,
    decayed_until: Array,
    hyper: Hyperparameters,
    clock: Array,
    sparse_momentum: bool,
) -> None:
    """Rows as they would be with their pending weight decay and momentum steps applied."""
    for i in thread_range(part, len(ids)):
        row = max(ids[i, 0], 0)
        step_size = _pending_step_size(
            last_step[row, 0], decayed_until, hyper, clock, moments.a is None
        )
        distance = (
            _idle_distance(hyper.momentum, int(clock[STEP]) - last_step[row, 0])
            if sparse_momentum
            else 0.0
        )
        for j in lanes(w.shape[1]):
            value = _decayed(
                scale, optimizer, w, moments, (row, j), step_size, hyper
            ) + distance * load_state(v, (row, j))
            out[i, j] = value if ids[i, 0] >= 0 else 0.0


@kernel
def apply_pending_decay(
    part: Part,
    scale: Formula,
    optimizer: Constants,
    w: Out,
    moments: MomentArrays,
    last_step: Array,
    decayed_until: Array,
    hyper: Hyperparameters,
    clock: Array,
) -> None:
    for row in thread_range(part, len(w)):
        step_size = _pending_step_size(
            last_step[row, 0], decayed_until, hyper, clock, moments.a is None
        )
        for j in lanes(w.shape[1] if step_size else 0):
            w[row, j] = _decayed(scale, optimizer, w, moments, (row, j), step_size, hyper)
