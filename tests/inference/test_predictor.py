"""The predictor, on a tagger's training config."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from paddlish.errors import ConfigError, DataError, ModelFileError
from paddlish.inference.predictor import Predictor
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Trial

WORDS = integer_value_sequence(9)


def tagger(words, tags):
    embedded = embedding_layer(words, 4, "embedded", ParamAttr(name="table"))
    out = fc_layer(simple_gru2(embedded, 16), 3, SoftmaxActivation(), "out")
    return classification_cost(out, tags, name="cost")


@pytest.fixture(scope="module")
def trial():
    with Trial(tagger, {"words": WORDS, "tags": integer_value_sequence(3)}) as made:
        yield made


@pytest.fixture
def predictor(trial):
    return Predictor(trial.model, trial.values, {"words": WORDS})


def test_outputs_are_the_testers(trial):
    types = {name: slot.type for name, slot in trial.network.slots.items()}
    samples = trial.samples([3, 0, 5])
    (cost,) = Predictor(trial.model, trial.values, types).predict(samples)
    np.testing.assert_allclose(cost.values, trial.predict(samples)[0], rtol=1e-4)


def test_inner_layer_needs_no_label_and_keeps_its_boundaries(trial, predictor):
    (embedded,) = predictor.predict([[[1, 2]], [[]], {"words": [8]}], ["embedded"])
    predictor.predict([[[3, 3, 3]]], ["embedded"])
    np.testing.assert_allclose(embedded.values, trial.values["table"][[1, 2, 8]], rtol=1e-6)
    assert [spans.tolist() for spans in embedded.sequences] == [[[0, 2], [2, 2], [2, 3]]]


def test_nested_boundaries_come_outermost_first(trial):
    nested = Predictor(trial.model, trial.values, {"words": integer_value_sub_sequence(9)})
    (out,) = nested.predict([[[[1], [2, 3]]], [[[4]]]], "out")
    outer, inner = (spans.tolist() for spans in out.sequences)
    assert (outer, inner) == ([[0, 2], [2, 3]], [[0, 1], [1, 3], [3, 4]])


def test_no_samples_give_no_rows(predictor):
    for _ in range(2):
        assert predictor.predict([], ["out"])[0].values.shape == (0, 3)
        predictor.predict([[[1]]], ["out"])


@pytest.mark.parametrize("threads", [1, 2])
def test_calls_from_several_threads_do_not_mix(trial, predictor, threads):
    random = np.random.default_rng(0)
    batches = [[[random.integers(9, size=n)]] for n in random.integers(1, 400, 60)]
    shared = Predictor(trial.model, trial.values, {"words": WORDS}, threads=threads)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: shared.predict(batch, ["out"]), batches))
    for batch, (found,) in zip(batches, results, strict=True):
        np.testing.assert_array_equal(found.values, predictor.predict(batch, ["out"])[0].values)


def test_worker_threads_end_with_the_predictor(trial):
    before = set(threading.enumerate())
    predictor = Predictor(trial.model, trial.values, {"words": WORDS}, threads=3)
    predictor.predict([[[1]]], ["out"])
    assert len(set(threading.enumerate()) - before) == 2
    del predictor
    gc.collect()
    assert set(threading.enumerate()) <= before


def test_mistakes_are_named_and_leave_it_usable(predictor):
    with pytest.raises(ConfigError, match=r"'cost' needs data_layer 'tags', .* only \['words'\]"):
        predictor.predict([[[1]]])
    with pytest.raises(ConfigError, match="no layer called 'embeded'; did you mean 'embedded'"):
        predictor.predict([[[1]]], ["embeded"])
    with pytest.raises(DataError, match="sample 2, slot 'words'"):
        predictor.predict([[[1]], [[9]]], ["out"])
    assert predictor.predict([[[1]]], ["out"])[0].values.sum() == pytest.approx(1)


def test_wrong_values_or_types_are_refused(trial):
    with pytest.raises(ModelFileError, match=r"'table' .* shape \(9, 4\), got the shape \(4, 4\)"):
        Predictor(trial.model, trial.values | {"table": np.eye(4)}, {"words": WORDS})
    with pytest.raises(ConfigError, match="fc_layer 'out' is not a data layer"):
        Predictor(trial.model, trial.values, {"out": WORDS})


def test_outputs_whose_width_the_batch_decides():
    def build(x, select):
        w = ParamAttr(name="w")
        chosen = selective_fc_layer(
            input=x, size=4, select=select, act=LinearActivation(), param_attr=w, bias_attr=False
        )
        return [trans_layer(x), chosen]

    types = {"x": dense_vector(2), "select": sparse_binary_vector(4)}
    x, columns = np.arange(6.0).reshape(3, 2), np.array([[3, 0], [1, 2], [0, 1]])
    with Trial(build, types) as trial:
        flipped, chosen = Predictor(trial.model, trial.values, types).predict(
            zip(x, columns, strict=True)
        )
    np.testing.assert_array_equal(flipped.values, x.T)
    expected = np.take_along_axis(x @ trial.values["w"].T, columns, axis=1)
    np.testing.assert_allclose(chosen.values, expected, rtol=1e-5)


def test_group_offers_what_its_step_returns_and_a_search_its_scores():
    def build(x):
        def step(x, word):
            return fc_layer([fc_layer(x, 2, name="inner"), word], 3, SoftmaxActivation())

        inputs = [StaticInput(x), GeneratedInput(3, "table", 2)]
        return beam_search(step, inputs, bos_id=0, eos_id=1, beam_size=2, max_length=4)

    with Trial(build, {"x": dense_vector(2)}) as trial:
        predictor, samples = (
            Predictor(trial.model, trial.values, {"x": dense_vector(2)}),
            [[[1, 2]]],
        )
        (found,) = predictor.predict(samples)
        np.testing.assert_array_equal(found.ids, trial.predict(samples)[0])
    assert 0 > found.scores[0, 0] >= found.scores[0, 1]
    np.testing.assert_array_equal(predictor.predict(samples, found.layer)[0].ids, found.ids)
    with pytest.raises(ConfigError, match="no layer called 'inner' outside recurrent groups"):
        predictor.predict(samples, ["inner"])
