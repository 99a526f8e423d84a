"""What a `save_dir` keeps, which model is best, and when a run stops early."""

import errno
import multiprocessing
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from paddlish.checkpoint.locking import locked
from paddlish.errors import ModelFileError
from tests.command import logged_metrics


def make_tests_worsen(project):
    """The test data has its labels reversed, and nothing is known of them at the start."""
    project.edit("reader.py", '"label": i % 2}', '"label": (i + (count == "5")) % 2}')
    project.edit("config.py", "act=", "param_attr=ParamAttr(initial_std=0), act=")


def passes(*numbers):
    return [f"pass-{number:05d}" for number in numbers]


def link(project, name):
    return (project.folder / "out" / name).readlink().name


def test_max_to_keep_holds_across_restarts_and_logs_each_deletion(project):
    log = project.run("--num_passes=3", "--max_to_keep=2")
    log += project.run("--resume", "--num_passes=4", "--max_to_keep=2")
    log += project.run("--start_pass=4", "--max_to_keep=2")
    assert project.listing() == [".lock", "best", "latest", "metrics.jsonl", *passes(3, 4)]
    assert re.findall(r"Deleting out/(.*)", log) == passes(0, 1, 2)


@pytest.mark.parametrize("flag", ["--max_to_keep=1", "--save_only_one"])
def test_best_model_is_never_deleted(project, flag):
    make_tests_worsen(project)
    first, _ = logged_metrics(project.run("--num_passes=2", flag), "Test samples")
    project.run("--resume", "--num_passes=4", flag)
    assert project.models() == passes(0, 3) == [link(project, "best"), link(project, "latest")]
    (tested,) = logged_metrics(project.run("--job=test", "--init_model_path=out/best", "--config="))
    assert tested["AvgCost"] == first["cost"]


@pytest.mark.parametrize("stops", [[8], [1, 2, 3, 4, 5, 6, 7, 8]])
def test_one_checkpoint_is_kept_every_n_hours(project, monkeypatch, stops):
    def now():
        """Each pass is saved 25 minutes after the one before."""
        saved = project.folder.glob("out/pass-*")
        return 25 * 60 * (max((int(x.name[5:]) for x in saved), default=-1) + 1)

    monkeypatch.setattr("paddlish.checkpoint.save_dir.time", SimpleNamespace(time=now))
    for stop in stops:
        flags = "--max_to_keep=1", "--keep_checkpoint_every_n_hours=1", "--config_args=test=0"
        project.run("--resume", f"--num_passes={stop}", *flags)
    assert project.models() == passes(3, 6, 7)


def test_timer_saves_only_when_its_time_has_come(project):
    project.run("--save_model_secs=1000", "--log_period=1")
    assert project.models() == passes(0)
    project.run("--save_model_secs=1e-9", "--log_period=1")
    assert project.models() == [*passes(0), *(f"pass-00000-batch-00000{n}" for n in range(1, 7))]


def test_fresh_run_moves_earlier_models_aside(project):
    project.run("--num_passes=2")
    project.write("out/notes.txt", "mine")
    earlier = project.files("out/latest")
    log = project.run("--init_model_path=out/latest", "--max_to_keep=1")
    assert "Moved the earlier pass-00000 ... pass-00001 to out/earlier-001" in log
    assert project.files("out/earlier-001/latest") == earlier
    project.run()
    assert project.listing()[2:] == [
        "earlier-001",
        "earlier-002",
        "latest",
        "metrics.jsonl",
        "notes.txt",
        *passes(0),
    ]


def test_run_that_fails_to_load_moves_nothing(project):
    project.run()
    before = project.listing()
    project.run("--init_model_path=out/latest", "--config_args=name=other", status=1)
    assert project.listing() == before


def test_continued_run_moves_only_what_it_would_overwrite(project):
    project.run("--num_passes=5")
    old = {name: project.files(f"out/{name}") for name in passes(2, 3, 4)}
    flags = "--config_args=rate=0.5,test=0", "--max_to_keep=1"
    project.run("--start_pass=2", *flags)
    assert project.files("out/earlier-001/pass-00002") == old["pass-00002"]

    # Newest means last saved, and the passes of the abandoned branch are not this run's to delete.
    assert "Resuming from out/pass-00002" in project.run("--resume", "--num_passes=4", *flags)
    assert project.files("out/earlier-002/pass-00003") == old["pass-00003"]
    assert project.files("out/pass-00004") == old["pass-00004"]
    assert link(project, "latest") == "pass-00003"


