"""The statistics of `--show_parameter_stats_period`."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.kernels.optim.step import RATE, STEP, current_step
from paddlish.optim.dense import DenseParameter, row_blocks


def _summary(chunks: Iterable[NDArray[Any]], size: int) -> tuple[float, float, float]:
    """The mean, the largest and the smallest magnitude among `size` numbers. Missing ones are 0."""
    stats = [(m.sum(dtype=np.float64), m.max(), m.min()) for m in map(np.abs, chunks) if m.size]
    sums, largest, smallest = np.array(stats or [(0, 0, 0)]).T
    return float(sums.sum() / size), float(largest.max()), float(smallest.min())


def of_values(chunks: Iterable[NDArray[Any]], size: int) -> dict[str, float]:
    mean, largest, _ = _summary(chunks, size)
    return {"avg_abs_val": mean, "max_val": largest}


def of_gradient(
    store: DenseParameter, g: NDArray[Any], ids: NDArray[Any] | None = None
) -> dict[str, float]:
    """Call it before the update. With `ids`, `g` has just those rows."""
    if ids is not None:
        g, ids = g[ids[:, 0] >= 0], ids[ids >= 0]
    mean, largest, _ = _summary([g], store.values.size)
    stats = {"avg_abs_grad": mean, "max_grad": largest}
    scales = (_adaptive_rates(store, rows, g, ids) for rows in row_blocks(store.values))
    if (first := next(scales)).ndim:  # Otherwise all elements have the same rate.
        mean, largest, smallest = _summary(chain([first], scales), store.values.size)
        stats |= {"max_lr": largest, "min_lr": smallest, "avg_lr": mean}
    return stats


def of_shards(shards: Sequence[tuple[int, dict[str, float]]]) -> dict[str, float]:
    """The statistics of a table, from the size and the statistics of each of its shards."""
    sizes, stats = zip(*shards, strict=True)
    reducers: dict[str, Any] = {"avg": partial(np.average, weights=sizes), "max": max, "min": min}
    return {key: float(reducers[key[:3]]([each[key] for each in stats])) for key in stats[0]}


def _adaptive_rates(
    store: DenseParameter, rows: slice, g: NDArray[Any], ids: NDArray[Any] | None
) -> NDArray[Any]:
    if ids is None:
        chunk = g[rows]
    else:
        chunk = np.zeros_like(store.values[rows])
        inside = (rows.start <= ids) & (ids < rows.stop)
        chunk[ids[inside] - rows.start] = g[inside]
    method, hyper = store.method, store.hyper
    step = current_step(method, hyper, store.clock[RATE], store.clock[STEP])
    clipped = chunk.clip(-hyper.clip, hyper.clip)
    with np.errstate(all="ignore"):  # As in a kernel, `where` may discard a division by zero.
        _, scale, _ = method.update(
            method.optimizer, store.values[rows], clipped, store.moments(rows), step
        )
    return np.asarray(scale)
