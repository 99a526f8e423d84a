"""A parameter with its optimizer state, and the dense update of all its elements."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.graph.model import Parameter
from paddlish.graph.optimizer import Optimizer
from paddlish.graph.settings import Settings
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.optim import dense
from paddlish.kernels.optim.state import MOMENT_KEYS, moment_arrays
from paddlish.kernels.optim.step import Hyperparameters, Moments
from paddlish.runtime.buffers import View, aligned_zeros
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import WORK_PER_ELEMENT, Tape

SAVE_BLOCK_ELEMENTS = 1 << 20
"""How much of a table is copied at a time, to be saved."""
ROW_ACCESS = 10_000
"""Picoseconds to reach a row of a large table."""


@dataclass
class FrozenParameter:
    """A parameter that is read directly and never updated."""

    values: NDArray[Any]
    is_row_wise: bool = False

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        tape.call(
            gather_scatter.gather,
            out,
            out,
            False,
            self.values,
            ids,
            BlockSize.covering(min(out.width, 32)),
        )


@dataclass
class RowReader:
    """A table whose rows must be computed, by the kernel calls that `record_read` records."""

    values: NDArray[Any]
    record_read: Callable[[Tape, View, View], None]
    is_row_wise: bool = True

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        self.record_read(tape, out, ids)


def hyperparameters_for(parameter: Parameter, optimizer: Optimizer) -> Hyperparameters:
    momentum = parameter.momentum if optimizer.uses_momentum else 0
    clip = parameter.clipping_threshold or math.inf
    numbers = parameter.learning_rate, momentum, parameter.l1_rate, parameter.l2_rate, clip
    return Hyperparameters(*map(float, numbers))


class DenseParameter(FrozenParameter):
    """A trained parameter whose elements are all updated at every step. Tables subclass it."""

    mode = "dense"

    def __init__(
        self,
        values: NDArray[Any],
        settings: Settings,
        hyper: Hyperparameters,
        clock: NDArray[np.float64],
    ) -> None:
        super().__init__(values)
        self.method = settings.optimizer.for_kernels()
        self.hyper = hyper
        self.clock = clock
        zeros = partial(aligned_zeros, values.shape, values.dtype)
        self.velocity = zeros() if hyper.momentum else None
        self._moments = [zeros() for _ in range(settings.optimizer.moment_count)]
        self._moment_views = moment_arrays([View.of(x) for x in self._moments])

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        w, v = (None if x is None else x.reshape(-1) for x in (self.values, self.velocity))
        moments = moment_arrays([View.of(x.reshape(-1)) for x in self._moments])
        g = gradient.values.flat() if gradient else np.zeros(self.values.size, self.values.dtype)
        zero_grad = False
        if gradient and gradient.zero_call:  # Fuse zero_grad. A pinned buffer begins as zeros.
            tape.code.remove(gradient.zero_call)
            zero_grad = gradient.values.buffer.persistent = True
        arguments = self.method, w, v, moments, g, zero_grad, self.hyper, self.clock
        tape.call(dense.update, *arguments, work=WORK_PER_ELEMENT * max(1, len(self._moments)))

    @property
    def is_stale(self) -> bool:
        """Whether `values` can differ from those that a saved model holds."""
        return self.is_row_wise

    def state(self) -> dict[str, NDArray[Any]]:
        """The live arrays that, with `values`, make up the parameter's checkpoint."""
        arrays = {"velocity": self.velocity, **dict(zip(MOMENT_KEYS, self._moments, strict=False))}
        return {name: array for name, array in arrays.items() if array is not None}

    def end_pass(self, executor: Executor) -> None:
        """Apply any deferred updates that must not wait for the next pass."""

    def round(self, executor: Executor, step: float) -> None:
        """Round the values to multiples of `step`."""
        executor.acquire_for_write([self.values])
        for rows in row_blocks(self.values):
            block = self.values[rows]
            block /= step
            np.rint(block, out=block)
            block *= step
            block += 0  # The sparse form would keep each -0.0.

    def materialized(self) -> ParameterStore:
        """The values as tests and saved models see them."""
        return self

    def moments(self, rows: slice) -> Moments:
        """The moments of some rows, as they are before this batch's update."""
        return tuple(moment[rows] for moment in self._moments)


def row_blocks(values: NDArray[Any]) -> Iterator[slice]:
    height, width = values.shape
    step = max(1, SAVE_BLOCK_ELEMENTS // width)
    return (slice(start, min(start + step, height)) for start in range(0, height, step))


def read_row_blocks(store: ParameterStore, executor: Executor) -> Iterator[NDArray[Any]]:
    """All rows of a store, in order. Each block is valid until the next."""
    if not store.is_row_wise:
        executor.sync_to_host([store.values])
        yield from (store.values[rows] for rows in row_blocks(store.values))
        return
    scratch = np.empty_like(store.values[next(row_blocks(store.values))])
    out, ids, tape = View.of(scratch), View.of(np.empty((0, 1), np.int32)), Tape()
    store.read_rows(tape, out, ids)
    reader = executor.link(tape)
    for rows in row_blocks(store.values):
        ids.rebind(np.arange(rows.start, rows.stop, dtype=np.int32)[:, None])
        out.rebind(scratch[: rows.stop - rows.start])
        reader.run()
        yield out.array()
