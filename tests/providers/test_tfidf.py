"""TF-IDF and the statistics of its terms, against plain Python."""

import math
import re
from collections import Counter

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.providers.features.derived import dense_columns
from paddlish.providers.features.tfidf import Tfidf
from paddlish.providers.registry import FittedState, decode, make_reader
from tests.providers.encoding import fitted

TEXTS = ["The cat sat, the cat ran!", "a dog sat", "", "Café au lait", "the dog (a pup) ran"]


def ngrams(text, words, letters):
    """The counts of a text's runs of words, and of its runs of letters."""
    tokens = ["^", *re.findall(r"\w+|[^\w\s]", text.lower()), "$"]
    runs = [
        tuple(tokens[i : i + n]) for n in range(1, words + 1) for i in range(len(tokens) - n + 1)
    ]
    padded = [f" {word} " for word in text.lower().split()]
    lengths = range(letters[0], letters[1] + 1) if letters else []
    pieces = [x[i : i + n] for x in padded for n in lengths for i in range(len(x) - n + 1)]
    return Counter(run for run in runs if run not in [("^",), ("$",)]), Counter(pieces)


def matrix(encoder, texts):
    column = encoder.encode([encoder.split(texts)])
    return dense_columns(column, np.arange(encoder.type.dim))


@pytest.mark.parametrize(("words", "letters"), [(1, []), (2, []), (3, [2, 5])])
def test_weights_are_sublinear_counts_times_idf(words, letters):
    encoder = fitted(Tfidf, TEXTS, group=2, ngrams=words, letters=letters)
    samples = Counter(x for text in TEXTS for part in ngrams(text, words, letters) for x in part)
    assert encoder.type.dim == len(samples)
    texts, wanted = [*TEXTS, "the new cat"], np.zeros((len(TEXTS) + 1, len(samples)))
    for row, text in zip(wanted, texts, strict=True):
        for part in filter(None, ngrams(text, words, letters)):
            idf = {x: 1 + math.log(6 / (1 + max(samples[x], 1))) for x in part}
            weights = {x: (1 + math.log(count)) * idf[x] for x, count in part.items()}
            length = math.hypot(*weights.values()) * (2**0.5 if letters else 1)
            row += [weights.get(x, 0) / length for x in samples]
    found = matrix(encoder, texts)
    # The ids are in the order of the hashes, which inner products do not depend on.
    np.testing.assert_allclose(found @ found.T, wanted @ wanted.T, atol=1e-6)


@pytest.mark.parametrize("limit", [{"min_count": 3}, {"max_size": 1}])
def test_the_commonest_ngrams_are_kept(limit):
    encoder = fitted(Tfidf, ["a b", "a c", "a b d"], ngrams=1, **limit)
    assert (matrix(encoder, ["a", "b", "d"]) > 0).sum(1).tolist() == [1, 0, 0]


def test_a_script_without_spaces_gets_runs_of_characters():
    encoder = fitted(Tfidf, ["東京都に住む", "京都に行く"], letters=[2, 3])
    near, reordered, whole = matrix(encoder, ["東京都", "都京東", "東京都に住む"])
    assert near @ whole > 2 * reordered @ whole > 0


@pytest.mark.parametrize("options", [{"letters": [3]}, {"letters": [5, 2]}, {"ngrams": 99}])
def test_bad_lengths_are_refused(options):
    with pytest.raises(ValueError, match="must be"):
        Tfidf(column="a", **options)


def corpus(flip_first=False):
    random = np.random.default_rng(0)
    y = random.integers(3, size=60)
    texts = [" ".join(f"w{x}" for x in random.integers(8, size=4) + 3 * label) for label in y]
    return {"words": texts, "y": np.append((y[0] + flip_first) % 3, y[1:])}


def derived(data, slot_type, is_training, label="label"):
    """The slots `words`, `fold` and the derived one, as dense arrays."""
    slots = {
        "words": "tfidf",
        "y": label,
        "fold": "fold",
        "x": {"type": slot_type, "input": "words"},
    }
    state = make_reader("table", {"slots": slots}).fit([data])
    reader = decode(FittedState("table", {"slots": slots}, state).encoded, "provider.json").reader()
    (block,) = reader.blocks(data, ["words", "fold", "x"], is_training)
    ids = np.arange(reader.types["words"].dim)
    columns = (block.columns[name] for name in ("words", "fold", "x"))
    return [dense_columns(x, ids) if x.offsets else x.values for x in columns]


@pytest.mark.parametrize("is_training", [False, True])
def test_naive_bayes_counts_the_other_folds(is_training):
    data = corpus()
    words, folds, found = derived(data, "naive_bayes", is_training)
    for row in range(0, 60, 7):
        others = folds != folds[row] if is_training else np.ones(60, bool)
        sums = words[others].T @ np.eye(3)[data["y"][others]]
        smoothed = sums + 0.02
        ratios = smoothed / smoothed.sum(0) / (smoothed.sum(1, keepdims=True) / smoothed.sum())
        wanted = words[row] @ (np.log(ratios) * sums.any(1, keepdims=True))
        np.testing.assert_allclose(found[row], wanted, atol=2e-3)  # It saves float16.


def test_reweighting_favours_the_terms_that_tell_classes_apart():
    data = {"words": [f"the {['bad', 'good'][n % 2]}" for n in range(40)], "y": np.arange(40) % 2}
    words, _, found = derived(data, "reweighted", is_training=False)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, rtol=1e-5)
    is_shared, is_present = (words > 0).all(0), words[0] > 0
    gains = found[0, is_present] / words[0, is_present]
    assert gains[~is_shared[is_present]].min() > 1.5 * gains[is_shared[is_present]].max()


@pytest.mark.parametrize("slot_type", ["naive_bayes", "reweighted"])
def test_no_row_sees_its_own_label(slot_type):
    plain, flipped = (derived(corpus(x), slot_type, is_training=True)[2] for x in (False, True))
    np.testing.assert_allclose(flipped[0], plain[0], atol=2e-3)
    assert np.abs(flipped - plain).max() > 0.02


def test_naive_bayes_needs_classes():
    with pytest.raises(ConfigError, match="needs classes"):
        derived(corpus(), "naive_bayes", False, label="target")
