"""Optimizers against their formulas in NumPy, where Paddle's recorded runs cannot judge them."""

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.kernels.optim import lazy as lazy_kernels
from paddlish.runtime.options import Tuning
from paddlish.trainer_config_helpers import *
from tests.harness import Trial
from tests.optim.tables import (
    DENSE,
    INPUTS,
    LAZY,
    SCHEDULE,
    draws,
    gradients,
    saved,
    table_model,
    train,
)


@pytest.mark.parametrize("options", [DENSE, LAZY], ids=["dense", "lazy"])
@pytest.mark.parametrize("is_adamax", [False, True], ids=["adam", "adamax"])
def test_adam_decays_clips_and_follows_the_schedule(is_adamax, options):
    method = AdamaxOptimizer(0.9, 0.999) if is_adamax else AdamOptimizer()
    build = table_model(
        learning_rate=0.01,
        learning_rate_decay_a=0.1,
        learning_rate_decay_b=0.5,
        learning_method=method,
        regularization=L2Regularization(0.2),
        gradient_clipping_threshold=0.8,
    )
    w, found, mode = train(build, steps := draws(300), **options)
    m = u = 0
    for t, raw in gradients(steps):
        g, rate = raw.clip(-0.8, 0.8), 0.01 * (1 + 0.1 * t) ** -0.5
        m = 0.9 * m + 0.1 * g
        if is_adamax:
            u = np.maximum(0.999 * u, abs(g))
            direction = np.divide(m, u, out=np.zeros_like(m), where=u > 0)
        else:
            u = 0.999 * u + 0.001 * g * g
            direction = np.sqrt(1 - 0.999**t) * m / (np.sqrt(u) + 1e-8)
        w = w * (1 - rate * 0.2) - rate / (1 - 0.9**t) * direction
    assert mode == ("lazy" if options is LAZY else "dense")
    np.testing.assert_allclose(found, w, atol=1e-8)


DECAY = {"regularization": L2Regularization(0.1)}


@pytest.mark.parametrize("average", [None, ModelAverage(0.3, 110)], ids=["raw", "averaged"])
@pytest.mark.parametrize(
    ("method", "attr", "options"),
    [
        (MomentumOptimizer(), {}, {}),
        (MomentumOptimizer(), {}, SCHEDULE | DECAY),
        (MomentumOptimizer(0.9), {}, SCHEDULE | DECAY),
        (AdaGradOptimizer(), {"momentum": 0.5}, SCHEDULE),
        (AdaGradOptimizer(), {}, {"regularization": L2Regularization(0.002)}),
        (DecayedAdaGradOptimizer(), {}, SCHEDULE),
        (RMSPropOptimizer(), {"momentum": 0.9}, SCHEDULE),
        (AdaDeltaOptimizer(), {}, SCHEDULE),
        (AdamaxOptimizer(0.8, 0.9), {}, SCHEDULE | DECAY),
        (AdamOptimizer(), {}, SCHEDULE | DECAY),
        (AdamOptimizer(epsilon=0.01), {"learning_rate": 0.5}, DECAY),
    ],
)
def test_a_thousand_lazy_steps_equal_dense_ones(method, attr, options, average, monkeypatch):
    """In float32, lazy rows are no further from the exact run than dense ones, give or take."""
    monkeypatch.setattr(lazy_kernels, "PERIOD", 300)
    common = {"learning_rate": 0.01, "gradient_clipping_threshold": 1.5, "model_average": average}
    build, steps = table_model(attr, learning_method=method, **options, **common), draws(1000)
    _, exact, _ = train(build, steps, **DENSE)
    _, lazy, mode = train(
        build, steps, threads=2, tuning=Tuning(always_lazy=True, always_split=True)
    )
    assert mode == "lazy"
    np.testing.assert_allclose(lazy, exact, rtol=0, atol=2e-6)
    dense_error, lazy_error = (
        np.abs(train(build, steps, dtype=np.float32, **mode_options)[1] - exact).max()
        for mode_options in (DENSE, LAZY)
    )
    assert lazy_error < 2 * dense_error + 1e-6


