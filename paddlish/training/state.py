"""The training state, and how a run builds it from its starting point."""

import logging
from dataclasses import dataclass, field, replace

from paddlish.checkpoint.manifest import Best, Position, read_manifest
from paddlish.runtime.executor import Executor
from paddlish.training.job import Job
from paddlish.training.learner import Learner
from paddlish.training.metrics import Metrics

logger = logging.getLogger("paddlish")


@dataclass
class PassMetrics:
    total: Metrics = field(default_factory=Metrics)
    """Since the start of the pass."""
    recent: Metrics = field(default_factory=Metrics)
    """Since the last log line."""
    averaged: Metrics = field(default_factory=Metrics)
    """Of the averaged model, for `--average_test_period`."""


@dataclass
class TrainingState:
    """Everything that the rest of training depends on."""

    learner: Learner
    position: Position
    best: Best
    metrics: PassMetrics = field(default_factory=PassMetrics)
    file_shards: int = 1
    """How many shards the file list was split into when this pass began."""


def build_state(job: Job, executor: Executor, best: Best) -> TrainingState:
    """The starting parameters and position, with a new optimizer that a checkpoint may restore."""
    position = _starting_position(job)
    learner = Learner(
        job.model,
        job.data.network,
        job.starting_values(),
        executor,
        schedule=job.schedule,
        saved_modes=job.saved_modes,
        batches_done=position.batches_done,
        samples_done=position.samples_done,
        group=job.group,
    )
    return TrainingState(learner, position, best)


def _starting_position(job: Job) -> Position:
    if job.start.manifest:
        return job.start.manifest.position
    position = Position()
    if folder := job.start.folder:
        if passes := job.options.start_pass:
            position = replace(_schedule_position(job, folder, passes), pass_id=passes - 1)
        schedule = f"after batch {position.batches_done}" if passes else "at its beginning"
        logger.info(
            "Warm start from the parameters of %s alone: the optimizer starts afresh, "
            "and the schedule %s",
            *(folder, schedule),
        )
    return position


def _schedule_position(job: Job, folder: str, passes: int) -> Position:
    if manifest := read_manifest(folder):
        return replace(manifest.position, batch=None, test_owed=False)
    logger.info("%s does not say where the schedule stood, so one pass is counted", folder)
    batches, samples = job.data.count(passes - 1)
    return Position(batches_done=passes * batches, samples_done=passes * samples)
