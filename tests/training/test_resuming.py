"""A run that stops and is resumed is the run that never stopped."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from paddlish.runtime.options import Tuning
from paddlish.training.learner import Learner
from tests.command import run_command

KILL_TEST = Path(__file__).parents[2] / "scripts" / "kill_test"
OPTIMIZERS = "sgd momentum adagrad decayed_adagrad rmsprop adadelta adam adamax".split()  # noqa: SIM905
STOPPED = 128 + signal.SIGTERM


@pytest.fixture
def stop_after(monkeypatch):
    """Sends SIGTERM while each of the given batches, counted over all passes, is being trained."""
    train, due = Learner.train, set()

    def train_and_signal(self, batches):
        metrics = train(self, batches)
        if self.batches_done in due:
            due.remove(self.batches_done)
            signal.raise_signal(signal.SIGTERM)
        return metrics

    monkeypatch.setattr(Learner, "train", train_and_signal)
    return lambda *batches: due.update(batches)


@pytest.fixture
def run_stories(project):
    """Trains the kill test's model, cut down to 3 passes of 8 batches."""
    for name in ("config.py", "stories.py"):
        shutil.copy(KILL_TEST / name, project.folder)

    def run(args, *flags, status=0):
        common = "--config=config.py", "--save_dir=out", "--num_passes=3", "--log_period=1"
        sizes = f"--config_args=words=40,samples=30,{args}"
        command = "train", *common, "--prev_batch_state", sizes, *flags
        return run_command(project.folder, *command, tuning=Tuning(always_lazy=True), status=status)

    return run


def metric_lines(log):
    return re.findall(r"\] ( (?:Pass=|Batch=|Test samples=|Averaged).*)", log)


@pytest.mark.parametrize(
    "args",
    [
        *(f"optimizer={name},average=0" for name in OPTIMIZERS),
        *(f"optimizer={name},sparse_update=1" for name in ("sgd", "adagrad", "rmsprop")),
        "optimizer=sparse_momentum,sparse_update=1,l2=0,average=0",
        "optimizer=adam,pool=20",
    ],
)
def test_split_run_equals_the_unbroken_one(project, run_stories, stop_after, args):
    unbroken = run_stories(args, "--save_dir=unbroken")
    stop_after(3, 8, 13)  # In a pass, on its last batch, and in a later one.
    log = "".join(run_stories(args, "--resume", status=STOPPED) for _ in range(3))
    log += run_stories(args, "--resume", "--num_passes=2", "--trainer_count=3")
    log += run_stories(args, "--start_pass=2", "--num_passes=1")
    assert log.count("with its training state") == 4
    assert project.files("out/pass-00002") == project.files("unbroken/pass-00002")
    assert metric_lines(log) == metric_lines(unbroken)


def test_metrics_since_the_last_log_line_survive(run_stories, stop_after):
    flags = "--log_period=4", "--average_test_period=4", "--test_period=3"
    unbroken = run_stories("", *flags, "--save_dir=unbroken")
    stop_after(2, 11)
    log = "".join(run_stories("", *flags, "--resume", status=x) for x in (STOPPED, STOPPED, 0))
    assert metric_lines(log) == metric_lines(unbroken)


def test_saves_do_not_alter_the_run(project, run_stories):
    args = "optimizer=adagrad,sparse_update=1"
    run_stories(args, "--save_dir=quiet", "--saving_period=9")
    run_stories(args, "--save_model_secs=1e-9")
    assert len(project.models()) == 3 * (8 + 1)
    assert project.files("out/pass-00002") == project.files("quiet/pass-00002")


def test_killed_run_ends_on_the_same_bytes():
    command = sys.executable, KILL_TEST / "run.py", "--kills=4", "--seed=3"
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_resume_begins_carries_on_and_then_has_nothing_to_do(project):
    assert "no checkpoint in out to resume from" in project.run("--resume")
    assert re.findall(r" Pass=(\d)", project.run("--resume", "--num_passes=3")) == ["1", "2"]
    before = project.listing()
    assert "nothing left to train" in project.run("--resume", "--num_passes=3", "--config=")
    assert project.listing() == before


