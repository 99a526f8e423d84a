"""Runs small models in this process, and checks their gradients against finite differences.

A gradient check costs one line:

    check_gradients(lambda x: fc_layer(x, 3), x=dense_vector_sequence(4))
"""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

from paddlish.data.chunks import BatchGroup
from paddlish.data.collate.collator import collate
from paddlish.graph import functional as fn
from paddlish.graph.lowering import lower
from paddlish.graph.slots import DataType, InputType
from paddlish.layers.activations import TanhActivation
from paddlish.layers.core.arguments import as_list
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import building
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions, Tuning
from paddlish.trainer_config_helpers import (
    data_layer,
    dotmul_projection,
    mixed_layer,
    outputs,
    settings,
)
from paddlish.training.evaluation import Tester
from paddlish.training.jobs.checkgrad import Differentiator
from paddlish.training.learner import Learner

FORCED = {"threads": 3, "tuning": Tuning(always_split=True, always_lazy=True)}
UNREWRITTEN = {"tuning": Tuning(rewrites=False)}
# The lengths of the sequences: ragged with empty ones, a batch of one, and no rows at all.
BATCHES = ([3, 0, 5, 1, 0, 4, 2], [4], [0, 0])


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


class Trial:
    """`build` takes a layer for each of `inputs` and returns the outputs.

    It may call `settings`. Parameters are random, and can be changed in place in `values`.
    """

    def __init__(self, build, inputs, *, dtype=np.float64, **options):
        self.inputs = {name: x if isinstance(x, Input) else Input(x) for name, x in inputs.items()}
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

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.executor.close()

    def batches(self, *batches):
        """Each batch is a list of samples, and each sample a list in the order of the inputs."""
        samples = collate(
            [sample for batch in batches for sample in batch],
            list(self.network.slots.values()),
            "test data",
        )
        sizes = np.array([len(batch) for batch in batches])
        return BatchGroup(samples, np.arange(samples.count), np.append(0, sizes.cumsum()), sizes)

    def samples(self, lengths, seed=0):
        random = np.random.default_rng(seed)
        shapes = [[random.integers(0, 4) for _ in range(length)] for length in lengths]
        return [[_random_value(random, x, shape) for x in self.inputs.values()] for shape in shapes]

    def tester(self):
        return Tester(self.model, self.network, self.values, self.executor)

    def learner(self):
        return Learner(self.model, self.network, self.values, self.executor)

    def differentiator(self):
        return Differentiator(self.model, self.network, self.values, self.executor)

    def predict(self, samples):
        """For each output, its values or else its ids."""
        ((_, results),) = self.tester().predict(self.batches(samples))
        return [
            (result.ids if result.values is None else result.values).copy() for result in results
        ]

    def evaluations(self, samples):
        return self.tester().test(self.batches(samples)).evaluations()


def _random_value(random, x, shape):
    """`shape` has the length of each inner sequence; a flat sequence has a token for each."""
    if x.own_lengths:
        shape = list(random.integers(0, 4, random.integers(0, 5)))
    dim = x.type.dim

    def token():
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


def predict(build, samples, values=None, **inputs):
    """The outputs of a model, whose parameters are random but for those in `values`."""
    with Trial(build, inputs) as trial:
        for name, array in (values or {}).items():
            trial.values[name][...] = np.reshape(array, trial.values[name].shape)
        return trial.predict(samples)


def _as_cost(layer):
    """A cost that tells every column from the others."""
    if layer.is_cost:
        return layer
    mixing = np.random.default_rng(1).normal(0, layer.size**-0.5, (layer.size, 2))
    return LayerBuilder("probe", None, layer).finish_cost(
        lambda y: fn.row_sum(TanhActivation().apply(fn.matmul(y, fn.constant(mixing))))
    )


def trainable(build, inputs):
    """`build`, with a trained layer before each dense input and a cost after each output."""

    def wrapped(**layers):
        for name, x in inputs.items():
            x = x if isinstance(x, Input) else Input(x)
            if x.type.type == DataType.Dense and not x.raw:
                term = dotmul_projection(layers[name])
                layers[name] = mixed_layer(input=term, bias_attr=True, name=f"trained_{name}")
        return [_as_cost(layer) for layer in as_list(build(**layers))]

    return wrapped


def check_gradients(build, *, batches=BATCHES, samples=None, **inputs):
    """Check the gradient of every parameter, and so of every dense input, in float64.

    Also check that rewrites change only rounding, and that threads change nothing at all.
    `samples`, if given, is the one batch to use.
    """
    model = trainable(build, inputs)
    with (
        Trial(model, inputs) as plain,
        Trial(model, inputs, **FORCED) as forced,
        Trial(model, inputs, **UNREWRITTEN) as unrewritten,
    ):
        differentiators = [trial.differentiator() for trial in (plain, forced, unrewritten)]
        has_gradient = False
        for batch_samples in [samples] if samples else map(plain.samples, batches):
            batch = plain.batches(batch_samples)
            gradients, threaded, expected = (d.gradients(batch) for d in differentiators)
            assert differentiators[0].cost(batch) == _close(differentiators[2].cost(batch))
            for name, gradient in gradients.items():
                np.testing.assert_array_equal(threaded[name], gradient, err_msg=name)
                np.testing.assert_allclose(
                    gradient, expected[name], rtol=1e-6, atol=1e-8, err_msg=name
                )
                _check_finite_differences(
                    differentiators[0], batch, plain.values[name], gradient, name
                )
                has_gradient |= gradient.any()
        assert has_gradient, "no parameter has any gradient"


def _check_finite_differences(differentiator, batch, values, gradient, name, step=1e-6):
    random, start = np.random.default_rng(2), values.copy()
    for _ in range(3):
        direction, costs = random.normal(size=values.shape), []
        for sign in (1, -1):
            values[...] = start + sign * step * direction
            costs.append(differentiator.cost(batch))
        values[...] = start
        assert (costs[0] - costs[1]) / (2 * step) == _close(np.vdot(gradient, direction)), name


def _close(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-6)
