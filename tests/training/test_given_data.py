"""`paddlish.train` with `train_data` and `test_data`."""

import logging

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import paddlish
from tests.command import working_in

CONFIG = """\
data:
  train_list: absent.csv
  test_list: null
  module: paddlish
  obj: csv
  args: {slots: {x: number, kind: category, label: label}}
settings: {batch_size: 8, learning_rate: 0.01}
layers:
  x: {data: null}
  kind: {data: null}
  label: {data: null}
  vector: {embedding: kind, size: 2}
  classes: {fc: [x, vector], size: label.size, act: softmax}
  cost: {classification_cost: classes, label: label}
  f1: {f1_evaluator: classes, label: label}
outputs: cost
"""
_X = np.random.default_rng(0).normal(size=40).round(3)
TRAIN = {"x": _X, "kind": np.array(list("abcd") * 10), "label": np.where(_X > 0, "up", "down")}
TEST = {name: values[:9] for name, values in TRAIN.items()}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/config.yaml").write_text(CONFIG)
    pd.DataFrame(TRAIN).to_csv(tmp_path / "train.csv", index=False)
    pd.DataFrame(TEST).to_csv(tmp_path / "test.csv", index=False)
    with working_in(tmp_path):
        yield tmp_path


def train(save_dir, train_data, test_data, **flags):
    flags = {"save_dir": save_dir, "num_passes": 2, **flags}
    return paddlish.train(
        "project/config.yaml", train_data=train_data, test_data=test_data, **flags
    )


def model_files(result):
    paths = [*result.latest.glob("_*"), result.latest / "model.yaml"]
    return {path.name: path.read_bytes() for path in paths}


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_in_memory_trains_as_its_file_does(folder, kind):
    from_file = train("file", "train.csv", [folder / "test.csv"])
    from_memory = train("memory", kind(TRAIN), kind(TEST), data_workers=2)
    assert model_files(from_memory) == model_files(from_file)
    assert from_memory.events == from_file.events
    assert from_file.tests[-1].samples == 9
    answers = [
        paddlish.load(x.latest).predict([{"x": 1, "kind": "a"}]) for x in (from_file, from_memory)
    ]
    assert answers[0] == answers[1]


def test_a_run_resumes_and_notices_other_test_data(folder, caplog):
    caplog.set_level(logging.INFO)
    whole = train("whole", TRAIN, TEST, num_passes=3)
    train("parts", "train.csv", "test.csv", num_passes=1)
    train("parts", TRAIN, TEST, resume=True)
    resumed = train("parts", TRAIN, "test.csv", resume=True, num_passes=3)
    assert model_files(resumed) == model_files(whole)
    assert "Training data: '<train_data>'" in caplog.text
    assert "has changed" not in caplog.text
    train("whole", TRAIN, TRAIN, resume=True, num_passes=4)
    assert "The test data has changed" in caplog.text


def test_a_saved_model_is_tested_on_a_table(folder):
    result = train("out", TRAIN, TEST, metric="macro_f1")
    tested = train("out", None, TEST, job="test", init_model_path=result.best, num_passes=1)
    assert tested.tests[0].figures["macro_f1"] == max(x.figures["macro_f1"] for x in result.tests)


def test_what_cannot_be_used_is_refused_by_name(folder, project):
    with pytest.raises(paddlish.PaddlishError, match=r"test_data is for built-in .* 'process'"):
        paddlish.train(project.folder / "config.py", test_data=TEST)
    with pytest.raises(paddlish.PaddlishError, match="reads no train_data"):
        train("out", TRAIN, TEST, job="test")
    with pytest.raises(paddlish.PaddlishError, match=r"train_data .* cannot be an iterator"):
        train("out", iter([TRAIN]), TEST)
    with pytest.raises(paddlish.PaddlishError, match=r"test_data.*'kind'"):
        train("out", TRAIN, {"x": [1], "label": ["up"]})
