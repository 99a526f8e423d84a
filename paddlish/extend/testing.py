"""A gradient check for the tests of a layer, in one line:

check_gradients(lambda x: my_layer(x, 3), x=dense_vector_sequence(4))
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import BatchGroup
from paddlish.data.collate.collator import collate
from paddlish.graph.lowering import lower
from paddlish.graph.slots import DataType, InputType
from paddlish.layers import functional as fn
from paddlish.layers.core.arguments import as_list
from paddlish.layers.core.layer_builder import LayerBuilder, Layers
from paddlish.layers.core.model_builder import LayerOutput, building
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions, Tuning
from paddlish.trainer_config_helpers import (
    data_layer,
    dotmul_projection,
    mixed_layer,
    outputs,
    settings,
)
from paddlish.training.jobs.checkgrad import Differentiator

__all__ = ["Input", "check_gradients"]

Build = Callable[..., Layers]
"""Takes a layer for each input, by name, and returns the outputs. It may call `settings`."""

FORCED: dict[str, Any] = {"threads": 3, "tuning": Tuning(always_split=True, always_lazy=True)}
UNREWRITTEN: dict[str, Any] = {"tuning": Tuning(rewrites=False)}
BATCHES = ([3, 0, 5, 1, 0, 4, 2], [4], [0, 0])
"""The lengths of the sequences: ragged with empty ones, a batch of one, and no rows at all."""

_STEP = 1e-6


@dataclass
class Input:
    """An input type, with options for its data layer and its random samples."""

    type: InputType
    height: int | None = None
    width: int | None = None
    raw: bool = False
    """Whether dense rows reach the model as they are, and not through a trained layer."""
    own_lengths: bool = False
    """Whether its sequences differ in length from those of the other inputs."""


Inputs = Mapping[str, Input | InputType]


def _as_input(x: Input | InputType) -> Input:
    return x if isinstance(x, Input) else Input(x)


class RandomModel:
    """The model that `build` makes, with random parameters that can be changed in `values`."""

    def __init__(
        self, build: Build, inputs: Inputs, *, dtype: Any = np.float64, **options: Any
    ) -> None:
        self.inputs = {name: _as_input(x) for name, x in inputs.items()}
        with building({}, inspect.getfile(build)) as builder:
            layers = {
                name: data_layer(name, x.type.dim, x.height, x.width)
                for name, x in self.inputs.items()
            }
            builder.inputs = [(name, "") for name in layers]
            outputs(build(**layers))
            if builder.settings is None:
                settings(batch_size=4)
            self.model = builder.finish()
        self.network = lower(self.model, {name: x.type for name, x in self.inputs.items()})
        self.executor = Executor(EngineOptions(dtype=dtype, **options))
        random = np.random.default_rng(0)
        self.values = {
            name: random.normal(0, 0.6, parameter.shape).astype(dtype)
            for name, parameter in self.model.parameters.items()
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.close()

    def batches(self, *batches: Sequence[Any]) -> BatchGroup:
        """Each batch is a list of samples, and each sample a list in the order of the inputs."""
        samples = collate(list(chain(*batches)), list(self.network.slots.values()), "test data")
        sizes = np.array([len(batch) for batch in batches])
        return BatchGroup(samples, np.arange(samples.count), np.append(0, sizes.cumsum()), sizes)

    def samples(self, lengths: Sequence[int], seed: int = 0) -> list[list[Any]]:
        random = np.random.default_rng(seed)
        shapes = [[random.integers(0, 4) for _ in range(length)] for length in lengths]
        return [[_random_value(random, x, shape) for x in self.inputs.values()] for shape in shapes]

    def differentiator(self) -> Differentiator:
        return Differentiator(self.model, self.network, self.values, self.executor)


def _random_value(random: np.random.Generator, x: Input, shape: list[Any]) -> Any:
    """`shape` has the length of each inner sequence; a flat sequence has a token for each."""
    if x.own_lengths:
        shape = list(random.integers(0, 4, random.integers(0, 5)))
    dim = x.type.dim

    def token() -> Any:
        if x.type.type == DataType.Dense:
            return random.normal(size=dim).tolist()
        if x.type.type == DataType.Index:
            return int(random.integers(dim))
        ids = random.integers(dim, size=random.integers(0, 4)).tolist()
        return (
            ids if x.type.type == DataType.SparseNonValue else [(i, random.normal()) for i in ids]
        )

    if x.type.seq_type == 0:
        return token()
    if x.type.seq_type == 1:
        return [token() for _ in shape]
    return [[token() for _ in range(length)] for length in shape]


def _as_cost(layer: LayerOutput) -> LayerOutput:
    """A cost that tells every column from the others."""
    if layer.is_cost:
        return layer
    mixing = np.random.default_rng(1).normal(0, layer.size**-0.5, (layer.size, 2))
    return LayerBuilder("probe", None, layer).finish_cost(
        lambda y: fn.row_sum(fn.tanh(fn.matmul(y, fn.constant(mixing))))
    )


def trainable(build: Build, inputs: Inputs) -> Build:
    """`build`, with a trained layer before each dense input and a cost after each output."""

    def wrapped(**layers: LayerOutput) -> Layers:
        for name, x in zip(inputs, map(_as_input, inputs.values()), strict=True):
            if x.type.type == DataType.Dense and not x.raw:
                term = dotmul_projection(layers[name])
                layers[name] = mixed_layer(input=term, bias_attr=True, name=f"trained_{name}")
        return [_as_cost(layer) for layer in as_list(build(**layers))]

    return wrapped


def check_gradients(
    build: Build,
    *,
    batches: Sequence[Sequence[int]] = BATCHES,
    samples: Sequence[Any] | None = None,
    **inputs: Input | InputType,
) -> None:
    """Check the gradient of every parameter, and so of every dense input, in float64.

    Also check that rewrites change only rounding, and that threads change nothing at all. The data
    is random, with the sequence lengths in `batches`, unless `samples` gives the one batch to use.
    A failure is an `AssertionError`.
    """
    model = trainable(build, inputs)
    with (
        RandomModel(model, inputs) as plain,
        RandomModel(model, inputs, **FORCED) as forced,
        RandomModel(model, inputs, **UNREWRITTEN) as unrewritten,
    ):
        differentiators = [each.differentiator() for each in (plain, forced, unrewritten)]
        has_gradient = False
        for batch_samples in [samples] if samples else map(plain.samples, batches):
            batch = plain.batches(batch_samples)
            gradients, threaded, expected = (d.gradients(batch) for d in differentiators)
            costs = (differentiators[0].cost(batch), differentiators[2].cost(batch))
            _require_close(*costs, "rewrites change the cost")
            for name, gradient in gradients.items():
                fault = f"change the gradient of {name}"
                np.testing.assert_array_equal(threaded[name], gradient, f"threads {fault}")
                np.testing.assert_allclose(
                    gradient, expected[name], rtol=1e-6, atol=1e-8, err_msg=f"rewrites {fault}"
                )
                _check_finite_differences(
                    differentiators[0], batch, plain.values[name], gradient, name
                )
                has_gradient |= bool(gradient.any())
        if not has_gradient:
            raise AssertionError("no parameter has any gradient")


def _check_finite_differences(
    differentiator: Differentiator,
    batch: BatchGroup,
    values: NDArray[Any],
    gradient: NDArray[Any],
    name: str,
) -> None:
    random, start = np.random.default_rng(2), values.copy()
    for _ in range(3):
        direction, costs = random.normal(size=values.shape), []
        for sign in (1, -1):
            values[...] = start + sign * _STEP * direction
            costs.append(differentiator.cost(batch))
        values[...] = start
        measured, predicted = (costs[0] - costs[1]) / (2 * _STEP), np.vdot(gradient, direction)
        _require_close(
            measured, float(predicted), f"finite differences contradict the gradient of {name}"
        )


def _require_close(found: float, expected: float, fault: str) -> None:
    if not (found == expected or abs(found - expected) <= max(1e-5 * abs(expected), 1e-6)):
        raise AssertionError(f"{fault}: {found} against {expected}")
