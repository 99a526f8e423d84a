"""The CRF against a sum over every path, and against a float64 recursion where paths are many."""

import itertools

import numpy as np
import pytest

from paddlish.errors import ConfigError, DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Input, Trial, check_gradients, predict


def shared():
    return ParamAttr(name="w")


def types(tags):
    return {"x": dense_vector_sequence(tags), "label": integer_value_sequence(tags)}


def cost_and_path(x, label):
    return [crf_layer(x, label, param_attr=shared()), crf_decoding_layer(x, x.size, None, shared())]


def score(x, w, path):
    transitions = w[2:][path[:-1], path[1:]].sum()
    return w[0, path[0]] + x[range(len(x)), path].sum() + transitions + w[1, path[-1]]


def forward_backward(x, w, label):
    """The cost, and its gradients by x and by w."""
    total = np.logaddexp.reduce
    alpha, beta = np.empty_like(x), np.empty_like(x)
    alpha[0], beta[-1] = w[0] + x[0], w[1]
    for t in range(1, len(x)):
        alpha[t] = x[t] + total(alpha[t - 1, :, None] + w[2:], axis=0)
        beta[-t - 1] = total(w[2:] + x[-t] + beta[-t], axis=1)
    log_z = total(alpha[-1] + w[1])
    dx = np.exp(alpha + beta - log_z) - np.eye(x.shape[1])[label]
    pairs = alpha[:-1, :, None] + w[2:] + (x + beta)[1:, None]
    transitions = np.exp(pairs - log_z).sum(axis=0)
    np.subtract.at(transitions, (label[:-1], label[1:]), 1)
    return log_z - score(x, w, label), dx, np.vstack([dx[0], dx[-1], transitions])


def random_normal(random, scale, *shape):
    """Numbers that float32 holds exactly."""
    return random.normal(0, scale, shape).astype(np.float32).astype(np.float64)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("score_scale", "transition_scale"), [(1, 1), (1, 100), (100, 30), (1e3, 1e4)]
)
def test_cost_and_best_path_match_all_paths(dtype, score_scale, transition_scale):
    random = np.random.default_rng(0)
    w = random_normal(random, transition_scale, 5, 3)
    samples = [
        [random_normal(random, score_scale, n, 3), random.integers(3, size=n)] for n in (1, 2, 5, 6)
    ]
    with Trial(cost_and_path, types(3), dtype=dtype) as trial:
        trial.values["w"][...] = w
        costs, best = trial.predict(samples)
    expected_best = []
    for (x, label), cost in zip(samples, costs[:, 0], strict=True):
        paths = np.array(list(itertools.product(range(3), repeat=len(x))))
        scores = [score(x, w, path) for path in paths]
        expected = np.logaddexp.reduce(scores) - score(x, w, label)
        assert cost == pytest.approx(expected, rel=1e-5, abs=1e-5)
        expected_best += paths[np.argmax(scores)].tolist()
    assert best[:, 0].tolist() == expected_best


@pytest.mark.parametrize(
    ("length", "tags", "score_scale", "transition_scale"),
    [(5000, 5, 3, 1), (5000, 5, 50, 100), (5000, 4, 1, 1e4), (40, 32, 2, 2), (30, 203, 20, 40)],
)
def test_float32_stays_exact_on_long_inputs_with_large_scores(
    length, tags, score_scale, transition_scale
):
    random = np.random.default_rng(1)
    x, w = (
        random_normal(random, score_scale, length, tags),
        random_normal(random, transition_scale, tags + 2, tags),
    )
    label = random.integers(tags, size=length)

    def build(rows, label):
        scores = embedding_layer(rows, tags, param_attr=ParamAttr(name="x"))
        return crf_layer(scores, label, param_attr=shared())

    inputs = {"rows": integer_value_sequence(length), "label": integer_value_sequence(tags)}
    with Trial(build, inputs, dtype=np.float32, **FORCED) as trial:
        trial.values["x"][...], trial.values["w"][...] = x, w
        batch, differentiator = trial.batches([[range(length), label]]), trial.differentiator()
        cost, gradients = differentiator.cost(batch), differentiator.gradients(batch)
    expected_cost, dx, dw = forward_backward(x, w, label)
    assert cost == pytest.approx(expected_cost, rel=1e-6)
    rounding = 1e-5 + 1e-6 * max(score_scale, transition_scale)
    np.testing.assert_allclose(gradients["x"], dx, atol=rounding)
    np.testing.assert_allclose(gradients["w"], dw, atol=rounding * length**0.5, rtol=1e-4)


def test_best_path_of_a_long_sequence_with_many_tags():
    random = np.random.default_rng(2)
    x, w = random_normal(random, 2, 5000, 37) + 100, random_normal(random, 2, 39, 37)
    with Trial(cost_and_path, types(37), dtype=np.float32) as trial:
        trial.values["w"][...] = w
        _, path = trial.predict([[x, [0] * len(x)]])
    best = w[0] + x[0]
    for row in x[1:]:
        best = row + (best[:, None] + w[2:]).max(axis=0)
    assert score(x, w, path[:, 0]) == pytest.approx((best + w[1]).max(), abs=1e-3)


