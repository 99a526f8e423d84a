"""RNN state that one batch leaves for the next: truncated BPTT, under `--prev_batch_state`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.collectives import Collectives
from paddlish.runtime.buffers import View, words


class RnnState:
    """The last state at each index of the batch. `rows` is pinned, and `count` of them are set."""

    def __init__(self, rows: View) -> None:
        self.rows = rows
        self.count = words(0)
        self.snapshot: RnnState | None = None
        """In training, a copy of what the last batch began with."""

    def array(self) -> NDArray[Any]:
        return self.rows.with_window(words(0, self.count[0])).array()

    def before_last_batch(self) -> NDArray[Any]:
        """The state that the last batch began with, which is needed to replay it."""
        state = self.snapshot or self
        return state.rows.array()[: state.count[0]]

    def reset(self) -> None:
        self.count[0] = 0

    def restore(self, array: NDArray[Any]) -> None:
        """Load saved rows, before the first batch."""
        extent = self.rows.buffer.extent
        extent.descriptor[1] = self.count[0] = len(array)
        extent.grow()
        self.array()[:] = array


class DistributedRnnState(RnnState):
    """An index of the global batch may change rank between batches, so each rank has all rows."""

    def __init__(self, rows: View, collectives: Collectives) -> None:
        super().__init__(rows)
        self._collectives = collectives
        self._all = self._before = np.empty((0, rows.width), rows.buffer.dtype)

    def array(self) -> NDArray[Any]:
        return self._all

    def before_last_batch(self) -> NDArray[Any]:
        return self._before

    def reset(self) -> None:
        self._all = self._all[:0]

    def restore(self, array: NDArray[Any]) -> None:
        self._all = array

    def load_local(self, rows: NDArray[Any], count: NDArray[np.int64]) -> None:
        """Set `rows` and `count` for this rank's slice of a batch."""
        self._before = self._all
        offset = sum(self._collectives.all_gather(len(rows))[: self._collectives.rank])
        local = self._all[offset : offset + len(rows)]
        rows[: len(local)], count[0] = local, len(local)

    def all_gather(self, rows: NDArray[Any]) -> None:
        """Collect the states that the batch has left on every rank."""
        parts = self._collectives.all_gather(rows)
        self._all = np.concatenate([*parts, self._all[sum(map(len, parts)) :]])
