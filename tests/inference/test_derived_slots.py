"""A model with folds, target statistics and trees, from training to prediction and ONNX."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest

import paddlish
from tests.command import run_command
from tests.export.onnx_running import session_of

CONFIG = """\
config_args: {test: test.csv}
data:
  train_list: train.csv
  test_list: $test
  module: paddlish
  obj: table
  args:
    slots:
      numbers: {type: number, column: [a, b]}
      kinds: {type: category, column: [town, size]}
      note: {type: text, bag: true}
      y: label
      fold: {type: fold, count: 3}
      means: {type: statistics, input: kinds}
      trees: {type: trees, inputs: [numbers, kinds, note, means], rounds: 60, learning_rate: 0.2}
settings: {batch_size: 50, learning_rate: 0.02, learning_method: adam}
layers:
  numbers: {data: }
  means: {data: }
  trees: {data: }
  fold: {data: }
  y: {data: }
  members:
    ensemble:
      layers:
        scores: {fc: [numbers, means], size: y.size, act: linear}
      returns: scores
    fold: fold
    label: y
  p: {blend: [members, trees], act: softmax}
  cost: {classification_cost: p, label: y}
outputs: cost
"""


def table(seed, classes):
    random = np.random.default_rng(seed)
    (a, b), towns = random.normal(size=(2, 400)).round(3), random.integers(0, 9, 400)
    is_urgent = random.random(400) < 0.3
    y = ((np.abs(a) > 0.7) * 1 + (towns == 4) + is_urgent) % classes
    y = np.where(random.random(400) < 0.1, random.integers(0, classes, 400), y)
    note = np.where(is_urgent, "an urgent order", "an order")
    columns = {"town": [f"t{x}" for x in towns], "size": ["s", "m"] * 200, "note": note}
    return pd.DataFrame({"a": a, "b": b, **columns, "y": [f"c{x}" for x in y]})


@pytest.fixture(scope="module", params=[2, 3])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("derived")
    (folder / "config.yaml").write_text(CONFIG)
    for seed, name in enumerate(["train.csv", "test.csv"]):
        table(seed, request.param).to_csv(folder / name, index=False)
    result = paddlish.train(folder / "config.yaml", save_dir=folder / "out", num_passes=3)
    return folder, result, pd.read_csv(folder / "test.csv")


def error_of(event):
    return event.figures["classification_error_evaluator"]


def test_every_interface_gives_the_logged_error(trained):
    folder, result, test = trained
    model = paddlish.load(result.latest)
    answers = model.predict(test)
    error = np.mean([x["label"] for x in answers] != test["y"])
    assert error == pytest.approx(error_of(result.tests[-1]))
    assert error < 0.2
    assert model.evaluate(folder / "test.csv")["metrics"]["accuracy"] == pytest.approx(1 - error)
    assert list(model.inputs) == ["numbers", "kinds", "note"]

    assert model.predict([]) == []
    assert model.forward([])[0].values.size == 0

    copy = pickle.loads(pickle.dumps(model))
    singly = [copy.predict([row])[0] for row in test[:20].to_dict("records")]
    assert singly == [x | {"probability": pytest.approx(x["probability"])} for x in answers[:20]]


def test_a_test_on_the_training_file_is_a_cross_validation(trained):
    folder, result, _ = trained
    flags = {"job": "test", "init_model_path": result.latest}
    args = {"test": str(folder / "train.csv")}
    (held_out,) = paddlish.train(folder / "config.yaml", config_args=args, **flags).tests
    seen = paddlish.load(result.latest).evaluate(folder / "train.csv")["metrics"]["accuracy"]
    assert error_of(held_out) > 1 - seen + 0.03


def test_onnx_holds_the_trees_and_the_statistics(trained):
    folder, result, test = trained
    run_command(folder, "export", "--model=out/latest", "--format=onnx", "--output=model.onnx")
    session, model = session_of(onnx.load(folder / "model.onnx")), paddlish.load(result.latest)
    test = test.assign(town=["new", *test["town"][1:]])
    (block,) = model.saved.reader.blocks(test, list(model.inputs))
    arrays = {}
    for name, column in block.columns.items():
        is_dense = column.values.dtype.kind == "f"
        arrays[name] = column.values if is_dense else column.values.astype(np.int64)
        arrays |= {f"{name}.lengths": np.diff(x) for x in column.offsets}
        arrays[f"{name}.weights"] = column.weights
    (found,) = session.run(["p"], {x.name: arrays[x.name] for x in session.get_inputs()})
    np.testing.assert_allclose(found, model.forward(test)[0].values, atol=1e-4)
