"""Trains one trial, on data that is read once for all of them."""

import logging
import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.config.given_data import GivenData
from paddlish.config.loading import Config, isolated_config
from paddlish.data.cache import DataCache
from paddlish.errors import DataError, OptionError
from paddlish.providers.reader import RowSubset
from paddlish.training.best_model import MonitoredMetric
from paddlish.training.job import Job
from paddlish.training.jobs import train
from paddlish.training.logging.events import Event
from paddlish.training.logging.progress import Progress
from paddlish.training.options import JobOptions
from paddlish.training.run import open_job

_STAGES = 6
"""Trials are compared at each sixth of their passes, so that their number may vary."""

Report = Callable[[int, float], bool]
"""Takes a stage and the score so far, and says whether to end the trial."""


@dataclass(frozen=True)
class Objective:
    options: JobOptions
    splits: Sequence[GivenData]
    """The config's own training and test data, or else one split for each fold."""

    @contextmanager
    def open(
        self, overrides: Sequence[str], split: GivenData, progress: Progress | None = None
    ) -> Iterator[Job]:
        options = replace(self.options, set=(*self.options.set, *overrides))
        with (
            _quiet(),
            isolated_config(options.config),
            open_job(options, progress, given=split, saves=False) as job,
        ):
            yield job

    def read(self) -> tuple[MonitoredMetric, list[int]]:
        """Fills the caches. Returns the metric, and how many samples each part of the data has."""
        sizes = []
        for split in self.splits:
            with self.open((), split) as job:
                if job.held_out is None:
                    raise OptionError("tune needs a test_list in the config, or else --folds")
                metric = MonitoredMetric.parse(job.options.metric, job.held_out.network)
                sizes += [dataset.count(0)[1] for dataset in job.datasets]
        if not all(sizes):
            raise DataError("there are too few samples to test the trials on")
        return metric, sizes

    def score(self, overrides: Sequence[str], metric: MonitoredMetric, report: Report) -> float:
        """The best of its tests, or the mean of those of the folds."""
        scores = []
        for fold, split in enumerate(self.splits, 1):
            watcher = _Watcher(metric, report if len(self.splits) == 1 else None)
            with self.open(overrides, split, watcher) as job:
                watcher.passes = job.options.num_passes
                train.run(job)
            scores.append(watcher.best)
            if fold < len(self.splits) and report(fold, fmean(scores)):
                break
        return fmean(scores)

    def close(self) -> None:
        for split in self.splits:
            if split.cache:
                split.cache.close()


class _Watcher(Progress):
    passes = 1

    def __init__(self, metric: MonitoredMetric, report: Report | None) -> None:
        self._metric, self._report, self._stage = metric, report, 1
        self._parent, self._tests = os.getppid(), list[float]()

    @property
    def best(self) -> float:
        return (min if self._metric.direction == "min" else max)(self._tests, default=math.nan)

    def on_event(self, event: Event) -> None:
        if os.getppid() != self._parent:
            raise SystemExit(1)  # The search was killed, and its rerun takes this trial over.
        if event.kind != "test":
            return
        if math.isfinite(value := ({"cost": event.cost} | event.figures)[self._metric.name]):
            self._tests.append(value)
        stage = (event.pass_id + 1) * _STAGES // self.passes
        if self._report and self._stage < stage < _STAGES:
            self._stage, self.stop_requested = stage, self._report(stage, self.best)


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("paddlish")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def fold_splits(config: Config, count: int) -> list[GivenData]:
    """For each fold, the other rows to train on and its own to test on."""
    readers, spec = config.readers, config.model.train_data
    if spec is None or not readers.reader(spec, spec):
        raise OptionError("--folds needs a built-in provider; with your own, give a test_list")
    splits = []
    for fold in range(count):
        parts = [
            {
                f"<{name} rows of file {number}>": RowSubset(
                    source, partial(_is_in_part, number, count, fold, name == "test")
                )
                for number, source in enumerate(readers.sources(spec), 1)
            }
            for name in ("training", "test")
        ]
        splits.append(GivenData(tuple(map(tuple, parts)), parts[0] | parts[1], DataCache()))
    return splits


def _is_in_part(file: int, count: int, fold: int, is_test: bool, rows: NDArray[Any]) -> Any:
    """Each run of `count` rows has every fold once, from a start that no order of rows follows."""
    runs, places = np.divmod(rows, count)
    first, last = int(runs[0]), int(runs[-1])
    starts = np.array([zlib.crc32(b"%d %d" % (file, x)) for x in range(first, last + 1)])
    return ((starts[runs - first] + places) % count == fold) == is_test
