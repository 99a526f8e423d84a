"""`paddlish tune`: its trials, what it leaves, and how it continues."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import paddlish
from paddlish.errors import ConfigError, OptionError, PaddlishError
from paddlish.search.space import given_space
from tests.command import run_command

CONFIG = """\
data: {train_list: train.csv, test_list: test.csv, module: paddlish, obj: table,
  args: {slots: {x: {type: number, column: [a, b]}, y: target}}}
settings: {batch_size: 20, learning_rate: 1e-5, num_passes: 12}
layers:
  x: {data: }
  y: {data: }
  hidden: {fc: x, size: 8, act: relu}
  estimate: {fc: hidden, size: 1, act: linear}
  cost: {mse_cost: estimate, label: y}
outputs: cost
"""
OWN_PROVIDER = """\
from paddle.trainer_config_helpers import *
define_py_data_sources2(["train"], ["test"], "provider", "process")
settings(batch_size=10, learning_rate=get_config_arg("rate", float, 1e-5))
search_space({"config_args.rate": "1e-4..1e-2"})
outputs(mse_cost(fc_layer(data_layer("x", 1), 1, LinearActivation()), data_layer("y", 1)))
"""
PROVIDER = """\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector(1), dense_vector(1)], cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings, name):
    with open("reads", "a") as file:
        print(name, file=file)
    for i in range(50):
        yield [i / 50], [i / 25]
