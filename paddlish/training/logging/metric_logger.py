"""Writes a run's metrics to `metrics.jsonl`, and mirrors them to TensorBoard."""

import json
import logging
import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from paddlish.caching import cached_property
from paddlish.checkpoint.io import wrap_os_errors
from paddlish.checkpoint.metrics_file import METRICS, TENSORBOARD, Record, metrics_in, read_records
from paddlish.training.logging.events import Event

logger = logging.getLogger("paddlish")

_TAGS = {"batch": "batches", "pass": "train", "test": "test"}
_EVENTS_SUFFIX = ".paddlish"
_FLUSH_SECONDS = 5


class MetricLogger:
    """Appends to the files in `folder`. A write that fails is no reason to stop training."""

    def __init__(self, folder: str, *, tensorboard: bool) -> None:
        self._path = Path(folder, METRICS)
        self._stack = ExitStack()
        self._has_failed = False
        self._tensorboard = (
            self._open_tensorboard(Path(folder, TENSORBOARD)) if tensorboard else None
        )
        if self._tensorboard:
            for record, _ in read_records(self._path):
                self._mirror(record)

    def close(self) -> None:
        self._stack.close()

    def batch_at(self, step: int) -> int:
        """The batch number within its pass at `step`, or 0 if no record has that step."""
        earlier = (x for x, _ in read_records(self._path) if x and x["step"] == step)
        return next((int(x["batch"]) for x in earlier), 0)

    def log(self, event: Event) -> None:
        if self._has_failed:  # Another line would be appended to the partly written one.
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

    def _open_tensorboard(self, folder: Path) -> Any:
        """Earlier event files may hold steps that a resumed run repeats, so they are made anew."""
        from tensorboardX import SummaryWriter

        with wrap_os_errors(f"cannot write in {folder}"):
            for stale in folder.glob(f"events.out.tfevents.*{_EVENTS_SUFFIX}"):
                stale.unlink()
            options = {"flush_secs": _FLUSH_SECONDS, "filename_suffix": _EVENTS_SUFFIX}
            # The library would take a relative name with a colon for a cloud service's.
            return self._stack.enter_context(SummaryWriter(str(folder.absolute()), **options))

    def _mirror(self, record: Record | None) -> None:
        if self._tensorboard and record:
            for name, value in metrics_in(record).items():
                tag = f"{name}/{_TAGS[record['kind']]}"
                self._tensorboard.add_scalar(tag, value, record["step"], record["time"])


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
