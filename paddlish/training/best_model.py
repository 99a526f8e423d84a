"""`--metric`: the test metric that selects the best model and drives early stopping."""

import gc
import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from paddlish.checkpoint.manifest import Best
from paddlish.errors import OptionError
from paddlish.graph.lowering import Network
from paddlish.training.dataset import Dataset
from paddlish.training.evaluation import Tester
from paddlish.training.find_model import find_best
from paddlish.training.job import Job
from paddlish.training.logging.events import METRIC_PATTERN
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Metrics
from paddlish.training.steps_per_call import StepsPerCall

logger = logging.getLogger("paddlish")

_SAME_WITHIN = 3e-5
"""Relative: the log's six digits, and the rounding of another processor or number of ranks."""
_FILES_CHECKED, _BYTES_CHECKED = 16, 1 << 16
_DIRECTIONS = {
    "classification_error_evaluator": "min",
    "ctc_error_evaluator": "min",
    "mae_evaluator": "min",
    "rmse_evaluator": "min",
    "auc_evaluator": "max",
    "f1_evaluator": "max",
    "chunk_evaluator": "max",
    "pnpair_evaluator": "max",
    "precision_recall_evaluator": "max",
    "roc_auc_evaluator": "max",
}


@dataclass(frozen=True)
class MonitoredMetric:
    direction: str
    name: str

    @staticmethod
    def parse(text: str, network: Network) -> "MonitoredMetric":
        """`text` is a metric's name, after an optional `min:` or `max:` for its direction."""
        has_direction = text.startswith(("min:", "max:"))
        direction, name = text.split(":", 1) if has_direction else (None, text or "cost")
        functions = [evaluator.function for evaluator in network.model.evaluators]
        known: dict[str, str | None] = {}
        for number, each, _ in _logged_values(Metrics.empty(network.graph().metrics)):
            known.setdefault(each, "min" if number is None else _DIRECTIONS.get(functions[number]))
        if name not in known:
            raise OptionError(f"--metric: the test line has no '{name}'; it has {', '.join(known)}")
        if not (direction := direction or known[name]):
            raise OptionError(f"--metric: say which way is better, with min:{name} or max:{name}")
        return MonitoredMetric(direction, name)

    def __str__(self) -> str:
        return f"{self.direction}:{self.name}"

    def update_best(self, best: Best, metrics: Metrics, serial: int) -> Best:
        """`best` after a test of checkpoint `serial` gave `metrics`. A tie is no improvement."""
        value, cost = self._value(metrics), mean_cost(metrics)
        sign = 1 if self.direction == "max" else -1
        if math.isfinite(value) and (best.figure is None or sign * value > sign * best.figure):
            known_cost = _rounded(cost) if math.isfinite(cost) else None
            return replace(best, figure=value, serial=serial, tests_since=0, cost=known_cost)
        return replace(best, tests_since=best.tests_since + 1)

    def reproduces(self, best: Best, metrics: Metrics) -> bool:
        """Whether `metrics` are those of the test that `best` records."""
        if not metrics.batches:  # An empty test is never compared with `best`.
            return True
        pairs = (best.figure, self._value(metrics)), (best.cost, mean_cost(metrics))
        return all(
            old is None or math.isclose(old, new, rel_tol=_SAME_WITHIN) for old, new in pairs
        )

    def _value(self, metrics: Metrics) -> float:
        return next(value for _, name, value in _logged_values(metrics) if name == self.name)


def starting_best(job: Job, metric: MonitoredMetric) -> Best:
    """What this run's tests have to beat: the checkpoint's best, if the two can be compared.

    Other test files show at once. But test data can also change through its provider, so the best
    model is tested again. That is done before training allocates its memory.
    """
    data, group = job.held_out, job.group
    files = group.broadcast(_files_checksum(data, job) if data and group.is_root else None)
    best = _inherited_best(job, metric, files)
    return replace(best, test_files=files) if data else best


def _inherited_best(job: Job, metric: MonitoredMetric, files: int | None) -> Best:
    manifest, group = job.start.manifest, job.group
    if manifest is None:
        return Best(str(metric))
    best = manifest.best
    if best.metric != str(metric):
        logger.warning("The best model is now chosen by %s, from here on", metric)
        return _afresh(best, metric)
    if best.figure is None or job.held_out is None:
        return best

    saved = group.broadcast(find_best(job.options.save_dir, manifest) if group.is_root else None)
    if not (saved and saved.folder and saved.manifest):
        logger.warning("The best model is gone or damaged, so it is chosen afresh from here on")
        return Best(str(metric), former=best.former)
    if files is None or best.test_files in (None, files):
        pass_id = saved.manifest.position.pass_id
        metrics = _test_saved_model(job, job.held_out, saved.folder, pass_id)
        gc.collect()  # Reference cycles in its program would keep a second copy of the parameters.
        if group.broadcast(group.is_root and metric.reproduces(best, metrics)):
            return best
    logger.warning(
        "The test data has changed since %s became the best model. "
        "That model is kept, but the best is chosen afresh from here on",
        saved.folder,
    )
    return _afresh(best, metric)


def _afresh(best: Best, metric: MonitoredMetric) -> Best:
    """The next test wins. Until then the old model stays the best, and it is never deleted."""
    former = sorted({*best.former, *filter(None, [best.serial])})
    return Best(str(metric), serial=best.serial, former=former)


def _files_checksum(data: Dataset, job: Job) -> int | None:
    """Of contents, so that files may move; and of a bounded part, so that it takes no time."""
    if not job.config.readers.in_memory.keys().isdisjoint(data.loader.entries):
        return None
    checksum = 0
    for path in map(Path, data.loader.entries[:_FILES_CHECKED]):
        with suppress(OSError):  # An entry can be any text that its provider understands.
            if path.is_file():
                with path.open("rb") as file:
                    checksum = zlib.crc32(file.read(_BYTES_CHECKED), checksum)
    return checksum


def _test_saved_model(job: Job, data: Dataset, folder: str, pass_id: int) -> Metrics:
    """`pass_id` seeds the provider as it was for the model's first test."""
    logger.info("Testing the best model again, to check that the test data is the same")
    values, metrics = job.allocate(), Metrics()
    job.load(folder, values)
    with (
        job.new_executor() as executor,
        data.read_pass(pass_id) as batch_groups,
        job.progress.track_pass("Test", data.known_size, training=False) as advance,
    ):
        tester = Tester(job.model, data.network, values, executor, group=job.group)
        tester.start()
        for batches in StepsPerCall(group=job.group).batch_groups(batch_groups):
            metrics += tester.test(batches)
            advance(metrics)
    return metrics


def _rounded(value: float) -> float:
    return float(f"{value:g}")


def _logged_values(metrics: Metrics) -> Iterator[tuple[int | None, str, float]]:
    """Each metric as the log rounds it, with the index of the evaluator that reports it."""
    yield None, "cost", _rounded(mean_cost(metrics))
    for number, report in enumerate(metrics.reports()):
        yield from ((number, name, float(value)) for name, value in METRIC_PATTERN.findall(report))
