"""One run's use of a `save_dir`: it adds checkpoints atomically, and deletes only its own."""

import logging
import math
import os
import shutil
import tempfile
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from paddlish.caching import cached_property
from paddlish.checkpoint.io import SyncedFolder, wrap_os_errors
from paddlish.checkpoint.locking import locked
from paddlish.checkpoint.manifest import Best, Origin, Position, read_manifest
from paddlish.checkpoint.metrics_file import METRICS, TENSORBOARD, rewind
from paddlish.checkpoint.model_folder import pass_folders
from paddlish.checkpoint.start_record import (
    START_RECORD,
    StartRecord,
    entry_name,
    read_start_record,
)
from paddlish.checkpoint.state_file import STATE
from paddlish.errors import ModelFileError
from paddlish.outputs import sync

logger = logging.getLogger("paddlish")

NEWEST_WITH_STATE = 2
"""How many of the newest checkpoints keep their training state."""
_BEST, _LATEST = _LINKS = "best", "latest"
_LOGS = METRICS, TENSORBOARD
_UNFINISHED = ".unfinished-"
"""The prefix of anything that is half written or half deleted."""


@dataclass(frozen=True)
class Retention:
    """Which checkpoints to delete. It depends on their saved times alone, so restarts agree."""

    max_to_keep: int = 0
    """0 keeps them all."""
    every_n_hours: float = 0.0

    def expired(self, run: Mapping[str, Origin], spared: Container[int | None]) -> Iterator[str]:
        """The folders to delete among those of `run`, which has the oldest first."""
        if not self.max_to_keep:
            return
        last_kept = None
        for folder, origin in list(run.items())[: -self.max_to_keep]:
            since = origin.run_began if last_kept is None else last_kept
            if self.every_n_hours and origin.saved_at - since >= 3600 * self.every_n_hours:
                last_kept = origin.saved_at
            elif origin.serial not in spared:
                yield folder


def scan_checkpoints(save_dir: str) -> tuple[dict[str, Origin], dict[str, str]]:
    """The checkpoints by folder, oldest first; and what is wrong with each other pass folder."""
    origins, problems = {}, {}
    for folder in pass_folders(save_dir):
        try:
            if manifest := read_manifest(folder):
                origins[folder] = manifest.origin
            else:
                problems[folder] = f"{folder} has parameters alone, with no training state"
        except ModelFileError as error:
            problems[folder] = str(error)
    return dict(sorted(origins.items(), key=lambda item: item[1].serial)), problems


