"""`pretrained_encoder` computes what its checkpoint does, and refuses what it cannot."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

from paddlish.checkpoint.initial_values import initialise
from paddlish.errors import ConfigError, DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported
from tests.harness import Trial
from tests.pretrained.checkpoints import FAMILIES, POSITIONS, SIZE, Checkpoint

TEXTS = [[2, 5, 9, 30, 3], [2, 3], list(range(POSITIONS))]
PAIRS = [[[2, 5, 3], [7, 8, 3]], [[2, 9, 3]], [[2, 3], [3]]]


@pytest.fixture
def bert(tmp_path):
    return Checkpoint(tmp_path)


def model_of(checkpoint, samples, **options):
    is_nested = isinstance(samples[0][0], list)
    ids = integer_value_sub_sequence if is_nested else integer_value_sequence
    inputs = {"x": ids(len(checkpoint.tokens))}
    return lambda x: pretrained_encoder(x, checkpoint.folder, name="e", **options), inputs


def encoded(checkpoint, samples, **options):
    with Trial(*model_of(checkpoint, samples, **options), dtype=np.float32) as trial:
        for name, parameter in trial.model.parameters.items():
            initialise(parameter, 1, trial.values[name])
        return trial.predict([[sample] for sample in samples])[0]


def assert_close(actual, expected):
    assert_allclose(actual, np.vstack(expected), rtol=0, atol=1e-5)


def words_of(length):
    """One or two tokens for each word, and `length` in all."""
    cuts = [x for x in range(1, length) if x % 3 != 2 or x == length - 1]
    return [part.tolist() for part in np.split(np.arange(length) + 4, cuts)]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_token_gets_the_row_of_the_reference(tmp_path, family):
    checkpoint = Checkpoint(tmp_path, family)
    assert_close(encoded(checkpoint, TEXTS), list(map(checkpoint.encode, TEXTS)))


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_the_second_text_of_a_pair_has_its_token_type(tmp_path, family):
    checkpoint = Checkpoint(tmp_path, family)
    expected = []
    for pair in PAIRS:
        types = [number for number, text in enumerate(pair) for _ in text]
        expected.append(checkpoint.encode(np.hstack(pair), family == "bert" and types))
    assert_close(encoded(checkpoint, PAIRS), expected)


@pytest.mark.parametrize(
    ("pooling", "reduce"),
    [("mean", np.mean), ("sentence", np.mean), ("max", np.max), ("first", lambda x, _: x[0])],
)
def test_pooling(bert, pooling, reduce):
    assert_close(encoded(bert, TEXTS, pooling=pooling), [reduce(bert.encode(x), 0) for x in TEXTS])


def sentence_transformer(checkpoint, pooling, *modules):
    kinds = ["Transformer", "Pooling", *modules]
    listed = [
        {"type": f"sentence_transformers.models.{kind}", "path": f"{i}_{kind}" if i else ""}
        for i, kind in enumerate(kinds)
    ]
    checkpoint.write("modules.json", listed)
    checkpoint.write("1_Pooling/config.json", pooling)


@pytest.mark.parametrize(
    "pooling", [{"pooling_mode": "cls"}, {"pooling_mode_cls_token": True, "include_prompt": True}]
)
def test_a_sentence_goes_through_the_modules_of_sentence_transformers(bert, pooling):
    sentence_transformer(bert, pooling, "Dense", "Normalize")
    weight, bias = np.linspace(-1, 1, 3 * SIZE).reshape(3, SIZE), np.array([0.1, 0.2, 0.3])
    options = {"out_features": 3, "bias": True, "activation_function": "torch.nn.Tanh"}
    bert.write("2_Dense/config.json", options)
    bert.save({"linear.weight": weight, "linear.bias": bias}, "2_Dense/model.safetensors")
    rows = [np.tanh(weight @ bert.encode(x)[0] + bias) for x in TEXTS]
    assert_close(encoded(bert, TEXTS, pooling="sentence"), [x / np.linalg.norm(x) for x in rows])


def test_an_unknown_module_stops_only_the_pooling_that_needs_it(bert):
    sentence_transformer(bert, {"pooling_mode_lasttoken": True})
    assert encoded(bert, TEXTS, pooling="mean").shape == (3, SIZE)
    with pytest.raises(ConfigError, match="cannot run the module Pooling by lasttoken"):
        encoded(bert, TEXTS, pooling="sentence")


@pytest.mark.parametrize("window", [8, 13, POSITIONS])
def test_each_word_gets_its_first_token_from_a_window_that_surrounds_it(bert, window):
    samples = [words_of(length) for length in (2, 3, window, window + 1, 2 * window, 61)]
    rows = iter(encoded(bert, samples, pooling="word", window=window))
    for first, *words, last in samples:
        tokens, room = [x for word in words for x in word], window - 2
        starts = range(max(0, len(tokens) - room) + 1)
        windows = [bert.encode(first + tokens[start : start + room] + last) for start in starts]
        for word in words:
            at, row, margin = tokens.index(word[0]), next(rows), room // 8
            fits = [
                x for x in starts if (x <= at - margin or not x) and x <= at < x + room
                if at + margin < x + room or x == starts[-1]
            ]  # fmt: skip
            assert min(abs(windows[x][1 + at - x] - row).max() for x in fits) < 1e-5
    assert next(rows, None) is None


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (TEXTS, {"pooling": "sentence"}),
        (PAIRS, {}),
        ([*map(words_of, (2, 9, 40, 5)), [[2], [], [3]]], {"pooling": "word", "window": 8}),
    ],
)
def test_onnx_gives_the_same(bert, samples, options):
    sentence_transformer(bert, {"pooling_mode": "mean"}, "Normalize")
    build, inputs = model_of(bert, samples, **options)
    Exported(build, **inputs).check([[sample] for sample in samples])


def test_old_names_shards_and_half_precision_are_read(bert):
    (bert.folder / "model.safetensors").unlink()
    shards = {"a.safetensors": {}, "b.safetensors": {}}
    for number, (name, tensor) in enumerate(bert.tensors.items()):
        rounded = tensor.astype(np.float16 if number % 2 else ml_dtypes.bfloat16)
        bert.tensors[name] = rounded.astype(np.float32)
        old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        shards[f"{'ab'[number % 2]}.safetensors"][f"bert.{old}"] = rounded
    for file, tensors in shards.items():
        bert.save(tensors, file)
    weight_map = {name: file for file, tensors in shards.items() for name in tensors}
    bert.write("model.safetensors.index.json", {"weight_map": weight_map})
    assert_close(encoded(bert, TEXTS), list(map(bert.encode, TEXTS)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mpnet"}, "has the architecture 'mpnet', but only BERT, DistilBERT"),
        ({"position_embedding_type": "alibi"}, "'alibi' as its position_embedding_type"),
        ({"is_decoder": True}, "True as its is_decoder"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "code of its own, own.Model"),
        ({"num_hidden_layers": 3}, "has no tensor 'encoder.layer.2.attention.self.query.weight'"),
        ({"intermediate_size": 16}, r"shape \(12, 8\), which does not fit its config.json"),
        ({"max_position_embeddings": None}, "has a config.json that cannot be read"),
    ],
)
def test_another_architecture_is_refused(bert, change, message):
    bert.write("config.json", bert.config | change)
    with pytest.raises(ConfigError, match=message):
        encoded(bert, TEXTS)


def test_damaged_weights_and_pickles_are_refused(bert):
    bert.save(bert.tensors | {"embeddings.LayerNorm.bias": np.full(SIZE, np.nan)})
    with pytest.raises(ConfigError, match=r"'embeddings.LayerNorm.bias' that is not finite"):
        encoded(bert, TEXTS)
    weights = bert.folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ConfigError, match=r"has a model.safetensors that cannot be read"):
        encoded(bert, TEXTS)
    weights.rename(bert.folder / "pytorch_model.bin")
    with pytest.raises(ConfigError, match=r"has no model.safetensors.*pickles"):
        encoded(bert, TEXTS)


@pytest.mark.parametrize(
    ("samples", "options", "error", "message"),
    [
        (TEXTS, {"frozen_layers": 3}, ConfigError, "has 2 layers, and cannot freeze 3"),
        (TEXTS, {"window": 8}, ConfigError, "a window only with the pooling 'word'"),
        (PAIRS, {"pooling": "word", "window": 99}, ConfigError, "24 positions, but a window of 99"),
        (TEXTS, {"pooling": "word"}, ConfigError, "needs an inner sequence of ids for each word"),
        (TEXTS, {"param_attr": ParamAttr(initial_std=1)}, ConfigError, "its own initial values"),
        ([words_of(9)], {}, DataError, "if they are words, it needs the pooling 'word'"),
        (PAIRS, {"pooling": "word"}, DataError, "sample 2.*an inner sequence of ids for each word"),
        ([[2] * 25], {}, DataError, "more than its max_length of 24 tokens; cut it"),
    ],
)
def test_a_wrong_use_is_refused(bert, samples, options, error, message):
    with pytest.raises(error, match=message):
        encoded(bert, samples, **options)


def test_the_ids_of_another_vocabulary_are_refused(bert):
    with pytest.raises(ConfigError, match="has the size 50; give its slot the option tokenizer"):
        Trial(lambda x: pretrained_encoder(x, bert.folder), {"x": integer_value_sequence(50)})
