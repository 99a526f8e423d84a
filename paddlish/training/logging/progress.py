"""The callbacks through which a job reports its progress."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paddlish.training.logging.events import Event
    from paddlish.training.metrics import Metrics

Advance = Callable[["Metrics"], None]
"""Takes the metrics of the pass so far. Training calls it at least at each `log_period`."""

Total = Callable[[], int | None]
"""Gives the samples in a pass, which become known once the provider has been read to its end."""


class Progress:
    """Shows nothing. The command's dots and bar derive from it."""

    stop_requested = False
    """Once this is set, training saves the model and ends."""

    @contextmanager
    def track_pass(
        self, label: str, total: Total, *, training: bool, before: Metrics | None = None
    ) -> Iterator[Advance]:
        """Lasts for a pass, or what is left of it after `before`. A test may run inside one."""
        yield lambda so_far: None

    def on_start(self, first_pass: int, end: int) -> None:
        """Training is about to run from `first_pass` up to the pass `end`."""

    def on_event(self, event: Event) -> None:
        """The log has a new line of metrics."""

    def on_stop(self) -> None:
        """A signal has asked the run to save and stop."""


def mean_cost(metrics: Metrics) -> float:
    return metrics.cost / metrics.scored if metrics.scored else 0.0
