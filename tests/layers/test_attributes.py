"""Parameter and layer attributes, initial values, and the gradients of projections."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddlish.checkpoint.initial_values import initialise
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Trial

LINEAR = LinearActivation()


def initial_values(build, suffix):
    inputs = {"x": dense_vector(400), "y": dense_vector(9), "word": integer_value(2501)}
    with Trial(lambda **layers: build(*layers.values()), inputs) as trial:
        (parameter,) = (p for name, p in trial.model.parameters.items() if name.endswith(suffix))
    values = np.empty(parameter.shape, np.float32)
    initialise(parameter, 1, values)
    return values


def fc(**attribute):
    return lambda x, y, word: fc_layer(x, 100, param_attr=ParamAttr(**attribute))


@pytest.mark.parametrize(
    ("build", "suffix", "mean", "std"),
    [
        (fc(), "w0", 0, 1 / 20),
        (fc(), "wbias", 0, 0),
        (fc(initial_std=2), "w0", 0, 2),
        (fc(initial_mean=3), "w0", 3, 0.01),
        (fc(initial_min=1, initial_max=4), "w0", 2.5, 3 / 12**0.5),
        (fc(is_static=True, initial_mean=3, initial_std=2), "w0", 3, 2),
        (lambda x, y, word: fc_layer(y, 2000, bias_attr=ParamAttr()), "wbias", 0, 1),
        (lambda x, y, word: embedding_layer(word, 8), "w0", 0, 2501**-0.5),
        (lambda x, y, word: mixed_layer(25, full_matrix_projection(x)), "w0", 0, 1 / 20),
        (lambda x, y, word: mixed_layer(25, trans_full_matrix_projection(x)), "w0", 0, 1 / 5),
        (lambda x, y, word: mixed_layer(input=dotmul_projection(repeat_layer(x, 9))), "w0", 0, 1),
        (lambda x, y, word: tensor_layer(y, x, 4), "w0", 0, 1 / 3),
        (lambda x, y, word: selective_fc_layer(x, 25), "w0", 0, 1 / 5),
        (lambda x, y, word: hsigmoid(y, word), "w0", 0, 1 / 50),
        (lambda x, y, word: nce_layer(y, word, 2501), "w0", 0, 0.01),
    ],
)
def test_initial_values(build, suffix, mean, std):
    values = initial_values(build, suffix)
    assert values.std() == pytest.approx(std, rel=0.06)
    assert values.mean() == pytest.approx(mean, abs=0.1 * std)


def test_dropout_zeroes_its_fraction_in_training_and_scales_in_testing():
    def build(x):
        return sum_cost(dropout_layer(mixed_layer(input=dotmul_projection(x, ParamAttr("w"))), 0.3))

    with Trial(build, {"x": dense_vector(5000)}) as trial:
        trial.values["w"][...] = 2
        batch = [[[1] * 5000]]
        differentiator = trial.differentiator()
        kept = differentiator.gradients(trial.batches(batch))["w"]
        assert set(kept.flat) == {0, 1}
        assert kept.mean() == pytest.approx(0.7, abs=0.02)
        assert differentiator.cost(trial.batches(batch)) == 2 * kept.sum()
        assert_allclose(trial.predict(batch)[0], 2 * 5000 * 0.7)


@pytest.mark.parametrize("layer", [fc_layer, lambda x, **rest: tensor_layer(x, x, **rest)])
def test_error_clipping_clamps_each_element_before_the_activation(layer):
    def build(x, target):
        clipping = ExtraAttr(error_clipping_threshold=0.5)
        return mse_cost(
            layer(x, size=3, act=TanhActivation(), name="y", layer_attr=clipping), target
        )

    with Trial(build, {"x": dense_vector(1), "target": dense_vector(3)}) as trial:
        y = np.tanh(trial.values["_y.wbias"][0])
        errors = np.array([[5, -0.1, -5], [5, 0.2, 0.1]])
        batch = trial.batches([[[0], (y - error).tolist()] for error in errors])
        gradient = trial.differentiator().gradients(batch)["_y.wbias"][0]
    assert_allclose(gradient, (2 * errors).clip(-0.5, 0.5).sum(0) * (1 - y * y), 1e-5)


def test_concat_gives_each_projection_its_own_columns_and_adds_a_bias():
    def build(x):
        terms = [trans_full_matrix_projection(x, 3), identity_projection(x)]
        both = concat_layer(terms, name="c", bias_attr=True)
        return [both, sum_cost(layer_math.square(both))]

    x = np.array([[1, 2], [3, -4]])
    batch = [[row] for row in x.tolist()]
    with Trial(build, {"x": dense_vector(2)}) as trial:
        expected = np.hstack([x @ trial.values["_c.w0"].T, x]) + trial.values["_c.wbias"]
        assert_allclose(trial.predict(batch)[0], expected)
        gradient = trial.differentiator().gradients(trial.batches(batch))["_c.w0"]
        assert_allclose(gradient, 2 * expected[:, :3].T @ x)


@pytest.mark.parametrize(
    "cost",
    [
        lambda h, t: sum_cost(mixed_layer(input=scaling_projection(h))),
        lambda h, t: hsigmoid(h, t),
        lambda h, t: nce_layer(h, t, 3, neg_distribution=[0, 1, 0]),
    ],
)
def test_a_step_uses_the_weights_of_the_forward_pass(cost):
    def build(x, t):
        settings(4, learning_rate=0.5)
        return cost(fc_layer(x, 2), t)

    with Trial(build, {"x": dense_vector(2), "t": integer_value(3)}) as trial:
        batch = trial.batches(trial.samples([0] * 4))
        gradients = trial.differentiator().gradients(batch)
        expected = {name: trial.values[name] - 0.5 * g for name, g in gradients.items()}
        learner = trial.learner()
        learner.train(batch)
        for name, values in expected.items():
            assert_allclose(np.concatenate(list(learner.saved_values(name))), values, 1e-6)


def test_a_static_parameter_stays_and_passes_the_gradient_on():
    def build(x):
        settings(4, learning_rate=1)
        hidden = fc_layer(x, 1, LINEAR, param_attr=ParamAttr("free"), bias_attr=False)
        fixed = ParamAttr("fixed", is_static=True)
        return sum_cost(fc_layer(hidden, 1, LINEAR, param_attr=fixed, bias_attr=False))

    with Trial(build, {"x": dense_vector(1)}) as trial:
        trial.values["free"][...], trial.values["fixed"][...] = 10, 3
        learner = trial.learner()
        learner.train(trial.batches([[[2]]]))
        assert_array_equal(
            [next(learner.saved_values(n)).item() for n in ("free", "fixed")], [4, 3]
        )


def test_every_cost_among_the_outputs_is_logged():
    def build(x, t):
        return [mse_cost(x, t), sum_cost(x)]

    with Trial(build, {"x": dense_vector(1), "t": dense_vector(1)}) as trial:
        assert trial.tester().test(trial.batches([[[3], [1]]])).cost == 4 + 3
