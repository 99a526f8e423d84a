"""Saves the training state to checkpoints, and restores it from one.

The names of the arrays in `state.bin` are part of the checkpoint format:

learner/clock                    the last learning rate, and the optimizer's step
learner/parameter/NAME/MODE/...  moments, row clocks, and raw values if the saved ones are averaged
                                 or caught up
learner/average/...              the sums and counts of a `ModelAverage`
carried/...                      within a pass: the RNN state of `--prev_batch_state`
scores/...                       within a pass: the costs and metrics so far
shares                           within a pass: the number of shards of a cluster's file list
"""

import logging
import time
from collections import deque
from functools import cached_property

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.compatibility import (
    Change,
    changes,
    describe,
    saved_description,
    with_seeding,
)
from paddlish.checkpoint.manifest import MANIFEST, Description, Manifest, Position
from paddlish.checkpoint.shards import GlobalArray
from paddlish.checkpoint.state_file import (
    STATE,
    add_prefix,
    layout,
    read_state,
    sparse_arrays,
    state_bytes,
    strip_prefix,
)
from paddlish.config import DESCRIPTION
from paddlish.errors import ConfigError, ModelFileError
from paddlish.training.job import Job
from paddlish.training.metrics import Metrics
from paddlish.training.state import TrainingState
from paddlish.training.steps_per_call import is_due

logger = logging.getLogger("paddlish")

_CHANGES_SHOWN = 8
_FILE_SHARDS_KEY = "shares"
_METRICS_KEYS = {"total": "scores/whole", "recent": "scores/recent", "averaged": "scores/averaged"}
"""The saved name of each field of `PassMetrics`. These keys are part of the checkpoint format."""


