"""The model that `init` chooses for tagged sentences, trained by the commands that it prints."""

import shlex
from functools import partial

import numpy as np
import pytest

import paddlish
from tests.command import run_command
from tests.project.corpora import DEVANAGARI, LATIN, entities, parts_of_speech, write_conll


def trained(folder, sentences, **options):
    project = paddlish.init(folder / "new", write_conll(folder / "in.conll", sentences), **options)
    commands = [shlex.split(command)[1:] for command in project.commands[1:]]
    for words in commands:
        run_command(project.folder, *words, *["--trainer_count=1"] * (words[0] == "train"))
    return paddlish.load(folder / "new" / commands[-1][1].removeprefix("--model="))


def accuracy(model, sentences):
    answers = model.predict([[word for word, _ in sentence] for sentence in sentences])
    found = [tag for answer in answers for tag in answer["labels"]]
    expected = [tag for sentence in sentences for _, tag in sentence]
    return sum(x == y for x, y in zip(found, expected, strict=True)) / len(expected)


@pytest.mark.parametrize(
    ("language", "effort"), [(LATIN, "fast"), (DEVANAGARI, "balanced"), (LATIN, "best")]
)
def test_fifty_sentences_teach_the_endings_of_new_words(tmp_path, language, effort):
    model = trained(tmp_path, parts_of_speech(50, language), effort=effort)
    assert accuracy(model, parts_of_speech(100, language, seed=1)) > 0.98


def test_new_names_are_found_in_raw_sentences(tmp_path):
    model = trained(tmp_path, entities(80))
    assert accuracy(model, entities(100, seed=1)) > 0.98
    answers = model.predict(["dance with Ana Silva stay in Oslo.", "", "?"], spans=True)
    assert [(x["type"], x["text"]) for x in answers[0]["spans"]] == [
        ("PER", "Ana Silva"),
        ("LOC", "Oslo"),
    ]
    assert [len(x["labels"]) for x in answers] == [8, 0, 1]


def test_a_resumed_run_ends_with_the_same_parameters(tmp_path):
    project = paddlish.init(tmp_path / "new", write_conll(tmp_path / "in.conll", entities(40)))
    train = partial(paddlish.train, project.config, num_passes=3)
    whole = train(save_dir=tmp_path / "whole")
    train(save_dir=tmp_path / "parts", callback=lambda event: event.kind == "test")
    resumed = train(save_dir=tmp_path / "parts", resume=True)
    assert len(resumed.passes) == 2
    expected, found = (paddlish.load(x.latest).saved.values for x in (whole, resumed))
    np.testing.assert_equal(found, expected)
