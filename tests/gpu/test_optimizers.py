"""Every optimizer of the vocabulary, and users' ones, on the GPU against the CPU."""

import numpy as np
import pytest

from tests.gpu.devices import GpuTrial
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
