"""Two projects with files of the same names: which does a config read?"""

import logging
import re

import numpy as np
import pytest

from paddlish.config.loading import load_config
from tests.command import run_command, working_in

YAML = """\
config_args: {train: train.tsv, test: test.tsv, folder: data, name: part}
data: {train_list: TRAIN, test_list: $test, module: paddlish, obj: text}
settings: {batch_size: 2}
layers:
  words: {data: null}
  label: {data: null}
  bag: {embedding: words, size: 2, combiner: sum}
  classes: {fc: bag, size: label.size, act: softmax}
  cost: {classification_cost: classes, label: label}
outputs: cost
"""
PYTHON = """\
from paddle.trainer_config_helpers import *

folder, test = get_config_arg("folder", str, "data"), get_config_arg("test", str, "test.tsv")
define_py_data_sources2(f"{folder}/part.tsv", test, "paddlish", "text")
settings(batch_size=2)
label = data_layer("label")
bag = embedding_layer(data_layer("words"), 2, combiner="sum")
outputs(classification_cost(fc_layer(bag, label.size, act=SoftmaxActivation()), label))
"""
PROVIDER = """\
from paddle.trainer.PyDataProvider2 import *

def hook(settings, words, mark, **_):
    settings.logger.info("module of NAME, words of %s, mark %s", open(words).read(), mark)

@provider(input_types={"x": dense_vector(1)}, init_hook=hook)
def process(settings, entry):
    yield {"x": [1]}
"""


@pytest.fixture
def projects(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    for name in ("own", "other"):
        (folder := tmp_path / name / "data").mkdir(parents=True)
        for file in ("../train.tsv", "../test.tsv", "part.tsv"):
            (folder / file).write_text(f"a\t{name} one\nb\t{name} two\n")
        (folder / "../train.list").write_text("data/part.tsv\n")
        (folder / "../reader.py").write_text(PROVIDER.replace("NAME", name))
        (folder / "../words.txt").write_text(name)
    return tmp_path


def run_elsewhere(projects, name, config, arguments=""):
    (projects / "own" / name).write_text(config)
    flags = f"--config=../own/{name}", f"--config_args={arguments}", "--num_passes=1"
    return run_command(projects / "other", "train", "--save_dir=out", *flags)


def files_in(log, projects):
    lines = re.findall(r"(?:Training|Test) data: (.*)", log)
    return [line.replace(f"{projects}/", "") for line in lines]


@pytest.mark.parametrize(
    ("written", "arguments", "train", "test"),
    [
        ("$train", "", "own/train.tsv", "own/test.tsv"),
        ("train.tsv", "test=train.tsv", "own/train.tsv", "other/train.tsv"),
        ("train.list", "", "own/data/part.tsv", "own/test.tsv"),
        ("$train", "train=train.list", "other/data/part.tsv", "own/test.tsv"),
        ("[data/*.tsv]", "test=t*t.tsv", "own/data/part.tsv", "other/test.tsv"),
        ("$folder/part.tsv", "", "own/data/part.tsv", "own/test.tsv"),
        ("[$folder/part.tsv]", "folder=data", "other/data/part.tsv", "own/test.tsv"),
        ("$name.tsv", "name=train", "own/train.tsv", "own/test.tsv"),
    ],
)
def test_a_yaml_path_starts_from_where_it_was_written(projects, written, arguments, train, test):
    log = run_elsewhere(projects, "config.yaml", YAML.replace("TRAIN", written), arguments)
    assert files_in(log, projects) == [train, test]
    learnt = (projects / "other/out/latest/provider.json").read_text()
    assert [x for x in ("own", "other") if f'"{x}"' in learnt] == [train.partition("/")[0]]


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ("", ["own/data/part.tsv", "own/test.tsv"]),
        ("folder=data", ["other/data/part.tsv", "own/test.tsv"]),
        ("test=test.tsv", ["own/data/part.tsv", "other/test.tsv"]),
    ],
)
def test_so_does_a_python_configs_path_for_a_built_in_provider(projects, arguments, files):
    assert files_in(run_elsewhere(projects, "config.py", PYTHON, arguments), projects) == files


def test_a_saved_config_reads_the_project_that_holds_its_model(projects):
    (projects / "own/config.yaml").write_text(YAML.replace("TRAIN", "$train"))
    run_command(
        projects / "own", "train", "--config=config.yaml", "--num_passes=1", "--save_dir=output"
    )
    flags = "--job=test", "--init_model_path=../own/output/latest"
    assert files_in(run_command(projects / "other", "train", *flags), projects) == ["own/test.tsv"]


def test_a_yaml_configs_own_provider_and_its_files_are_those_beside_it(projects):
    config = """\
data:
  {train_list: train.list, test_list: null, module: reader, obj: process,
   args: {words: words.txt, mark: .}}
settings: {batch_size: 1}
layers: {x: {data: 1}, cost: {sum_cost: {fc: x, size: 1}}}
outputs: cost
"""
    log = run_elsewhere(projects, "config.yaml", config)
    assert "module of own, words of own, mark .\n" in log
    assert files_in(log, projects) == ["own/data/part.tsv"]


def test_a_paddle_project_keeps_paddles_order_and_says_so(projects):
    config = """\
from paddle.trainer_config_helpers import *

args = {"words": "words.txt", "mark": 0}
define_py_data_sources2("train.list", list(map(str, range(2000))), "reader", "process", args)
settings(batch_size=500)
outputs(sum_cost(fc_layer(data_layer("x", 1), 1)))
"""
    log = run_elsewhere(projects, "config.py", config)
    assert "module of other, words of other" in log
    assert files_in(log, projects) == ["other/data/part.tsv", "'0', '1', '2' and 1,997 more"]
    assert "part.tsv is read from the working directory, and not from beside the config" in log


@pytest.mark.parametrize(("arguments", "expected"), [("", 1), ("start=start.npy", 2)])
def test_initial_values_start_from_where_they_were_named(projects, arguments, expected):
    np.save(projects / "own/start.npy", [[1.0]])
    np.save(projects / "other/start.npy", [[2.0]])
    (projects / "own/config.yaml").write_text("""\
config_args: {start: start.npy}
settings: {batch_size: 1}
layers: {x: {data: 1}, y: {fc: x, size: 1, param_attr: {initial_value: $start}}}
outputs: y
""")
    with working_in(projects / "other"):
        model = load_config("../own/config.yaml", arguments).model
        model.parameters["_y.w0"].pretrained(values := np.zeros((1, 1)))
    assert values.item() == expected
