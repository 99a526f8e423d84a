"""What must hold of every optimizer in the vocabulary. A new one is tested here with no edit."""

import subprocess
import sys

import numpy as np
import pytest

from paddlish.config.loading import load_config
from paddlish.config.yaml_writing import dump_config
from paddlish.kernels.optim import lazy as lazy_kernels
from paddlish.kernels.optim.step import Step
from paddlish.trainer_config_helpers import *
from tests.harness import Trial
from tests.optim.tables import (
    DENSE,
    INPUTS,
    LAZY,
    OPTIMIZERS,
    SCHEDULE,
    draws,
    gradients,
    saved,
    table_model,
    train,
)

L2, MOMENTUM = {"l2_rate": 0.002}, {"momentum": 0.5}


def those_with(method):
    return [name for name, optimizer in OPTIMIZERS.items() if optimizer.defines(method)]


def update_in_python(optimizer, w, g, moments, rate, number):
    step = Step(rate, np.float64(number), 1, number == 1, 0.0)
    with np.errstate(all="ignore"):
        step = step._replace(constants=optimizer.step_constants(step))
        return optimizer.update(w, g, moments, step)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_kernel_equals_the_formula_in_python(name):
    optimizer, steps = OPTIMIZERS[name], draws(40)
    build = table_model({"l2_rate": 0}, learning_rate=0.01, learning_method=optimizer)
    w, found, _ = train(build, steps, **DENSE)
    moments = (np.zeros_like(w),) * optimizer.moment_count
    for t, g in gradients(steps):
        direction, scale, moments = update_in_python(optimizer, w, g, moments, 0.01, t)
        w = w - 0.01 * scale * direction
    np.testing.assert_allclose(found, w, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", those_with("catch_up"))
def test_lazy_updates_equal_dense_ones_wherever_the_rule_allows_them(name, monkeypatch):
    monkeypatch.setattr(lazy_kernels, "PERIOD", 150)
    steps, modes = draws(200), []
    for attr in ({}, MOMENTUM, L2, MOMENTUM | L2):
        for options in ({}, SCHEDULE):
            build = table_model(
                attr, learning_rate=0.01, learning_method=OPTIMIZERS[name], **options
            )
            _, lazy, mode = train(build, steps, **LAZY)
            np.testing.assert_allclose(lazy, train(build, steps, **DENSE)[1], rtol=0, atol=2e-6)
            modes.append(mode)
    assert "lazy" in modes


@pytest.mark.parametrize("name", those_with("sparse_scale"))
def test_the_sparse_scale_is_that_of_the_update(name):
    optimizer = OPTIMIZERS[name]
    moments = (np.zeros(5),) * optimizer.moment_count
    for t, (w, g) in enumerate(np.random.default_rng(0).normal(size=(4, 2, 5)), 1):
        _, scale, moments = update_in_python(optimizer, w, g, moments, 0.01, t)
        np.testing.assert_array_equal(optimizer.sparse_scale(moments), scale)


@pytest.mark.parametrize("options", [DENSE, LAZY], ids=["dense", "lazy"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_saved_state_restores_a_run(name, options):
    build, steps = table_model(learning_method=OPTIMIZERS[name]), [[list(x)] for x in draws(20)]
    with Trial(build, INPUTS, **options) as first, Trial(build, INPUTS, **options) as second:
        unbroken, resumed = first.learner(), second.learner()
        unbroken.train(first.batches(*steps[:9]))
        second.values["table"][...] = saved(unbroken)
        for key, array in resumed.state().items():
            array[...] = unbroken.state()[key]
        for learner in (unbroken, resumed):
            learner.train(first.batches(*steps[9:]))
        np.testing.assert_array_equal(saved(resumed), saved(unbroken))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_yaml_holds_it(name, tmp_path):
    with Trial(table_model(learning_method=OPTIMIZERS[name]), INPUTS) as trial:
        (tmp_path / "config.yaml").write_text(dump_config(trial.model))
    assert load_config(tmp_path / "config.yaml").model.settings.optimizer == OPTIMIZERS[name]


def test_checkpoints_keep_their_keys_and_leave_the_momentum_to_the_parameters():
    assert MomentumOptimizer(0.5, sparse=True).saved() == {
        "method": "momentum",
        "rho": 0.95,
        "epsilon": 1e-6,
        "beta1": 0.9,
        "beta2": 0.999,
        "sparse_momentum": True,
    }
    names = {"momentum", "adagrad", "decayed_adagrad", "rmsprop", "adadelta", "adam", "adamax"}
    assert names <= {optimizer.saved()["method"] for optimizer in OPTIMIZERS.values()}


def test_the_vocabulary_does_not_import_numba():
    code = "import sys, paddlish.trainer_config_helpers; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