class SaveDir:
    def __init__(self, path: str, retention: Retention, run_id: str) -> None:
        self._path, self._retention = path, retention
        self._writer = (run_id and f"{run_id}/") + os.urandom(8).hex()
        self._began = time.time()
        self._run: dict[str, Origin] = {}
        """This run's checkpoints by folder, oldest first, from before any restart too."""
        self._with_state: list[str] = []
        self._lock: ExitStack | None = None
        self._unsaved: StartRecord | None = None
        """Set until a warm start from this folder has saved, while it can be rolled back."""
        self._can_link = True
        self.next_serial = 1

    def acquire(self) -> None:
        """Take the lock, and find out now, not after the first pass, whether saving can work."""
        if self._lock:
            return
        self._lock = ExitStack()
        with wrap_os_errors(f"cannot save models in {self._path}"):
            os.makedirs(self._path, exist_ok=True)
            self._lock.enter_context(locked(self._path))
            for leftover in Path(self._path).glob(f"{_UNFINISHED}*"):
                _remove(leftover)
            tempfile.TemporaryFile(dir=self._path).close()
            self._recover()

    def close(self) -> None:
        if self._lock:
            with self._lock, _best_effort(f"put back the earlier run in {self._path}"):
                if self._unsaved:
                    self._recover()

    def start_new_run(self, folder: str | None, init_model_path: str) -> None:
        """Move earlier checkpoints and metrics aside, for a run that starts at pass 0.

        If it starts from one of them, which is `folder`, they stay until its first checkpoint.
        """
        if folder and (name := entry_name(self._path, init_model_path)):
            place = os.path.relpath(os.path.realpath(folder), os.path.realpath(self._path))
            if os.path.join(self._path, place) in self._models():
                place = os.path.join(self._aside.name, place)
            self._unsaved = StartRecord(name, place, self._writer, self._aside.name)
            self._write_record(self._unsaved)
        else:
            self._write_record(None)
            self._move_aside(self._models())
        logs = [os.path.join(self._path, name) for name in _LOGS]
        self._move_aside(list(filter(os.path.lexists, logs)))

    def continue_run(self, start: Origin | None) -> None:
        """Adopt `start` and its ancestors as this run's checkpoints. Others stay as they are."""
        if (record := read_start_record(self._path)) and not record.has_saved:
            self._write_record(None)  # The user has given that warm start up.
        origins, _ = scan_checkpoints(self._path)
        self.next_serial = 1 + max((origin.serial for origin in origins.values()), default=0)
        if start:
            self._run = {folder: x for folder, x in origins.items() if start.descends_from(x)}
            self._with_state = list(self._run)
            self._began = start.run_began

    def finish(self) -> None:
        """The run has reached its end, so there will be no other attempt at it."""
        if not self._unsaved:
            with _best_effort(f"delete {Path(self._path, START_RECORD)}"):
                Path(self._path, START_RECORD).unlink()

    def rewind_metrics(self, position: Position, start: Origin | None) -> None:
        """Keep just the metrics that led to `start`. Those of any other model are copied aside."""
        path = Path(self._path, METRICS)
        if start and self._run.keys() >= set(pass_folders(self._path)):
            rewind(path, position, math.inf, lambda: None)
        else:
            keep_copy = partial(self._move_aside, [str(path)], copy=True)
            rewind(path, position, start.saved_at if start else math.inf, keep_copy)

    @contextmanager
    def new_checkpoint(self, folder: str) -> Iterator[tuple[SyncedFolder, Origin]]:
        """Yield a hidden folder, which is renamed to `folder` once it is complete and synced."""
        ancestors = {x.writer: x.serial for x in self._run.values() if x.writer != self._writer}
        origin = Origin(self._writer, self.next_serial, ancestors, self._began, time.time())
        with wrap_os_errors(f"cannot save {folder}"), self._temp_path() as temp_path:
            with SyncedFolder(temp_path) as new:
                yield new, origin
            if self._unsaved:
                self._move_aside(self._models())
            elif os.path.lexists(folder):
                self._move_aside([folder])
                self._run.pop(folder, None)
            temp_path.rename(folder)
            sync(Path(self._path))
            if self._unsaved:
                self._write_record(replace(self._unsaved, has_saved=True))
                self._unsaved = None
        self.next_serial += 1
        self._run[folder] = origin
        self._with_state = [*(x for x in self._with_state if x != folder), folder]

    def link_and_prune(self, best: Best) -> None:
        """Point the links at the newest and the `best` checkpoint, and delete what has expired."""
        folders = {origin.serial: folder for folder, origin in self._run.items()}
        self._link(_LATEST, next(reversed(self._run), None))
        self._link(_BEST, folders.get(best.serial) if best.serial else None)
        for folder in list(self._retention.expired(self._run, [best.serial, *best.former])):
            logger.info("Deleting %s", folder)
            del self._run[folder]
            with _best_effort(f"delete {folder}"), self._temp_path() as trash:
                os.rename(folder, trash)
        for folder in self._with_state[:-NEWEST_WITH_STATE]:
            with _best_effort(f"delete the training state of {folder}"):
                Path(folder, STATE).unlink()
        del self._with_state[:-NEWEST_WITH_STATE]

    def _write_record(self, record: StartRecord | None) -> None:
        path = Path(self._path, START_RECORD)
        with wrap_os_errors(f"cannot write {path}"):
            if record is None:
                path.unlink(missing_ok=True)
                return
            with self._temp_path() as temp_path:
                temp_path.write_bytes(record.encoded())
                sync(temp_path)
                temp_path.replace(path)
            sync(Path(self._path))

    def _recover(self) -> None:
        """Roll back a recorded start that has no checkpoint. It is safe to interrupt and repeat."""
        record = read_start_record(self._path)
        if record is None or record.has_saved or not record.aside:
            return
        if any(x.writer == record.writer for x in scan_checkpoints(self._path)[0].values()):
            self._write_record(replace(record, has_saved=True))
            return
        aside = Path(self._path, record.aside)
        for path in list(aside.glob("*")):
            home = Path(self._path, path.name)
            if path.name in _LOGS:
                _remove(home)
            if not os.path.lexists(home):
                path.rename(home)
        with suppress(OSError):  # The run may have moved nothing.
            aside.rmdir()
            logger.info("The warm start saved no model, so the files of %s are moved back", aside)
        self._write_record(replace(record, aside=""))

    def _models(self) -> list[str]:
        """The links and the pass folders, of whichever run."""
        links = [os.path.join(self._path, name) for name in _LINKS]
        return [*filter(os.path.lexists, links), *pass_folders(self._path)]

    def _link(self, name: str, folder: str | None) -> None:
        link = Path(self._path, name)
        if not self._can_link:
            return
        try:
            if folder is None:
                if link.is_symlink():
                    link.unlink()
                return
            with self._temp_path() as temp_path:
                temp_path.symlink_to(Path(folder).name)
                if link.exists() and not link.is_symlink():
                    self._move_aside([str(link)])
                temp_path.replace(link)
        except OSError as error:
            logger.warning("This run cannot keep the link %s: %s", link, error.strerror)
            self._can_link = False

    def _move_aside(self, paths: Sequence[str], *, copy: bool = False) -> None:
        if not paths:
            return
        names = [Path(path).name for path in paths if not os.path.islink(path)] or _LINKS
        shown = names[0] if len(names) == 1 else f"{names[0]} ... {names[-1]}"
        with wrap_os_errors(f"cannot move the earlier {shown} out of the way in {self._path}"):
            self._aside.mkdir(exist_ok=True)
            for path in paths:
                (shutil.copyfile if copy else os.rename)(path, self._aside / Path(path).name)
        logger.info("Moved the earlier %s to %s", shown, self._aside)

    @cached_property
    def _aside(self) -> Path:
        """This run's folder for what is in its way. It is made when it is first needed."""
        places = (Path(self._path, f"earlier-{number:03d}") for number in count(1))
        return next(place for place in places if not os.path.lexists(place))

    @contextmanager
    def _temp_path(self) -> Iterator[Path]:
        """An unused path. Whatever is there at the end is removed."""
        path = Path(self._path, _UNFINISHED + os.urandom(4).hex())
        try:
            yield path
        finally:
            _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):  # It is gone already, or else the next run tries again.
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _best_effort(what: str) -> Iterator[None]:
    """Housekeeping that fails is no reason to stop training."""
    try:
        yield
    except FileNotFoundError:
        pass
    except OSError as error:
        logger.warning("Could not %s: %s", what, error.strerror)
    except ModelFileError as error:
        logger.warning("Could not %s: %s", what, error)