"""
RATES = {"settings.learning_rate": "1e-4..1e-2"}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "test.csv"]):
        x = np.random.default_rng(seed).normal(size=(200, 2))
        np.savetxt(name, np.c_[x, abs(x).sum(1)], delimiter=",", header="a,b,y", comments="")
    Path("config.yaml").write_text(CONFIG)
    return "config.yaml"


def by_number(result):
    return sorted(result.trials, key=lambda trial: trial.number)


def test_it_beats_the_config_and_leaves_the_best_model_and_its_flags(config):
    result = paddlish.tune(config, search=RATES, trials=8, parallel=2)
    best, own = result.trials[0], by_number(result)[0]
    assert not own.values
    assert best.score < own.score / 5
    tested = paddlish.train(config, job="test", init_model_path=result.best).tests[-1]
    assert tested.cost == pytest.approx(best.score, rel=1e-6)
    run_command(".", "train", f"--flagfile={result.flags}", "--save_dir=again")
    again, kept = (paddlish.load(path).saved.values for path in ("again/best", result.best))
    np.testing.assert_equal(again, kept)


def test_each_trial_scores_as_a_run_of_its_own_does(config):
    search = RATES | {"settings.batch_size": [7, 50], "data.args.slots.x.scale": [True, False]}
    for trial in paddlish.tune(config, search=search, trials=7, parallel=1, prune=False).trials:
        overrides = [f"{path}={value}" for path, value in trial.values.items()]
        run = paddlish.train(config, set=overrides, save_dir=f"run-{trial.number}")
        assert trial.score == min(test.cost for test in run.tests)


def test_a_python_config_has_its_ranges_and_its_data_is_read_once(config):
    Path("own.py").write_text(OWN_PROVIDER)
    Path("provider.py").write_text(PROVIDER)
    result = paddlish.tune("own.py", trials=6, num_passes=3, parallel=2)
    assert list(result.trials[0].values) == ["config_args.rate"]
    # The second time is for the best trial's own run.
    assert sorted(Path("reads").read_text().split()) == ["test", "test", "train", "train"]


def test_poor_trials_are_pruned_and_diverging_ones_are_survived(config):
    search = {"settings.learning_rate": "1e-6..1e3"}
    trials = paddlish.tune(config, search=search, trials=25, parallel=1).trials
    assert {trial.state for trial in trials} == {"complete", "pruned", "failed"}
    assert all(bool(x.error) == (x.state == "failed") for x in trials)
    assert "Trials" in run_command(".", "report", "search", "--output=-")


def test_folds_test_on_rows_that_they_did_not_train_on(config):
    rows = "".join(f"id{i},{i % 2}\n" for i in range(90))
    Path("train.csv").write_text(f"x,y\n{rows}")
    memorizing = CONFIG.replace("{type: number, column: [a, b]}", "category")
    Path(config).write_text(
        memorizing.replace("fc: x, size: 8, act: relu", "embedding: x, size: 8").replace(
            "test.csv", "null"
        )
    )
    options = {"search": {"settings.learning_rate": [0.01]}, "trials": 2, "num_passes": 100}
    result = paddlish.tune(config, folds=3, **options)
    assert result.trials[0].score > 0.1  # Half the variance of y, as no id comes twice.
    assert paddlish.load(result.best).inputs["x"].dim == 91
    with pytest.raises(OptionError, match="needs a test_list in the config, or else --folds"):
        paddlish.tune(config, save_dir="other", **options)


@pytest.mark.parametrize("task", ["text", "tabular", "tagging"])
def test_a_project_from_init_has_default_ranges(tmp_path, task):
    project = paddlish.init(tmp_path, task=task)
    options = {"save_dir": tmp_path / "search", "trials": 2, "folds": 2, "num_passes": 1}
    trial = by_number(paddlish.tune(project.config, **options))[1]
    assert trial.state == "complete"
    assert {"settings.learning_rate", "settings.batch_size"} <= trial.values.keys()


def test_a_killed_search_continues_with_no_trial_lost(config):
    flags = ["tune", f"--config={config}", "--trials=30", "--num_passes=60", "--parallel=2"]
    command, journal = [sys.executable, "-m", "paddlish", *flags], Path("search/journal.log")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as child:
        logged = next(line for line in child.stderr if "Trial 2: " in line)
        os.killpg(child.pid, signal.SIGKILL)
    assert journal.exists()
    assert "The best of 30 trials" in run_command(".", *flags)
    trials = list(map(json.loads, Path("search/trials.jsonl").read_text().splitlines()))
    assert f"cost={next(x for x in trials if x['number'] == 2)['score']:g}" in logged


@pytest.mark.parametrize("storage", ["shared.log", "sqlite:///shared.db"])
def test_two_folders_share_a_search_through_its_storage(config, storage):
    search = RATES | {"settings.batch_size": "10..200", "layers.hidden.size": "4..99"}
    options = {"search": search, "storage": storage, "parallel": 1}
    first = paddlish.tune(config, trials=3, save_dir="one", **options)
    second = paddlish.tune(config, trials=5, save_dir="two", **options)
    assert by_number(second)[:3] == by_number(first)
    assert len({str(trial.values) for trial in second.trials}) == 5


def test_no_trial_starts_after_the_seconds(config):
    assert len(paddlish.tune(config, seconds=1e-6, parallel=1).trials) == 1


def test_a_training_run_keeps_its_best_model(config):
    paddlish.train(config, save_dir="run", num_passes=1)
    with pytest.raises(OptionError, match="run holds a training run"):
        paddlish.tune(config, save_dir="run")


def test_another_search_is_not_mixed_in(config):
    paddlish.tune(config, search=RATES, trials=1)
    with pytest.raises(OptionError, match="differs in its ranges; give another --save_dir"):
        paddlish.tune(config, trials=2)
    with pytest.raises(OptionError, match="differs in its --num_passes"):
        paddlish.tune(config, search=RATES, trials=2, num_passes=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": {"layers.hiden.size": [4]}}, "hiden"),
        ({"search": {"settings.batch_size": "8-64"}}, "a range is like"),
        ({"search": {"settings.batch_size": "64..8"}}, "from a lower number"),
        ({"search": {"settings.learning_rate": "0..1 log"}}, "start above 0"),
        ({"search": RATES, "set": {"settings.learning_rate": 1}}, "both --set and --search"),
        ({"search": {"settings.num_passes": "1..9"}, "num_passes": 3}, "would override every"),
        ({"folds": 1}, "at least 2"),
        ({"trails": 3}, "did you mean 'trials'"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(config, options, message):
    with pytest.raises((ConfigError, OptionError), match=message):
        paddlish.tune(config, **options)
    assert not Path("search").exists()


def test_a_search_in_which_all_trials_fail_says_why(config):
    with pytest.raises(PaddlishError, match=r"no trial is complete\. Trial \d: failed"):
        paddlish.tune(config, set={"settings.learning_rate": 1e9}, trials=2)


def test_ranges_choose_their_scale():
    given = ["a=16..64", "b=1e-4..0.1", "c=0..0.5", "d=2..4 log", "e=[relu, 3]"]
    assert list(map(str, given_space(given).values())) == [
        "16..64 linear",
        "0.0001..0.1 log",
        "0..0.5 linear",
        "2..4 log",
        "[relu, 3]",
    ]