def test_ties_go_to_the_lower_tag():
    x = [[0, 1, 1], [0, 0, 0], [0, 2, 2]]
    _, path = predict(cost_and_path, [[x, [0, 0, 0]]], {"w": np.zeros(15)}, **types(3))
    assert path[:, 0].tolist() == [1, 0, 1]


def test_empty_sequence_costs_nothing_and_has_no_path():
    samples = [[[], []], [[[0, 0]], [1]], [[], []]]
    costs, path = predict(cost_and_path, samples, {"w": np.zeros(8)}, **types(2))
    np.testing.assert_allclose(costs[:, 0], [0, np.log(2), 0])
    assert path.tolist() == [[0]]


def test_decoding_with_a_label_counts_the_wrong_tags():
    def build(x, label):
        return crf_decoding_layer(x, 2.0, label, shared())

    samples = [[[[1, 0], [0, 1], [0, 1]], [0, 0, 1]], [[[1, 0]], [1]]]
    with Trial(build, types(2)) as trial:
        trial.values["w"][...] = 0
        ((metrics, (output,)),) = trial.tester().predict(trial.batches(samples))
        assert output.ids[:, 0].tolist() == [0, 1, 1, 0]
        assert output.values[:, 0].tolist() == [0, 1, 0, 1]
        assert metrics.cost == 2


def test_trains_on_scores_that_need_no_gradient():
    x, label = np.array([[1.0, 0, 2], [0, 3, 1], [1, 1, 0]]), np.array([2, 0, 0])
    with Trial(lambda x, label: crf_layer(x, label, param_attr=shared()), types(3)) as trial:
        gradient = trial.differentiator().gradients(trial.batches([[x, label]]))["w"]
        np.testing.assert_allclose(
            gradient, forward_backward(x, trial.values["w"], label)[2], atol=1e-7
        )


NESTED = {"x": dense_vector_sub_sequence(3), "label": integer_value_sub_sequence(3)}


def in_a_step(x, label):
    """The cost feeds a memory, so it runs once for each step. No gradient comes through a cost."""

    def step(x, label):
        before = expand_layer(memory("nothing", 1), x)
        cost = crf_layer(fc_layer([x, before], 3), label)
        return expand_layer(slope_intercept_layer(cost, "nothing", slope=0), x)

    return recurrent_group(step, [SubsequenceInput(x), SubsequenceInput(label)])


GRADIENTS = {
    "plain": (lambda x, label: crf_layer(x, label), types(4)),
    "more tags than a block": (lambda x, label: crf_layer(x, label), types(35)),
    "weighted": (
        lambda x, label, weight: crf_layer(x, label, weight=weight, coeff=0.5),
        types(3) | {"weight": Input(dense_vector(1), raw=True)},
    ),
    "twice on shared inputs": (
        lambda x, label: [crf_layer(x, label, param_attr=shared()) for _ in range(2)],
        types(3),
    ),
    "nested": (lambda x, label: crf_layer(x, label), NESTED),
    "in a step": (in_a_step, NESTED),
}


@pytest.mark.parametrize("case", GRADIENTS)
def test_gradient(case):
    build, inputs = GRADIENTS[case]
    check_gradients(build, **inputs)


@pytest.mark.parametrize(
    ("build", "inputs", "message"),
    [
        (
            lambda x, label: crf_layer(x, label, 4),
            types(3),
            "size 4 needs an input of size 4, got 3",
        ),
        (lambda x, label: crf_layer(fc_layer(x, 4), label), types(3), "equal sizes, got 4 and 3"),
        (cost_and_path, types(1), "at least 2 tags"),
        (cost_and_path, {"x": dense_vector(3), "label": integer_value(3)}, "needs a sequence"),
    ],
)
def test_wrong_config_is_refused(build, inputs, message):
    with pytest.raises(ConfigError, match=rf"crf_layer '__crf_layer_0__'.*{message}"):
        Trial(build, inputs)


def test_label_of_another_length_is_refused():
    with pytest.raises(DataError, match=r"sample 2: crf_layer .* same length"):
        predict(cost_and_path, [[[[0, 0]], [0]], [[[0, 0]], [0, 1]]], **types(2))


def test_token_without_a_label_is_refused():
    def build(x, label):
        return crf_layer(x, last_seq(label, agg_level=AggregateLevel.EACH_SEQUENCE))

    inputs = {"x": dense_vector_sequence(2), "label": integer_value_sub_sequence(2)}
    with pytest.raises(DataError, match=r"sample 1: crf_layer .* a label for every token"):
        predict(build, [[[[0, 0], [0, 0]], [[1], []]]], **inputs)


def test_scores_that_are_not_numbers_give_a_cost_that_is_not_and_valid_tags():
    def build(x, label):
        return cost_and_path(addto_layer(x, LogActivation()), label)

    cost, path = predict(build, [[[[-1, -1, -1], [1, -1, 1], [1, 2, 1]], [0, 1, 2]]], **types(3))
    assert np.isnan(cost).all()
    assert set(path[:, 0]) <= {0, 1, 2}
