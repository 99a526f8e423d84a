"""A parameter with its optimizer's state, updated as a whole."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.emitter import Store
from paddlish.engine.program import Gradient
from paddlish.graph.model import Parameter
from paddlish.graph.settings import Optimizer
from paddlish.jit.language import Block
from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.optim import dense
from paddlish.kernels.optim.step import METHODS, Rule
from paddlish.runtime.buffers import View, aligned_zeros
from paddlish.runtime.executor import Machine
from paddlish.runtime.tape import ELEMENT, Tape

CHUNK_NUMBERS = 1 << 20
"""How much of a table is copied at a time, to be saved."""


@dataclass
class Fixed:
    """Values that are read as they stand."""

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
    """Values that only `record_read` can tell."""

    values: NDArray[Any]
    record_read: Callable[[Tape, View, View], None]
    by_rows: bool = True

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        self.record_read(tape, out, ids)


def rule_for(parameter: Parameter, optimizer: Optimizer) -> Rule:
    has_betas = optimizer.method in ("adam", "adamax")
    rho = 1.0 if optimizer.method in ("momentum", "adagrad") else optimizer.rho
    fades = (optimizer.beta1, optimizer.beta2) if has_betas else (rho, rho)
    momentum = 0 if has_betas else parameter.momentum
    clip = parameter.clipping_threshold or math.inf
    numbers = (
        parameter.learning_rate,
        momentum,
        parameter.l1_rate,
        parameter.l2_rate,
        clip,
        *fades,
        optimizer.epsilon,
    )
    return Rule(*map(float, numbers))


class Trained(Fixed):
    """Every element takes every step."""

    mode = "dense"

    def __init__(
        self, values: NDArray[Any], optimizer: Optimizer, rule: Rule, clock: NDArray[np.float64]
    ) -> None:
        super().__init__(values)
        self.method = METHODS[optimizer.method]
        self.rule = rule
        self.clock = clock
        kept = (rule.momentum != 0, self.method.statistics > 0, self.method.statistics > 1)
        self.velocity, self.a, self.b = (
            aligned_zeros(values.shape, values.dtype) if k else None for k in kept
        )

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        state = (self.values, self.velocity, self.a, self.b)
        arrays = [None if array is None else array.reshape(-1) for array in state]
        g = gradient.values.flat() if gradient else np.zeros(self.values.size, self.values.dtype)
        clears = False
        if gradient and gradient.clearing:  # That saves a pass. A pinned buffer begins as zeros.
            tape.code.remove(gradient.clearing)
            clears = gradient.values.buffer.pinned = True
        arguments = self.method.formula, *arrays, g, clears, self.rule, self.clock
        tape.call(dense.update, *arguments, work=ELEMENT)

    @property
    def lags(self) -> bool:
        """Whether `values` can differ from those that a saved model holds."""
        return self.by_rows

    def state(self) -> dict[str, NDArray[Any]]:
        """The live arrays that, with `values`, are all there is to know about the parameter."""
        arrays = {"velocity": self.velocity, "a": self.a, "b": self.b}
        return {name: array for name, array in arrays.items() if array is not None}

    def end_pass(self, machine: Machine) -> None:
        """Settle what must not wait for the next pass."""

    def settled(self) -> Store:
        """The values as tests and saved models see them."""
        return self

    def statistics(self, rows: slice) -> tuple[Any, Any]:
        """The optimizer's a and b for some rows, as they stand before this batch's update."""
        a, b = (0.0 if array is None else array[rows] for array in (self.a, self.b))
        return a, b


def row_chunks(values: NDArray[Any]) -> Iterator[slice]:
    height, width = values.shape
    step = max(1, CHUNK_NUMBERS // width)
    return (slice(start, min(start + step, height)) for start in range(0, height, step))


def read_chunks(store: Store, machine: Machine) -> Iterator[NDArray[Any]]:
    """All rows of a store, in order. Each chunk is valid until the next."""
    if not store.by_rows:
        machine.fetch([store.values])
        yield from (store.values[rows] for rows in row_chunks(store.values))
        return
    space = np.empty_like(store.values[next(row_chunks(store.values))])
    out, ids, tape = View.of(space), View.of(np.empty((0, 1), np.int32)), Tape()
    store.read_rows(tape, out, ids)
    reader = machine.link(tape)
    for rows in row_chunks(store.values):
        ids.rebind(np.arange(rows.start, rows.stop, dtype=np.int32)[:, None])
        out.rebind(space[: rows.stop - rows.start])
        reader.run()
        yield out.array()
