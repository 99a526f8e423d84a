"""The model that `init` chooses for a table, trained as its config stands."""

import numpy as np
import pytest
import yaml

import paddlish
from paddlish.errors import PaddlishError
from tests.project.tables import write_jsonl


def project_for(folder, table, **options):
    project = paddlish.init(folder / "new", write_jsonl(folder / "data.jsonl", table), **options)
    return project, yaml.safe_load(project.config.read_text())


def trained(project, **flags):
    output = project.config.with_name("output")
    flags |= {"saving_period": 1000, "trainer_count": 1}
    return paddlish.load(paddlish.train(project.config, save_dir=output, **flags).latest)


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_a_tiny_clean_table_is_learnt_perfectly(tmp_path, effort):
    columns = {"x": [n + 0.5 + 20 * (n > 14) for n in range(30)], "label": ["a"] * 15 + ["b"] * 15}
    project, config = project_for(tmp_path, columns, effort=effort)
    assert ("trees" in config["layers"]) == (effort == "balanced")
    assert [x["label"] for x in trained(project).predict(rows_of(columns))] == columns["label"]


def test_every_kind_of_column_counts_and_the_second_run_has_all_the_rows(tmp_path):
    bits = np.random.default_rng(0).integers(2, size=(6, 300))
    columns = {
        "amount": [None if x else n / 7 for n, x in enumerate(bits[0])],
        "kind": [["red", "blue"][x] for x in bits[1]],
        "day": [f"2024-0{1 + 5 * x}-{13 + n % 14}" for n, x in enumerate(bits[2])],
        "note": [f"it was {['bad', 'good'][x]} on visit {n}" for n, x in enumerate(bits[3])],
        "vector": [[x + 0.5, n % 3 + 0.5] for n, x in enumerate(bits[4].tolist())],
        "tags": [["u", "v"][: 1 + x] for x in bits[5]],
        "price": (1000.5 + 100 * bits.sum(0)).tolist(),
    }
    project, _ = project_for(tmp_path, columns, label="price")
    assert len(project.columns) == 7
    assert "--config_args=all_rows=true" in project.commands[-2]
    model = trained(project, config_args="all_rows=true", num_passes=30)
    found = [x["value"] for x in model.predict(rows_of(columns))]
    assert np.abs(np.subtract(found, columns["price"])).max() < 40


def test_the_users_own_test_data_is_never_trained_on(tmp_path):
    columns = {"x": [n / 3 for n in range(40)], "label": ["a", "b"] * 20}
    project, _ = project_for(tmp_path, columns, test=write_jsonl(tmp_path / "test.jsonl", columns))
    assert not any("all_rows" in command for command in project.commands)


def test_many_classes_get_networks_alone(tmp_path):
    columns = {"x": [n % 60 + 0.5 for n in range(600)], "code": [f"k{n % 60}" for n in range(600)]}
    columns["label"] = [f"c{n % 60}" for n in range(600)]
    project, config = project_for(tmp_path, columns, columns={"code": "category"})
    assert config["layers"]["probabilities"]["blend"] == "networks"
    answers = trained(project, num_passes=20).predict(rows_of(columns))
    assert [x["label"] for x in answers] == columns["label"]


def test_folds_keep_groups_whole_and_prediction_needs_no_group(tmp_path):
    """Each ward has its own label and `x`, so only a model that has seen the ward can tell."""
    wards = np.arange(400) % 80
    xs, labels = np.random.default_rng(0).random((2, 80))
    columns = {"ward": [f"w{x}" for x in wards], "x": xs[wards].tolist()}
    columns["label"] = ["ab"[int(x > 0.5)] for x in labels[wards]]
    project, _ = project_for(tmp_path, columns, split_by_group="ward")
    result = paddlish.train(project.config, save_dir=tmp_path / "output", num_passes=3)
    assert result.passes[-1].figures["classification_error_evaluator"] > 0.25
    assert len(paddlish.load(result.latest).predict([{"x": 0.5}])) == 1


def test_the_best_effort_has_more_folds_and_trains(tmp_path):
    columns = {"x": [n / 3 for n in range(40)], "label": ["a"] * 20 + ["b"] * 20}
    project, config = project_for(tmp_path, columns, effort="best")
    assert config["data"]["args"]["slots"]["fold"]["count"] == 10
    answers = trained(project, num_passes=3).predict([{"x": 1}, {"x": 12}])
    assert [x["label"] for x in answers] == ["a", "b"]


@pytest.mark.parametrize("effort", ["fast", "balanced"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_weights_decide_between_rows_that_disagree(tmp_path, task, effort):
    """Every kind has both labels equally often, so only the weights tell them apart."""
    kinds, labels = np.arange(480) // 2 % 6, np.arange(480) % 2
    columns = {"kind": [f"k{x}" for x in kinds], "y": labels.tolist()}
    columns["times"] = np.where(labels == kinds % 2, 4000, 1000).tolist()
    test = write_jsonl(tmp_path / "test.jsonl", columns)
    project, _ = project_for(tmp_path, columns, weight="times", task=task, effort=effort, test=test)
    model, rows = trained(project, num_passes=20), [{"kind": "k0"}, {"kind": "k3"}]
    if task == "regression":
        found = [x["value"] for x in model.predict(rows)]
    else:
        found = [abs(1 - int(x["label"]) - x["probability"]) for x in model.predict(rows)]
    assert found == pytest.approx([0.2, 0.8], abs=0.06)


@pytest.mark.parametrize(("weight", "problem"), [(-1, "negative"), (None, "missing")])
def test_a_bad_weight_is_located(tmp_path, weight, problem):
    columns = {"x": [n / 3 for n in range(40)], "label": ["a", "b"] * 20, "w": [1.5] * 40}
    columns["w"][6] = weight
    with pytest.raises(PaddlishError, match=f"line 7, column 'w': the weight is {problem}"):
        project_for(tmp_path, columns, weight="w")
