"""Binds a batch group to the views that a tape reads its input from."""

import numpy as np

from paddlish.data.chunks import BatchGroup, Column
from paddlish.graph.slots import DataType, Slot
from paddlish.runtime.buffers import View, words


class ColumnViews:
    """Views of one slot's column in a chunk of samples."""

    def __init__(self, slot: Slot) -> None:
        is_dense = slot.type.type == DataType.Dense
        self.values = View.of(np.empty(0, np.float32 if is_dense else np.int32))
        self.weights = View.of(np.empty(0, np.float32))
        self.offsets = [View.of(words()) for _ in range(slot.type.depth)]

    def rebind(self, column: Column) -> None:
        self.values.rebind(column.values.reshape(-1))
        if column.weights is not None:
            self.weights.rebind(column.weights)
        for view, offsets in zip(self.offsets, column.offsets, strict=True):
            view.rebind(offsets)


class Inputs:
    def __init__(self, slots: dict[str, Slot]) -> None:
        self.columns = {name: ColumnViews(slot) for name, slot in slots.items()}
        self.bounds = View.of(words())
        self._order = View.of(words())
        self.order = self._order.with_window(words(0, 0))
        """The indices of the current batch's samples in the chunk."""
        self.cursor = words(0)
        """The current batch's index in the batch group."""
        self.step = words(0)
        """How many batches have begun: the counter of the random number generator."""
        self._batches: BatchGroup | None = None

    def rebind(self, batches: BatchGroup) -> None:
        last, self._batches = self._batches, batches
        if last is None or batches.samples.columns is not last.samples.columns:
            for name, views in self.columns.items():
                views.rebind(batches.samples.columns[name])
        if last is None or batches.order is not last.order or batches.bounds is not last.bounds:
            self._order.rebind(batches.order)
            self.bounds.rebind(batches.bounds)
        self.cursor[0] = -1

    def origin(self, row: int) -> str:
        """Where the current batch's sample number `row` came from."""
        if self._batches is None:
            return ""
        return self._batches.samples.origin(int(self.order.array()[row, 0]))
