"""Reads a `save_dir`'s `metrics.jsonl`, and truncates it to match a checkpoint."""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from paddlish.checkpoint.io import wrap_os_errors
from paddlish.checkpoint.manifest import Position

METRICS, TENSORBOARD = "metrics.jsonl", "tensorboard"

Record = dict[str, Any]
"""One line: the fields of an `Event`, and its time. The evaluators' metrics are under `figures`."""

_EVENT_KINDS = ("batch", "pass", "test")


def read_records(path: Path) -> Iterator[tuple[Record | None, int]]:
    """Each complete line with its length in bytes. A line that is not a record gives None."""
    with (
        wrap_os_errors(f"cannot read {path}"),
        suppress(FileNotFoundError),
        path.open("rb") as file,
    ):
        for line in file:
            if line.endswith(b"\n"):  # The last may be half written.
                yield _decoded(line), len(line)


def _decoded(line: bytes) -> Record | None:
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        record: Record = json.loads(line.decode("utf-8-sig"))
        numbers = [record[key] for key in ("pass_id", "batch", "step", "time")]
        numbers += metrics_in(record).values()
        if record["kind"] in _EVENT_KINDS and all(map(math.isfinite, numbers)):
            return record
    return None


def metrics_in(record: Record) -> dict[str, float]:
    """The cost and the evaluators; for a batch line, over the batches since the one before."""
    prefix = "current_" * (record["kind"] == "batch")
    metrics = {**record[f"{prefix}figures"]}
    if "cost" in metrics:
        metrics["cost#2"] = metrics.pop("cost")
    metrics = {"cost": record[f"{prefix}cost"], **metrics}
    return {name: value for name, value in metrics.items() if value is not None}


def rewind(path: Path, position: Position, latest: float, keep_copy: Callable[[], None]) -> None:
    """Truncate what was logged after `position` or the time `latest`: it will be logged again."""
    size, has_pass_ended = 0, False
    for record, length in read_records(path):
        if record and record["pass_id"] >= position.pass_id:
            has_pass_ended |= record["kind"] == "pass"
            place = record["pass_id"], math.inf if has_pass_ended else record["batch"]
            here = position.pass_id, math.inf if position.batch is None else position.batch
            is_pending = position.test_owed and record["kind"] == "test"
            if place > here or (place == here and is_pending):
                break
        if record and record["time"] > latest:
            break
        size += length
    if path.exists() and path.stat().st_size > size:
        keep_copy()
        with wrap_os_errors(f"cannot write {path}"):
            os.truncate(path, size)
