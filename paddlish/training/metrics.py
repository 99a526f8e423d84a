"""Running metrics: the accumulators of the cost and the evaluators, summed over batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Batches
from paddlish.graph.lowering import COST, Graph
from paddlish.graph.model import Measure


@dataclass(frozen=True)
class Scores:
    size: int = 0
    """Samples, as the log counts them."""
    batches: int = 0
    measures: Sequence[Measure] = ()
    tallies: dict[object, Any] = field(default_factory=dict)

    @staticmethod
    def of(batches: Batches, graph: Graph, accumulators: dict[object, Any]) -> "Scores":
        return Scores(int(batches.sizes.sum()), len(batches), graph.measures, accumulators)

    @staticmethod
    def empty(measures: Sequence[Measure]) -> "Scores":
        """Metrics of no batches, whose reports already have every name."""
        widths = {x: sum(value.width for value in x.total) for x in measures if x.total}
        return Scores(0, 0, measures, {x: np.zeros(width) for x, width in widths.items()})

    @staticmethod
    def from_arrays(arrays: Mapping[str, NDArray[Any]], measures: Sequence[Measure]) -> "Scores":
        """Undoes `arrays`."""
        size, batches = arrays["counts"].tolist()
        accumulators: dict[object, Any] = {COST: arrays[COST]} if COST in arrays else {}
        for number, measure in enumerate(measures):
            if columns := [x for name, x in arrays.items() if name.startswith(f"{number}/")]:
                accumulators[measure] = measure.rebuild(*columns) if measure.rebuild else columns[0]
        return Scores(size, batches, measures, accumulators)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything in plain arrays, for a checkpoint."""
        arrays = {"counts": np.array([self.size, self.batches], np.int64)}
        if COST in self.tallies:
            arrays[COST] = self.tallies[COST]
        for number, measure in enumerate(self.measures):
            if (accumulator := self.tallies.get(measure)) is not None:
                columns = accumulator.columns() if measure.rebuild else [accumulator]
                arrays |= {f"{number}/{at}": column for at, column in enumerate(columns)}
        return arrays

    @property
    def cost(self) -> float:
        """The sum of all values of all outputs."""
        return float(self.tallies[COST].sum()) if COST in self.tallies else 0.0

    def reports(self) -> list[str]:
        """What each evaluator shows, which may be nothing."""
        return [measure.report(self.tallies.get(measure)) for measure in self.measures]

    def evaluations(self) -> str:
        return "".join(f"{report} " for report in self.reports() if report)

    def __add__(self, other: "Scores") -> "Scores":
        # Each graph of a model has measures of its own, in the same order.
        own: dict[object, object] = dict(zip(other.measures, self.measures, strict=False))
        theirs = {own.get(key, key): accumulator for key, accumulator in other.tallies.items()}
        accumulators = self.tallies | {
            key: self.tallies[key] + accumulator if key in self.tallies else accumulator
            for key, accumulator in theirs.items()
        }
        return Scores(
            self.size + other.size,
            self.batches + other.batches,
            self.measures or other.measures,
            accumulators,
        )
