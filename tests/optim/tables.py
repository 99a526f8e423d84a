"""Trains one table on known gradients, and lists the vocabulary's optimizers."""

import inspect

import numpy as np

from paddlish import trainer_config_helpers
from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Trial

ROWS, WIDTH = 30, 3
INPUTS = {"token": integer_value(ROWS), "gradient": dense_vector(WIDTH)}
DENSE = {"tuning": Tuning(never_lazy=True)}
LAZY = {"tuning": Tuning(always_lazy=True)}
SCHEDULE = {"learning_rate_decay_a": 0.01, "learning_rate_decay_b": 0.5}


def table_model(attr=None, late=False, **options):
    """A table whose gradient is the input `gradient`, at the row `token`."""

    def build(token, gradient):
        if not late:
            settings(batch_size=1, **options)
        row = embedding_layer(token, WIDTH, param_attr=ParamAttr(name="table", **(attr or {})))
        if late:
            settings(batch_size=1, **options)
        return sum_cost(mixed_layer(input=dotmul_operator(row, gradient)))

    return build


def draws(count):
    random = np.random.default_rng(1)
    tokens = np.minimum(random.zipf(1.5, count) - 1, ROWS - 2)  # The last row is never used.
    return list(
        zip(tokens.tolist(), random.normal(size=(count, WIDTH)).astype(np.float32), strict=True)
    )


def saved(learner):
    return np.concatenate([chunk.copy() for chunk in learner.saved_values("table")])


def train(build, steps, **options):
    with Trial(build, INPUTS, **options) as trial:
        start, learner = trial.values["table"].copy(), trial.learner()
        learner.train(trial.batches(*([list(step)] for step in steps)))
        return start, saved(learner), learner.trained["table"].mode


def gradients(steps):
    for t, (token, gradient) in enumerate(steps, 1):
        g = np.zeros((ROWS, WIDTH))
        g[token] = gradient
        yield t, g


def _with_defaults(cls):
    """An argument with no default is taken to be a decay rate: 0.9, then 0.99."""
    required = [x for x in inspect.signature(cls).parameters.values() if x.default is x.empty]
    return cls(*(1 - 0.1 ** (index + 1) for index in range(len(required))))


OPTIMIZERS = {
    cls.name: _with_defaults(cls)
    for cls in vars(trainer_config_helpers).values()
    if isinstance(cls, type) and issubclass(cls, BaseSGDOptimizer) and cls is not BaseSGDOptimizer
}
