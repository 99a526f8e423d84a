"""`--job=checkgrad`: compares each parameter's gradient with a central difference, in float64."""

import logging
from collections.abc import Callable

import numpy as np

from paddlish.checkpoint.parameter_file import Array
from paddlish.runtime.executor import Machine
from paddlish.training.gradients import Differentiator
from paddlish.training.initial_values import generator_for
from paddlish.training.jobs.context import Job

logger = logging.getLogger("paddlish")

_TOLERANCE = 0.01
_TINY = 1e-20


def run(job: Job, machine: Machine) -> None:
    values = job.starting_values(np.float64)
    differentiator = Differentiator(job.model, job.data.network, values, machine)
    batch = job.data.first_batch()
    cost = differentiator.cost(batch)
    gradients = differentiator.gradients(batch)

    for name, gradient in gradients.items():
        direction = _near(gradient, generator_for(job.options.seed, f"direction of {name}"))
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


def _near(gradient: Array, generator: np.random.Generator) -> Array:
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
