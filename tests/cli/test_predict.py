"""`paddlish predict` and `merge_model`, and what every command offers."""

import gzip
import json
import os
import select
import subprocess
import sys

import pytest
from click.testing import CliRunner

import paddlish
from paddlish.cli.main import main

LABELS = {"red": "=1+A1", "green": 'a "b" \\ é', "blue": "-1", "grey": "\x1b[31m%s"}
CONFIG = """\
data: {train_list: t.tsv, test_list: t.tsv, module: paddlish, obj: text, args: {words: {bag: true}}}
settings: {batch_size: 4, learning_rate: 1}
layers:
  words: {data: }
  label: {data: }
  p: {fc: words, size: label.size, act: softmax}
  cost: {classification_cost: p, label: label}
outputs: cost
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    lines = "".join(f"{label}\t{word}\n" for word, label in LABELS.items())
    (folder / "t.tsv").write_text(lines * 20, "utf-8")
    (folder / "c.yaml").write_text(CONFIG)
    return paddlish.train(folder / "c.yaml", save_dir=folder / "out", num_passes=1).best


def predict(model, text, *flags, status=0):
    args = ["predict", f"--model={model}", *map(str, flags)]
    result = CliRunner().invoke(main, args, input=text, catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert status or result.stderr == ""
    return result.stderr if status else result.stdout.splitlines()


def test_each_line_gets_its_label_which_stays_text(model):
    text = "\n".join(LABELS)
    records = list(map(json.loads, predict(model, text, "--json")))
    assert [x["label"] for x in records] == list(LABELS.values())
    rows = [line.split("\t") for line in predict(model, text, "-")]
    assert [row[0] for row in rows] == ["\\=1+A1", 'a "b" \\\\ é', "-1", "\\x1b[31m%s"]
    wanted = [x["probability"] for x in paddlish.load(model).predict(list(LABELS))]
    assert [float(row[1]) for row in rows] == pytest.approx(wanted, rel=1e-6)
    assert [x["probability"] for x in records] == pytest.approx(wanted, rel=1e-6)


def test_top_k_and_layers(model):
    (ranks,) = predict(model, "blue\n", "--top_k", 9)
    (values,) = predict(model, "blue\n", "--layer=p")
    assert ranks.split("\t")[1::2] == sorted(values.split(), key=float, reverse=True)
    (both,) = map(json.loads, predict(model, "blue\n", "--layer=p", "--layer=words", "--json"))
    assert both == {
        "p": {"values": list(map(float, values.split()))},
        "words": {"ids": [3], "values": [1]},
    }


def test_files_slots_and_a_merged_model_give_the_same(model, tmp_path):
    wanted = predict(model, "red\n\nblue\n")
    assert len(wanted) == 3
    (tmp_path / "in.gz").write_bytes(gzip.compress("\ufeffred\r\n\r\n-1\tblue".encode()))
    assert predict(model, "", tmp_path / "in.gz") == wanted
    slots = '{"id": 7, "words": [[1, 1]]}\n{"words": []}\n\n{"words": [[3, 1]]}\n'
    assert predict(model, slots) == predict(model, slots, "--input=slots") == wanted
    raw = '{"words": "red"}\n{"words": null}\n{"words": "blue"}\n'
    assert predict(model, raw) == predict(model, raw, "--input=raw") == wanted

    flags = [f"--model_dir={model}", f"--model_file={tmp_path / 'one'}"]
    assert CliRunner().invoke(main, ["merge_model", *flags]).exit_code == 0
    assert predict(tmp_path / "one", "red\n\nblue\n") == wanted
    assert predict(model, "") == []


def test_mistakes_name_their_place(model):
    slots = '{"words": []}\n\n{"words": [[99, 1]]}\n'
    assert "standard input, line 3, slot 'words'" in predict(model, slots, status=1)
    assert "no.txt: No such file" in predict(model, "", "no.txt", status=1)
    assert "--top_k needs" in predict(model, "a\n", "--top_k=2", "--layer=p", status=2)
    assert "did you mean --top_k" in predict(model, "", "--topk=2", status=2)


def test_a_line_in_a_pipe_is_predicted_at_once(model):
    command = [sys.executable, "-m", "paddlish", "predict", f"--model={model}", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for word in ("red", "blue"):
            os.write(process.stdin.fileno(), f"{word}\n".encode())
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline())["label"] == LABELS[word]
    assert process.returncode == 0


@pytest.mark.parametrize("name", [name for name, x in main.commands.items() if not x.hidden])
def test_every_help_has_an_example(name):
    text = CliRunner().invoke(main, [name, "--help"]).stdout
    assert f"paddlish {name}" in text.partition("Example")[2]


@pytest.mark.parametrize(
    ("words", "completion"),
    [
        ("pre", "plain,predict"),
        ("predict --top", "plain,--top_k"),
        ("train --job = te", "plain,test"),
        ("train --job test --config = tr", "file,tr"),
        ("predict --model out", "file,out"),
        ("predict --model = out new", "file,new"),
    ],
)
def test_bash_completes_in_either_spelling(words, completion):
    line = {"COMP_WORDS": f"paddlish {words}", "COMP_CWORD": str(len(words.split()))}
    result = CliRunner().invoke(main, env={"_PADDLISH_COMPLETE": "bash_complete", **line})
    assert result.stdout.split() == [completion]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_keep_the_flag_before_its_value(shell, model):
    for word, completion in [
        ("--input=r", "--input=raw"),
        (f"--model={model}", f"--model={model}/"),
    ]:
        line = {
            "COMP_WORDS": f"paddlish predict {word}",
            "COMP_CWORD": "2" if shell == "zsh" else word,
        }
        result = CliRunner().invoke(main, env={"_PADDLISH_COMPLETE": f"{shell}_complete", **line})
        assert completion in result.stdout.replace(",", " ").split()


def test_gzip_that_is_damaged_at_its_start_is_named(model):
    assert "the gzip data is damaged" in predict(model, gzip.compress(b"red\n")[:11], status=1)


def test_merge_model_writes_the_same_bytes_to_stdout(model, tmp_path):
    paddlish.load(model).save(tmp_path / "model.zip")
    result = CliRunner().invoke(main, ["merge_model", f"--model={model}", "--output=-"])
    assert result.stdout_bytes == (tmp_path / "model.zip").read_bytes()


def test_input_may_have_an_encoding_of_its_own(model):
    wanted = predict(model, "red é\nblue\n")
    assert predict(model, "red é\nblue\n".encode("utf-16"), "--encoding=utf-16") == wanted
    assert predict(model, "red é\nblue\n".encode("cp1252"), "--encoding=cp1252") == wanted
    assert "not utf-8 text" in predict(model, "red é\n".encode("cp1252"), status=1)
    slots = '{"words": [[3, 1]]}\n'.encode("utf-16")
    assert predict(model, slots, "--encoding=utf-16") == wanted[1:]
    for name in ("klingon", "hex", ""):
        assert "no encoding called" in predict(model, "red\n", f"--encoding={name}", status=2)
