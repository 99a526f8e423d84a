"""Saves the training state to checkpoints, and builds it afresh or restores it from one."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.compatibility import changes, describe, with_seeding
from paddlish.checkpoint.manifest import (
    MANIFEST,
    Best,
    Description,
    Manifest,
    Position,
    read_manifest,
)
from paddlish.checkpoint.shards import GlobalArray
from paddlish.checkpoint.state_file import (
    STATE,
    add_prefix,
    layout,
    read_state,
    state_bytes,
    strip_prefix,
)
from paddlish.config import DESCRIPTION
from paddlish.errors import ConfigError, ModelFileError
from paddlish.runtime.executor import Executor
from paddlish.training.best_model import MonitoredMetric
from paddlish.training.jobs.context import Job
from paddlish.training.learner import Learner
from paddlish.training.metrics import Metrics
from paddlish.training.steps_per_call import is_due

logger = logging.getLogger("paddlish")

_CHANGES_SHOWN = 8
_FILE_SHARDS_KEY = "shares"
_METRICS_KEYS = {"total": "scores/whole", "recent": "scores/recent", "averaged": "scores/averaged"}
"""The saved name of each field of `PassMetrics`. These keys are part of the checkpoint format."""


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


class Checkpointer:
    """Builds `state` from the job's start, and saves it when asked."""

    def __init__(self, job: Job, executor: Executor, metric: MonitoredMetric) -> None:
        self._job, self._options = job, job.options
        self._model = describe(job.data.network, job.options.seed, job.options.prev_batch_state)
        self._saved_at = time.monotonic()
        self._serial = 0
        start = job.start
        if start.folder and start.manifest:
            self.state = self._continue(start.folder, start.manifest, executor, Best(str(metric)))
        else:
            self.state = self._begin(executor, Best(str(metric)))
        self._saved_step = self._step()

        # Only now that its own model is loaded does the run touch what others left.
        job.group.barrier()
        if not job.group.is_root:
            return
        if job.save_dir is None:
            logger.warning("Only --trainer_id=0 saves models, so this run will save none")
            return
        job.save_dir.acquire()
        if self.state.position.pass_id < 0:
            job.save_dir.start_new_run()
            return
        origin = start.manifest.origin if start.manifest else None
        job.save_dir.continue_run(origin)
        job.save_dir.rewind_metrics(self.state.position, origin)
        if start.is_resumed:  # The run may have been killed just after a save.
            job.save_dir.link_and_prune(self.state.best.serial)

    @property
    def is_saved(self) -> bool:
        return self._saved_step == self._step()

    @property
    def serial(self) -> int:
        """Of the checkpoint that holds, or will hold, the model as it is now."""
        save_dir = self._job.save_dir
        return self._serial if self.is_saved or not save_dir else save_dir.next_serial

    @property
    def is_overdue(self) -> bool:
        period = self._options.save_model_secs
        return period > 0 and self._job.group.broadcast(time.monotonic() - self._saved_at >= period)

    def save(self) -> None:
        """Write a checkpoint, unless nothing has been trained since the last."""
        group = self._job.group
        if group.is_root:
            self._write()
        elif not self.is_saved:
            self._send_shards()
        group.barrier()  # A rank that went ahead could fail, and abort the save.

    def _send_shards(self) -> None:
        """Send this rank's shards, in the order in which the root writes them."""
        job = self._job
        for name in job.model.parameters:
            deque(self.state.learner.saved_values(name), maxlen=0)
        deque(state_bytes(self.state.learner.state(), job.group.gather_array), maxlen=0)
        self._saved_step = self._step()

    def _write(self) -> None:
        save_dir, state = self._job.save_dir, self.state
        if save_dir is None or (self.is_saved and not self._serial):
            return
        if not self.is_saved:
            folder = self._folder()
            logger.info("Saving parameters to %s", folder)
            arrays = self._state_arrays()
            with save_dir.new_checkpoint(folder) as (new, origin):
                files = model_folder.write_model(new, self._job.config, state.learner.saved_values)
                if self._model_yaml:
                    files[DESCRIPTION] = new.write(DESCRIPTION, [self._model_yaml])
                files[STATE] = new.write(STATE, state_bytes(arrays, self._job.group.gather_array))
                header = self._options.seed, state.position, state.best, origin
                new.write(
                    MANIFEST,
                    [Manifest(*header, self._model_description(), layout(arrays), files).encoded()],
                )
            self._saved_step, self._serial = self._step(), origin.serial
        save_dir.link_and_prune(state.best.serial)
        self._saved_at = time.monotonic()

    @cached_property
    def _model_yaml(self) -> bytes:
        from paddlish.config import description  # The first batch need not wait for PyYAML.

        job = self._job
        try:
            return description.describe(job.model, job.data.loader.types).encode()
        except ConfigError as error:
            logger.warning(
                "The saved models have no %s, and will load only with their config. %s",
                *(DESCRIPTION, error),
            )
            return b""

    def _model_description(self) -> Description:
        used_rng = self._job.data.loader.uses_global_rng
        return with_seeding(self._model, self._options.data_workers) if used_rng else self._model

    def _step(self) -> tuple[int, int | None]:
        return self.state.position.pass_id, self.state.position.batch

    def _folder(self) -> str:
        batch, period = self.state.position.batch, self._options.saving_period_by_batches
        if batch is None:
            suffix = ""
        elif is_due(batch, period):
            suffix = f"-{batch // period:03d}"
        else:
            suffix = f"-batch-{batch:06d}"
        return model_folder.pass_folder(self._options.save_dir, self.state.position.pass_id, suffix)

    def _state_arrays(self) -> dict[str, GlobalArray]:
        state = self.state
        arrays = add_prefix("learner", state.learner.state())
        if state.position.batch is not None:
            arrays |= add_prefix("carried", state.learner.rnn_state())
            for name, key in _METRICS_KEYS.items():
                arrays |= add_prefix(key, getattr(state.metrics, name).arrays())
            if state.file_shards > 1:
                arrays[_FILE_SHARDS_KEY] = np.array([state.file_shards], np.int64)
        return arrays

    def _learner(self, position: Position, executor: Executor) -> Learner:
        job = self._job
        counts = {"batches_done": position.batches_done, "samples_done": position.samples_done}
        values, modes = job.starting_values(), job.saved_modes
        return Learner(
            job.model,
            job.data.network,
            values,
            executor,
            saved_modes=modes,
            group=job.group,
            **counts,
        )

    def _begin(self, executor: Executor, best: Best) -> TrainingState:
        position = Position()
        if folder := self._job.start.folder:
            if passes := self._options.start_pass:
                position = replace(self._schedule_position(folder, passes), pass_id=passes - 1)
            schedule = f"after batch {position.batches_done}" if passes else "at its beginning"
            logger.info(
                "Warm start from the parameters of %s alone: the optimizer starts afresh, "
                "and the schedule %s",
                *(folder, schedule),
            )
        return TrainingState(self._learner(position, executor), position, best)

    def _schedule_position(self, folder: str, passes: int) -> Position:
        if manifest := read_manifest(folder):
            return replace(manifest.position, batch=None, test_owed=False)
        logger.info("%s does not say where the schedule stood, so one pass is counted", folder)
        batches = samples = 0
        with self._job.data.read_pass(passes - 1) as batch_groups:
            for batch_group in batch_groups:
                batches += len(batch_group)
                samples += int(batch_group.sizes.sum())
        return Position(batches_done=passes * batches, samples_done=passes * samples)

    def _continue(
        self, folder: str, manifest: Manifest, executor: Executor, no_best: Best
    ) -> TrainingState:
        position = manifest.position
        found = list(changes(manifest.model, with_seeding(self._model, self._options.data_workers)))
        mid_pass = position.batch is not None
        if refused := [change for change in found if not change.is_allowed(mid_pass=mid_pass)]:
            can_wait = all(change.is_allowed(mid_pass=False) for change in refused)
            raise _incompatibility_error(
                folder, position, [change.text for change in refused], can_wait
            )

        state = TrainingState(self._learner(position, executor), position, manifest.best)
        if self._job.start.has_state:
            self._restore(state, folder, manifest)
            logger.info("Resuming from %s with its training state, after %s", folder, position)
        else:
            logger.info(
                "Carrying on from %s, which no longer has its training state: "
                "the optimizer starts afresh, and the schedule where it stood",
                folder,
            )
        for change in found:
            logger.warning("Changed since that checkpoint: %s", change.text)
        if state.best.metric != no_best.metric:
            logger.warning("The best model is now chosen by %s, from here on", no_best.metric)
            state.best = no_best
        self._serial = manifest.origin.serial
        self._saved_at -= max(0.0, time.time() - manifest.origin.saved_at)
        return state

    def _restore(self, state: TrainingState, folder: str, manifest: Manifest) -> None:
        live = add_prefix("learner", state.learner.state())
        stored, wanted = [x for x in manifest.state if x.name.startswith("learner/")], layout(live)
        unexpected = [
            f"it has {x.name} {x.shape}, which is not needed" for x in stored if x not in wanted
        ]
        missing = [f"it lacks {x.name} {x.shape}" for x in wanted if x not in stored]
        if unexpected or missing:
            raise _incompatibility_error(
                folder, state.position, missing + unexpected, can_wait=False
            )
        others = read_state(folder, manifest.state, live)
        if state.position.batch is None:
            return
        state.learner.start_pass(
            state.position.pass_id, state.position.batch, strip_prefix("carried", others)
        )
        measures = state.learner.measures if self._job.group.is_root else ()
        for name, key in _METRICS_KEYS.items():
            arrays = strip_prefix(key, others)
            setattr(state.metrics, name, Metrics.from_arrays(arrays, measures))
        state.file_shards = int(others.get(_FILE_SHARDS_KEY, [1])[0])
        if state.file_shards != self._job.data.file_shards:
            logger.info(
                "This pass began with its files divided %d way(s), so to keep its batches, "
                "each rank reads all of them until it ends",
                state.file_shards,
            )


def _incompatibility_error(
    folder: str, position: Position, reasons: list[str], can_wait: bool
) -> ModelFileError:
    if len(reasons) > _CHANGES_SHOWN:
        reasons = [*reasons[:_CHANGES_SHOWN], f"and {len(reasons) - _CHANGES_SHOWN} more"]
    listed = "".join(f"\n  {reason}" for reason in reasons)
    advice = f"start from its parameters alone with --init_model_path={folder}, and no --resume"
    if can_wait:
        advice = f"make it between passes; or {advice}"
    return ModelFileError(
        f"cannot continue from {folder}, saved after {position}, as this run differs:{listed}\n"
        f"Undo the change, or {advice}"
    )
