"""A forward-only program does once what depends on its parameters alone."""

import numpy as np

from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from paddlish.training.forward import ForwardPass
from tests.harness import Input, Trial

INPUTS = {"image": Input(dense_vector(2 * 4 * 4), 4, 4)}


def build(image):
    return fc_layer(img_conv_layer(image, 3, 3, num_channels=2), 5, bias_attr=False)


def forward_pass(trial):
    return ForwardPass(trial.network, trial.values, trial.executor, trial.model.outputs)


def result(forward, batch):
    forward.program.run(batch)
    return forward.outputs(copy=True)[0].values


def test_weights_are_read_again_only_when_invalidated():
    with Trial(build, INPUTS) as trial:
        batch, forward = trial.batches(trial.samples([1, 1])), forward_pass(trial)
        before = result(forward, batch)
        for name, values in trial.values.items():
            values *= 0.5 if name.endswith(".w0") else 1
        np.testing.assert_array_equal(result(forward, batch), before)
        forward.program.constants.invalidate()
        after = result(forward, batch)
        np.testing.assert_array_equal(after, result(forward_pass(trial), batch))
        assert not np.allclose(after, before)


def test_a_replica_shares_the_folded_constants():
    with Trial(build, INPUTS) as trial:
        batch = trial.batches(trial.samples([1, 1, 1]))
        first, replica = forward_pass(trial), forward_pass(trial)
        expected = result(first, batch)
        replica.program.constants.share_from(first.program.constants)
        for name, values in trial.values.items():
            values *= np.nan if name.endswith(".w0") else 1
        np.testing.assert_array_equal(result(replica, batch), expected)
