"""Chunk F1 and edit errors, against plain Python."""

import itertools
import re

import numpy as np
import pytest

from paddlish.errors import ConfigError, DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Trial

SCHEMES = {"plain": "I", "IOB": "BI", "IOE": "IE", "IOBES": "BIES"}


def metrics(line):
    return [float(number) for number in re.findall(r"=(\S+)", line)]


def chunks(tags, positions, types):
    found, before = [], (None, "E")
    for t, tag in enumerate(tags):
        chunk_type, position = tag // len(positions), positions[tag % len(positions)]
        if chunk_type == before[0] and position in "IE" and before[1] in "BI":
            found[-1] = (chunk_type, found[-1][1], t)
        else:
            found.append((chunk_type, t, t))
        before = chunk_type, position
    return {chunk for chunk in found if chunk[0] < types}


def chunk_trial(scheme, types, tags=20, **options):
    def build(guess, label):
        chunk_evaluator(guess, label, scheme, types, "f1", **options)
        return embedding_layer(label, 1)

    return Trial(build, dict.fromkeys(["guess", "label"], integer_value_sequence(tags)), **FORCED)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("excluded", [None, [1]])
def test_chunks_match_a_list_of_them(scheme, excluded):
    random, positions = np.random.default_rng(0), SCHEMES[scheme]
    samples, counts = [], np.zeros(3, int)
    for length in [0, 1, 5000, *random.integers(8, size=100)]:
        label, noise = random.integers(2 * len(positions) + 1, size=(2, length))
        samples.append([np.where(random.random(length) < 0.3, noise, label), label])
        found, true = (
            {chunk for chunk in chunks(tags, positions, 2) if [chunk[0]] != excluded}
            for tags in samples[-1]
        )
        counts += len(true), len(found), len(true & found)
    with chunk_trial(scheme, 2, excluded_chunk_types=excluded) as trial:
        f1, *shown = metrics(trial.evaluations(samples))
    assert shown == counts.tolist()
    assert f1 == pytest.approx(2 * counts[2] / counts[:2].sum(), rel=1e-5)


def test_no_chunks_give_zero():
    with chunk_trial("IOB", 1) as trial:
        line = trial.evaluations([[[2], [2]], [[], []]])
    assert line == "f1=0 true_chunks=0 result_chunks=0 correct_chunks=0 "


def test_label_beyond_the_scheme_is_refused():
    with chunk_trial("IOB", 1) as trial, pytest.raises(DataError, match="tags in the chunk scheme"):
        trial.evaluations([[[0], [3]]])


def test_layer_may_have_spare_tags_until_it_gives_one():
    def build(x, label):
        chunk_evaluator(maxid_layer(x), label, "IOB", 1)
        return x

    with Trial(build, {"x": dense_vector_sequence(4), "label": integer_value_sequence(4)}) as trial:
        good, bad = [[[1, 0, 0, 0]], [0]], [[[0, 0, 0, 1]], [0]]
        assert trial.evaluations([good]).startswith("__chunk_evaluator_0__=1 ")
        with pytest.raises(DataError, match=r"sample 2: chunk_evaluator .* ids from 0 to 2"):
            trial.evaluations([good, bad])


@pytest.mark.parametrize(
    ("scheme", "excluded", "message"),
    [("BIO", None, "one of plain, IOB, IOE, IOBES"), ("IOB", [2], "below num_chunk_types, 2")],
)
def test_wrong_chunk_arguments_are_refused(scheme, excluded, message):
    with pytest.raises(ConfigError, match=message):
        chunk_trial(scheme, 2, excluded_chunk_types=excluded)


def edits(label, result):
    """The deletions, insertions and substitutions by Levenshtein backtracking."""
    distances = np.add.outer(range(len(label) + 1), range(len(result) + 1))
    for i, j in itertools.product(range(len(label)), range(len(result))):
        diagonal = distances[i, j] + (label[i] != result[j])
        distances[i + 1, j + 1] = min(diagonal, distances[i, j + 1] + 1, distances[i + 1, j] + 1)
    counts, i, j = np.zeros(3), len(label), len(result)
    while i or j:
        if i and j and distances[i, j] - distances[i - 1, j - 1] in (0, 1):
            counts[2] += distances[i, j] - distances[i - 1, j - 1]
            i, j = i - 1, j - 1
        elif i and distances[i, j] == distances[i - 1, j] + 1:
            counts[0], i = counts[0] + 1, i - 1
        else:
            counts[1], j = counts[1] + 1, j - 1
    return counts


def edit_trial():
    def build(x, text):
        ctc_error_evaluator(x, text, "edits")
        return x

    inputs = {"x": dense_vector_sequence(4), "text": integer_value_sequence(3)}
    return Trial(build, inputs, **FORCED)


def test_edits_match_levenshtein_backtracking():
    random, samples, expected = np.random.default_rng(1), [], []
    for frames, symbols in random.integers(12, size=(200, 2)):
        x, label = random.integers(2, size=(frames, 4)), random.integers(3, size=symbols)
        result = [best for best, _ in itertools.groupby(x.argmax(axis=1)) if best != 3]
        rates = edits(label, result) / max(len(label), len(result), 1)
        samples.append([x, label])
        expected.append([rates.sum(), *rates, rates.any()])
    with edit_trial() as trial:
        found = metrics(trial.evaluations(samples))
    np.testing.assert_allclose(found, np.mean(expected, axis=0), rtol=1e-5)


def test_empty_result_for_an_empty_label_is_no_error():
    with edit_trial() as trial:
        line = trial.evaluations([[[], []], [[[0, 0, 0, 1]], []]])
    assert line == (
        "edits=0  deletions error=0  insertions error=0  substitutions error=0  sequences error=0 "
    )
