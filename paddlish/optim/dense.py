"""A parameter with its optimizer state, and the dense update of all its elements."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.parameters import Gradient, Store
from paddlish.graph.model import Parameter
from paddlish.graph.settings import Optimizer
from paddlish.jit.language import Block
from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.optim import dense
from paddlish.kernels.optim.step import METHODS, Rule
from paddlish.runtime.buffers import View, aligned_zeros
from paddlish.runtime.executor import Machine
from paddlish.runtime.tape import ELEMENT, Tape

SAVE_BLOCK_ELEMENTS = 1 << 20
"""How much of a table is copied at a time, to be saved."""
ROW_ACCESS = 10_000
"""Picoseconds to reach a row of a large table."""


@dataclass
class Fixed:
    """A parameter that is read directly and never updated."""

    values: NDArray[Any]
    by_rows: bool = False

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        tape.call(
            gather_scatter.gather,
            out,
            out,
            False,
            self.values,
            ids,
            Block.covering(min(out.width, 32)),
        )


@dataclass
class RowReader:
    """A table whose rows must be computed, by the kernel calls that `record_read` records."""

    values: NDArray[Any]
    record_read: Callable[[Tape, View, View], None]
    by_rows: bool = True

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        self.record_read(tape, out, ids)


def rule_for(parameter: Parameter, optimizer: Optimizer) -> Rule:
    has_betas = optimizer.method in ("adam", "adamax")
    rho = 1.0 if optimizer.method in ("momentum", "adagrad") else optimizer.rho
    betas = (optimizer.beta1, optimizer.beta2) if has_betas else (rho, rho)
    momentum = 0 if has_betas else parameter.momentum
    clip = parameter.clipping_threshold or math.inf
    numbers = (
        parameter.learning_rate,
        momentum,
        parameter.l1_rate,
        parameter.l2_rate,
        clip,
        *betas,
        optimizer.epsilon,
    )
    return Rule(*map(float, numbers))


class Trained(Fixed):
    """A trained parameter whose elements are all updated at every step. Tables subclass it."""

    mode = "dense"

    def __init__(
        self, values: NDArray[Any], optimizer: Optimizer, hyper: Rule, clock: NDArray[np.float64]
    ) -> None:
        super().__init__(values)
        self.method = METHODS[optimizer.method]
        self.rule = hyper
        self.clock = clock
        kept = (hyper.momentum != 0, self.method.statistics > 0, self.method.statistics > 1)
        self.velocity, self.moment1, self.moment2 = (
            aligned_zeros(values.shape, values.dtype) if k else None for k in kept
        )

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        state = (self.values, self.velocity, self.moment1, self.moment2)
        arrays = [None if array is None else array.reshape(-1) for array in state]
        g = gradient.values.flat() if gradient else np.zeros(self.values.size, self.values.dtype)
        zero_grad = False
        if gradient and gradient.clearing:  # Fuse zero_grad. A pinned buffer begins as zeros.
            tape.code.remove(gradient.clearing)
            zero_grad = gradient.values.buffer.pinned = True
        arguments = self.method.formula, *arrays, g, zero_grad, self.rule, self.clock
        tape.call(dense.update, *arguments, work=ELEMENT)

    @property
    def lags(self) -> bool:
        """Whether `values` can differ from those that a saved model holds."""
        return self.by_rows

    def state(self) -> dict[str, NDArray[Any]]:
        """The live arrays that, with `values`, make up the parameter's checkpoint."""
        arrays = {"velocity": self.velocity, "a": self.moment1, "b": self.moment2}
        return {name: array for name, array in arrays.items() if array is not None}

    def end_pass(self, executor: Machine) -> None:
        """Apply any deferred updates that must not wait for the next pass."""

    def settled(self) -> Store:
        """The values as tests and saved models see them."""
        return self

    def statistics(self, rows: slice) -> tuple[Any, Any]:
        """moment1 and moment2 for some rows, as they are before this batch's update."""
        moment1, moment2 = (
            0.0 if array is None else array[rows] for array in (self.moment1, self.moment2)
        )
        return moment1, moment2


def row_chunks(values: NDArray[Any]) -> Iterator[slice]:
    height, width = values.shape
    step = max(1, SAVE_BLOCK_ELEMENTS // width)
    return (slice(start, min(start + step, height)) for start in range(0, height, step))


def read_chunks(store: Store, executor: Machine) -> Iterator[NDArray[Any]]:
    """All rows of a store, in order. Each block is valid until the next."""
    if not store.by_rows:
        executor.fetch([store.values])
        yield from (store.values[rows] for rows in row_chunks(store.values))
        return
    scratch = np.empty_like(store.values[next(row_chunks(store.values))])
    out, ids, tape = View.of(scratch), View.of(np.empty((0, 1), np.int32)), Tape()
    store.read_rows(tape, out, ids)
    reader = executor.link(tape)
    for rows in row_chunks(store.values):
        ids.rebind(np.arange(rows.start, rows.stop, dtype=np.int32)[:, None])
        out.rebind(scratch[: rows.stop - rows.start])
        reader.run()
        yield out.array()
