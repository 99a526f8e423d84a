"""Warm-up and annealing, by the learning rates that a run really uses."""

import math

import numpy as np
import pytest

import paddlish
from paddlish.errors import ConfigError, OptionError
from paddlish.graph.lr_schedule import Schedule
from tests.command import read_parameter

CONFIG = """\
from paddle.trainer_config_helpers import *
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"x": dense_vector(10)}, should_shuffle=False)
def process(settings, _):
    for i in range(10):
        yield {"x": [-float(i == j) for j in range(10)]}

define_py_data_sources2(["all"], None, None, process)
settings(batch_size=4, learning_rate=0.5, %s)
zeros = ParamAttr(name="w", initial_std=0)
outputs(sum_cost(fc_layer(data_layer("x", 10), 1, LinearActivation(), param_attr=zeros)))
"""
MIDDLES = np.array([0.2, 0.6, 0.9])
"""Of the three batches of a pass."""
COSINE = "learning_rate_schedule='cosine', num_passes=4, warmup_ratio=0.25"


def train(folder, arguments, **flags):
    (folder / "config.py").write_text(CONFIG % arguments)
    return paddlish.train(folder / "config.py", save_dir=folder / "out", **flags)


def rates(folder):
    """Each batch has weights of its own, which move by its learning rate."""
    passes = sorted((folder / "out").glob("pass-?????"))
    weights = [read_parameter(x / "w")[::4] for x in passes]
    return np.diff(weights, axis=0, prepend=0).ravel()


def cosine(t, warmup, end, low=0):
    if t < warmup:
        return 0.5 * t / warmup
    return low + (0.5 - low) * math.cos(math.pi / 2 * min(1, (t - warmup) / (end - warmup))) ** 2


def expected(formula, passes):
    return pytest.approx([formula(x + t) for x in passes for t in MIDDLES], abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "formula"),
    [
        (COSINE, lambda t: cosine(t, 1, 4)),
        (f"{COSINE}, decay_ratio=0.5, min_learning_rate=0.1", lambda t: cosine(t, 1, 3, 0.1)),
        (f"{COSINE}, decay_passes=7", lambda t: cosine(t, 1, 8)),
        ("learning_rate_schedule='linear_decay', num_passes=4", lambda t: 0.5 - t / 8),
        ("learning_rate_schedule='cosine', num_passes=4, warmup_passes=5", lambda t: t / 10),
        ("warmup_passes=1.5, num_passes=4", lambda t: min(0.5, t / 3)),
    ],
)
def test_each_batch_takes_the_rate_at_its_middle(tmp_path, arguments, formula):
    train(tmp_path, arguments)
    assert rates(tmp_path) == expected(formula, range(4))


def test_the_flag_decides_the_length_of_the_run(tmp_path):
    train(tmp_path, COSINE, num_passes=2)
    assert rates(tmp_path) == expected(lambda t: cosine(t, 0.5, 2), range(2))


@pytest.mark.parametrize("flags", [{"resume": True}, {"start_pass": 1}], ids=str)
def test_a_run_that_is_stopped_within_a_pass_keeps_its_schedule(tmp_path, flags, caplog):
    train(tmp_path, COSINE, log_period=1, callback=lambda event: event.step == 5)
    train(tmp_path, COSINE, **flags)
    assert rates(tmp_path) == expected(lambda t: cosine(t, 1, 4), range(4))
    assert "Changed" not in caplog.text


def test_resuming_with_more_passes_follows_the_longer_schedule_and_says_so(tmp_path, caplog):
    train(tmp_path, COSINE)
    with pytest.raises(OptionError, match="give --num_passes to go on"):
        train(tmp_path, COSINE, start_pass=4)
    train(tmp_path, COSINE, resume=True, num_passes=6)
    assert rates(tmp_path)[12:] == expected(lambda t: cosine(t, 1.5, 6), range(4, 6))
    assert "the schedule: run_passes was 4, and is now 6" in caplog.text


def test_passes_at_a_rate_of_zero_get_a_warning(tmp_path, caplog):
    train(tmp_path, f"{COSINE}, decay_passes=1")
    assert "The learning rate is 0 after 2 of the 4 passes" in caplog.text


def test_a_pass_that_is_longer_than_the_first_does_not_run_ahead():
    schedule = Schedule("linear_decay", 1.0, run_passes=2, pass_size=4)
    assert schedule.rates(np.full(4, 2), 0, 0, 0).tolist() == [0.875, 0.625, 0.5, 0.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{COSINE}, warmup_passes=1", "warmup_passes or warmup_ratio, but not both"),
        (f"{COSINE}, decay_ratio=0.8", "at most 1 in all"),
        (f"{COSINE}, min_learning_rate=1", "at most learning_rate"),
        (f"{COSINE}, learning_rate_decay_a=1", "takes no learning_rate_decay_a"),
        ("decay_passes=3", "decay_passes needs the cosine or linear_decay schedule"),
        ("num_passes=0", "num_passes"),
    ],
)
def test_arguments_that_would_be_ignored_are_refused(tmp_path, arguments, message):
    with pytest.raises(ConfigError, match=message):
        train(tmp_path, arguments)