@pytest.mark.parametrize(
    ("attr", "options", "reason"),
    [
        ({"l1_rate": 0.1}, {}, "under L1"),
        ({}, {"learning_method": AdamOptimizer(0.9, 0.9)}, "with these betas"),
        ({}, {"learning_method": RMSPropOptimizer()} | DECAY, "under rmsprop with L2"),
        ({}, {"learning_method": AdaGradOptimizer()} | DECAY | SCHEDULE, "under AdaGrad with L2"),
    ],
)
def test_a_table_with_no_closed_form_stays_dense_and_says_so(attr, options, reason, caplog):
    with caplog.at_level("INFO", "paddlish"):
        assert train(table_model(attr, **options), draws(3), **LAZY)[2] == "dense"
    (line,) = (line for line in caplog.messages if line.startswith("Table table"))
    assert f"dense updates, since idle rows have no closed form {reason}" in line


def test_adagrad_follows_the_schedule_and_never_decays_past_zero():
    build = table_model(
        learning_rate=0.1,
        learning_rate_schedule="manual",
        learning_rate_args="5:1,9:0.5",
        learning_method=AdaGradOptimizer(),
        regularization=L2Regularization(0.1),
    )
    w, found, _ = train(build, steps := draws(12))
    total = 0
    for t, g in gradients(steps):
        total = total + g * g
        step_size = (0.1 if t <= 5 else 0.05) / np.sqrt(total + 1e-6)
        w = w - step_size * g - np.minimum(step_size * 0.1, 1) * w
    np.testing.assert_allclose(found, w, atol=1e-12)
    assert not found[-1].any()


def test_l1_needs_no_sparse_parameter():
    w, found, _ = train(
        table_model({"l1_rate": 0.3, "l2_rate": 0.2}, learning_rate=0.1), steps := draws(12)
    )
    for _, g in gradients(steps):
        w = w - 0.1 * g
        w = np.sign(w) * np.maximum(abs(w) - 0.03, 0) / 1.02
    np.testing.assert_allclose(found, w, atol=1e-12)


def test_l1_with_momentum_is_refused():
    with pytest.raises(ConfigError, match="both l1_rate and a momentum"):
        Trial(table_model({"l1_rate": 0.1}, learning_method=MomentumOptimizer(0.9)), INPUTS)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_method": AdamOptimizer()},
        {"learning_method": AdamaxOptimizer(0.9, 0.99)},
        {"learning_method": AdaDeltaOptimizer()},
        {"learning_method": MomentumOptimizer(0.9), "regularization": L2Regularization(0.1)},
        {"learning_method": MomentumOptimizer(sparse=True)},
        {"learning_method": MomentumOptimizer(0.9, sparse=True)},
    ],
)
def test_sparse_update_ends_where_dense_training_does(options):
    """With sparse momentum, because no gradient here depends on the table."""
    steps = draws(400)
    _, dense, _ = train(table_model(**options), steps, **DENSE)
    _, sparse, _ = train(table_model({"sparse_update": True}, **options), steps)
    np.testing.assert_allclose(sparse, dense, atol=1e-9)


def test_an_average_covers_the_value_that_a_sparse_row_had_at_each_batch():
    options = {"learning_rate": 0.1, "learning_method": DecayedAdaGradOptimizer()}
    attr, steps = {"sparse_update": True}, draws(8)
    history = [train(table_model(attr, **options), steps[: t + 1])[1] for t in range(8)]
    _, found, _ = train(table_model(attr, model_average=ModelAverage(1.0), **options), steps)
    np.testing.assert_allclose(found, np.mean(history, 0), atol=1e-12)


def test_settings_after_the_layers_still_apply():
    options = {
        "learning_method": MomentumOptimizer(0.9),
        "regularization": L2Regularization(0.5),
        "gradient_clipping_threshold": 0.5,
    }
    early, late = (train(table_model(late=late, **options), draws(9))[1] for late in (False, True))
    np.testing.assert_array_equal(late, early)


