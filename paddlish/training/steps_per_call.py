"""Adaptive steps per execution: how many batches one native call works through.

A batch group is long enough to hide Python's overhead, and short enough to show progress.
"""

import time
from collections.abc import Callable, Iterable, Iterator

from paddlish.data.chunks import BatchGroup
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

_TARGET_SECONDS = 0.08
_MAX_GROWTH = 8


def batches_until(done: int, periods: Iterable[int]) -> int:
    """How many more batches reach a multiple of one of `periods`, of which 0 means never."""
    return min(period - done % period for period in periods if period)


def is_due(done: int, period: int) -> bool:
    return period > 0 and done % period == 0


class StepsPerCall:
    """Estimates how many batches its caller gets through in the target time."""

    def __init__(self, first_length: int = 1, group: ProcessGroup = SINGLE_PROCESS) -> None:
        self._length, self._group = first_length, group

    def batch_groups(
        self, source: Iterable[BatchGroup], max_size: Callable[[int], int] | None = None
    ) -> Iterator[BatchGroup]:
        """Every batch of `source`, in order. `max_size` caps a group, given the batches done."""
        done = 0
        for batches in source:
            start = 0
            while start < len(batches):
                length = min(self._group.all_reduce_min(self._length), len(batches) - start)
                if max_size:
                    length = min(length, max_size(done))
                began = time.perf_counter()
                yield batches.between(start, start + length)
                self._adapt(length, time.perf_counter() - began)
                start += length
                done += length

    def _adapt(self, length: int, seconds: float) -> None:
        fitting = int(length * _TARGET_SECONDS / max(seconds, 1e-9))
        ceiling = max(self._length, _MAX_GROWTH * length)  # A few quick batches prove little.
        self._length = max(1, min(fitting, ceiling))
