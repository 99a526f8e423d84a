"""The log's lines of metrics, as plain data for callbacks and `--json`."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from paddlish.training.metrics import Metrics

EventKind = Literal["batch", "pass", "test"]

METRIC_PATTERN = re.compile(r"(\S.*?)=([^\s=]+)(?!\S)")
"""A name and a number in an evaluator's report."""


@dataclass(frozen=True)
class Event:
    """A `Batch=` line, the end of a training pass, or a test."""

    kind: EventKind
    pass_id: int
    batch: int
    """The batches of that pass that are trained."""
    step: int
    """The batches that are trained, over all passes."""
    samples: int
    """How many `cost` and `figures` cover: the pass so far, or the test data."""
    cost: float
    """The mean for a sample."""
    figures: dict[str, float]
    """The evaluators' metrics, by their names in the log."""
    current_cost: float | None = None
    """For a batch event, over the batches since the last one."""
    current_figures: dict[str, float] = field(default_factory=dict)

    def as_json(self) -> str:
        """One line. JSON has no NaN or infinity, so such a value is null."""
        return json.dumps(json.loads(json.dumps(asdict(self)), parse_constant=lambda _: None))


def metric_values(metrics: Metrics) -> dict[str, float]:
    """The evaluators' metrics by name. A repeated name gets a number, as in `error#2`."""
    values: dict[str, float] = {}
    for report in metrics.reports():
        for name, value in METRIC_PATTERN.findall(report):
            key, uses = name, 1
            while key in values:
                uses += 1
                key = f"{name}#{uses}"
            values[key] = float(value)
    return values
