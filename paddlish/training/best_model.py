"""`--metric`: the test metric that selects the best model and drives early stopping."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from paddlish.checkpoint.manifest import Best
from paddlish.graph.lowering import Network
from paddlish.training.job import Job
from paddlish.training.logging.events import METRIC_PATTERN
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Metrics
from paddlish.training.options import OptionError

logger = logging.getLogger("paddlish")

_DIRECTIONS = {
    "classification_error_evaluator": "min",
    "ctc_error_evaluator": "min",
    "auc_evaluator": "max",
    "chunk_evaluator": "max",
    "pnpair_evaluator": "max",
    "precision_recall_evaluator": "max",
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
        value = next(value for _, name, value in _logged_values(metrics) if name == self.name)
        sign = 1 if self.direction == "max" else -1
        if math.isfinite(value) and (best.figure is None or sign * value > sign * best.figure):
            return Best(str(self), value, serial)
        return replace(best, tests_since=best.tests_since + 1)


def starting_best(job: Job, metric: MonitoredMetric) -> Best:
    """What this run's tests have to beat."""
    if job.start.manifest is None:
        return Best(str(metric))
    if job.start.manifest.best.metric != str(metric):
        logger.warning("The best model is now chosen by %s, from here on", metric)
        return Best(str(metric))
    return job.start.manifest.best


def _logged_values(metrics: Metrics) -> Iterator[tuple[int | None, str, float]]:
    """Each metric as the log rounds it, with the index of the evaluator that reports it."""
    yield None, "cost", float(f"{mean_cost(metrics):g}")
    for number, report in enumerate(metrics.reports()):
        yield from ((number, name, float(value)) for name, value in METRIC_PATTERN.findall(report))
