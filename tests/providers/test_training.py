"""Built-in providers in configs, in saved models and in the docs."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from paddlish.providers.registry import load_fitted_state
from tests.command import logged_metrics, run_command
from tests.providers.reading import unlabelled

DOC = (Path(__file__).parents[2] / "docs" / "data-files.md").read_text()
CONFIG = """\
from paddle.trainer_config_helpers import *

args = {"words": {"min_count": get_config_arg("least", int, 1)}}
obj = get_config_arg("obj", str, "text")
define_py_data_sources2("train*.tsv", "test.tsv", "paddlish", obj, args)
settings(batch_size=2, learning_rate=0.1)
label = data_layer("label")
bag = embedding_layer(data_layer("words"), get_config_arg("size", int, 4), combiner="sum")
outputs(classification_cost(fc_layer(bag, label.size, act=SoftmaxActivation()), label))
"""


@pytest.fixture
def texts(project):
    project.write("config.py", CONFIG)
    project.write("train-1.tsv", "pos\tgood film\nneg\tbad film\n")
    project.write("train-2.tsv", "pos\tgood good\nneg\tdull\n")
    project.write("test.tsv", "pos\tgood new\nneg\tbad\n")
    return project


def test_the_fitted_state_is_saved_as_plain_data(texts):
    texts.run()
    saved = json.loads((texts.folder / "out/pass-00000/provider.json").read_text())
    assert (saved["provider"], saved["options"]) == ("text", {"words": {"min_count": 1}})
    reader = load_fitted_state(texts.folder / "out/pass-00000").reader()
    assert reader.label_names("words") == ["<unk>", "good", "film", "bad", "dull"]
    assert load_fitted_state(texts.folder) is None


def test_testing_needs_no_training_data(texts):
    (_, tested) = logged_metrics(texts.run())
    for path in texts.folder.glob("train*"):
        path.unlink()
    (again,) = logged_metrics(texts.run("--job=test", "--init_model_path=out/pass-00000"))
    assert again["AvgCost"] == tested["cost"]


@pytest.mark.parametrize("flag", ["--resume", "--start_pass=1", "--init_model_path=out/pass-00000"])
def test_a_continued_run_keeps_its_vocabulary(texts, flag):
    texts.run()
    before = (texts.folder / "out/pass-00000/provider.json").read_bytes()
    texts.write("train-2.tsv", "pos\tquite other words\nneg\tother\n")
    texts.run(flag, "--num_passes=2")
    assert (texts.folder / "out/pass-00001/provider.json").read_bytes() == before


def test_a_model_is_never_read_with_other_ids(texts):
    texts.run()
    test = "--job=test", "--init_model_path=out/pass-00000"
    assert "option words is {'min_count': 2}" in texts.run(*test, "--config_args=least=2", status=1)

    texts.write("train-2.tsv", "pos\tbad bad\nneg\tdull\n")
    texts.run("--save_dir=other")
    texts.write("models", "out/pass-00000\nother/pass-00000\n")
    assert "another vocabulary" in texts.run("--job=test", "--model_list=models", status=1)

    path = texts.folder / "out/pass-00000/provider.json"
    path.write_text(path.read_text().replace("good", "food"))
    assert "provider.json is damaged" in texts.run(*test, status=1)
    path.unlink()
    assert "has no provider.json" in texts.run(*test, status=1)


def test_mistakes_have_a_place(texts):
    assert re.search(r"py:5: .*did you mean 'text'", texts.run("--config_args=obj=txt", status=1))
    texts.write("train-2.tsv", "pos\tgood\nno tab\n")
    assert "Error: train-2.tsv, line 2: got 'no tab'" in texts.run(status=1)
    texts.edit("train-2.tsv", "no tab", "")
    texts.edit("config.py", 'data_layer("words")', 'data_layer("words", 3)')
    assert "train-1.tsv, line 2, slot 'words'" in texts.run(status=1)
    texts.edit("config.py", '"words", 3', '"word"')
    assert "did you mean 'words'" in texts.run(status=1)


def doc_file(name):
    return re.search(rf"```\w+\n(# {re.escape(name)}\n.*?)```", DOC, re.DOTALL)[1]


def test_the_commands_of_the_docs(tmp_path):
    folder, logs = tmp_path, []
    for line in "".join(re.findall(r"```sh\n(.*?)```", DOC, re.DOTALL)).splitlines():
        program, *args = shlex.split(line)
        if program == "cd":
            folder /= args[0]
            for name in ("linear.py", "linear.yaml"):
                (folder / name).write_text(doc_file(name))
        else:
            logs.append(run_command(folder, *args))
    assert logged_metrics(logs[-1])[0]["AvgCost"] == logged_metrics(logs[-2])[-1]["cost"]


def test_the_plugin_of_the_docs(project, monkeypatch):
    site = project.folder / "site"
    (info := site / "fixed_width-1.dist-info").mkdir(parents=True)
    (site / "fixed_width.py").write_text(doc_file("fixed_width.py"))
    ((group, entries),) = tomllib.loads(doc_file("pyproject.toml"))["project"][
        "entry-points"
    ].items()
    (info / "METADATA").write_text("Name: fixed-width\nVersion: 1\n")
    points = f"[{group}]\nfixed = {entries['fixed']}\ncounted = reader:process\n"
    (info / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(site)

    expected = logged_metrics(project.run())
    project.edit("config.py", '"reader", "process"', '"paddlish", "counted"')
    assert logged_metrics(project.run()) == expected

    project.write("rows", "  1  2  3a\n  4  5  7b\n")
    spans = {"p": [0, 3], "q": [3, 6], "r": [6, 9], "label": [9, 10]}
    args = {
        "spans": spans,
        "slots": {"x": {"type": "number", "column": [*"pqr"]}, "label": "label"},
    }
    project.edit("config.py", '"counted"', f'"fixed", {args}')
    project.run("--config_args=train=rows,test=rows")
    reader = load_fitted_state(project.folder / "out/pass-00000").reader()
    rows = (project.folder / "rows").read_bytes()
    assert unlabelled(reader, rows) == {"x": [[-1, -1, -1], [1, 1, 1]]}
