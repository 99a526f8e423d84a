"""`ModelAverage`: the mean of each parameter over a recent window of batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.settings import Averaging
from paddlish.kernels.optim import dense
from paddlish.kernels.optim.dense import (
    COUNTS_SIZE,
    MAX_WINDOW,
    MIN_WINDOW,
    NEW_COUNT,
    OLD_COUNT,
    ROLLS,
)
from paddlish.kernels.optim.step import STEP
from paddlish.optim.dense import DenseParameter, row_blocks
from paddlish.optim.lazy import LazyTable
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import aligned_zeros, page_in
from paddlish.runtime.tape import WORK_PER_ELEMENT, Label, Tape

FIRST_PASS_WINDOW = 10000
"""The shortest window in the first pass, before the length of a pass is known."""


class Average:
    """Two sums, so that the window can move on without keeping every batch's values."""

    def __init__(
        self,
        averaging: Averaging,
        trained: Mapping[str, DenseParameter],
        clock: NDArray[np.float64],
    ) -> None:
        self._averaging = averaging
        self._clock = clock
        self._tables = [store for store in trained.values() if isinstance(store, LazyTable)]
        """These keep their own sums."""
        self._values = values = {
            name: store.values
            for name, store in trained.items()
            if not isinstance(store, LazyTable)
        }
        self._sums = {
            name: aligned_zeros((2, *array.shape), np.float64) for name, array in values.items()
        }
        page_in(*self._sums.values())
        self._counts = np.zeros(COUNTS_SIZE, np.int64)
        self._counts[MAX_WINDOW] = averaging.max_window or np.iinfo(np.int64).max
        self._counts[MIN_WINDOW] = min(FIRST_PASS_WINDOW, self._counts[MAX_WINDOW])
        for table in self._tables:
            table.average_with(self._counts)

    def __contains__(self, name: str) -> bool:
        return name in self._sums

    def record_update(self, tape: Tape) -> None:
        tape.call(dense.count_average, self._counts, self._clock, float(self._averaging.window))
        for name, sums in self._sums.items():
            new, old = sums.reshape(2, -1)
            tape.call(
                dense.add_to_average,
                new,
                old,
                self._values[name].reshape(-1),
                self._counts,
                work=4 * WORK_PER_ELEMENT,
            )
        carry_on = Label()
        tape.call(control_flow.unless, self._counts[ROLLS:], jump=carry_on)
        for table in self._tables:
            table.record_roll(tape)
        tape.place(carry_on)

    def state(self) -> dict[str, NDArray[Any]]:
        """The live arrays."""
        return {"counts": self._counts} | {
            f"sums {name}": sums for name, sums in self._sums.items()
        }

    def end_pass(self, batches: int) -> None:
        self._counts[MIN_WINDOW] = min(self._counts[MIN_WINDOW], self._clock[STEP])
        if self._averaging.max_window is None:
            self._counts[MAX_WINDOW] = batches

    def chunks(self, name: str) -> Iterator[NDArray[Any]]:
        values, count = self._values[name], self._counts[NEW_COUNT] + self._counts[OLD_COUNT]
        for rows in row_blocks(values):
            yield (
                (self._sums[name][:, rows].sum(0) / count).astype(values.dtype)
                if count
                else values[rows]
            )
