"""`--precision`: the flag, the setting, checkpoints and prediction."""

import copy
import json
import pickle
import shutil

import numpy as np
import pytest

import paddlish
from paddlish.jit import target
from tests.checkpoint.test_format_1 import SAVED
from tests.command import read_parameter, run_command

BFLOAT16 = "--precision=bfloat16"


@pytest.fixture
def project(project):
    project.edit("config.py", "out = fc_layer(x,", "out = fc_layer(fc_layer(fc_layer(x, 32), 32),")
    return project


def set_in_config(project, precision="bfloat16"):
    project.edit("config.py", "batch_size=4,", f"batch_size=4, precision={precision!r},")


def trained(project, folder, *flags):
    project.run(f"--save_dir={folder}", *flags)
    return list(read_parameter(project.folder / folder / "latest/_out.w0"))


def test_the_flag_the_keyword_and_the_setting_agree_and_the_flag_wins(project):
    exact, by_flag = trained(project, "exact"), trained(project, "flag", BFLOAT16)
    assert by_flag != exact
    assert by_flag == pytest.approx(exact, abs=0.02)
    config, folder = project.folder / "config.py", project.folder / "api"
    paddlish.train(config, save_dir=folder, num_passes=1, precision="bfloat16", trainer_count=3)
    assert project.files("api/latest") == project.files("flag/latest")
    set_in_config(project)
    assert trained(project, "setting") == by_flag
    assert trained(project, "overridden", "--precision=float32") == exact


def test_the_log_says_when_nothing_is_gained(project, monkeypatch):
    monkeypatch.setattr(target, "HAS_BFLOAT16", False)
    assert "nothing is gained" in project.run(BFLOAT16)
    assert "bfloat16" not in project.run("--save_dir=exact")


def test_resuming_is_exact_and_names_a_change_of_precision(project):
    project.run(BFLOAT16, "--save_dir=whole", "--num_passes=2")
    project.run(BFLOAT16)
    assert "Changed" not in project.run(BFLOAT16, "--resume", "--num_passes=2")
    assert project.files("out/latest") == project.files("whole/latest")
    assert "precision was bfloat16, and is now float32" in project.run("--resume", "--num_passes=3")


def test_the_precision_cannot_change_within_a_pass(project):
    flags = {"save_dir": project.folder / "out", "log_period": 2, "precision": "bfloat16"}
    paddlish.train(project.folder / "config.py", callback=lambda event: True, **flags)
    assert "precision was bfloat16, and is now float32" in project.run("--resume", status=1)


def test_a_checkpoint_that_records_no_precision_was_trained_in_float32(project):
    shutil.copytree(SAVED, project.folder / "out" / SAVED.name)
    log = project.run(BFLOAT16, "--config=", "--num_passes=3", "--resume", status=1)
    assert "precision was float32, and is now bfloat16" in log


def test_what_cannot_round_is_refused_by_name(project):
    assert "precision bfloat16 is for the CPU" in project.run(BFLOAT16, "--use_gpu=1", status=2)
    assert "--precision needs --job=" in project.run(BFLOAT16, "--job=checkgrad", status=2)
    set_in_config(project)
    project.run("--job=checkgrad")
    project.edit("config.py", "bfloat16", "float16")
    assert "precision must be float32 or bfloat16; got 'float16'" in project.run(status=1)


def test_prediction_rounds_only_when_asked(project):
    set_in_config(project)
    project.run()
    folder, samples = project.folder / "out/latest", [{"x": [0.3, 1, -2]}]
    model = paddlish.load(folder, precision="bfloat16")
    (exact,), (result,) = paddlish.load(folder).predict(samples), model.predict(samples)
    assert result != exact
    assert np.isclose(result["probability"], exact["probability"], atol=0.02)
    for other in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.predict(samples) == [result]
    project.write("new.jsonl", json.dumps(samples[0]))
    line = run_command(
        project.folder, "predict", "--model=out/latest", "--json", BFLOAT16, "new.jsonl"
    )
    assert json.loads(line.splitlines()[-1]) == pytest.approx(result, rel=1e-6)
    with pytest.raises(paddlish.PaddlishError, match="is one of float32, bfloat16; got 'half'"):
        paddlish.load(folder, precision="half")
