import re
from types import SimpleNamespace

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.training.jobs.checkgrad import Differentiator
from paddlish.training.predictions import format_predictions
from tests.command import logged_metrics, read_parameter

PREDICT = "--job=test", "--config_args=is_predict=1", "--predict_output_dir=new/place"


def test_test_job_repeats_the_tests_of_training(project):
    costs = [line["cost"] for line in logged_metrics(project.run("--num_passes=3"), "Test samples")]

    def tested(*flags):
        log = project.run("--job=test", *flags)
        return [(int(n), float(x)) for n, x in re.findall(r"Pass=(\d) \S+ AvgCost=(\S+)", log)]

    assert tested("--test_pass=1", "--num_passes=3") == [(1, costs[1]), (2, costs[2])]
    assert tested("--saving_period=2", "--num_passes=3") == [(0, costs[0]), (2, costs[2])]
    assert tested("--init_model_path=out/pass-00001", "--config=") == [(0, costs[1])]
    (project.folder / "models").write_bytes(
        b"\xef\xbb\xbfout/pass-00002\r\n\r\nout/pass-00000 \r\n"
    )
    assert tested("--model_list=models") == [(0, costs[2]), (1, costs[0])]
    assert "out/pass-00003" in project.run("--job=test", "--num_passes=4", status=1)


def test_test_wait_waits_for_the_pass(project, monkeypatch):
    project.run("--save_dir=late")
    arrive = SimpleNamespace(
        sleep=lambda _: (project.folder / "late").rename(project.folder / "out")
    )
    monkeypatch.setattr("paddlish.training.find_model.time", arrive)
    log = project.run("--job=test", "--test_wait=1")
    assert "Waiting for out/pass-00000" in log
    assert " Pass=0 samples=5 " in log


def test_predictions_are_the_models_outputs_in_order(project):
    project.run("--num_passes=2")
    assert " Batch=2 samples=5\n" in project.run(*PREDICT, "--num_passes=2", "--log_period=2")
    assert project.listing("new/place") == ["rank-00000"]
    lines = (project.folder / "new/place/rank-00000").read_text().splitlines()
    assert len(lines) == 2 * 5

    weight = read_parameter(project.folder / "out/pass-00001/_out.w0").reshape(3, 2)
    bias = read_parameter(project.folder / "out/pass-00001/_out.wbias")
    for i, line in enumerate(lines[5:]):
        odds = np.exp([i % 2, i % 3, 1 - i % 5] @ weight + bias)
        best, probabilities, rest = line.split(";")
        assert (int(best), rest) == (odds.argmax(), "")
        assert list(map(float, probabilities.split())) == pytest.approx(odds / odds.sum(), rel=1e-4)


def test_failed_prediction_keeps_the_earlier_file(project):
    project.run()
    project.run(*PREDICT)
    before = (project.folder / "new/place/rank-00000").read_text()
    project.edit("reader.py", "i % 3", "1 / (4 - i)")
    assert "ZeroDivisionError" in project.run(*PREDICT, status=1)
    assert project.listing("new/place") == ["rank-00000"]
    assert (project.folder / "new/place/rank-00000").read_text() == before


def output(layer, values=None, ids=None, spans=None):
    arrays = {"values": values, "ids": ids, "spans": spans}
    arrays = {name: None if x is None else np.array(x) for name, x in arrays.items()}
    return SimpleNamespace(layer=layer, **arrays)


def test_format_of_ids_values_and_sparse_rows():
    ids = output("a", ids=[[12345678, 2], [0, 1]])
    dense = output("b", values=[[0.5, 1e-7], [1 / 3, -2]], ids=[[0], [0]])
    sparse = output("c", values=[[2.0], [0.5]], ids=[[1], [3]], spans=[[0, 2], [2, 2]])
    assert format_predictions([ids, dense, sparse]) == (
        "12345678 2;0.5 1e-07;1:2 3:0.5;\n0 1;0.333333 -2;;\n"
    )


def test_unequal_rows_are_refused():
    with pytest.raises(ConfigError, match="'a' has 1, 'b' has 2"):
        format_predictions([output("a", ids=[[1]]), output("b", ids=[[1], [2]])])


@pytest.mark.parametrize("feed_data", ["0", "1"])
def test_time_job(project, feed_data):
    log = project.run("--job=time", "--test_period=15", f"--feed_data={feed_data}")
    (stat,) = logged_metrics(log, "Stat=FwdBwd")
    assert stat["count"] == 15
    assert 0 < stat["min"] <= stat["avg"] <= stat["max"] <= stat["total"]
    assert re.search(r"\] out +[\d.]+ +[\d.]+% +[1-9]\d* +[\d.]+\n", log)
    assert not (project.folder / "out").exists()


def test_checkgrad_passes_right_gradients(project):
    lines = logged_metrics(project.run("--job=checkgrad"), "step=")
    assert len(lines) == 2
    for line in lines:
        assert abs(line["diff"]) < 1e-6
        assert line["true_delta"] == pytest.approx(1e-5 * line["cost1"], rel=1e-3)


@pytest.mark.parametrize("factor", [0, 1.1])
def test_checkgrad_marks_wrong_gradients(project, monkeypatch, factor):
    right = Differentiator.gradients

    def wrong(self, batch):
        return {name: factor * gradient for name, gradient in right(self, batch).items()}

    monkeypatch.setattr(Differentiator, "gradients", wrong)
    assert project.run("--job=checkgrad").count(" ***\n") == 2
