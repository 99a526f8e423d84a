"""`--job=time`: how long a training step takes, in total and layer by layer."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing

import numpy as np

from paddlish.data.chunks import BatchGroup
from paddlish.engine.program import LayerProfile
from paddlish.runtime.executor import Executor
from paddlish.training.job import Job
from paddlish.training.learner import Learner
from paddlish.training.process_group import ProcessGroup
from paddlish.training.steps_per_call import StepsPerCall

logger = logging.getLogger("paddlish")

_WARM_UP_STEPS = 10
_DEFAULT_STEPS = 100
_TIMED_GROUPS = 10


def run(job: Job) -> None:
    with job.new_executor() as executor:
        _time_steps(job, executor)


def _time_steps(job: Job, executor: Executor) -> None:
    steps = job.options.test_period or _DEFAULT_STEPS
    learner = Learner(
        job.model,
        job.data.network,
        job.starting_values(),
        executor,
        schedule=job.schedule,
        group=job.group,
    )
    first = job.data.first_batch()
    logger.info("Timing %d steps; the first batch has %d samples", steps, first.sizes[0])

    learner.start_pass(0)
    learner.train(_repeated(first, _WARM_UP_STEPS))
    repeated = _repeated(first, steps)
    before = job.group.traffic()
    with closing(job.data.endless()) as fresh:
        _log_steps(learner, fresh if job.options.feed_data else [repeated], steps, job.group)
    if job.group.size > 1:
        traffic = job.group.all_gather(np.subtract(job.group.traffic(), before) / steps)
        logger.info(
            "Each step, a rank sends up to %.0f bytes in %.1f operations", *np.max(traffic, axis=0)
        )
    _log_layers(learner.profile(repeated), steps)


def _log_steps(
    learner: Learner, batch_groups: Iterable[BatchGroup], steps: int, group: ProcessGroup
) -> None:
    """Steps are timed in batch groups, as in training: a call per step would dwarf a short step."""
    length = math.ceil(steps / _TIMED_GROUPS)
    means, total, left = [], 0.0, steps
    for batches in StepsPerCall(length, group).batch_groups(
        batch_groups, lambda done: min(length, steps - done)
    ):
        began = time.perf_counter()
        learner.train(batches)
        milliseconds = 1e3 * (time.perf_counter() - began)
        means.append(milliseconds / len(batches))
        total += milliseconds
        left -= len(batches)
        if left == 0:
            break
    logger.info(
        "Stat=%-30s TID=%-6d total=%-10.6g avg=%-10.4g max=%-10.4g min=%-10.4g count=%-10d",
        *("FwdBwd", threading.get_native_id(), total, total / steps, max(means), min(means), steps),
    )


def _repeated(batch: BatchGroup, times: int) -> BatchGroup:
    order = batch.order[batch.bounds[0] : batch.bounds[1]]
    bounds = len(order) * np.arange(times + 1, dtype=np.int64)
    return BatchGroup(batch.samples, np.tile(order, times), bounds, np.tile(batch.sizes, times))


def _log_layers(layers: Sequence[LayerProfile], steps: int) -> None:
    width = max(len("Layer"), *(len(layer.name) for layer in layers))
    total = sum(layer.seconds for layer in layers) or 1.0
    logger.info("%-*s %10s %7s %5s %12s", width, "Layer", "ms/step", "share", "ops", "memory/KiB")
    for layer in layers:
        logger.info(
            "%-*s %10.4f %6.1f%% %5d %12.1f",
            *(width, layer.name, 1e3 * layer.seconds / steps, 100 * layer.seconds / total),
            *(layer.ops, layer.bytes / 1024),
        )
