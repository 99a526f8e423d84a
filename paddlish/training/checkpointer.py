"""Takes a training run into a checkpoint, and out of one."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field, fields, replace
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
from paddlish.checkpoint.shards import Whole
from paddlish.checkpoint.state_file import STATE, layout, read_state, state_bytes, under, within
from paddlish.config import DESCRIPTION
from paddlish.errors import ConfigError, ModelFileError
from paddlish.runtime.executor import Machine
from paddlish.training.best_model import Metric
from paddlish.training.jobs.context import Job
from paddlish.training.learner import Learner
from paddlish.training.metrics import Scores
from paddlish.training.steps_per_call import is_due

logger = logging.getLogger("paddlish")

_CHANGES_SHOWN = 8
_SHARES = "shares"


@dataclass
class PassScores:
    whole: Scores = field(default_factory=Scores)
    recent: Scores = field(default_factory=Scores)
    """Since the last log line."""
    averaged: Scores = field(default_factory=Scores)
    """Of the averaged model, for `--average_test_period`."""


@dataclass
class Run:
    """Everything that the rest of training depends on."""

    learner: Learner
    position: Position
    best: Best
    scores: PassScores = field(default_factory=PassScores)
    shares: int = 1
    """How many ways the files were divided when this pass began."""


class Checkpoints:
    """Makes `run` from the job's start, and saves it when asked."""

    def __init__(self, job: Job, machine: Machine, metric: Metric) -> None:
        self._job, self._options = job, job.options
        self._model = describe(job.data.network, job.options.seed, job.options.prev_batch_state)
        self._saved_at = time.monotonic()
        self._serial = 0
        start = job.start
        if start.folder and start.manifest:
            self.run = self._continue(start.folder, start.manifest, machine, Best(str(metric)))
        else:
            self.run = self._begin(machine, Best(str(metric)))
        self._saved_step = self._step()

        # Only now that its own model is loaded does the run touch what others left.
        job.team.share(None)
        if not job.team.leads:
            return
        if job.save_dir is None:
            logger.warning("Only --trainer_id=0 saves models, so this run will save none")
            return
        job.save_dir.claim()
        if self.run.position.pass_id < 0:
            job.save_dir.begin_afresh()
            return
        origin = start.manifest.origin if start.manifest else None
        job.save_dir.carry_on(origin)
        job.save_dir.rewind_figures(self.run.position, origin)
        if start.is_resumed:  # The run may have been killed just after a save.
            job.save_dir.tidy(self.run.best.serial)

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
        return period > 0 and self._job.team.decide(time.monotonic() - self._saved_at >= period)

    def save(self) -> None:
        """Write a checkpoint, unless nothing has been trained since the last."""
        team = self._job.team
        if team.leads:
            self._write()
        elif not self.is_saved:
            self._hand_over()
        team.share(None)  # A rank that went on could fail, and cut the save short.

    def _hand_over(self) -> None:
        """Send this rank's rows, in the order in which the leader writes them."""
        job = self._job
        for name in job.model.parameters:
            deque(self.run.learner.saved_values(name), maxlen=0)
        deque(state_bytes(self.run.learner.state(), job.team), maxlen=0)
        self._saved_step = self._step()

    def _write(self) -> None:
        save_dir, run = self._job.save_dir, self.run
        if save_dir is None or (self.is_saved and not self._serial):
            return
        if not self.is_saved:
            folder = self._folder()
            logger.info("Saving parameters to %s", folder)
            state = self._state()
            with save_dir.adding(folder) as (new, origin):
                files = model_folder.write_model(new, self._job.config, run.learner.saved_values)
                if self._description:
                    files[DESCRIPTION] = new.write(DESCRIPTION, [self._description])
                files[STATE] = new.write(STATE, state_bytes(state, self._job.team))
                standing = self._options.seed, run.position, run.best, origin
                new.write(
                    MANIFEST, [Manifest(*standing, self._facts(), layout(state), files).encoded()]
                )
            self._saved_step, self._serial = self._step(), origin.serial
        save_dir.tidy(run.best.serial)
        self._saved_at = time.monotonic()

    @cached_property
    def _description(self) -> bytes:
        from paddlish.config import description  # The first batch need not wait for PyYAML.

        job = self._job
        try:
            return description.describe(job.model, job.data.source.types).encode()
        except ConfigError as error:
            logger.warning(
                "The saved models have no %s, and will load only with their config. %s",
                *(DESCRIPTION, error),
            )
            return b""

    def _facts(self) -> Description:
        has_drawn = self._job.data.source.has_drawn
        return with_seeding(self._model, self._options.data_workers) if has_drawn else self._model

    def _step(self) -> tuple[int, int | None]:
        return self.run.position.pass_id, self.run.position.batch

    def _folder(self) -> str:
        batch, period = self.run.position.batch, self._options.saving_period_by_batches
        if batch is None:
            suffix = ""
        elif is_due(batch, period):
            suffix = f"-{batch // period:03d}"
        else:
            suffix = f"-batch-{batch:06d}"
        return model_folder.pass_folder(self._options.save_dir, self.run.position.pass_id, suffix)

    def _state(self) -> dict[str, Whole]:
        run = self.run
        state = under("learner", run.learner.state())
        if run.position.batch is not None:
            state |= under("carried", run.learner.carried())
            for part in fields(PassScores):
                state |= under(f"scores/{part.name}", getattr(run.scores, part.name).arrays())
            if run.shares > 1:
                state[_SHARES] = np.array([run.shares], np.int64)
        return state

    def _learner(self, position: Position, machine: Machine) -> Learner:
        job = self._job
        counts = {"batches_done": position.batches_done, "samples_done": position.samples_done}
        values, modes = job.starting_values(), job.saved_modes
        return Learner(
            job.model, job.data.network, values, machine, saved_modes=modes, team=job.team, **counts
        )

    def _begin(self, machine: Machine, best: Best) -> Run:
        position = Position()
        if folder := self._job.start.folder:
            if passes := self._options.start_pass:
                position = replace(self._place_in_schedule(folder, passes), pass_id=passes - 1)
            schedule = f"after batch {position.batches_done}" if passes else "at its beginning"
            logger.info(
                "Warm start from the parameters of %s alone: the optimizer starts afresh, "
                "and the schedule %s",
                *(folder, schedule),
            )
        return Run(self._learner(position, machine), position, best)

    def _place_in_schedule(self, folder: str, passes: int) -> Position:
        if manifest := read_manifest(folder):
            return replace(manifest.position, batch=None, test_owed=False)
        logger.info("%s does not say where the schedule stood, so one pass is counted", folder)
        batches = samples = 0
        with self._job.data.reading(passes - 1) as source:
            for run in source:
                batches += len(run)
                samples += int(run.sizes.sum())
        return Position(batches_done=passes * batches, samples_done=passes * samples)

    def _continue(self, folder: str, manifest: Manifest, machine: Machine, no_best: Best) -> Run:
        position = manifest.position
        found = list(changes(manifest.model, with_seeding(self._model, self._options.data_workers)))
        mid_pass = position.batch is not None
        if refused := [change for change in found if not change.is_allowed(mid_pass=mid_pass)]:
            can_wait = all(change.is_allowed(mid_pass=False) for change in refused)
            raise _refusal(folder, position, [change.text for change in refused], can_wait)

        run = Run(self._learner(position, machine), position, manifest.best)
        if self._job.start.has_state:
            self._restore(run, folder, manifest)
            logger.info("Resuming from %s with its training state, after %s", folder, position)
        else:
            logger.info(
                "Carrying on from %s, which no longer has its training state: "
                "the optimizer starts afresh, and the schedule where it stood",
                folder,
            )
        for change in found:
            logger.warning("Changed since that checkpoint: %s", change.text)
        if run.best.metric != no_best.metric:
            logger.warning("The best model is now chosen by %s, from here on", no_best.metric)
            run.best = no_best
        self._serial = manifest.origin.serial
        self._saved_at -= max(0.0, time.time() - manifest.origin.saved_at)
        return run

    def _restore(self, run: Run, folder: str, manifest: Manifest) -> None:
        live = under("learner", run.learner.state())
        stored, wanted = [x for x in manifest.state if x.name.startswith("learner/")], layout(live)
        lost = [
            f"it has {x.name} {x.shape}, which is not needed" for x in stored if x not in wanted
        ]
        lacking = [f"it lacks {x.name} {x.shape}" for x in wanted if x not in stored]
        if lost or lacking:
            raise _refusal(folder, run.position, lacking + lost, can_wait=False)
        others = read_state(folder, manifest.state, live)
        if run.position.batch is None:
            return
        run.learner.start_pass(run.position.pass_id, run.position.batch, within("carried", others))
        measures = run.learner.measures if self._job.team.leads else ()
        for part in fields(PassScores):
            arrays = within(f"scores/{part.name}", others)
            setattr(run.scores, part.name, Scores.from_arrays(arrays, measures))
        run.shares = int(others.get(_SHARES, [1])[0])
        if run.shares != self._job.data.shares:
            logger.info(
                "This pass began with its files divided %d way(s), so to keep its batches, "
                "each rank reads all of them until it ends",
                run.shares,
            )


def _refusal(folder: str, position: Position, reasons: list[str], can_wait: bool) -> ModelFileError:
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
