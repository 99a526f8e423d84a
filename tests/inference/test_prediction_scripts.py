"""Scripts written for Paddle's `py_paddle`, on a model that the command trained."""

import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from paddlish.errors import ConfigError, DataError, ModelFileError, PaddlishError
from paddlish.py_paddle import DataProviderConverter, swig_paddle
from paddlish.trainer.config_parser import parse_config
from paddlish.trainer.PyDataProvider2 import *
from tests.scratch_project import Project

SCRIPT = """\
import paddlish; paddlish.install_aliases()
import json, sys
import numpy as np
import py_paddle.swig_paddle as api
from py_paddle import swig_paddle, DataProviderConverter
from py_paddle.dataprovider_converter import DataProviderConverter as Converter
from paddle.trainer.PyDataProvider2 import dense_vector
from paddle.trainer.config_parser import parse_config

class Prediction():
    def __init__(self, train_conf, model_dir):
        conf = parse_config(train_conf, "is_predict=1")
        swig_paddle.initPaddle("--use_gpu=0", "--trainer_count=2")
        self.network = swig_paddle.GradientMachine.createFromConfigProto(conf.model_config)
        assert isinstance(self.network, api.GradientMachine) and Converter is DataProviderConverter
        self.network.loadParameters(model_dir)
        self.converter = DataProviderConverter([dense_vector(3)])

    def get_data(self):
        for i in range(5):
            yield [np.array([[i % 2, i % 3, 1 - i % 5]])]

    def predict(self):
        output = self.network.forwardTest(self.converter(self.get_data()))
        for label, prob in zip(output[0]["id"].tolist(), output[1]["value"].tolist()):
            print("%d;%g %g;" % (label, prob[0], prob[1]))

Prediction("config.py", sys.argv[1]).predict()
"""
X = np.array([[0.0, 0, 1], [1, 1, 0]])
CONVERTER = DataProviderConverter([dense_vector(3)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    project.run()
    return project


@pytest.fixture(autouse=True)
def _default_flags():
    yield
    swig_paddle.initPaddle()


def machine_of(folder, args="is_predict=1", model="out/pass-00000"):
    conf = parse_config(folder / "config.py", args)
    machine = swig_paddle.GradientMachine.createFromConfigProto(conf.model_config)
    if model:
        machine.loadParameters(folder / model)
    return machine


def probabilities(project):
    values = np.array(project.values("out/pass-00000"))
    powers = np.exp(X @ values[:6].reshape(3, 2) + values[6:])
    return powers / powers.sum(axis=1, keepdims=True)


def run_script(project, text, *args):
    command = [sys.executable, "-c", text, *args]
    return subprocess.check_output(command, cwd=project.folder, text=True, timeout=120)


def test_script_predicts_what_the_test_job_writes(trained):
    flags = "--init_model_path=out/pass-00000", "--config_args=is_predict=1"
    trained.run("--job=test", "--predict_output_dir=.", *flags)
    written = (trained.folder / "rank-00000").read_text()
    assert run_script(trained, SCRIPT, "out/pass-00000") == written


def test_script_in_the_manual(trained):
    page = (Path(__file__).parents[2] / "docs" / "prediction.md").read_text()
    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert run_script(trained, script) == f"{probabilities(trained).argmax(axis=1).tolist()}\n"


def test_outputs_have_paddles_forms(trained):
    best, out = machine_of(trained.folder).forwardTest(CONVERTER.convert([[x] for x in X]))
    expected = probabilities(trained)
    assert (out["value"].dtype, best["id"].dtype) == (np.float32, np.int32)
    assert (best["value"], out["id"], out["prob"]) == (None, None, None)
    assert best["id"].tolist() == expected.argmax(axis=1).tolist()
    np.testing.assert_allclose(out["value"], expected, rtol=1e-5)
    np.testing.assert_allclose(best["prob"], expected.max(axis=1, keepdims=True), rtol=1e-5)


def test_layer_outputs_come_from_the_latest_batch(trained):
    machine = machine_of(trained.folder)
    machine.forwardTest(CONVERTER([[[9, 9, 9]]]))
    machine.forwardTest(CONVERTER([[x] for x in X]))
    layers = machine.getLayerOutputs(["x", "out"])
    np.testing.assert_array_equal(layers["x"]["value"], X)
    np.testing.assert_allclose(layers["out"]["value"], probabilities(trained), rtol=1e-5)
    assert list(machine.getLayerOutputs("out")) == ["out"]


def test_sparse_rows_are_shown_dense(trained):
    machine = machine_of(trained.folder)
    machine.forwardTest(DataProviderConverter([sparse_binary_vector(3)])([[[2]], [[1, 0]]]))
    np.testing.assert_array_equal(machine.getLayerOutputs("x")["x"]["value"], X)


def test_converter_copies_a_refilled_list(trained):
    def samples():
        row = []
        for row[:] in X:
            yield [row]

    _, out = machine_of(trained.folder).forwardTest(CONVERTER(samples()))
    np.testing.assert_allclose(out["value"], probabilities(trained), rtol=1e-5)


def test_flags_apply_to_a_machine_made_earlier(trained):
    machine, batch = machine_of(trained.folder), CONVERTER([[x] for x in X])
    machine.forwardTest(batch)
    swig_paddle.initPaddle("--beam_size=2", "--gpu_id=0")
    expected = np.argsort(-probabilities(trained)).ravel()
    np.testing.assert_array_equal(machine.forwardTest(batch)[0]["id"], expected)


def test_loading_again_replaces_the_values_unless_it_fails(trained, tmp_path):
    machine, batch = machine_of(trained.folder), CONVERTER([[x] for x in X])
    with pytest.raises(ModelFileError, match="there is no model in"):
        machine.loadParameters(tmp_path)
    np.testing.assert_allclose(machine.forwardTest(batch)[1]["value"], probabilities(trained), 1e-5)
    swig_paddle.initPaddle("--load_missing_parameter_strategy=zero")
    machine.loadParameters(tmp_path)
    np.testing.assert_array_equal(machine.forwardTest(batch)[1]["value"], 0.5)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--gpu_memory_fraction=2", "at most 1"),
        ("--prev_batch_state", "needs `paddlish train --job=test`"),
        ("--trainer_cont=2", "did you mean --trainer_count"),
        ("--trainer_count=0", "at least 1"),
    ],
)
def test_wrong_flag_is_refused(flag, message):
    with pytest.raises(PaddlishError, match=message):
        swig_paddle.initPaddle(flag)


