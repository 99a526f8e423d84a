"""LambdaRank's value and gradient, against loops over the pairs."""

import itertools

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Trial


def by_pairs(outputs, relevance, ndcg_k, sorted_size):
    gains, discounts = 2.0**relevance - 1, 1 / np.log(np.arange(len(outputs)) + 2)
    ideal = np.argsort(-relevance, kind="stable")
    best = (gains[ideal] * discounts)[:ndcg_k].sum()
    gradient = np.zeros(len(outputs))
    if not best:
        return gradient, gradient
    ndcg = (gains[np.argsort(-outputs, kind="stable")] * discounts)[:ndcg_k].sum() / best
    if sorted_size != -1:
        discounts[sorted_size:] = 0
    for (i, a), (j, b) in itertools.combinations(enumerate(ideal), 2):
        delta_ndcg = abs((gains[a] - gains[b]) * (discounts[i] - discounts[j])) / best
        lambda_ij = delta_ndcg * np.exp(-np.logaddexp(0, outputs[a] - outputs[b]))
        gradient[a] -= lambda_ij
        gradient[b] += lambda_ij
    return np.full(len(outputs), ndcg), gradient


def values_and_gradient(lists, ndcg_k, sorted_size=-1, **options):
    """Each list is its outputs and its relevances."""
    outputs = np.concatenate([outputs for outputs, _ in lists])
    rows = iter(range(len(outputs)))
    samples = [[[next(rows) for _ in scores], [[s] for s in scores]] for _, scores in lists]

    def build(rows, score):
        x = embedding_layer(rows, 1, param_attr=ParamAttr(name="x"))
        return lambda_cost(x, score, NDCG_num=ndcg_k, max_sort_size=sorted_size)

    inputs = {"rows": integer_value_sequence(len(outputs)), "score": dense_vector_sequence(1)}
    with Trial(build, inputs, dtype=np.float32, **options) as trial:
        trial.values["x"][:, 0] = outputs
        gradient = trial.differentiator().gradients(trial.batches(samples))["x"]
        return trial.predict(samples)[0][:, 0], gradient[:, 0]


@pytest.mark.parametrize(("ndcg_k", "sorted_size"), [(5, -1), (1, 1), (3, 4), (50, 60)])
@pytest.mark.parametrize("scale", [1, 1000])
def test_lists_of_any_length(ndcg_k, sorted_size, scale):
    random = np.random.default_rng(0)
    lists = [(random.normal(0, scale, n), random.integers(4, size=n)) for n in (7, 0, 1, 2, 40, 13)]
    lists += [(np.arange(3.0), np.zeros(3)), (np.arange(3.0), np.array([300, 299, 0]))]
    found = values_and_gradient(lists, ndcg_k, sorted_size)
    expected = np.hstack([by_pairs(*each, ndcg_k, sorted_size) for each in lists])
    np.testing.assert_allclose(found, expected, atol=1e-6, rtol=1e-5)
    np.testing.assert_array_equal(values_and_gradient(lists, ndcg_k, sorted_size, **FORCED), found)


def test_pairs_are_weighed_by_the_difference_of_their_discounts():
    _, gradient = values_and_gradient([([0, 0, 0], [2, 1, 0])], 3)
    np.testing.assert_allclose(gradient, [-0.308, 0.084, 0.225], atol=5e-4)


def test_max_sort_size_below_ndcg_num_is_refused():
    with pytest.raises(ConfigError, match=r"max_sort_size.* at least 3, got 2"):
        values_and_gradient([([0], [1])], 3, 2)
