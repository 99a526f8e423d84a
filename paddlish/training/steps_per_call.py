"""Cuts batches into runs: long, to keep Python off the steps, yet short enough to watch."""

import time
from collections.abc import Callable, Iterable, Iterator

from paddlish.data.packed import Batches
from paddlish.training.process_group import ALONE, Team

_TARGET_SECONDS = 0.08
_MAX_GROWTH = 8


def batches_until(done: int, periods: Iterable[int]) -> int:
    """How many more batches reach a multiple of one of `periods`, of which 0 means never."""
    return min(period - done % period for period in periods if period)


def is_due(done: int, period: int) -> bool:
    return period > 0 and done % period == 0


class Pacer:
    """Learns how many batches its caller gets through in the target time."""

    def __init__(self, first_length: int = 1, team: Team = ALONE) -> None:
        self._length, self._team = first_length, team

    def runs(
        self, source: Iterable[Batches], longest: Callable[[int], int] | None = None
    ) -> Iterator[Batches]:
        """Every batch of `source`, in order. `longest` caps a run, given the batches before it."""
        done = 0
        for batches in source:
            start = 0
            while start < len(batches):
                length = min(self._team.least(self._length), len(batches) - start)
                if longest:
                    length = min(length, longest(done))
                began = time.perf_counter()
                yield batches.between(start, start + length)
                self._adapt(length, time.perf_counter() - began)
                start += length
                done += length

    def _adapt(self, length: int, seconds: float) -> None:
        fitting = int(length * _TARGET_SECONDS / max(seconds, 1e-9))
        ceiling = max(self._length, _MAX_GROWTH * length)  # A few quick batches prove little.
        self._length = max(1, min(fitting, ceiling))
