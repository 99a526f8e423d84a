"""Runs small models in this process.

A gradient check costs one line:

    check_gradients(lambda x: fc_layer(x, 3), x=dense_vector_sequence(4))
"""

import numpy as np

from paddlish.extend.testing import (
    BATCHES,
    FORCED,
    UNREWRITTEN,
    Input,
    RandomModel,
    check_gradients,
    trainable,
)
from paddlish.training.evaluation import Tester
from paddlish.training.learner import Learner

__all__ = [
    "BATCHES",
    "FORCED",
    "UNREWRITTEN",
    "Input",
    "Trial",
    "check_gradients",
    "predict",
    "trainable",
]


class Trial(RandomModel):
    """A random model that can also be tested and trained."""

    def tester(self):
        return Tester(self.model, self.network, self.values, self.executor)

    def learner(self):
        return Learner(self.model, self.network, self.values, self.executor)

    def predict(self, samples):
        """For each output, its values or else its ids."""
        ((metrics, results),) = self.tester().predict(self.batches(samples))
        metrics.evaluations()  # A printer's file appears when a job logs its metrics.
        return [
            (result.ids if result.values is None else result.values).copy() for result in results
        ]

    def evaluations(self, samples):
        return self.tester().test(self.batches(samples)).evaluations()


def predict(build, samples, values=None, **inputs):
    """The outputs of a model, whose parameters are random but for those in `values`."""
    with Trial(build, inputs) as trial:
        for name, array in (values or {}).items():
            trial.values[name][...] = np.reshape(array, trial.values[name].shape)
        return trial.predict(samples)
