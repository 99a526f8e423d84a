"""Work is divided well among many threads, and the results are those of one."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from paddlish.engine import loop_threads, submodels
from paddlish.jit.call import BoundKernel
from paddlish.runtime import control_flow
from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import (
    AdamOptimizer,
    AvgPooling,
    LinearActivation,
    ParamAttr,
    SoftmaxActivation,
    addto_layer,
    bidirectional_gru,
    bidirectional_lstm,
    classification_cost,
    embedding_layer,
    ensemble,
    fc_layer,
    last_seq,
    pooling_layer,
    recurrent_layer,
    sequence_conv_pool,
    settings,
    simple_img_conv_pool,
    simple_lstm,
)
from paddlish.training.nan_check import DivergenceError
from tests.harness import UNREWRITTEN, Trial
from tests.layers.test_convolution import image


def divided(first, second, threads, work=1.0):
    """The status, and for each loop the lengths of each thread's samples."""
    loops = []
    for lengths in (first, second):
        stops = np.cumsum(lengths, dtype=np.int32)
        spans = np.stack([stops - np.int32(lengths), stops], 1)
        loops.append(control_flow.LoopSamples(np.zeros(threads + 1, np.int64), spans, work))
    status = BoundKernel(control_flow.divide_samples, *loops, 1000)()
    return status, *(
        [lengths[a:b] for a, b in zip(loop.bounds, loop.bounds[1:], strict=False)]
        for loop, lengths in zip(loops, (first, second), strict=True)
    )


lengths = st.lists(st.integers(0, 50), max_size=30)


@hypothesis.settings(max_examples=200, derandomize=True, deadline=None)
@hypothesis.given(lengths, lengths, st.integers(2, 9))
def test_each_sample_goes_to_one_thread(first, second, threads):
    _, *ranges = divided(first, second, threads)
    assert [[x for own in loop for x in own] for loop in ranges] == [first, second]


def test_a_long_sample_has_a_thread_to_itself():
    assert divided([5] * 8 + [30] + [5] * 8, [], 3)[:2] == (0, [[5] * 8, [30], [5] * 8])


def test_two_loops_take_half_of_the_threads_each():
    own, none = [[3] * 8] * 2, [[]] * 2
    assert divided([3] * 16, [3] * 16, 4) == (0, own + none, none + own)


@pytest.mark.parametrize(("count", "work", "status"), [(3, 1.0, 1), (8, 1.0, 0), (8, 1e3, 1)])
def test_few_samples_with_large_steps_leave_the_threads_to_each_kernel(count, work, status):
    found, ranges, _ = divided([4] * count, [], 16, work)
    assert (found, ranges[0] == [4] * count) == (status, bool(status))


def both_ways(x):
    return [recurrent_layer(x, reverse=reverse) for reverse in (False, True)]


def embedded(words):
    return embedding_layer(words, 70)


MODELS = {
    "bag": lambda words: pooling_layer(embedded(words), AvgPooling()),
    "a table read twice": lambda words: [
        last_seq(fc_layer(embedding_layer(words, 70, param_attr=ParamAttr("table")), 3))
        for _ in range(2)
    ],
    "text convolution": lambda words: sequence_conv_pool(embedded(words), 3, 75),
    "two directions": lambda words: bidirectional_gru(embedded(words), 24),
    "two layers of them": lambda words: bidirectional_lstm(
        bidirectional_lstm(embedded(words), 20, return_seq=True), 5
    ),
    "directions of one input": lambda words: [
        last_seq(x) for x in both_ways(embedding_layer(words, 9))
    ],
    "directions with one gradient": lambda words: last_seq(
        addto_layer(both_ways(fc_layer(embedded(words), 9)))
    ),
    "stacked": lambda words: last_seq(simple_lstm(simple_lstm(embedded(words), 8), 8)),
}


def trained(features, x_input, lengths, **options):
    def build(x, label):
        return classification_cost(fc_layer(features(x), 3, SoftmaxActivation()), label)

    with Trial(build, {"x": x_input, "label": integer_value(3)}, **options) as trial:
        learner = trial.learner()
        learner.train(
            trial.batches(*(trial.samples(each, seed) for seed, each in enumerate(lengths)))
        )
        return np.concatenate(
            [x.ravel().copy() for y in trial.values for x in learner.saved_values(y)]
        )


