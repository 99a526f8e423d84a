"""Every optimizer of the vocabulary, and users' ones, on the GPU against the CPU."""

import numpy as np
import pytest

from tests.gpu.devices import GpuTrial
from tests.harness import Trial
from tests.optim.examples import AMSGradWOptimizer, SignOptimizer
from tests.optim.tables import DENSE, INPUTS, LAZY, OPTIMIZERS, draws, saved, table_model, train

ALL = OPTIMIZERS | {x.name: x for x in (SignOptimizer(), AMSGradWOptimizer())}


@pytest.mark.parametrize("options", [DENSE, LAZY], ids=["dense", "lazy"])
@pytest.mark.parametrize("name", ALL)
def test_it_gives_the_cpus_results(name, options):
    build, steps = table_model(learning_rate=0.01, learning_method=ALL[name]), draws(5)
    with GpuTrial(build, INPUTS, **options) as trial:
        learner = trial.learner()
        learner.train(trial.batches(*([list(step)] for step in steps)))
        found = saved(learner)
    np.testing.assert_allclose(found, train(build, steps, **options)[1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("options", [DENSE, LAZY], ids=["dense", "lazy"])
def test_training_goes_on_from_the_rounded_values(options):
    build = table_model({"round_to": 0.25}, learning_rate=0.1, learning_method=ALL["adam"])
    results = []
    for make_trial in (GpuTrial, Trial):
        with make_trial(build, INPUTS, **options) as trial:
            learner, batches = trial.learner(), [[list(step)] for step in draws(3)]
            learner.train(trial.batches(*batches))
            learner.end_pass()
            learner.train(trial.batches(*batches))
            results.append(saved(learner))
    np.testing.assert_allclose(*results, rtol=0, atol=1e-12)
