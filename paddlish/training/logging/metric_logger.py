"""`metrics.jsonl`, a run's figures as it logged them, and its mirror for TensorBoard."""

import json
import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from paddlish.checkpoint.io import explained
from paddlish.checkpoint.manifest import Position
from paddlish.training.logging.events import Event

logger = logging.getLogger("paddlish")

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"

Record = dict[str, Any]

_TAGS = {"batch": "batches", "pass": "train", "test": "test"}
_EVENTS_SUFFIX = ".paddlish"
_FLUSH_SECONDS = 5


def read_records(path: Path) -> Iterator[tuple[Record | None, int]]:
    """Each whole line with its length in bytes. One that is no record, such as a note, is None."""
    with explained(f"cannot read {path}"), suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n"):  # The last may be half written.
                yield _decoded(line), len(line)


def _decoded(line: bytes) -> Record | None:
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        record: Record = json.loads(line.decode("utf-8-sig"))
        numbers = [record[key] for key in ("pass_id", "batch", "step", "time")]
        numbers += figures_in(record).values()
        if record["kind"] in _TAGS and all(map(math.isfinite, numbers)):
            return record
    return None


def figures_in(record: Record) -> dict[str, float]:
    """The cost and the evaluators; for a batch line, over the batches since the one before."""
    prefix = "current_" * (record["kind"] == "batch")
    figures = {**record[f"{prefix}figures"]}
    if "cost" in figures:
        figures["cost#2"] = figures.pop("cost")
    figures = {"cost": record[f"{prefix}cost"], **figures}
    return {name: figure for name, figure in figures.items() if figure is not None}


def rewind(path: Path, position: Position, latest: float, keep_copy: Callable[[], None]) -> None:
    """Cut off what was logged after `position` or the time `latest`: it will be logged again."""
    size, has_pass_ended = 0, False
    for record, length in read_records(path):
        if record and record["pass_id"] >= position.pass_id:
            has_pass_ended |= record["kind"] == "pass"
            place = record["pass_id"], math.inf if has_pass_ended else record["batch"]
            here = position.pass_id, math.inf if position.batch is None else position.batch
            is_owed = position.test_owed and record["kind"] == "test"
            if place > here or (place == here and is_owed):
                break
        if record and record["time"] > latest:
            break
        size += length
    if path.exists() and path.stat().st_size > size:
        keep_copy()
        with explained(f"cannot write {path}"):
            os.truncate(path, size)


class Journal:
    """Appends to the files in `folder`. A write that fails is no reason to stop training."""

    def __init__(self, folder: str, *, tensorboard: bool) -> None:
        self._path = Path(folder, METRICS)
        self._stack = ExitStack()
        self._has_failed = False
        self._board = self._open_board(Path(folder, TENSORBOARD)) if tensorboard else None
        if self._board:
            for record, _ in read_records(self._path):
                self._mirror(record)

    def close(self) -> None:
        self._stack.close()

    def batch_at(self, step: int) -> int:
        """How far its pass was at `step`, or 0 if no line says."""
        earlier = (x for x, _ in read_records(self._path) if x and x["step"] == step)
        return next((int(x["batch"]) for x in earlier), 0)

    def note(self, event: Event) -> None:
        if self._has_failed:  # Another line would join the one that was cut short.
            return
        record = _finite(vars(event) | {"time": time.time()})
        if event.kind != "batch":
            del record["current_cost"], record["current_figures"]
        try:
            self._file.write(json.dumps(record).encode() + b"\n")
        except OSError as error:
            logger.warning("This run cannot keep %s: %s", self._path, error.strerror)
            self._has_failed = True
        self._mirror(record)

    @cached_property
    def _file(self) -> BinaryIO:
        return self._stack.enter_context(self._path.open("ab", buffering=0))

    def _open_board(self, folder: Path) -> Any:
        """Earlier event files may hold steps that a resumed run repeats, so they are made anew."""
        from tensorboardX import SummaryWriter

        with explained(f"cannot write in {folder}"):
            for stale in folder.glob(f"events.out.tfevents.*{_EVENTS_SUFFIX}"):
                stale.unlink()
            options = {"flush_secs": _FLUSH_SECONDS, "filename_suffix": _EVENTS_SUFFIX}
            # The library would take a relative name with a colon for a cloud service's.
            return self._stack.enter_context(SummaryWriter(str(folder.absolute()), **options))

    def _mirror(self, record: Record | None) -> None:
        if self._board and record:
            for name, figure in figures_in(record).items():
                tag = f"{name}/{_TAGS[record['kind']]}"
                self._board.add_scalar(tag, figure, record["step"], record["time"])


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
