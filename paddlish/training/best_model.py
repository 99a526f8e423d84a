"""`--metric`: the figure of the test line that says which model is best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from paddlish.checkpoint.manifest import Best
from paddlish.graph.lowering import Network
from paddlish.training.logging.events import FIGURE
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Scores
from paddlish.training.options import OptionError

_DIRECTIONS = {
    "classification_error_evaluator": "min",
    "ctc_error_evaluator": "min",
    "auc_evaluator": "max",
    "chunk_evaluator": "max",
    "pnpair_evaluator": "max",
    "precision_recall_evaluator": "max",
}


@dataclass(frozen=True)
class Metric:
    direction: str
    name: str

    @staticmethod
    def named(text: str, network: Network) -> "Metric":
        """`text` is a figure's name, after `min:` or `max:` if it is to say which way is better."""
        has_direction = text.startswith(("min:", "max:"))
        direction, name = text.split(":", 1) if has_direction else (None, text or "cost")
        functions = [evaluator.function for evaluator in network.model.evaluators]
        known: dict[str, str | None] = {}
        for number, each, _ in _figures(Scores.of_nothing(network.graph().measures)):
            known.setdefault(each, "min" if number is None else _DIRECTIONS.get(functions[number]))
        if name not in known:
            raise OptionError(f"--metric: the test line has no '{name}'; it has {', '.join(known)}")
        if not (direction := direction or known[name]):
            raise OptionError(f"--metric: say which way is better, with min:{name} or max:{name}")
        return Metric(direction, name)

    def __str__(self) -> str:
        return f"{self.direction}:{self.name}"

    def judge(self, best: Best, scores: Scores, serial: int) -> Best:
        """The best test once these scores, of checkpoint `serial`, count. A tie is no gain."""
        figure = next(figure for _, name, figure in _figures(scores) if name == self.name)
        sign = 1 if self.direction == "max" else -1
        if math.isfinite(figure) and (best.figure is None or sign * figure > sign * best.figure):
            return Best(str(self), figure, serial)
        return replace(best, tests_since=best.tests_since + 1)


def _figures(scores: Scores) -> Iterator[tuple[int | None, str, float]]:
    """Each figure as the log rounds it, with the number of the evaluator that shows it."""
    yield None, "cost", float(f"{mean_cost(scores):g}")
    for number, report in enumerate(scores.reports()):
        yield from ((number, name, float(figure)) for name, figure in FIGURE.findall(report))
