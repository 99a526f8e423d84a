"""`paddlish export`, and the commands of its page and of the page on watching."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import paddlish
from tests.command import read_parameter, run_command, working_in
from tests.export.onnx_running import arrays_of, session_of
from tests.project.corpora import entities, write_conll

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run_page(page, folder):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *args = shlex.split(line)
        if program == "cd":
            folder /= args[0]
        else:
            run_command(folder, *args)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (folder / "lstm.yaml").write_text(*blocks("export.md", "yaml"))
    run_page("export.md", folder)
    return folder


def export(folder, *flags, status=0):
    return run_command(folder, "export", "--model=output/best", *flags, status=status)


def test_the_script_of_the_docs_gives_what_predict_does(folder):
    names = {}
    with working_in(folder):
        exec(*blocks("export.md", "python"), names)
    results = paddlish.load(folder / "output/best").predict(map(" ".join, names["texts"]))
    assert names["answers"] == [x["label"] for x in results] == ["delivery", "fault"]
    expected = [x["probability"] for x in results]
    assert names["probabilities"].max(axis=1) == pytest.approx(expected, abs=1e-4)


def test_the_commands_of_the_page_on_watching(tmp_path):
    run_page("watching.md", tmp_path)
    assert "second, test" in (tmp_path / "demo/report.html").read_text()
    assert list((tmp_path / "demo/second/tensorboard").iterdir())


def test_npz_holds_every_parameter_in_its_shape(folder):
    parameters = paddlish.load(folder / "output/best").saved.model.parameters
    with np.load(folder / "parameters.npz") as arrays:
        assert {name: arrays[name].shape for name in arrays} == {
            name: x.shape for name, x in parameters.items()
        }
        saved = read_parameter(folder / "output/best/_topic.w0")
        np.testing.assert_array_equal(arrays["_topic.w0"].ravel(), saved)


def test_word_vectors_keep_every_bit(folder):
    saved = paddlish.load(folder / "output/best").saved
    table = saved.values["_vectors.w0"]
    header, *rows = map(str.split, (folder / "vectors.txt").read_text().splitlines())
    assert header == [str(size) for size in table.shape]
    assert [row[0] for row in rows] == saved.reader.label_names("words")
    np.testing.assert_array_equal(np.array([row[1:] for row in rows], np.float32), table)


def test_a_dictionary_as_windows_saves_it(folder):
    count = int((folder / "vectors.txt").read_text().split()[0])
    words = ["new york\t12", "", *(f"é{i}" for i in range(count - 2))]
    flags = "--format=word2vec", "--dictionary=words.txt", "--output=-"
    (folder / "words.txt").write_text("\n".join(words), "utf-8-sig", newline="\r\n")
    lines = export(folder, *flags).splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["new_york", "<empty>", "é0"]

    (folder / "words.txt").write_text("\n".join(words[1:]))
    assert f"each of the {count} rows" in export(folder, *flags, status=2)
    (folder / "words.txt").write_text("\n".join([*words[1:], "é0"]))
    assert "2 rows of '_vectors.w0' would be called 'é0'" in export(folder, *flags, status=2)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--format=onnx --layer=cost", 1, "classification_cost 'cost' cannot be exported"),
        ("--format=onnx --layer=pooler", 1, "did you mean 'pooled'"),
        ("--format=onnx --layer=words", 1, "it is an input"),
        ("--format=npz --layer=pooled", 2, "--layer needs --format=onnx"),
        ("--format=word2vec --table=vectors --output=new.txt", 2, "_vectors.w0"),
        ("--format=npz --output=output/best/_topic.w0", 2, "would overwrite"),
        ("--format=npz --output=no/such/file", 1, "cannot write no/such/file"),
        ("--format=npz --output=demo", 1, "demo: Is a directory"),
    ],
)
def test_a_failure_leaves_the_folder_as_it_was(folder, flags, status, message):
    before = sorted(os.listdir(folder)), (folder / "model.onnx").read_bytes()
    assert message in export(folder, "--output=model.onnx", *flags.split(), status=status)
    assert (sorted(os.listdir(folder)), (folder / "model.onnx").read_bytes()) == before


def test_the_tagger_of_init_gives_the_tags_that_predict_does(tmp_path):
    paddlish.init(tmp_path, write_conll(tmp_path / "in.conll", entities(80)))
    run_command(tmp_path, "train", "--config=config.yaml", "--save_dir=output", "--num_passes=3")
    export(tmp_path, "--format=onnx", "--output=tagger.onnx")
    session = session_of(onnx.load(tmp_path / "tagger.onnx"))
    model = paddlish.load(tmp_path / "output/best")
    sentences = [[word for word, _ in sentence] for sentence in [*entities(30, seed=1), []]]
    inputs = {}
    for name, encoder in model.saved.reader.encoders.items():
        if not encoder.is_target:
            inputs |= arrays_of(name, encoder.type, encoder.encode_fast({1: sentences}))
    tags, lengths = session.run(["cost", "cost.lengths"], inputs)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["cost.labels"])
    expected = [tag for answer in model.predict(sentences) for tag in answer["labels"]]
    assert [labels[tag] for tag in tags[:, 0]] == expected
    assert len(set(expected)) == 5
    assert lengths.tolist() == list(map(len, sentences))


def test_a_missing_library_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "'paddlish[onnx]'" in export(folder, "--format=onnx", "--output=x", status=1)


def test_help_and_training_import_no_optional_library(project):
    for flag in ("--help", "--seed=1"):
        with project.start(flag, python_flags=["-X", "importtime"]) as process:
            imports = process.stderr.read()
        assert process.returncode == 0
        assert not re.search(r"\| +(onnx|tensorboardX|google)", imports)
