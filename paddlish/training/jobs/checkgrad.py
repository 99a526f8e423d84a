"""`--job=checkgrad`: compares each parameter's gradient with a central difference, in float64."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.initial_values import generator_for
from paddlish.checkpoint.parameter_file import Array
from paddlish.data.chunks import BatchGroup
from paddlish.engine.inputs import Inputs
from paddlish.engine.parameters import Gradient
from paddlish.engine.program import Program
from paddlish.graph import functional, ops
from paddlish.graph.ir import Node, Value
from paddlish.graph.lowering import Network
from paddlish.graph.model import Model
from paddlish.optim.dense import FrozenParameter
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import Tape
from paddlish.training.job import Job

logger = logging.getLogger("paddlish")

_TOLERANCE = 0.01
_TINY = 1e-20
_LOSS_KEY = "objective"


def run(job: Job) -> None:
    with job.new_executor(np.float64) as executor:
        _check_gradients(job, executor)


def _check_gradients(job: Job, executor: Executor) -> None:
    values = job.starting_values(np.float64)
    differentiator = Differentiator(job.model, job.data.network, values, executor)
    batch = job.data.first_batch()
    cost = differentiator.cost(batch)
    gradients = differentiator.gradients(batch)

    for name, gradient in gradients.items():
        direction = _probe_direction(
            gradient, generator_for(job.options.seed, f"direction of {name}")
        )
        slope = float(np.vdot(gradient, direction))
        eps = job.options.checkgrad_eps
        step = eps * abs(cost) / slope if slope and cost else eps
        above, below = _costs_around(
            values[name], step * direction, lambda: differentiator.cost(batch)
        )
        measured, predicted = (above - below) / 2, step * slope
        diff = (_TINY + measured) / (_TINY + predicted) - 1
        logger.info(
            "%-20s step=%-15gcost1=%-10gcost2=%-10gtrue_delta=%-15ganalytic_delta=%-15gdiff=%g%s",
            *(name, step, above, below, measured, predicted, diff),
            "" if abs(diff) <= _TOLERANCE else " ***",
        )


class Differentiator:
    """A model's cost and gradients, with no update.

    It reads the current `values` at each call, and draws the same random numbers every time.
    """

    def __init__(
        self, model: Model, network: Network, values: Mapping[str, NDArray[Any]], executor: Executor
    ) -> None:
        graph = network.graph(executor.options.beam_size)
        for root in list(graph.roots):
            if isinstance(root.op, ops.Loss):
                scaled: Value = functional.affine(root.outputs[0], root.op.scale)
                graph.roots.append(Node(ops.Accumulate(_LOSS_KEY, merged=True), [scaled]))
        self._values, self._executor = values, executor
        # A training step may write to a static parameter, as batch normalisation does.
        self._static = [name for name, parameter in model.parameters.items() if parameter.static]
        self._gradients = {
            name: np.zeros_like(values[name]) for name in values if name not in self._static
        }
        stores = {name: FrozenParameter(array) for name, array in values.items()}
        self._program = Program(graph, stores, executor, self._record_copies)

    def _record_copies(self, tape: Tape, inputs: Inputs, gradients: dict[str, Gradient]) -> None:
        for name, gradient in gradients.items():
            tape.call_host(partial(np.copyto, self._gradients[name]), gradient.values)

    def cost(self, batch: BatchGroup) -> float:
        """The loss that training minimises: every cost layer's sum, times its `coeff`."""
        originals = {name: self._values[name].copy() for name in self._static}
        self._program.inputs.step[0] = 0
        self._program.reset_state()
        accumulators = self._program.run(batch)
        self._executor.acquire_for_write(self._values.values())
        for name, array in originals.items():
            self._values[name][...] = array
        return float(np.sum(accumulators.get(_LOSS_KEY, 0)))

    def gradients(self, batch: BatchGroup) -> dict[str, NDArray[Any]]:
        self.cost(batch)
        return {name: gradient.copy() for name, gradient in self._gradients.items()}


def _probe_direction(gradient: Array, generator: np.random.Generator) -> Array:
    """The gradient plus noise of half its length.

    A gradient of zero gives noise alone, so that one that should not be zero is found out.
    """
    noise = generator.standard_normal(gradient.shape)
    length = float(np.linalg.norm(gradient)) or 1.0
    return gradient + noise * (length / 2 / float(np.linalg.norm(noise)))


def _costs_around(value: Array, shift: Array, cost: Callable[[], float]) -> tuple[float, float]:
    original = value.copy()
    np.add(original, shift, out=value)
    above = cost()
    np.subtract(original, shift, out=value)
    below = cost()
    value[...] = original
    return above, below