def test_resume_beats_the_warm_start_that_began_the_run(project):
    project.run("--save_dir=base")
    flags = "--resume", "--init_model_path=base/latest"
    assert "Warm start from the parameters of base/latest" in project.run(*flags)
    log = project.run(*flags, "--num_passes=2")
    assert "Resuming from out/pass-00000" in log
    assert "Warm start" not in log


def test_drawn_seed_is_reused(project, run_stories, stop_after):
    stop_after(3)
    (seed,) = re.findall(r"the clock, is (\d+)", run_stories("", "--seed=0", status=STOPPED))
    assert f"the checkpoint, is {seed}" in run_stories("", "--seed=0", "--resume")
    run_stories("", f"--seed={seed}", "--save_dir=unbroken")
    assert project.files("out/latest") == project.files("unbroken/latest")


def test_only_the_newest_two_keep_their_state(project):
    project.run("--num_passes=3")
    project.run("--resume", "--num_passes=4")
    kept = ["state.bin" in project.listing(f"out/{name}") for name in project.models()]
    assert kept == [False, False, True, True]
    assert "no longer has its training state" in project.run("--start_pass=1")


def test_interrupted_test_is_made_up_for(project, monkeypatch):
    unbroken = project.run("--num_passes=2", "--save_dir=unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(
            "paddlish.training.evaluation.Tester.start",
            lambda _: signal.raise_signal(signal.SIGTERM),
        )
        log = project.run("--num_passes=2", status=STOPPED)
    assert project.listing() == [".lock", "latest", "metrics.jsonl", "pass-00000"]
    log += project.run("--resume")
    assert (project.folder / "out/best").readlink().name == "pass-00000"
    assert (
        metric_lines(log + project.run("--resume", "--num_passes=2"))[-2:]
        == metric_lines(unbroken)[-2:]
    )
    assert metric_lines(log) == metric_lines(unbroken)[:2]


def test_error_in_the_test_data_does_not_lose_the_pass(project):
    assert "ValueError" in project.run("--config_args=test=five", status=1)
    log = project.run("--resume")
    assert " Test samples=5 " in log
    assert " Pass=" not in log


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ("(encoded, 16,", "(encoded, 12,", "layer 'hidden': size was 16, and is now 12"),
        ("(encoded, 16,", "(encoded, 16, act=ReluActivation(),", "was tanh, and is now relu"),
        ("last_seq(", "first_seq(", "layer 'story'"),
        (
            'name="reader"',
            'name="reader", lstm_cell_attr=ExtraAttr(drop_rate=0.1)',
            "something else",
        ),
        ("drop_rate=0.3", "drop_rate=0.5", "layer 'hidden' computes something else"),
        ('name="normal"', 'name="even"', "layer 'normal' is gone"),
        ('str, "adam"', 'str, "adamax"', "the optimizer: method was adam, and is now adamax"),
        ("AdamOptimizer()", "AdamOptimizer(0.5)", "beta1 was 0.9, and is now 0.5"),
        ('"average", bool, True', '"average", bool, False', "the ModelAverage is gone"),
        ("ParamAttr(", "ParamAttr(is_static=True, ", "static was False, and is now True"),
    ],
)
def test_changed_model_is_refused_with_the_difference(project, run_stories, old, new, difference):
    run_stories("", "--num_passes=1")
    before = project.listing()
    project.edit("config.py", old, new)
    for flag in ("--resume", "--start_pass=1"):
        log = run_stories("", flag, status=1)
        assert difference in log
        assert "--init_model_path=out/pass-00000" in log
    assert project.listing() == before


def test_optimizer_that_needs_other_state_is_refused(project):
    project.run()
    project.edit(
        "config.py", "batch_size=4,", "batch_size=4, learning_method=MomentumOptimizer(0.9),"
    )
    assert "_out.w0/dense/velocity" in project.run("--resume", status=1)


