"""A continued run compares its tests with the earlier best only if they are the same test."""

import json
import zlib

import pytest

import paddlish
from paddlish.trainer.PyDataProvider2 import dense_vector, integer_value
from paddlish.trainer_config_helpers import (
    f1_evaluator,
    mae_evaluator,
    rmse_evaluator,
    roc_auc_evaluator,
)
from paddlish.training.best_model import MonitoredMetric
from tests.harness import Trial

CHANGED = "The test data has changed"
PROVIDER = """\
import random
from paddle.trainer.PyDataProvider2 import *

def hook(settings, is_train, flip=False, **_):
    settings.flip = flip and not is_train

@provider(input_types={"x": dense_vector(3), "label": integer_value(2)}, init_hook=hook)
def process(settings, name):
    for i, label in enumerate(open(name).read().split()):
        yield {"x": [i % 2, random.random(), 1], "label": int(label) ^ settings.flip}
"""


@pytest.fixture
def project(project):
    """Training improves on `same`, and worsens on `flipped`."""
    project.write("reader.py", PROVIDER)
    project.edit("config.py", '"22"', '"train"')
    project.edit("config.py", '"5"', '"same"')
    project.edit("config.py", '"process"', '"process", args={"flip": False}')
    project.edit("config.py", "act=", "param_attr=ParamAttr(initial_std=0), act=")
    for name, labels in {"train": "0 1 ", "same": "0 1 ", "flipped": "1 0 "}.items():
        project.write(name, labels * 6)
    return project


def best(project):
    return (project.folder / "out/best").readlink().name


@pytest.mark.parametrize(
    ("name", "direction"),
    [("rmse", "min"), ("mae", "min"), ("auc", "max"), ("micro_f1", "max"), ("macro_f1", "max")],
)
def test_each_evaluator_has_its_direction(name, direction):
    def build(x, target, label):
        rmse_evaluator(x, target), mae_evaluator(x, target)
        roc_auc_evaluator(x, label), f1_evaluator(x, label)
        return x

    types = {"x": dense_vector(2), "target": dense_vector(2), "label": integer_value(2)}
    with Trial(build, types) as trial:
        assert MonitoredMetric.parse(name, trial.network).direction == direction


def drop_keys_that_version_0_1_lacks(project):
    for path in project.folder.glob("out/pass-*/checkpoint.json"):
        record = json.loads(path.read_text())
        del record["crc32"], record["best"]["cost"], record["best"]["former"]
        del record["best"]["test_files"]
        text = json.dumps(record, sort_keys=True, separators=(",", ":"))
        path.write_text(json.dumps(record | {"crc32": zlib.crc32(text.encode())}))


@pytest.mark.parametrize("how", ["--resume", "--start_pass=2"])
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("config.py", '"same"', '"flipped"'),
        ("same", "0 1", "1 0"),
        ("config.py", '"flip": False', '"flip": True'),
        ("reader.py", "settings.flip}", '(name == "same")}'),
    ],
)
def test_best_is_chosen_afresh_on_other_test_data(project, file, old, new, how):
    project.run("--num_passes=2")
    project.edit(file, old, new)
    passes = 4 if how == "--resume" else 2
    log = project.run(how, f"--num_passes={passes}", "--max_to_keep=1")
    assert f"{CHANGED} since out/pass-00001 " in log
    assert best(project) == "pass-00002"

    assert CHANGED not in project.run("--resume", "--num_passes=5", "--max_to_keep=1")
    assert project.models() == ["pass-00001", "pass-00002", "pass-00004"]


@pytest.mark.parametrize("is_old", [False, True])
def test_early_stopping_counts_afresh_on_other_test_data_alone(project, is_old):
    flags = "--resume", "--early_stopping=2", "--num_passes=5"
    assert "early after the end of pass 2" in project.run(*flags, "--config_args=test=flipped")
    if is_old:
        drop_keys_that_version_0_1_lacks(project)
    (project.folder / "flipped").rename(project.folder / "renamed")
    log = project.run(*flags, "--config_args=test=renamed", "--trainer_count=3")
    assert "early after the end of pass 2" in log
    assert best(project) == "pass-00000"

    assert "Stopping early" not in project.run(*flags)
    assert best(project) == "pass-00004"


def test_change_shows_in_the_cost_where_the_metric_hides_it(project):
    project.run("--metric=classification_error_evaluator", "--num_passes=2")
    project.edit("reader.py", "random.random(), 1]", "random.random(), 1.01]")
    assert CHANGED in project.run("--resume", "--num_passes=3")
    assert best(project) == "pass-00002"


def test_another_file_counts_even_if_the_best_model_scores_the_same(project):
    project.edit("reader.py", "[i % 2, random.random(), 1]", "[0, 0, 0]")
    project.run("--num_passes=2")
    assert CHANGED in project.run("--resume", "--num_passes=4", "--config_args=test=flipped")
    assert best(project) > "pass-00001"


def test_test_data_that_is_removed_and_then_added(project):
    project.run()
    config = (project.folder / "config.py").read_text()
    project.edit("config.py", '[get_config_arg("test", str, "same")]', "None")
    project.run("--resume", "--num_passes=2", "--max_to_keep=1")
    assert best(project) == "pass-00000"
    project.write("config.py", config)
    assert CHANGED in project.run("--resume", "--num_passes=3", "--config_args=test=flipped")
    assert best(project) == "pass-00002"


def test_old_best_stays_the_best_until_another_is_tested(project):
    project.run("--config_args=test=flipped", "--num_passes=3")
    assert CHANGED in project.run("--resume", "--num_passes=3", "--max_to_keep=1")
    assert best(project) == "pass-00000"


def test_best_by_an_earlier_metric_is_kept(project):
    project.run("--metric=max:cost", "--num_passes=2")
    project.run("--resume", "--num_passes=3", "--metric=cost", "--max_to_keep=1")
    assert project.models() == ["pass-00000", "pass-00002"]


def test_damaged_best_is_replaced(project):
    project.run("--config_args=test=flipped", "--num_passes=2")
    project.write("out/pass-00000/_out.w0", "")
    log = project.run("--config_args=test=flipped", "--resume", "--num_passes=3")
    assert "gone or damaged" in log
    assert best(project) == "pass-00002"


def test_testing_the_best_again_is_no_event(project):
    project.run()
    config = project.folder / "config.py"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        result = paddlish.train(config, save_dir="out", resume=True, num_passes=2)
    assert [event.pass_id for event in result.tests] == [1]
