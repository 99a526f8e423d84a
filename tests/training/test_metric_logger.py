"""metrics.jsonl holds each of a run's lines of metrics once, however the run was interrupted."""

import errno
import itertools
import json
import signal
import struct
import sys
from contextlib import suppress

import pytest
from tensorboardX.proto.event_pb2 import Event

from paddlish.training.logging.metric_logger import MetricLogger
from tests.command import logged_metrics

ERROR = "classification_error_evaluator"
OFTEN = "--num_passes=3", "--log_period=2", "--test_period=3"
SAVING = *OFTEN, "--saving_period_by_batches=3"


def lines(project, folder="out"):
    text = (project.folder / folder / "metrics.jsonl").read_text()
    return [json.loads(line) | {"time": None} for line in text.splitlines()]


def test_the_lines_are_those_of_the_log(project):
    logged = logged_metrics(project.run(*OFTEN), r"\bBatch=\d|\bTest samples=")
    written = lines(project)
    assert [(x["kind"], x["batch"]) for x in written[:7]] == [
        *(("batch", 2), ("test", 3), ("batch", 4), ("batch", 6)),
        *(("test", 6), ("pass", 6), ("test", 6)),
    ]
    assert (written[-1]["pass_id"], written[-1]["step"]) == (2, 18)
    for line, log in zip(written, logged, strict=True):
        assert line["cost"] == pytest.approx(log.get("AvgCost", log.get("cost")), rel=1e-5)
        assert line.get("current_figures", line["figures"]) == {ERROR: log[ERROR]}


class Killed(BaseException):
    pass


def interrupt(project, monkeypatch, line, stop):
    """Call `stop` just after that many lines of metrics."""
    log_event, count = MetricLogger.log, itertools.count(1)

    def log_and_stop(logger, event):
        log_event(logger, event)
        if next(count) == line:
            stop()

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(MetricLogger, "log", log_and_stop)
        project.run(*SAVING, status=143)


def kill():
    raise Killed


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("stop", [kill, terminate])
def test_a_resumed_run_has_each_line_once(project, monkeypatch, stop):
    project.run(*SAVING, "--save_dir=unbroken")
    for line in range(7, 15):  # Every place in a pass.
        interrupt(project, monkeypatch, line, stop)
        with (project.folder / "out/metrics.jsonl").open("a") as file:
            file.write('{"kind": "ba')
        project.run(*SAVING, "--resume")
        assert lines(project) == lines(project, "unbroken"), line


def test_an_earlier_run_moves_aside_with_its_metrics(project):
    project.run("--num_passes=2", "--tensorboard")
    before = lines(project)
    project.run()
    assert lines(project) == before[:2]
    assert lines(project, "out/earlier-001") == before
    assert "tensorboard" in project.listing("out/earlier-001")


def test_going_back_keeps_the_metrics_of_the_passes_that_are_replaced(project):
    project.run("--num_passes=3")
    before = lines(project)
    project.run("--start_pass=1", "--config_args=rate=0.5")
    assert lines(project)[:2] == before[:2]
    assert [x["pass_id"] for x in lines(project)] == [0, 0, 1, 1]
    assert lines(project, "out/earlier-001") == before

    project.run("--start_pass=3")  # From the first run again, which the new pass 1 is no part of.
    assert [x["pass_id"] for x in lines(project)] == [0, 0, 3, 3]


def test_a_failed_write_does_not_stop_training(project, monkeypatch):
    class Full:
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(MetricLogger, "_file", Full())
    assert project.run().count("cannot keep out/metrics.jsonl: No space left") == 1
    assert project.models() == ["pass-00000"]


def scalars(folder):
    """An event file is records of a length, a checksum, the event and another checksum."""
    found = []
    for path in folder.iterdir():
        raw = path.read_bytes()
        while raw:
            (size,) = struct.unpack_from("<Q", raw)
            event, raw = Event.FromString(raw[12 : 12 + size]), raw[16 + size :]
            found += [(x.tag, event.step, x.simple_value) for x in event.summary.value]
    return found


def test_tensorboard_gets_the_whole_run_once(project):
    project.run("--log_period=6")
    project.run("--log_period=6", "--resume", "--num_passes=2", "--tensorboard")
    project.run("--log_period=6", "--resume", "--num_passes=3", "--tensorboard")
    found = scalars(project.folder / "out/tensorboard")
    tags = {f"{name}/{kind}" for name in ("cost", ERROR) for kind in ("batches", "train", "test")}
    assert {tag for tag, *_ in found} == tags
    assert [(step, cost) for tag, step, cost in found if tag == "cost/test"] == [
        (x["step"], pytest.approx(x["cost"])) for x in lines(project) if x["kind"] == "test"
    ]


def test_a_missing_library_is_named_before_anything_changes(project, monkeypatch):
    project.run()
    before = project.listing()
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    assert "pip install 'paddlish[tensorboard]'" in project.run("--tensorboard", status=1)
    assert project.listing() == before
