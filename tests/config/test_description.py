"""`model.yaml`: what it holds, what it leaves out, and a file that cannot be trusted."""

import json

import numpy as np
import pytest

from paddlish.config.description import describe, parse_description, read_description
from paddlish.config.loading import load_config
from paddlish.errors import ModelFileError
from paddlish.inference.predictor import Predictor
from paddlish.trainer.PyDataProvider2 import dense_vector, integer_value
from tests.command import read_parameter

# Format 1, as written. Every later version must read it.
DESCRIPTION = """\
format: 1
input_types:
  x: {integer_value_sequence: 5}
settings:
  batch_size: 2
layers:
  x: {data: 5}
  y: {embedding: x, size: 2, param_attr: {name: table}}
outputs: y
"""


def test_a_saved_model_predicts_without_its_config(project):
    project.run()
    folder = project.folder / "out/pass-00000"
    (folder / "config.py").unlink()

    model, types = read_description(folder)
    values = {n: read_parameter(folder / n).reshape(x.shape) for n, x in model.parameters.items()}
    (found,) = Predictor(model, values, {"x": types["x"]}).predict([[[1, 2, 3]]], ["out"])

    assert types == {"x": dense_vector(3), "label": integer_value(2)}
    odds = np.exp([1, 2, 3] @ values["_out.w0"] + values["_out.wbias"])
    np.testing.assert_allclose(found.values, odds / odds.sum(), rtol=1e-5)
    assert "model.yaml" in json.loads((folder / "checkpoint.json").read_text())["files"]


def test_nothing_private_is_described(tmp_path):
    (tmp_path / "c.py").write_text("""
from paddle.trainer_config_helpers import *
define_py_data_sources2("secret", None, "secret", "secret", {"secret": object()})
settings(2)
x = data_layer("x", 2)
a = fc_layer(x, 1, param_attr=ParamAttr(initial_value=[[777], [777]]))
b = fc_layer(a, 1, param_attr=ParamAttr(initial_value="secret.txt", dictionary=["secret"]))
seqtext_printer_evaluator(maxid_layer(b), "secret", dict_file="secret")
outputs(b)
""")
    text = describe(load_config(tmp_path / "c.py").model, {"x": dense_vector(2)})

    assert "_fc_1: {fc: _fc_0, size: 1" in text
    assert "secret" not in text
    assert "777" not in text


def test_a_layer_of_internals_trains_and_saves_undescribed(project):
    own = "from paddlish.layers.core.layer_builder import LayerBuilder\n"
    own += "from paddlish.graph.functional import bmm\n"
    own += "x = LayerBuilder('own', 'mine', x).finish(9, lambda x: bmm.batched_outer(x, x))"
    project.edit("config.py", "out = ", f"{own}\nout = ")

    log = project.run("--num_passes=2")

    assert log.count("have no model.yaml") == 1
    assert "own 'mine': it uses the op BatchedOuter" in log
    assert "model.yaml" not in project.listing("out/pass-00001")
    project.run("--job=test", "--init_model_path=out/pass-00001")


def test_a_description_cannot_name_anything_to_write_read_or_import():
    text = DESCRIPTION.replace("{name: table}", "{name: table, initial_value: a.npy}").replace(
        "outputs: y",
        "  p: {seqtext_printer_evaluator: x, result_file: written}\n"
        "  q: {evaluator_base: x, type: seq_text_printer, result_file: written}\n"
        "data: {train_list: a, test_list: b, module: m, obj: p}\n"
        "outputs: y",
    )
    model, _ = parse_description(text, "model.yaml")

    assert (model.evaluators, model.train_data, model.test_data) == ([], None, None)
    assert model.parameters["table"].pretrained is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "format: 3", "has format 3"),
        ("format: 1", "", "not the description"),
        ("table", "../table", "outside the model's folder"),
        ("sequence: 5", "sequence: -1", "an input type must look like"),
        ("  x: {integer", "  y: {integer", "takes data layers"),
        ("embedding", "cPickle", "not a name that can stand here"),
        ("embedding", "cPickle.loads", "needs loads from the plugin cPickle"),
        ("embedding", "os.getcwd", "has no 'getcwd' that can stand here"),
        ("size: 2,", "size: [[]],", "must be a whole number"),
    ],
)
def test_a_bad_description_is_refused(old, new, message):
    with pytest.raises(ModelFileError, match=f"^model.yaml.*{message}"):
        parse_description(DESCRIPTION.replace(old, new), "model.yaml")