class Checkpointer:
    def __init__(self, job: Job) -> None:
        """Refuses a job that differs too much from the checkpoint that it continues."""
        self._job, self._options = job, job.options
        self._model = describe(
            job.data.network,
            job.schedule,
            job.options.seed,
            job.options.prev_batch_state,
            job.options.precision,
        )
        self._changes = self._allowed_changes()
        self._saved_at = time.monotonic()
        self._saved_position = Position()
        self._serial = 0

    # Restoring

    def _allowed_changes(self) -> list[Change]:
        folder, manifest = self._job.start.folder, self._job.start.manifest
        if not (folder and manifest):
            return []
        current = with_seeding(self._model, self._options.data_workers)
        found = list(changes(saved_description(folder, manifest, current), current))
        mid_pass = manifest.position.batch is not None
        if refused := [change for change in found if not change.is_allowed(mid_pass=mid_pass)]:
            can_wait = all(change.is_allowed(mid_pass=False) for change in refused)
            raise _incompatibility_error(
                folder, manifest.position, [change.text for change in refused], can_wait
            )
        return found

    def restore(self, state: TrainingState) -> None:
        """Fill `state` from the checkpoint that the job continues, if any. It counts as saved."""
        self._saved_position = state.position
        folder, manifest = self._job.start.folder, self._job.start.manifest
        if not (folder and manifest):
            return
        if self._job.start.has_state:
            self._restore_arrays(state, folder, manifest)
            logger.info(
                "Resuming from %s with its training state, after %s", folder, state.position
            )
        else:
            logger.info(
                "Carrying on from %s, which no longer has its training state: "
                "the optimizer starts afresh, and the schedule where it stood",
                folder,
            )
        for change in self._changes:
            logger.warning("Changed since that checkpoint: %s", change.text)
        self._serial = manifest.origin.serial
        self._saved_at = time.monotonic() - max(0.0, time.time() - manifest.origin.saved_at)

    def _restore_arrays(self, state: TrainingState, folder: str, manifest: Manifest) -> None:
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
        others = read_state(folder, manifest.state, live, manifest.sparse)
        if state.position.batch is None:
            return
        measures = state.learner.measures if self._job.group.is_root else ()
        for name, key in _METRICS_KEYS.items():
            arrays = strip_prefix(key, others)
            setattr(state.metrics, name, Metrics.from_arrays(arrays, measures))
        done = state.position.batch, state.metrics.total.size
        state.learner.start_pass(state.position.pass_id, *done, strip_prefix("carried", others))
        state.file_shards = int(others.get(_FILE_SHARDS_KEY, [1])[0])
        if state.file_shards != self._job.data.file_shards:
            logger.info(
                "This pass began with its files divided %d way(s), so to keep its batches, "
                "each rank reads all of them until it ends",
                state.file_shards,
            )

    # Saving

    def take_save_dir(self, state: TrainingState) -> None:
        """Deal with what other runs left there. Call it once this run's own model is loaded."""
        job, start = self._job, self._job.start
        job.group.barrier()
        if not job.group.is_root:
            return
        if job.save_dir is None:
            logger.warning("Only --trainer_id=0 saves models, so this run will save none")
            return
        job.save_dir.acquire()
        if state.position.pass_id < 0:
            job.save_dir.start_new_run(start.folder, self._options.init_model_path)
            return
        origin = start.manifest.origin if start.manifest else None
        job.save_dir.continue_run(origin)
        job.save_dir.rewind_metrics(state.position, origin)
        if start.is_resumed:  # The run may have been killed just after a save.
            job.save_dir.link_and_prune(state.best)

    def serial_of(self, state: TrainingState) -> int:
        """Of the checkpoint that holds, or will hold, the model as it is now."""
        save_dir = self._job.save_dir
        return self._serial if self._is_saved(state) or not save_dir else save_dir.next_serial

    @property
    def is_overdue(self) -> bool:
        period = self._options.save_model_secs
        return period > 0 and self._job.group.broadcast(time.monotonic() - self._saved_at >= period)

    def save(self, state: TrainingState) -> None:
        """Write a checkpoint, unless nothing has been trained since the last."""
        group = self._job.group
        if group.is_root:
            self._write(state)
        elif not self._is_saved(state):
            self._send_shards(state)
        group.barrier()  # A rank that went ahead could fail, and abort the save.

    def _send_shards(self, state: TrainingState) -> None:
        """Send this rank's shards, in the order in which the root writes them."""
        job = self._job
        for name in job.model.parameters:
            deque(state.learner.saved_values(name), maxlen=0)
        deque(state_bytes(state.learner.state(), job.group.gather_array), maxlen=0)
        self._saved_position = state.position

    def _write(self, state: TrainingState) -> None:
        save_dir = self._job.save_dir
        if save_dir is None or (self._is_saved(state) and not self._serial):
            return
        if not self._is_saved(state):
            folder = self._folder(state.position)
            logger.info("Saving parameters to %s", folder)
            arrays, config = self._state_arrays(state), self._job.config
            sparse = model_folder.sparse_parameters(config) + sparse_arrays(arrays)
            with save_dir.new_checkpoint(folder) as (new, origin):
                files = model_folder.write_model(new, config, state.learner.saved_values)
                if self._model_yaml:
                    files[DESCRIPTION] = new.write(DESCRIPTION, [self._model_yaml])
                gather = self._job.group.gather_array
                files[STATE] = new.write(STATE, state_bytes(arrays, gather, sparse))
                header = self._options.seed, state.position, state.best, origin
                contents = self._model_description(), layout(arrays), files
                manifest = Manifest(*header, *contents, config.overrides.applied, sparse)
                new.write(MANIFEST, [manifest.encoded()])
            self._saved_position, self._serial = state.position, origin.serial
        save_dir.link_and_prune(state.best)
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

    def _is_saved(self, state: TrainingState) -> bool:
        saved, now = self._saved_position, state.position
        return (saved.pass_id, saved.batch) == (now.pass_id, now.batch)

    def _folder(self, position: Position) -> str:
        batch, period = position.batch, self._options.saving_period_by_batches
        if batch is None:
            suffix = ""
        elif is_due(batch, period):
            suffix = f"-{batch // period:03d}"
        else:
            suffix = f"-batch-{batch:06d}"
        return model_folder.pass_folder(self._options.save_dir, position.pass_id, suffix)

    def _state_arrays(self, state: TrainingState) -> dict[str, GlobalArray]:
        arrays = add_prefix("learner", state.learner.state())
        if state.position.batch is not None:
            arrays |= add_prefix("carried", state.learner.rnn_state())
            for name, key in _METRICS_KEYS.items():
                arrays |= add_prefix(key, getattr(state.metrics, name).arrays())
            if state.file_shards > 1:
                arrays[_FILE_SHARDS_KEY] = np.array([state.file_shards], np.int64)
        return arrays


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
