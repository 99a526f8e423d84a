"""Rows that one batch leaves for the next, under `--prev_batch_state`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.collectives import Ranks
from paddlish.runtime.buffers import View, words


class CarriedRows:
    """The last state of each place in the batch. `rows` is pinned, and `count` of them are set."""

    def __init__(self, rows: View) -> None:
        self.rows = rows
        self.count = words(0)
        self.earlier: CarriedRows | None = None
        """In training, a copy of what the last batch began with."""

    def array(self) -> NDArray[Any]:
        return self.rows.over(words(0, self.count[0])).array()

    def before_last_batch(self) -> NDArray[Any]:
        """The rows that it takes to go through that batch again."""
        kept = self.earlier or self
        return kept.rows.array()[: kept.count[0]]

    def forget(self) -> None:
        self.count[0] = 0

    def restore(self, array: NDArray[Any]) -> None:
        """Take up saved rows, before the first batch."""
        extent = self.rows.buffer.extent
        extent.cells[1] = self.count[0] = len(array)
        extent.grow()
        self.array()[:] = array


class SpreadRows(CarriedRows):
    """A place may move to another rank from one batch to the next, so each keeps all places."""

    def __init__(self, rows: View, ranks: Ranks) -> None:
        super().__init__(rows)
        self._ranks = ranks
        self._all = self._before = np.empty((0, rows.width), rows.buffer.dtype)

    def array(self) -> NDArray[Any]:
        return self._all

    def before_last_batch(self) -> NDArray[Any]:
        return self._before

    def forget(self) -> None:
        self._all = self._all[:0]

    def restore(self, array: NDArray[Any]) -> None:
        self._all = array

    def deal(self, rows: NDArray[Any], count: NDArray[np.int64]) -> None:
        """Set `rows` and `count` for this rank's places in a batch."""
        self._before = self._all
        before = sum(self._ranks.share(len(rows))[: self._ranks.rank])
        kept = self._all[before : before + len(rows)]
        rows[: len(kept)], count[0] = kept, len(kept)

    def pool(self, rows: NDArray[Any]) -> None:
        """Keep what the batch has left on every rank."""
        parts = self._ranks.share(rows)
        self._all = np.concatenate([*parts, self._all[sum(map(len, parts)) :]])
