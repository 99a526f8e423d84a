import re

import pytest

from tests.command import logged_metrics

PREFIX = r"[IW]\d{8} \d\d:\d\d:\d\d\.\d{6} \d+ \w+\.py:\d+\] "
ERROR = "classification_error_evaluator=# "


def outline(log):
    """The lines without their prefixes, and with `#` for each cost or error rate."""
    lines = [line for line in log.splitlines() if "ompil" not in line]
    assert all(re.match(PREFIX, line) or set(line) == {"."} for line in lines), log
    return [re.sub(r"([Cc]ost|evaluator)=\S+", r"\1=#", re.sub(PREFIX, "", x)) for x in lines]


def test_log_has_paddles_lines(project):
    project.run("--save_dir=warm")  # Anything that has to be compiled is, so no notice shows.
    assert outline(project.run("--log_period=4", "--save_dir=./out")) == [
        "Training data: '22'",
        "Test data: '5'",
        "...",
        f" Batch=4 samples=16 AvgCost=# CurrentCost=# Eval: {ERROR} CurrentEval: {ERROR}",
        "..",
        f" Pass=0 Batch=6 samples=22 AvgCost=# Eval: {ERROR}",
        f" Test samples=5 cost=# Eval: {ERROR}",
        "Saving parameters to ./out/pass-00000",
    ]


@pytest.mark.parametrize(("period", "dots"), [(0, 0), (1, 245), (10, 20), (7, 35)])
def test_dots_are_counted_across_batch_groups(project, period, dots):
    log = project.run("--config_args=train=1000", "--log_period=50", f"--dot_period={period}")
    assert sum(len(line) for line in log.splitlines() if set(line) == {"."}) == dots


def test_current_cost_covers_the_batches_since_the_last_line(project):
    first, second, _ = logged_metrics(project.run("--log_period=2"), r"\]  Batch=")
    assert first["CurrentCost"] == first["AvgCost"]
    mean = (first["CurrentCost"] + second["CurrentCost"]) / 2
    assert second["AvgCost"] == pytest.approx(mean, rel=1e-4)


def test_watching_a_run_does_not_change_it(project):
    common = "--num_passes=2", "--config_args=average=1"
    project.run(*common, "--save_dir=plain")
    log = project.run(
        *common,
        "--log_period=2",
        "--test_period=5",
        "--saving_period_by_batches=4",
        "--show_parameter_stats_period=3",
        "--average_test_period=4",
    )
    assert project.values("out/pass-00001") == pytest.approx(project.values("plain/pass-00001"))
    assert log.count(" Test samples=5 ") == 2 * 3
    assert log.count(" Averaged parameter: cost=") == 2 * 1
    statistics = r"\] _out\.w0 {14}avg_abs_val=.{11} max_val=.{11} avg_abs_grad=.{11} max_grad="
    assert len(re.findall(statistics, log)) == 2 * 2


@pytest.mark.parametrize(
    ("flags", "saved"),
    [
        ("--num_passes=4 --saving_period=2", ["00000", "00002", "00003"]),
        ("--num_passes=4 --saving_period=2 --save_only_one", ["00003"]),
        ("--saving_period_by_batches=3", ["00000", "00000-001", "00000-002"]),
        ("--saving_period_by_batches=2 --save_only_one", ["00000"]),
    ],
)
def test_which_passes_are_saved(project, flags, saved):
    project.run(*flags.split(), "--config_args=test=0")
    assert project.models() == [f"pass-{number}" for number in saved]


def test_save_only_one_spares_a_model_that_it_only_started_from(project):
    project.run()
    project.run("--save_only_one", "--start_pass=1", "--init_model_path=out/pass-00000")
    assert project.models() == ["pass-00000", "pass-00001"]
    project.run("--save_only_one", "--start_pass=2")
    assert project.models() == ["pass-00000", "pass-00002"]


def test_only_trainer_zero_saves(project):
    assert "will save none" in project.run("--trainer_id=1")
    assert not (project.folder / "out").exists()


@pytest.mark.parametrize("saved_by_paddle", [False, True])
def test_start_pass_resumes_the_schedule(project, saved_by_paddle):
    project.run("--num_passes=3", "--save_dir=unbroken")
    project.run("--num_passes=2")
    if saved_by_paddle:
        (project.folder / "out/pass-00001/checkpoint.json").unlink()
    assert " Pass=2 " in project.run("--start_pass=2", "--config=")
    assert project.values("out/pass-00002") == project.values("unbroken/pass-00002")


def test_start_pass_needs_a_complete_pass(project):
    assert "no model folder out/pass-00000" in project.run("--start_pass=1", status=1)
    project.run()
    (project.folder / "out/pass-00000/done").unlink()
    assert "no 'done' file" in project.run("--start_pass=1", status=1)


def test_seed_reaches_the_initial_values_and_the_providers_generators(project):
    project.edit("reader.py", "from paddle", "import random, numpy\nfrom paddle")
    project.edit("reader.py", "i % 3, 1 - i % 5", "random.random(), numpy.random.rand()")

    def trained(*flags):
        project.run("--config_args=test=0", *flags)
        return project.values("out/pass-00000")

    assert trained("--seed=7") == trained("--seed=7") != trained("--seed=8")
    assert trained("--seed=0") != trained("--seed=0")


def test_empty_test_set_is_skipped(project):
    log = project.run("--config_args=test=0")
    assert "nothing to test" in log
    assert project.models() == ["pass-00000"]


def test_empty_training_set_is_an_error(project):
    assert "gave no samples" in project.run("--config_args=train=0", status=1)
    assert project.models() == []


def test_unusable_save_dir_is_found_before_training(project):
    log = project.run("--save_dir=config.py/out", status=1)
    assert "cannot save models in config.py/out" in log
    assert "Pass=" not in log


def test_training_without_a_cost_says_that_nothing_is_learnt(project):
    assert "no cost layer" in project.run("--config_args=is_predict=1")
    assert "no cost layer" not in project.run("--save_dir=other")