def assert_alike_on_any_threads(*model):
    alone = trained(*model, tuning=Tuning(always_lazy=True))
    np.testing.assert_allclose(alone, trained(*model, **UNREWRITTEN), rtol=0, atol=1e-9)
    for threads in (2, 6, 16):
        tuning = Tuning(always_lazy=True, always_split=True)
        np.testing.assert_array_equal(alone, trained(*model, threads=threads, tuning=tuning))


@pytest.mark.parametrize("name", MODELS)
def test_a_text_model(name):
    """The batches have ids enough for a bitmap, then too few, and then enough again."""
    batches = [[9, 0, 70, 3] * 9, [2, 1], [40] * 11]
    assert_alike_on_any_threads(MODELS[name], integer_value_sequence(1100), batches)


def test_an_image_model():
    def features(x):
        x = simple_img_conv_pool(x, 3, 20, 2, pool_stride=2, num_channel=1)
        return simple_img_conv_pool(x, 3, 24, 2, pool_stride=2)

    assert_alike_on_any_threads(features, image(1, 18, 18), [[1] * 9, [1]])


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("two directions", [2, 2]), ("stacked", [1] * 4), ("two layers of them", [2] * 4)],
)
def test_independent_loops_share_a_fork(monkeypatch, name, sizes):
    found, fork = [], loop_threads._fork

    def counted(tape, loops, threads):
        found.append(len(loops))
        fork(tape, loops, threads)

    monkeypatch.setattr(loop_threads, "_fork", counted)
    trained(MODELS[name], integer_value_sequence(1100), [[2]], threads=2)
    assert found == sizes


def members(count, shared=lambda x: x):
    def build(x, label):
        settings(batch_size=32, learning_rate=1e-3, learning_method=AdamOptimizer())
        x = shared(x)
        mean = ensemble(
            lambda: fc_layer(fc_layer(x, 128 if x.size == 128 else 8), 3, LinearActivation()),
            count,
            label=label,
        )
        return classification_cost(fc_layer(mean, 3, SoftmaxActivation()), label)

    return build


@pytest.fixture
def branch_counts(monkeypatch):
    found, divide = [], submodels.divide

    def counted(*arguments):
        found.append(len((stages := divide(*arguments)).branches))
        return stages

    monkeypatch.setattr(submodels, "divide", counted)
    return found


@pytest.mark.parametrize(
    ("x_input", "shared", "counts"),
    [
        (dense_vector(128), lambda x: x, [0, 2, 5]),
        (sparse_binary_vector(5000), lambda x: x, [0, 2, 5]),
        (dense_vector(128), lambda x: fc_layer(x, 128), [0, 0, 0]),
    ],
    ids=["networks", "tables", "members that share a layer"],
)
def test_an_ensembles_members_each_train_on_one_thread(branch_counts, x_input, shared, counts):
    found, inputs = [], {"x": x_input, "label": integer_value(3)}
    for threads in (1, 2, 8):
        with Trial(members(5, shared), inputs, threads=threads) as trial:
            learner = trial.learner()
            metrics = learner.train(trial.batches(*(trial.samples([4] * 50, x) for x in range(3))))
            values = (x.copy() for y in trial.values for x in learner.saved_values(y))
            found.append([metrics.cost, metrics.evaluations(), *values])
        np.testing.assert_equal(found[-1], found[0])
    assert branch_counts == counts


def test_a_member_whose_gradient_is_not_finite_stops_every_update():
    inputs = {"x": dense_vector(128), "label": integer_value(3)}
    with Trial(members(4), inputs, threads=4, dtype=np.float32) as trial:
        first, second = (name for name in trial.values if ".2." in name and name.endswith("w0"))
        trial.values[first][...], trial.values[second][:, 0] = 0, 3e38
        before = {name: values.copy() for name, values in trial.values.items()}
        with pytest.raises(DivergenceError, match="not finite"):
            trial.learner().train(trial.batches(trial.samples([1] * 50)))
        np.testing.assert_equal(trial.values, before)