def test_folder_of_the_users_own_called_best_is_not_lost(project):
    project.run()
    (project.folder / "out/best").unlink()
    (project.folder / "out/best").mkdir()
    project.write("out/best/notes.txt", "mine")
    project.run("--start_pass=1")
    assert project.listing("out/earlier-001/best") == ["notes.txt"]


def test_training_goes_on_where_there_are_no_links(project, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    assert project.run("--num_passes=2").count("cannot keep the link") == 1
    assert "Resuming from out/pass-00001" in project.run("--resume")


def test_lock_also_holds_within_a_process(tmp_path):
    with locked(tmp_path), pytest.raises(ModelFileError, match="this process"), locked(tmp_path):
        pass
    with locked(tmp_path):
        assert (tmp_path / ".lock").exists()


def test_a_forked_child_gets_the_lock_once_its_parent_is_done(tmp_path):
    def lock_later():
        released.wait()
        with locked(tmp_path):
            pass

    fork = multiprocessing.get_context("fork")
    released, child = fork.Event(), fork.Process(target=lock_later)
    with locked(tmp_path):
        child.start()
    released.set()
    child.join()
    assert child.exitcode == 0


def test_early_stopping_counts_across_restarts(project):
    make_tests_worsen(project)
    flags = "--resume", "--early_stopping=3", "--saving_period=10"
    assert "Stopping early" not in project.run(*flags, "--num_passes=2")
    for trained in (["2", "3"], []):
        log = project.run(*flags, "--num_passes=9")
        assert re.findall(r" Pass=(\d)", log) == trained
        assert "Stopping early after the end of pass 3" in log
    assert (link(project, "best"), link(project, "latest")) == tuple(passes(0, 3))


def test_early_stopping_saves_the_best_model_even_in_the_middle_of_a_pass(project):
    make_tests_worsen(project)
    log = project.run("--early_stopping=2", "--test_period=2", "--num_passes=9")
    assert "Stopping early after batch 6 of pass 0" in log
    assert project.models() == ["pass-00000-batch-000002", "pass-00000-batch-000006"]
    assert link(project, "best") == "pass-00000-batch-000002"


@pytest.mark.parametrize(
    ("evaluator", "metric", "logged_name", "pick"),
    [
        ("", "cost", "cost", min),
        ("", "max:cost", "cost", max),
        ("", "classification_error_evaluator", "classification_error_evaluator", min),
        ("auc_evaluator(out, label, name='error')", "error", "error", max),
        ("precision_recall_evaluator(out, label, 1)", "F1-score", "F1-score", max),
        ("column_sum_evaluator(out, name='mean')", "min:mean", "mean", min),
    ],
)
def test_metric_picks_the_best_in_its_direction(project, evaluator, metric, logged_name, pick):
    project.edit("config.py", 'data_layer("label", 2)))', f"label))\n{evaluator}")
    project.edit("config.py", "x = data", 'label = data_layer("label", 2)\nx = data')
    log = project.run(f"--metric={metric}", "--num_passes=6", "--config_args=rate=0.02,test=30")
    tests = [line[logged_name] for line in logged_metrics(log, "Test samples")]
    assert len(set(tests)) > 1
    assert [link(project, "best")] == passes(tests.index(pick(tests)))


def test_continued_run_keeps_its_metric_unless_given_another(project):
    make_tests_worsen(project)
    project.run("--metric=max:cost")
    project.run("--resume", "--num_passes=2")
    assert link(project, "best") == "pass-00001"
    log = project.run("--resume", "--num_passes=4", "--metric=cost")
    assert "now chosen by min:cost" in log
    assert link(project, "best") == "pass-00002"


def test_metric_without_a_known_direction_or_without_tests_is_refused(project):
    project.edit(
        "config.py",
        'if get_config_arg("is_p',
        "sum_evaluator(out, 'mass')\nif get_config_arg(\"is_p",
    )
    assert "min:mass or max:mass" in project.run("--metric=mass", status=2)
    project.edit("config.py", '[get_config_arg("test", str, "5")]', "None")
    assert "needs a test_list" in project.run("--early_stopping=2", status=2)
