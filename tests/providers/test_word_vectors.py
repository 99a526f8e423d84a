"""Pretrained vectors follow the words that a built-in provider learnt."""

import numpy as np
import pytest

from paddlish.checkpoint.initial_values import initialise
from paddlish.config.loading import load_config
from paddlish.errors import ConfigError

CONFIG = """from paddle.trainer_config_helpers import *
define_py_data_sources2("data.tsv", None, "paddlish", "text", {{"words": {options}}})
settings(batch_size=8)
words, label = data_layer("words"), data_layer("label")
table = ParamAttr(name="table", initial_value="vectors.txt", initial_std=0)
outputs({layer})
"""
EMBEDDING = "embedding_layer(words, 2, param_attr=table)"


@pytest.fixture
def vectors_of(tmp_path, monkeypatch):
    def vectors_of(layer, **options):
        (tmp_path / "config.py").write_text(CONFIG.format(options=options, layer=layer))
        config = load_config(tmp_path / "config.py")
        table = config.model.parameters["table"]
        initialise(table, 1, out := np.empty(table.shape, np.float32))
        names = config.readers.names("words", config.model.train_data, None)
        return {names[row]: out[row].tolist() for row in np.flatnonzero(out.any(axis=1))}

    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.tsv").write_text("yes\tso Good in Paris\nno\tso so bad, not good\n")
    (tmp_path / "vectors.txt").write_text("Good 1 1\nPARIS 2 2\nParis 3 3\ngood 4 4\nBAD 5 5\n")
    return vectors_of


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (EMBEDDING, {}),
        (EMBEDDING, {"bag": True, "ngrams": 2, "buckets": 8}),
        ("fc_layer([words, label], 2, param_attr=[table, ParamAttr()])", {"bag": True}),
        ("mixed_layer(2, [table_projection(label), table_projection(words, 2, table)])", {}),
        ("recurrent_group(lambda word: embedding_layer(word, 2, param_attr=table), words)", {}),
    ],
)
def test_lower_case_words_find_their_vectors(vectors_of, layer, options):
    assert vectors_of(layer, **options) == {"good": [4, 4], "paris": [2, 2], "bad": [5, 5]}


def test_cased_words_find_their_own_vectors(vectors_of):
    expected = {"Good": [1, 1], "good": [4, 4], "Paris": [3, 3], "bad": [5, 5]}
    assert vectors_of(EMBEDDING, lowercase=False) == expected


def test_hashed_words_need_a_dictionary(vectors_of):
    with pytest.raises(ConfigError, match="needs a dictionary, as no vocabulary was learnt"):
        vectors_of(EMBEDDING, hash=10)
