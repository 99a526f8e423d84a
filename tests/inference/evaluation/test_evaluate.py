"""`paddlish evaluate` and `TrainedModel.evaluate`, on trained models."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import paddlish
from paddlish.errors import DataError
from tests.command import run_command, write_parameter
from tests.inference.models import FILES
from tests.report.test_report import HOSTILE, report, texts

SAME_AS_LOGGED = {
    "classification_error_evaluator": lambda x: 1 - x["accuracy"],
    "chunk_f1": lambda x: x["span_f1"],
    **{
        name: lambda x, name=name: x[name]
        for name in ("auc", "rmse", "mae", "micro_f1", "macro_f1")
    },
}


def assert_same_figures(result, logged):
    shared = logged.figures.keys() & SAME_AS_LOGGED.keys()
    assert shared
    for name in shared:
        found = SAME_AS_LOGGED[name](result["metrics"])
        assert found == pytest.approx(logged.figures[name], rel=1e-4, abs=1e-6), name


@pytest.mark.parametrize("kind", FILES)
def test_the_held_out_file_gives_the_figures_of_the_log(from_init, load, kind):
    training, held_out = from_init(kind)
    logged, result = training.tests[-1], load(kind).evaluate(held_out)
    assert result["samples"] == logged.samples == len(load(kind).predict(held_out))
    assert_same_figures(result, logged)
    for name, value in result["metrics"].items():
        assert result["intervals"][name][0] <= value <= result["intervals"][name][1]
    assert result["baseline"].keys() == result["metrics"].keys()


@pytest.mark.parametrize("kind", FILES)
def test_the_command_prints_what_python_returns(from_init, load, kind):
    training, held_out = from_init(kind)
    result = load(kind).evaluate(str(held_out), worst=2, importance=True)
    command = held_out.parent, "evaluate", f"--model={training.latest}", held_out.name
    command += "--worst=2", "--importance", "--trainer_count=1"
    assert json.loads(run_command(*command, "--json")) == result
    assert run_command(*command) == f"{result}\n"
    assert result["importance"][0]["importance"] > 0


def test_the_worst_samples_and_the_columns_that_matter(from_init, load):
    model, frame = load("table"), pd.read_csv(from_init("table")[1])
    result = model.evaluate(frame, worst=3, importance=True)
    assert [x["column"] for x in result["importance"][:2]] == ["size", "Plan"]
    assert model.evaluate(frame.to_dict("records"))["metrics"] == pytest.approx(result["metrics"])
    answers = pd.DataFrame(model.predict(frame))
    losses = -np.log(
        answers.probability.where(answers.label == frame.label, 1 - answers.probability)
    )
    for found, (row, loss) in zip(result["worst"], losses.nlargest(3).items(), strict=True):
        assert (found["row"], found["loss"]) == (row + 1, pytest.approx(loss, rel=1e-3))
        assert (found["truth"], found["predicted"]) == (frame.label[row], answers.label[row])
        assert found["input"]["size"] == frame["size"][row]


def test_a_label_that_training_lacks_is_an_error_and_is_reported(load):
    data = {"message": ["my parcel"] * 4, "topic": ["delivery", "=praise", "Delivery", "=Praise"]}
    result = load("text").evaluate(data)
    assert (result["metrics"]["accuracy"], result["unknown_labels"]) == (0.5, {"=praise": 2})
    assert "2 of the labels, such as '=praise', are not among those of the training" in str(result)
    assert "\n\\=praise " in str(result)
    result = load("multilabel").evaluate([{"text": "my parcel", "labels": ["delivery", "new"]}])
    assert (result["metrics"]["micro_recall"], result["unknown_labels"]) == (0.5, {"new": 1})


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [("text", "fault", "praise"), ("multilabel", '"fault"', '"new"'), ("tagging", "-LOC", "-GPE")],
)
def test_the_log_counts_such_labels_alike(from_init, load, tmp_path, kind, old, new):
    training, held_out = from_init(kind)
    (tmp_path / held_out.name).write_text(held_out.read_text().replace(old, new, 5))
    config, test = held_out.parent / "config.yaml", tmp_path / held_out.name
    (logged,) = paddlish.train(
        config, job="test", init_model_path=training.latest, test_data=test
    ).tests
    result = load(kind).evaluate(test)
    assert sum(result["unknown_labels"].values()) == 5
    assert_same_figures(result, logged)


def test_mistakes_in_the_data_name_their_place(load):
    with pytest.raises(DataError, match="no column 'label'"):
        load("table").evaluate({"Plan": ["a"], "size": [1], "noise": [1], "ticket id": ["t"]})
    with pytest.raises(DataError, match=r"row 2.*the label is missing"):
        load("text").evaluate({"message": ["a", "b"], "topic": ["fault", None]})
    with pytest.raises(DataError, match="row 2: got 1 labels for 2 tokens"):
        load("tagging").evaluate({"tokens": [["a"], ["b", "c"]], "tags": [["O"], ["O"]]})
    with pytest.raises(DataError, match="has no samples"):
        load("text").evaluate([])


def test_a_users_provider_is_evaluated_from_slots(project):
    project.run()
    samples = [{"x": [i % 2, i % 3, 1 - i % 5], "label": i % 2} for i in range(5)]
    project.write("test.jsonl", "".join(json.dumps(x) + "\n" for x in samples))
    command = project.folder, "evaluate", "--model=out/latest", "test.jsonl", "--importance"
    result = json.loads(run_command(*command, "--json"))
    logged = json.loads((project.folder / "out/metrics.jsonl").read_text().splitlines()[-1])
    assert result["metrics"]["log_loss"] == pytest.approx(logged["cost"], rel=1e-5)
    model = paddlish.load(project.folder / "out/latest")
    assert model.evaluate([list(x.values()) for x in samples], importance=True) == result
    assert model.evaluate([*samples, {"x": [0, 0, 0], "label": 7}])["unknown_labels"] == {7: 1}

    constant = shutil.copytree(project.folder / "out/latest", project.folder / "constant")
    (constant / "checkpoint.json").unlink()
    write_parameter(constant / "_out.wbias", [99, 0])
    assert "only ever predicts the majority class, 0." in run_command(*command, "--model=constant")


def test_the_report_draws_the_matrix_and_the_curves(from_init, tmp_path):
    training, held_out = from_init("text")
    frame = pd.read_csv(held_out.parent / "data.csv")
    frame.loc[0, "topic"] = HOSTILE
    frame.to_csv(tmp_path / "test.csv", index=False)
    page = report(tmp_path, str(training.latest), "--test=test.csv")
    drawings = {x.get("aria-label"): x for x in page.iter("svg")}
    assert texts(drawings["ROC"], "polyline") == ["billing", "delivery", "fault"]
    cells = texts(drawings["Confusion matrix"], "title")
    assert sum(int(x.rpartition(": ")[2]) for x in cells) == len(frame)
    assert cells[-1].startswith(f"true {HOSTILE}, predicted")
    assert sum(int(x.split()[0]) for x in texts(drawings["Calibration"], "circle")) == len(frame)
    assert not list(page.iter("img"))


TWO_COSTS = """\
from paddle.trainer_config_helpers import *
define_py_data_sources2("data.npz", "data.npz", "paddlish", "numpy")
settings(batch_size=8, learning_rate=0.1, learning_method=AdamOptimizer())
x = data_layer("x")
p = fc_layer(x, 1, act=SigmoidActivation(), name="p")
estimate = fc_layer(x, 2, act=LinearActivation(), name="estimate")
label, y = data_layer("label"), data_layer("y")
outputs(multi_binary_label_cross_entropy(p, label), mse_cost(estimate, y))
"""


def test_each_cost_has_its_own_result(tmp_path):
    x = np.random.default_rng(0).normal(size=(80, 2))
    arrays = {"x": x, "label": (x[:, :1] > 0) * 1.0, "y": 2 * x}
    np.savez(tmp_path / "data.npz", **arrays)
    (tmp_path / "c.py").write_text(TWO_COSTS)
    model = paddlish.load(paddlish.train(tmp_path / "c.py", save_dir=tmp_path, num_passes=4).latest)
    result = model.evaluate(tmp_path / "data.npz", importance=True)
    assert result == model.evaluate(arrays, importance=True)
    p, estimate = (output.values for output in model.forward(x))
    classes, numbers = (result["outputs"][name]["metrics"] for name in ("p", "estimate"))
    assert classes["accuracy"] == ((p > 0.5) == arrays["label"]).mean() > 0.9
    assert numbers["mae"] == pytest.approx(np.abs(estimate - 2 * x).mean(), rel=1e-4)
    assert "Output 'estimate'\nRegression on 80 samples" in str(result)
