import os
import re
import runpy
import sys

import pytest

from tests.command import run_command

ERROR = "classification_error_evaluator"
BAG = "quick_start/bag_of_words"
TOPICS = {
    "food": ["bread", "soup", "rice"],
    "sport": ["goal", "race", "team"],
    "weather": ["rain", "wind", "snow"],
}


@pytest.fixture(autouse=True)
def _texts(examples, rng):
    def line(label):
        words = [*rng.choices(TOPICS[label], k=2), *rng.choices(["the", "a", "of"], k=2)]
        return f"{label}\t{' '.join(rng.sample(words, len(words)))}"

    examples.write("train.tsv", map(line, list(TOPICS) * 300))
    examples.write("test.tsv", map(line, list(TOPICS) * 4))


def predicted_ids(examples, config, args=""):
    examples.predict(config, args, "--predict_output_dir=.")
    lines = (examples.folder / "rank-00000").read_text().splitlines()
    return [int(line.partition(";")[0]) for line in lines]


@pytest.mark.parametrize(
    "config", [BAG, "quick_start/embedding", "quick_start/cnn", "quick_start/lstm", "stacked_lstm"]
)
def test_learns_and_predicts(examples, config):
    assert examples.train(config, 2)[ERROR] == 0
    assert predicted_ids(examples, config) == [0, 1, 2] * 4

    examples.write("new.txt", ["Snow, and more RAIN!", "soup", "???", "unheard of"])
    ids = predicted_ids(examples, config, "predict=new.txt")
    assert (ids[:2], len(ids)) == ([2, 0], 4)


def test_a_model_keeps_its_own_vocabulary(examples):
    examples.train(BAG, 3)
    train = examples.folder / "train.tsv"
    train.write_text(train.read_text().replace("food", "zoo"))  # Equal sizes, but other ids.
    assert predicted_ids(examples, BAG) == [0, 1, 2] * 4

    train.unlink()
    examples.write("new.txt", ["Wind and rain", "A team"])
    printed = run_command(examples.folder, "predict", f"--model={examples.model}", "new.txt")
    assert re.findall(r"^(\w+)\t", printed, re.MULTILINE) == ["weather", "sport"]


def test_an_unknown_test_label_is_named_with_its_line(examples):
    examples.write("test.tsv", ["food\tsoup", "music\tdrums"])
    log = examples.run(BAG, "--num_passes=1")
    assert "counts as an error: 'music' (test.tsv, line 2" in log


def test_the_quick_start_learns_from_real_docstrings(examples, monkeypatch):
    script = examples.root / "scripts/examples/prepare_docstrings.py"
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [script.name, "--out", os.fspath(examples.folder)])
    runpy.run_path(script, run_name="__main__")
    assert examples.train("quick_start/embedding", 10)[ERROR] < 0.25
