"""Logs to stderr in glog's format, with progress shown as dots or as a bar."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, TextIO

from paddlish.training.logging.progress import Advance, Progress, Total, mean_cost

if TYPE_CHECKING:
    from paddlish.training.logging.events import Event
    from paddlish.training.metrics import Metrics

_NOTICE_SECONDS = 60


class Console(Progress):
    """Log lines, with no progress display."""

    events: TextIO | None = None
    """Where to print each line of metrics as JSON."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._is_stopping = False

    def on_event(self, event: Event) -> None:
        if self.events:
            print(event.as_json(), file=self.events, flush=True)

    def on_stop(self) -> None:
        self._is_stopping = True

    def write_line(self, line: str) -> None:
        self._write(line + "\n")

    def _write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            if not self._is_stopping:  # Ctrl-C also ends a `| tee`, and the save must still run.
                raise


class Dots(Console):
    """A dot for every `dot_period` training batches, except one that has a log line.

    In a long pass, a line each minute gives the time left.
    """

    def __init__(self, stream: TextIO, dot_period: int, log_period: int) -> None:
        super().__init__(stream)
        self._dot_period = dot_period
        self._log_period = log_period
        self._after_dots = False

    def write_line(self, line: str) -> None:
        self._end_dots()
        super().write_line(line)

    @contextmanager
    def track_pass(
        self, label: str, total: Total, *, training: bool, before: Metrics | None = None
    ) -> Iterator[Advance]:
        shown, first = (before.batches, before.size) if before else (0, 0)
        began = noticed = time.monotonic()

        def advance(metrics: Metrics) -> None:
            nonlocal shown, noticed
            last = metrics.batches - (metrics.batches % self._log_period == 0)
            dots = last // self._dot_period - shown // self._dot_period
            shown = metrics.batches
            if training and dots:
                self._write("." * dots)
                self._after_dots = True
            if (now := time.monotonic()) - noticed >= _NOTICE_SECONDS:
                noticed, done = now, metrics.size
                if (size := total()) and first < done < size:
                    left = timedelta(seconds=round((now - began) * (size - done) / (done - first)))
                    logging.getLogger("paddlish").info(
                        "%s has done %d of %d samples, with about %s left", label, done, size, left
                    )

        try:
            yield advance
        finally:
            self._end_dots()

    def _end_dots(self) -> None:
        if self._after_dots:
            self._after_dots = False
            self._write("\n")


class Bar(Console):
    """A tqdm bar, with the rate, the cost and, once the data's size is known, the time left."""

    def __init__(self, stream: TextIO) -> None:
        from tqdm import tqdm  # Slow to import, and only a terminal needs it.

        super().__init__(stream)
        self._tqdm = tqdm

    def write_line(self, line: str) -> None:
        self._tqdm.write(line, file=self._stream)
        self._stream.flush()

    @contextmanager
    def track_pass(
        self, label: str, total: Total, *, training: bool, before: Metrics | None = None
    ) -> Iterator[Advance]:
        with self._tqdm(
            desc=label,
            total=total(),
            initial=before.size if before else 0,
            file=self._stream,
            unit=" samples",
            unit_scale=True,
            dynamic_ncols=True,
            leave=False,
        ) as bar:

            def advance(metrics: Metrics) -> None:
                bar.total = total()
                bar.set_postfix_str(f"cost={mean_cost(metrics):.4g}", refresh=False)
                bar.update(metrics.size - bar.n)

            yield advance


class _GlogHandler(logging.Handler):
    """Unlike the standard handlers, raises when a write fails, so a closed pipe is noticed."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        when = datetime.fromtimestamp(record.created)
        source = f"{record.filename}:{record.lineno}"
        prefix = f"{record.levelname[0]}{when:%Y%m%d %H:%M:%S.%f} {record.process} {source}]"
        self._console.write_line(f"{prefix} {self.format(record)}")


@contextmanager
def open_console(
    dot_period: int, log_period: int, *, quiet: bool = False, events: TextIO | None = None
) -> Iterator[Console]:
    """Send paddlish's log to stderr within the context; if `quiet`, only its warnings."""
    if dot_period == 0:
        console = Console(sys.stderr)
    elif sys.stderr.isatty():
        console = Bar(sys.stderr)
    else:
        console = Dots(sys.stderr, dot_period, log_period)
    console.events = events

    logger, handler = logging.getLogger("paddlish"), _GlogHandler(console)
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.propagate = False  # A provider's `logging.basicConfig()` would double every line.
    try:
        yield console
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
