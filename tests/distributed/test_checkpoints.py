"""Checkpoints pass between any numbers of ranks, in the middle of a pass too."""

import json
import shutil

import numpy as np
import pytest

import paddlish
from paddlish.runtime.options import Tuning
from tests.command import run_command
from tests.distributed import models

BODY = """
sparse = ParamAttr(sparse_update=True, l2_rate=0.1)
out = classify(
    dropout_layer(last_seq(simple_lstm(embedding_layer(words, 4), 3)), 0.2),
    batch_norm_layer(fc_layer(x, 3)),
    embedding_layer(item, 4),
    embedding_layer(number, 2, param_attr=ParamAttr(l1_rate=0.01)),
    fc_layer(tags, 3, param_attr=sparse),
)
auc_evaluator(out, label)"""
SETTINGS = "learning_rate=0.02, learning_method=AdaGradOptimizer(), model_average=ModelAverage(0.5)"
FLAGS = "--saving_period_by_batches=3", "--prev_batch_state", "--shard_tables=all"
DATA = {"shared": {}, "divided": {"train": ["0+9", "100+2", "200+11", "300+3"], "shuffle": True}}


def train(command, folder, save_dir, *flags):
    return models.train(command, folder, save_dir, *FLAGS, *flags, tuning=Tuning(always_lazy=True))


def cut_short(folder, source, target):
    """Leave a run as it stood after three batches of its last pass."""
    shutil.copytree(folder / source, folder / target, symlinks=True)
    shutil.rmtree(folder / target / "pass-00001")


def layout(folder):
    state = json.loads((folder / "latest/checkpoint.json").read_text())["state"]
    return [array for array in state if array["name"].startswith("learner/")]


@pytest.mark.parametrize("data", DATA)
def test_a_clusters_run_goes_on_with_the_same_ranks_or_on_one_machine(data, three, tmp_path):
    models.write(tmp_path, BODY, settings=SETTINGS, **DATA[data])
    unbroken = models.results(train(three.run, tmp_path, "unbroken"))
    for command, name in (three.run, "together"), (run_command, "alone"):
        cut_short(tmp_path, "unbroken", name)
        log = train(command, tmp_path, name, "--resume", "--data_workers=2")
        assert "after batch 3 of pass 1" in log
        ending = models.results(log)
        models.assert_same_text(ending, "\n".join(unbroken.split("\n")[-ending.count("\n") - 1 :]))
    assert models.files(tmp_path / "together/latest") == models.files(tmp_path / "unbroken/latest")
    models.assert_same_model(tmp_path / "alone/latest", tmp_path / "unbroken/latest")
    assert layout(tmp_path / "alone") == layout(tmp_path / "unbroken")


@pytest.mark.parametrize("data", DATA)
def test_one_machines_run_goes_on_in_a_cluster(data, three, tmp_path):
    models.write(tmp_path, BODY, settings=SETTINGS, **DATA[data])
    train(run_command, tmp_path, "unbroken")
    cut_short(tmp_path, "unbroken", "together")
    assert "after batch 3 of pass 1" in train(three.run, tmp_path, "together", "--resume")
    models.assert_same_model(tmp_path / "together/latest", tmp_path / "unbroken/latest")


def test_ranks_agree_on_timed_saves_early_stopping_and_a_drawn_seed(three, tmp_path):
    models.write(tmp_path, BODY, settings="learning_rate=0")
    flags = "--save_model_secs=0.001", "--early_stopping=1", "--metric=max:cost", "--seed=0"
    log = models.train(three.run, tmp_path, "out", *flags, "--shard_tables=all", "--num_passes=50")
    assert "Stopping early" in log
    assert list(tmp_path.glob("out/pass-00000-batch-*"))


def test_ranks_agree_on_whether_the_test_data_has_changed(three, tmp_path):
    models.write(tmp_path, BODY, settings=SETTINGS)
    train(run_command, tmp_path, "out")
    assert "test data has changed" not in train(three.run, tmp_path, "out", "--resume")
    models.write(tmp_path, BODY, settings=SETTINGS, test=["7+5"])
    assert "test data has changed" in train(three.run, tmp_path, "out", "--resume")


def test_shards_of_a_sparse_table_are_saved_and_restored(three, tmp_path):
    attr = "ParamAttr(initial_std=0, round_to=2**-8)"
    body = f"classify(embedding_layer(number, 300, param_attr={attr}))"
    models.write(tmp_path, body, settings="learning_rate=0.02, learning_method=AdamOptimizer()")
    train(three.run, tmp_path, "unbroken")
    cut_short(tmp_path, "unbroken", "together")
    assert "after batch 3 of pass 1" in train(three.run, tmp_path, "together", "--resume")
    files = models.files(tmp_path / "together/latest")
    assert files == models.files(tmp_path / "unbroken/latest")
    assert sum(map(len, files.values())) < 1000 * 300 * 4 / 5
    train(run_command, tmp_path, "alone")
    together, alone = (paddlish.load(tmp_path / x / "latest").saved for x in ("together", "alone"))
    for name, values in alone.values.items():
        assert values.any()
        np.testing.assert_allclose(together.values[name], values, rtol=1e-4, atol=1e-5)