@pytest.mark.parametrize("args", ["optimizer=adam", "optimizer=sgd,average=0"])
@pytest.mark.parametrize(("before", "after", "mode"), [(2, 15, "lazy"), (15, 2, "dense")])
def test_table_keeps_its_mode_when_the_batch_size_changes(
    project, run_stories, args, before, after, mode
):
    def run(batch_size, *flags):
        sizes = f"--config_args=words=1000,samples=30,batch_size={batch_size},{args}"
        return project.run(sizes, *flags)

    assert f"{mode} updates" not in run(after, "--save_dir=fresh")
    assert f"{mode} updates" in run(before)
    log = run(after, "--resume", "--num_passes=2")
    assert f"{mode} updates" in log
    assert "with its training state" in log


@pytest.mark.parametrize("shuffles", [True, False])
@pytest.mark.parametrize("draw", ["random.random()", "numpy.random.rand()", "0.5"])
@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0)])
def test_workers_may_come_and_go_in_a_pass_only_if_that_changes_no_draw(
    project, stop_after, shuffles, draw, before, after
):
    project.edit("reader.py", "i % 3", draw)
    project.edit("reader.py", "should_shuffle=False", f"should_shuffle={shuffles}")
    project.edit("reader.py", "@provider", "import random, numpy\n@provider")
    project.run(f"--data_workers={before}", "--save_dir=unbroken", "--log_period=1")
    stop_after(2)
    project.run(f"--data_workers={before}", "--log_period=1", status=STOPPED)
    if draw != "0.5":
        log = project.run(f"--data_workers={after}", "--resume", status=1)
        assert "the seeding of the provider's random numbers was by" in log
        after = 2 * before
    project.run(f"--data_workers={after}", "--resume")
    assert project.files("out/latest") == project.files("unbroken/latest")


def test_rate_may_change_at_any_point(project, run_stories, stop_after):
    stop_after(3)
    run_stories("average=0", status=STOPPED)
    log = run_stories("average=0,rate=0", "--resume", "--num_passes=1")
    assert "the schedule: rate was 0.002, and is now 0.0" in log
    stopped, ended = project.files("out/pass-00000-batch-000003"), project.files("out/latest")
    assert stopped["_hidden.w0"] == ended["_hidden.w0"]


@pytest.mark.parametrize(
    ("args", "flag", "difference"),
    [
        ("batch_size=4", "--resume", "batch_size was 8, and is now 4"),
        ("", "--seed=2", "seed was 1, and is now 2"),
        ("", "--noprev_batch_state", "prev_batch_state was True, and is now False"),
    ],
)
def test_what_shapes_a_pass_may_change_only_between_passes(
    run_stories, stop_after, args, flag, difference
):
    stop_after(3)
    run_stories("", status=STOPPED)
    assert difference in run_stories(args, "--resume", flag, status=1)
    run_stories("", "--resume", "--num_passes=1")
    assert difference in run_stories(args, "--resume", flag)


@pytest.mark.parametrize("samples", [10, 27])
def test_pass_that_cannot_be_replayed_is_refused(project, run_stories, stop_after, samples):
    stop_after(7)
    run_stories("", status=STOPPED)
    log = run_stories(f"samples={samples}", "--resume", status=1)
    assert "the training data has changed" in log
    assert project.models() == ["pass-00000-batch-000007"]


@pytest.mark.parametrize("start", ["--start_pass=0", "--start_pass=1"])
def test_a_run_id_resumes_its_own_run_and_no_other(start, project, stop_after):
    for folder in "out", "unbroken":
        project.run(f"--save_dir={folder}", "--num_passes=3", "--run_id=earlier")
    flags = start, "--num_passes=2", "--config_args=rate=0.5"
    project.run(*flags, "--save_dir=unbroken")

    stop_after(8)
    flags += "--run_id=a/b", "--log_period=1"
    project.run(*flags, status=STOPPED)
    assert "Resuming from out/pass-00001-batch-000002" in project.run(*flags)
    assert project.files("out/latest") == project.files("unbroken/latest")