def test_mistakes_are_named(trained):
    machine, batch = machine_of(trained.folder), CONVERTER([[X[0]]])
    with pytest.raises(PaddlishError, match="call forwardTest first"):
        machine.getLayerOutputs("out")
    with pytest.raises(DataError, match="what a DataProviderConverter returns"):
        machine.forwardTest([[X[0]]])
    with pytest.raises(DataError, match=r"sample 1: .* one value for each of the slots \['x'\]"):
        machine.forwardTest(CONVERTER([[0, 0, 1]]))
    with pytest.raises(DataError, match="needs a list of types"):
        DataProviderConverter(dense_vector(3))
    with pytest.raises(ModelFileError, match="call loadParameters first"):
        machine_of(trained.folder, model=None).forwardTest(batch)
    with pytest.raises(
        DataError, match=r"1 type\(s\), but the config's inputs are \['x', 'label'\]"
    ):
        machine_of(trained.folder, "").forwardTest(batch)
    with pytest.raises(ConfigError, match=r"needs parse_config\(...\).model_config"):
        swig_paddle.GradientMachine.createFromConfigProto(
            parse_config(trained.folder / "config.py")
        )


def test_the_training_half_is_refused_by_name():
    machine = swig_paddle.GradientMachine(Mock(parameters={}))
    for owner, name in (swig_paddle, "Trainer"), (machine, "forwardBackward"):
        with pytest.raises(AttributeError, match=f"no {name}: its swig_paddle only predicts"):
            getattr(owner, name)
