"""The projects of `init --encoder`, trained by the commands that it prints."""

import random
import shlex
import shutil

import numpy as np
import onnx
import pytest

import paddlish
from paddlish.errors import ConfigError, OptionError
from paddlish.pretrained.files import open_model
from paddlish.pretrained.weights import Weights
from paddlish.project.init.recipes.encoder import ENGLISH
from tests.command import run_command
from tests.export.onnx_running import session_of
from tests.pretrained.checkpoints import FAMILIES, POSITIONS, Checkpoint
from tests.project.corpora import write_conll

FILLERS = ["film", "the", "in", "paris"]
LEARNS = {"settings.learning_rate": 0.01, "settings.num_passes": 25}
"""The tiny checkpoints are random, so they need more than fine-tuning."""


@pytest.fixture
def bert(tmp_path):
    (tmp_path / "bert").mkdir()
    return Checkpoint(tmp_path / "bert").folder


def phrase(rng, *words):
    words = [*words, *rng.choices(FILLERS, k=rng.randint(1, 3))]
    return " ".join(rng.sample(words, len(words)))


def reviews(count=120):
    rng = random.Random(0)
    moods = rng.choices(["good", "bad"], k=count)
    return {"text": [phrase(rng, x) for x in moods], "label": moods}


def trained(folder, data, encoder, **options):
    columns = dict.fromkeys({"text", "other"} & set(data) if isinstance(data, dict) else [], "text")
    project = paddlish.init(folder / "new", data, encoder=encoder, columns=columns, **options)
    result = paddlish.train(project.config, save_dir=folder / "out", set=LEARNS, trainer_count=1)
    return paddlish.load(result.latest)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_learns_to_classify(tmp_path, family):
    model = trained(tmp_path, reviews(), Checkpoint(tmp_path, family).folder)
    assert [x["label"] for x in model.predict(["the good film", "bad in paris"])] == ["good", "bad"]


def test_a_number_is_learnt_in_its_own_units(tmp_path, bert):
    data = reviews()
    data["price"] = [
        (900 if x == "good" else 100) + i / 10 for i, x in enumerate(data.pop("label"))
    ]
    answers = trained(tmp_path, data, bert).predict(["the good film", "bad in paris"])
    assert [x["value"] for x in answers] == pytest.approx([900, 100], abs=80)


def test_several_labels_are_learnt(tmp_path, bert):
    rng = random.Random(0)
    labels = [rng.sample(["good", "bad"], rng.randint(0, 2)) for _ in range(200)]
    model = trained(tmp_path, {"text": [phrase(rng, *x) for x in labels], "labels": labels}, bert)
    answers = model.predict(["the good film", "bad good paris", "the film"])
    assert [sorted(x["labels"]) for x in answers] == [["good"], ["bad", "good"], []]


def test_the_second_text_of_a_pair_is_read(tmp_path, bert):
    data, rng = reviews(), random.Random(1)
    data = {"other": [phrase(rng, "film") for _ in data["text"]], **data}
    pairs = [{"other": "the film", "text": x} for x in ("the good film", "bad in paris")]
    assert [x["label"] for x in trained(tmp_path, data, bert).predict(pairs)] == ["good", "bad"]


def test_a_tagger_tags_every_word_of_a_sentence_beyond_the_models_length(tmp_path, bert):
    rng, tags = random.Random(0), {"paris": "B-LOC"}
    sentences = [[(x, tags.get(x, "O")) for x in phrase(rng, "xy").split()] for _ in range(120)]
    model = trained(tmp_path, write_conll(tmp_path / "in.conll", sentences), bert)
    words = rng.choices([*FILLERS, "xy"], k=3 * POSITIONS)
    assert model.predict([words])[0]["labels"] == [tags.get(x, "O") for x in words]


def test_the_printed_commands_run_and_the_model_outlives_its_encoder(tmp_path, bert):
    lines = [f"{y}\t{x}\n" for x, y in zip(*reviews().values(), strict=True)]
    (tmp_path / "in.tsv").write_text("".join(lines) + f"good\t{'film ' * POSITIONS}\n")
    summary = run_command(tmp_path, "init", "new", "--from=in.tsv", "--encoder=bert")
    commands = [shlex.split(x)[1:] for x in summary.splitlines() if x.startswith("  paddlish ")]
    log = "".join(run_command(tmp_path / "new", *words) for words in commands)
    assert f"texts were cut to {POSITIONS} tokens" in log

    path = tmp_path / "new" / commands[-1][1].removeprefix("--model=")
    expected = paddlish.load(path).predict(["good film"])
    shutil.rmtree(bert)
    run_command(tmp_path, "merge_model", f"--model_dir={path}", "--model_file=merged")
    assert paddlish.load(tmp_path / "merged").predict(["good film"]) == expected
    run_command(tmp_path, "export", "--model=merged", "--format=onnx", "--output=model.onnx")
    assert session_of(onnx.load(tmp_path / "model.onnx")).get_outputs()


def test_a_run_resumes_to_the_same_bytes_without_its_encoder(tmp_path, bert):
    project = paddlish.init(tmp_path / "new", reviews(), encoder=bert, task="text")
    whole = paddlish.train(project.config, save_dir=tmp_path / "whole", num_passes=3)
    options = {"save_dir": tmp_path / "parts", "num_passes": 3}
    paddlish.train(project.config, callback=lambda event: event.kind == "test", **options)
    shutil.rmtree(bert)
    resumed = paddlish.train(project.config, resume=True, **options)
    np.testing.assert_equal(*(paddlish.load(x.latest).saved.values for x in (whole, resumed)))


def test_other_inputs_are_refused_before_anything_is_written(tmp_path, bert):
    data = {"age": [x % 50 + 0.5 for x in range(120)], **reviews()}
    with pytest.raises(OptionError, match=r"one text or a pair.*'age'"):
        paddlish.init(tmp_path / "new", data, encoder=bert, columns={"text": "text"})
    assert not (tmp_path / "new").exists()


def test_little_text_gets_a_hint_and_no_download(tmp_path):
    project = paddlish.init(tmp_path / "new", reviews(), task="text")
    assert "--encoder" in project.hint
    assert "pretrained" not in project.config.read_text()


def test_the_default_model_knows_words_that_the_data_lacks(tmp_path):
    try:
        Weights(lambda: open_model(ENGLISH), 0).download()
    except ConfigError as error:
        pytest.skip(str(error))
    topics = {"food": "bread soup cheese rice pasta", "animal": "horse tiger rabbit whale mouse"}
    frames = ["tell me about the {}", "where is that {} now", "I saw some {} today", "my {} again"]
    rows = [(y.format(x), name) for name, xs in topics.items() for x in xs.split() for y in frames]
    data = dict(zip(["text", "label"], map(list, zip(*rows, strict=True)), strict=True))
    project = paddlish.init(tmp_path / "new", data, encoder=True, task="text", effort="fast")
    assert ENGLISH in project.recipe
    model = paddlish.load(paddlish.train(project.config, save_dir=tmp_path / "out").latest)
    answers = model.predict(["look at this giraffe", "look at this sandwich"])
    assert [x["label"] for x in answers] == ["animal", "food"]
