"""`paddlish.train`."""

import json
import logging
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddlish
from tests.command import logged_metrics
from tests.scratch_project import Project

ERROR = "classification_error_evaluator"


def train(project, **flags):
    flags = {"save_dir": project.folder / "api", "num_passes": 2, **flags}
    return paddlish.train(project.folder / "config.py", **flags)


def test_the_call_trains_as_the_command_does_and_returns_the_logs_metrics(project):
    log = project.run("--num_passes=2", "--log_period=4", "--config_args=rate=0.5")
    seen = []
    result = train(project, log_period=4, config_args={"rate": 0.5}, callback=seen.append)

    assert project.files("api/latest") == project.files("out/latest")
    assert seen == result.events
    assert [(x.kind, x.pass_id, x.batch, x.step, x.samples) for x in seen[3:]] == [
        ("batch", 1, 4, 10, 16),
        ("pass", 1, 6, 12, 22),
        ("test", 1, 6, 12, 5),
    ]
    lines = logged_metrics(log, r"\bPass=\d|\bTest samples=|\] +Batch=")
    assert [x.cost for x in seen] == pytest.approx(
        [x.get("AvgCost", x.get("cost")) for x in lines], rel=1e-5
    )
    assert [x.figures[ERROR] for x in seen] == [x[ERROR] for x in lines]
    assert seen[0].current_cost == seen[0].cost
    assert (result.passes, result.tests) == (seen[1::3], seen[2::3])
    assert result.latest == project.folder / "api" / "pass-00001"
    tested = train(project, job="test", init_model_path=result.best)
    assert tested.tests[0].cost == pytest.approx(min(x.cost for x in result.tests))
    assert tested.best is None


def test_the_command_prints_the_same_events_as_json(project):
    printed = [x for x in project.run("--json").splitlines() if x.startswith("{")]
    assert list(map(json.loads, printed)) == [vars(x) for x in train(project, num_passes=1).events]


@pytest.mark.parametrize("kind", ["batch", "pass", "test"])
def test_a_callback_stops_a_run_that_then_resumes_exactly(project, kind):
    project.run("--num_passes=2")
    stopped = train(project, log_period=4, saving_period=9, callback=lambda x: x.kind == kind)
    assert {x.pass_id for x in stopped.events} == {0}
    assert stopped.latest.name.startswith("pass-00000")
    train(project, resume=True)
    assert project.files("api/latest") == project.files("out/latest")


def test_an_exception_of_the_callback_passes_through_and_frees_the_folder(project):
    with pytest.raises(ZeroDivisionError):
        train(project, callback=lambda event: 1 / 0)
    assert len(train(project).passes) == 2


def test_the_process_is_left_as_it_was(project, capfd):
    def state():
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        loggers = [list(logging.getLogger(name).handlers) for name in ("paddlish", None)]
        return handlers, loggers, list(sys.path), random.getstate(), repr(np.random.get_state())

    before = state()
    train(project)
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_projects_whose_modules_share_a_name_train_from_other_threads(tmp_path):
    projects = []
    for name in "ab":
        (tmp_path / name).mkdir()
        projects.append(Project(tmp_path / name))
    projects[1].edit("reader.py", "int(count)", "2 * int(count)")
    with ThreadPoolExecutor(2) as pool:
        assert [x.passes[0].samples for x in pool.map(train, projects)] == [22, 44]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"num_pases": 1}, "no flag 'num_pases'; did you mean 'num_passes'"),
        ({"num_passes": "3"}, "--num_passes takes a value of type int; got '3'"),
        ({"num_passes": 0}, "at least 1"),
        ({"embedding_mode": "frozen"}, "--embedding_mode is one of"),
        ({"config_args": {"name": "a,rate=9"}}, "cannot hold a comma"),
        ({"config_args": "train=x"}, "invalid literal"),
    ],
)
def test_mistakes_are_exceptions(project, flags, message):
    with pytest.raises(paddlish.PaddlishError, match=message):
        train(project, **flags)


def test_importing_paddlish_imports_nothing_heavy():
    code = "import sys, paddlish; print({'numpy', 'click', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(hasattr(paddlish, name) for name in paddlish.__all__)


def test_a_test_that_a_stop_postponed_has_the_event_of_an_unbroken_run(project):
    wanted = train(project, num_passes=1).tests

    def interrupt(event):
        if event.kind == "pass":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(project, num_passes=1, callback=interrupt)
    assert train(project, num_passes=1, resume=True).events == wanted


def test_the_command_line_is_built_without_numpy():
    code = "import sys, paddlish.cli.main; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_numpys_true_stops_training_too(project):
    assert len(train(project, callback=lambda x: np.float32(x.cost) > 0).passes) == 1


def test_a_flag_of_another_job_is_refused(project):
    with pytest.raises(paddlish.PaddlishError, match="--predict_output_dir needs --job=test"):
        train(project, predict_output_dir="predictions")
