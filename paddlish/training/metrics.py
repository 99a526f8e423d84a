"""Running metrics: the accumulators of the cost and the evaluators, summed over batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import BatchGroup
from paddlish.graph.lowering import COST, UNSCORED, Graph
from paddlish.graph.model import MetricSpec


@dataclass(frozen=True)
class Metrics:
    size: int = 0
    """Samples, as the log counts them."""
    batches: int = 0
    measures: Sequence[MetricSpec] = ()
    accumulators: dict[object, Any] = field(default_factory=dict)

    @staticmethod
    def of(batches: BatchGroup, graph: Graph, accumulators: dict[object, Any]) -> "Metrics":
        return Metrics(int(batches.sizes.sum()), len(batches), graph.metrics, accumulators)

    @staticmethod
    def empty(measures: Sequence[MetricSpec]) -> "Metrics":
        """Metrics of no batches, whose reports already have every name."""
        widths = {x: sum(value.width for value in x.sums) for x in measures if x.sums}
        return Metrics(0, 0, measures, {x: np.zeros(width) for x, width in widths.items()})

    @staticmethod
    def from_arrays(
        arrays: Mapping[str, NDArray[Any]], measures: Sequence[MetricSpec]
    ) -> "Metrics":
        """Undoes `arrays`."""
        size, batches = arrays["counts"].tolist()
        accumulators: dict[object, Any] = {COST: arrays[COST]} if COST in arrays else {}
        for number, measure in enumerate(measures):
            if columns := [x for name, x in arrays.items() if name.startswith(f"{number}/")]:
                accumulators[measure] = measure.rebuild(*columns) if measure.rebuild else columns[0]
        return Metrics(size, batches, measures, accumulators)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything in plain arrays, for a checkpoint."""
        arrays = {"counts": np.array([self.size, self.batches], np.int64)}
        if COST in self.accumulators:
            arrays[COST] = self.accumulators[COST]
        for number, measure in enumerate(self.measures):
            if (accumulator := self.accumulators.get(measure)) is not None:
                columns = accumulator.columns() if measure.rebuild else [accumulator]
                arrays |= {f"{number}/{at}": column for at, column in enumerate(columns)}
        return arrays

    @property
    def cost(self) -> float:
        """The sum of all values of all outputs."""
        return float(self.accumulators[COST].sum()) if COST in self.accumulators else 0.0

    @property
    def scored(self) -> int:
        """The samples that `cost` covers: all but those with a label that training lacks."""
        return self.size - int(np.sum(self.accumulators.get(UNSCORED, 0)))

    def reports(self) -> list[str]:
        """What each evaluator shows, which may be nothing."""
        return [measure.report(self.accumulators.get(measure)) for measure in self.measures]

    def evaluations(self) -> str:
        return "".join(f"{report} " for report in self.reports() if report)

    def __add__(self, other: "Metrics") -> "Metrics":
        # Each graph of a model has measures of its own, in the same order.
        own: dict[object, object] = dict(zip(other.measures, self.measures, strict=False))
        theirs = {own.get(key, key): accumulator for key, accumulator in other.accumulators.items()}
        accumulators = self.accumulators | {
            key: self.accumulators[key] + accumulator if key in self.accumulators else accumulator
            for key, accumulator in theirs.items()
        }
        return Metrics(
            self.size + other.size,
            self.batches + other.batches,
            self.measures or other.measures,
            accumulators,
        )