@pytest.mark.parametrize(
    ("attr", "method"),
    [
        ({}, AdamOptimizer()),
        ({"sparse_update": True, "l2_rate": 0.3}, RMSPropOptimizer()),
        ({"sparse_update": True}, MomentumOptimizer(0.9, True)),
    ],
)
def test_a_save_or_a_test_never_changes_the_run(attr, method):
    build, steps = table_model(attr, learning_method=method), draws(40)
    with Trial(build, INPUTS, **LAZY) as trial:
        learner = trial.learner()
        tester = learner.tester(trial.network)
        for token, gradient in steps:
            batch = trial.batches([[token, gradient]])
            learner.train(batch)
            tester.start()
            assert tester.test(batch).cost == pytest.approx(saved(learner)[token] @ gradient)
        np.testing.assert_array_equal(saved(learner), train(build, steps, **LAZY)[1])


@pytest.mark.parametrize("options", [DENSE, LAZY], ids=["dense", "lazy"])
def test_adamw_is_pytorchs_under_a_changing_rate(options):
    build = table_model(learning_rate=0.01, learning_method=AdamWOptimizer(), **SCHEDULE)
    w, found, mode = train(build, steps := draws(300), **options)
    m = u = 0
    for t, g in gradients(steps):
        rate = 0.01 * (1 + 0.01 * t) ** -0.5
        m, u = 0.9 * m + 0.1 * g, 0.999 * u + 0.001 * g * g
        step = m / (1 - 0.9**t) / (np.sqrt(u / (1 - 0.999**t)) + 1e-8)
        w = w * (1 - rate * 0.01) - rate * step
    assert mode == ("lazy" if options is LAZY else "dense")
    np.testing.assert_allclose(found, w, rtol=0, atol=1e-5)  # Epsilon's place differs.


@pytest.mark.parametrize("late", [False, True], ids=["settings first", "settings last"])
def test_adamw_spares_biases_and_gains_unless_they_have_their_own_decay(late):
    def build(token, gradient):
        if not late:
            settings(1, learning_method=AdamWOptimizer(weight_decay=0.3))
        x = batch_norm_layer(fc_layer(gradient, 2, name="a"), name="norm")
        own = {"param_attr": ParamAttr(l2_rate=0), "bias_attr": ParamAttr(l2_rate=0.5)}
        cost = sum_cost(fc_layer(x, 2, name="b", **own))
        if late:
            settings(1, learning_method=AdamWOptimizer(weight_decay=0.3))
        return cost

    with Trial(build, INPUTS) as trial:
        trained = (x for x in trial.model.parameters.values() if not x.static)
        assert {x.name: x.l2_rate for x in trained if x.l2_rate} == {"_a.w0": 0.3, "_b.wbias": 0.5}


def test_adamw_refuses_a_second_weight_decay():
    with pytest.raises(ConfigError, match="takes weight_decay, and no regularization"):
        Trial(table_model(learning_method=AdamWOptimizer(), **DECAY), INPUTS)


@pytest.mark.parametrize("options", [DENSE, LAZY], ids=["dense", "lazy"])
def test_each_pass_ends_by_rounding(options):
    build = table_model(
        {"round_to": 0.25}, learning_rate=0.05, learning_method=MomentumOptimizer(0.9)
    )
    with Trial(build, INPUTS, **options) as trial:
        w, v, learner = trial.values["table"].copy(), 0, trial.learner()
        for _ in range(2):
            learner.train(trial.batches(*([list(step)] for step in draws(40))))
            for _, g in gradients(draws(40)):
                v = 0.9 * v - 0.05 * g
                w = w + v
            np.testing.assert_allclose(saved(learner), w, atol=1e-8)
            learner.end_pass()
            w = np.rint(w * 4) / 4
            np.testing.assert_array_equal(found := saved(learner), w)
            assert not np.signbit(found[found == 0]).any()


@pytest.mark.parametrize("other", [{"sparse_update": True}, {"update_hooks": HookAttr("pruning")}])
def test_rounding_is_refused_where_it_would_change_the_rule(other):
    with pytest.raises(ConfigError, match="round_to can have neither"):
        ParamAttr(round_to=0.25, **other)
