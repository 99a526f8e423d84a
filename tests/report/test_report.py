"""`paddlish report`, read back as a tree of elements."""

import itertools
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from paddlish.export.embeddings import EmbeddingTable
from paddlish.report import layout, weights
from paddlish.report.diagram import diagram_of
from paddlish.trainer.PyDataProvider2 import dense_vector_sequence
from paddlish.trainer_config_helpers import *
from tests.command import run_command
from tests.harness import Trial

HOSTILE = '<img src=x onerror="a">&amp;'


def report(folder, *args):
    page = run_command(folder, "report", *args, "--output=-")
    return ElementTree.fromstring(page[page.index("<main>") :])


def texts(tree, element):
    return ["".join(x.itertext()) for x in tree.iter(element)]


def write_run(folder, costs, kind="batch"):
    folder.mkdir()
    with (folder / "metrics.jsonl").open("w") as file:
        for step, cost in enumerate(costs, 1):
            place = {"kind": kind, "pass_id": 0, "batch": step, "step": step, "time": step}
            metrics = {"cost": cost, "figures": {}, "current_cost": cost, "current_figures": {}}
            print(json.dumps(place | metrics), file=file)


def test_runs_are_overlaid_and_the_first_ones_model_is_described(project):
    project.run("--num_passes=3")
    project.run("--num_passes=2", "--save_dir=other", "--config_args=name=second")
    page = report(project.folder, "out", "other/")
    titles = ["out, training", "out, test", "other, training", "other, test"]
    assert texts(page, "polyline") == titles * 2  # The cost, and the error.
    rows = [texts(row, "td") for row in page.iter("tr")]
    assert [row[:3] for row in rows[1:3]] == [["out", "3", "18"], ["other", "2", "12"]]
    weight = np.array(project.values("out/best")[:6])
    values = [f"{x:.3g}" for x in (weight.mean(), weight.std(), weight.min(), weight.max())]
    assert (rows[4][0], rows[4][2:6]) == ("_out.w0", values)


def test_users_text_stays_text(project):
    project.edit("config.py", 'x = data_layer("x", 3)', "")
    project.edit("config.py", "fc_layer(x,", 'fc_layer(embedding_layer(data_layer("x", 3), 4),')
    project.edit("config.py", '"out"', repr(HOSTILE))
    project.edit("config.py", '("label", 2))', f'("label", 2), name={HOSTILE + "!"!r})')
    project.edit("reader.py", "dense_vector", "integer_value")
    project.edit("reader.py", "[i % 2, i % 3, 1 - i % 5]", "i % 3")
    project.write("words.txt", f"a\n{HOSTILE}\nb\n")
    project.run(f"--save_dir={HOSTILE}")
    page = report(project.folder, HOSTILE, "--dictionary=words.txt")
    assert not list(page.iter("img"))
    assert HOSTILE in texts(page, "h1")
    assert HOSTILE in texts(page, "circle")
    assert f"_{HOSTILE}.w0" in texts(page, "code")


def test_a_long_run_makes_a_small_page(tmp_path):
    write_run(tmp_path / "long", (1 / step for step in range(1, 30_000)))
    run_command(tmp_path, "report", "long")
    page = (tmp_path / "report.html").read_text()
    assert "log scale" in page
    assert len(page) < 12_000


@pytest.mark.parametrize("costs", [[0], [2, 2], [-1, 1e30], [None, 0.5, "odd"], [1e-40, 1e38]])
def test_any_metrics_stay_inside_their_chart(tmp_path, costs):
    write_run(tmp_path / "run", costs, "test")
    dots = list(report(tmp_path, "run").iter("circle"))
    assert len(dots) == sum(isinstance(cost, int | float) for cost in costs)
    assert all(0 <= float(dot.get("cy")) <= 280 for dot in dots)


def test_a_folder_with_nothing_to_report_is_named(project):
    project.run()
    assert "typo has no metrics" in run_command(project.folder, "report", "out", "typo", status=1)
    assert "report.html" not in project.listing(".")
    assert not list(report(project.folder, "out/best").iter("polyline"))


def test_the_components_are_those_of_the_covariance():
    rows = np.random.default_rng(0).normal(3, [1, 5, 2, 1], (200, 4)).astype(np.float32)
    points, explained = weights.principal_components(rows)
    variances, directions = np.linalg.eigh(np.cov(rows.T))
    expected = (rows - rows.mean(axis=0)) @ directions[:, :1:-1]
    np.testing.assert_allclose(abs(points), abs(expected), atol=1e-4)
    assert explained == pytest.approx(variances[2:].sum() / variances.sum())


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (200_000, 8)])
def test_a_table_of_any_shape_makes_a_small_plot(shape):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    drawing = weights.embedding_plot(EmbeddingTable("table", values, None, True))
    assert "nan" not in drawing
    assert len(drawing) < 100_000


def test_no_two_boxes_overlap():
    def build(x):
        return fc_layer([x, bidirectional_lstm(x, 2, return_seq=True), gru_group(x, 2)], 2)

    with Trial(build, {"x": dense_vector_sequence(6)}) as trial:
        diagram = diagram_of(trial.model)
    drawing = ElementTree.fromstring(layout.render(diagram))
    boxes = [[float(x.get(key)) for key in ("x", "y", "width")] for x in drawing.iter("rect")]
    assert (len(boxes), len(texts(drawing, "path"))) == (len(diagram.boxes), len(diagram.arrows))
    assert all(a[1] != b[1] or abs(a[0] - b[0]) > a[2] for a, b in itertools.combinations(boxes, 2))
