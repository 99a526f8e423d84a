"""Costs against NumPy, on ordinary and on extreme inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.errors import DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Trial, predict

ONE = dense_vector(1)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def test_squared_error_of_a_sparse_label():
    (cost,) = predict(
        lambda x, t: square_error_cost(x, t),
        [[[1, 2, 3], [(2, 0.5), (0, 1), (2, 1)]], [[1, 2, 3], []]],
        x=dense_vector(3),
        t=sparse_vector(3),
    )
    assert_allclose(cost[:, 0], [0 + 4 + 1.5**2, 14])


@pytest.mark.parametrize(
    ("input_type", "label"),
    [(integer_value, 1), (sparse_binary_vector, [1, 1]), (dense_vector, [0.5, 0.6, 0])],
)
def test_many_binary_labels_of_each_input_type(input_type, label):
    (cost,) = predict(
        lambda p, t: multi_binary_label_cross_entropy(p, t),
        [[[0.2, 0.7, 0.9], label]],
        p=dense_vector(3),
        t=input_type(3),
    )
    assert_allclose(cost, -np.log(0.8 * 0.7 * 0.1), 1e-6)


def test_rank_cost_scales_its_gradient_by_coeff_and_clamps_only_its_value():
    def build(x, zero, t):
        left = mixed_layer(input=scaling_projection(x, ParamAttr("w")))
        return rank_cost(left, zero, t, coeff=3)

    d, t = np.array([0.5, 1e4, -1e4, 1e4]), np.array([1, 0, 1, 1])
    batch = [[[x], [0], int(label)] for x, label in zip(d, t, strict=True)]
    with Trial(build, {"x": ONE, "zero": ONE, "t": integer_value(2)}, dtype=np.float32) as trial:
        trial.values["w"][...] = 1
        z = d.clip(-40, 40)
        assert_allclose(trial.predict(batch)[0][:, 0], np.logaddexp(0, z) - t * z, 1e-6, 1e-12)
        gradient = trial.differentiator().gradients(trial.batches(batch))["w"]
        assert_allclose(gradient, 3 * (sigmoid(z) - t) @ d, 1e-6)


def test_labels_and_weights_get_no_gradient():
    def build(x):
        label, weight = fc_layer(x, 2, name="label"), fc_layer(x, 1, name="weight")
        return mse_cost(fc_layer(x, 2, name="out"), label, weight)

    with Trial(build, {"x": ONE}) as trial:
        gradients = trial.differentiator().gradients(trial.batches([[[1]]]))
    assert [name for name, g in gradients.items() if g.any()] == ["_out.w0", "_out.wbias"]


@pytest.mark.parametrize("classes", [2, 3, 8, 11])
def test_hsigmoid_gives_probabilities_that_sum_to_one(classes):
    (cost,) = predict(
        lambda x, t: hsigmoid(x, t),
        [[[0.3, -1], t] for t in range(classes)],
        x=dense_vector(2),
        t=integer_value(classes),
    )
    assert np.exp(-cost).sum() == pytest.approx(1)


def test_nce_of_a_set_of_classes():
    def build(x, t):
        return nce_layer(x, t, 3, num_neg_samples=2, neg_distribution=[0, 1, 0], name="n")

    with Trial(build, {"x": dense_vector(2), "t": sparse_binary_vector(3)}) as trial:
        o = sigmoid(trial.values["_n.w0"] @ [1, -2] + trial.values["_n.wbias"][0])[1]
        noise = -2 * np.log(2 / (o + 2))
        (cost,) = trial.predict([[[1, -2], [0, 1]], [[1, -2], []]])
        assert_allclose(cost[:, 0], [noise - np.log(o / (o + 2)), noise], 1e-6)


@pytest.mark.parametrize("probabilities", [None, [0.05, 0, 0.7, 0.25, 0]])
def test_nce_draws_each_class_as_often_as_its_probability(probabilities):
    def build(x, t):
        return nce_layer(x, t, 5, num_neg_samples=20, neg_distribution=probabilities, name="n")

    expected = np.array(probabilities or [0.2] * 5)
    with Trial(build, {"x": ONE, "t": sparse_binary_vector(5)}) as trial:
        trial.values["_n.wbias"][...] = 0
        gradient = trial.differentiator().gradients(trial.batches([[[0], []]] * 2000))["_n.wbias"]
    per_draw = 0.25 / (0.5 + 20 * expected)  # o * (1 - o) / (o + q)
    assert_allclose(gradient[0] / per_draw / 40_000, expected, rtol=0.06)


@pytest.mark.parametrize(
    "cost",
    [
        hsigmoid,
        lambda x, t: nce_layer(x, t, 6),
        lambda x, t: nce_layer(x, t, 6, ExpActivation()),
        lambda x, t: nce_layer(x, t, 6, ReluActivation()),
    ],
)
def test_extreme_scores_leave_costs_and_gradients_finite(cost):
    inputs = {"x": ONE, "t": integer_value(6)}
    with Trial(lambda x, t: cost(x, t), inputs, dtype=np.float32) as trial:
        batch = trial.batches([[[x], t] for x in (-1e6, 1e6) for t in range(6)])
        differentiator = trial.differentiator()
        assert 0 < differentiator.cost(batch) < np.inf
        assert all(np.isfinite(g).all() for g in differentiator.gradients(batch).values())


def test_nce_refuses_a_negative_score():
    with pytest.raises(DataError, match=r"nce_layer.*negative score"):
        predict(
            lambda x, t: nce_layer(x, t, 2, TanhActivation()),
            [[[-100], 0], [[100], 0]],
            x=ONE,
            t=integer_value(2),
        )


def test_class_weights_are_updated_by_rows_with_the_dense_result():
    def build(x, t, chosen):
        settings(4, learning_rate=0.1, learning_method=AdaGradOptimizer())
        picked = selective_fc_layer(x, 40, chosen, name="s", pass_generation=True)
        return [hsigmoid(x, t, name="h"), nce_layer(x, t, 40, name="n"), sum_cost(picked)]

    inputs = {"x": dense_vector(3), "t": integer_value(40), "chosen": sparse_binary_vector(40)}
    results = []
    for options in ({}, FORCED):
        with Trial(build, inputs, **options) as trial:
            assert set(table_lookups(trial.network.graph())) == {"_h.w0", "_n.w0", "_s.w0"}
            learner = trial.learner()
            learner.train(trial.batches(*(trial.samples([0] * 4, seed) for seed in range(6))))
            results.append([np.concatenate(list(learner.saved_values(n))) for n in trial.values])
    for dense, by_rows in zip(*results, strict=True):
        assert_allclose(by_rows, dense, 1e-6)
