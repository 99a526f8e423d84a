"""Finds the saved models that a job loads: a checkpoint, a warm start, or those to test."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paddlish.checkpoint import io, model_folder
from paddlish.checkpoint.manifest import Manifest, read_manifest
from paddlish.checkpoint.save_dir import NEWEST_WITH_STATE, scan_checkpoints
from paddlish.checkpoint.start_record import unfinished_warm_start
from paddlish.checkpoint.state_file import STATE
from paddlish.errors import ModelFileError
from paddlish.training.options import JobOptions

logger = logging.getLogger("paddlish")

_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Start:
    """Where a job starts: from scratch, from saved parameters, or from a checkpoint."""

    folder: str | None = None
    """Has the parameters, unless they start as the config says."""
    manifest: Manifest | None = None
    """Set if this run continues the one that saved `folder`, whose files are then verified."""
    is_resumed: bool = False
    """Whether `folder` was found as the newest checkpoint, and not named by a flag."""

    @property
    def has_state(self) -> bool:
        return bool(self.manifest and self.folder and Path(self.folder, STATE).exists())


def find_start(options: JobOptions) -> Start:
    if options.job == "test":
        return Start()
    if options.job == "train":
        attempt = unfinished_warm_start(options.save_dir, options.init_model_path)
        # Until a warm start has saved, the checkpoints beside it are those of the run before.
        can_resume = attempt is None or attempt.has_saved
        if can_resume and _resumes(options) and (start := _newest(options.save_dir)):
            return start
        if attempt and not os.path.isdir(options.init_model_path):
            moved = os.path.join(options.save_dir, attempt.folder)
            logger.info(
                "An unfinished run that began from %s has left that model in %s",
                *(options.init_model_path, moved),
            )
            return Start(moved)
    if options.init_model_path or options.start_pass == 0:
        return Start(options.init_model_path or None)
    folder = model_folder.pass_folder(options.save_dir, options.start_pass - 1)
    model_folder.require_complete(folder)
    manifest = read_manifest(folder)
    if not manifest or manifest.position.batch or manifest.position.next_pass != options.start_pass:
        return Start(folder)  # Paddle saved it, or it has been renamed.
    return _verified(Start(folder, manifest))


def _resumes(options: JobOptions) -> bool:
    if options.resume or not options.run_id:
        return options.resume
    newest = next(reversed(scan_checkpoints(options.save_dir)[0].values()), None)
    return newest is not None and newest.run_id == options.run_id


def _newest(save_dir: str) -> Start | None:
    origins, problems = scan_checkpoints(save_dir)
    if not origins and not problems:
        logger.info("There is no checkpoint in %s to resume from, so the run begins", save_dir)
        return None
    for problem in problems.values():
        logger.warning("Passing over a checkpoint: %s", problem)
    for age, folder in enumerate(reversed(origins)):
        start = Start(folder, read_manifest(folder), is_resumed=True)
        try:
            if start.has_state:
                return _verified(start)
            if age < NEWEST_WITH_STATE:
                raise ModelFileError(f"{Path(folder, STATE)} is missing")
        except ModelFileError as error:
            logger.warning("Passing over a checkpoint: %s", error)
    raise ModelFileError(
        f"no checkpoint in {save_dir} is intact and has its training state, so there is none to "
        "resume from; --start_pass=N carries on from the parameters of pass N - 1"
    )


def find_best(save_dir: str, start: Manifest) -> Start | None:
    """The checkpoint that was the best when `start` was saved, if it is still there and whole."""
    for folder, origin in scan_checkpoints(save_dir)[0].items():
        if origin.serial == start.best.serial and start.origin.descends_from(origin):
            with suppress(ModelFileError):
                best = Start(folder, read_manifest(folder))
                return best if origin == start.origin else _verified(best, with_state=False)
    return None


def _verified(start: Start, *, with_state: bool = True) -> Start:
    if start.folder and start.manifest:
        for name, checksum in start.manifest.files.items():
            if name != STATE or (with_state and start.has_state):
                io.verify(Path(start.folder, name), checksum)
    return start


def models_to_test(options: JobOptions) -> Iterator[tuple[int, str]]:
    """The folders that `--job=test` evaluates, each with the pass number that the log shows."""
    if options.model_list:
        yield from enumerate(_read_list(options.model_list))
    elif options.init_model_path:
        yield 0, options.init_model_path
    else:
        for pass_id in _saved_passes(options):
            folder = model_folder.pass_folder(options.save_dir, pass_id)
            while options.test_wait and not model_folder.is_complete(folder):
                logger.info("Waiting for %s", folder)
                time.sleep(_WAIT_SECONDS)
            model_folder.require_complete(folder)
            yield pass_id, folder


def _saved_passes(options: JobOptions) -> Iterator[int]:
    wanted = range(max(options.test_pass, 0), options.num_passes)
    on_period = wanted[-wanted.start % options.saving_period :: options.saving_period]
    # Training always saves its last pass, so that one stands in when the period picks none.
    return iter(on_period or wanted[-1:])


def _read_list(path: str) -> list[str]:
    try:
        text = Path(path).read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise ModelFileError(f"cannot read the model list {path}: {error.strerror}") from error
    folders = [line.strip() for line in text.splitlines() if line.strip()]
    if not folders:
        raise ModelFileError(f"the model list {path} names no folders")
    return folders
