"""`piecewise_linear_layer`, and `standardize_layer` from the provider to the prediction."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import paddlish
from paddlish.errors import ConfigError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.command import run_command
from tests.export.onnx_running import Exported, session_of
from tests.gpu.devices import GpuTrial
from tests.harness import Trial, check_gradients, predict, trainable

INPUTS = {"x": dense_vector_sequence(2)}
CONFIG = """\
data: {train_list: d.csv, test_list: d.csv, module: paddlish, obj: table,
  args: {slots: {x: {type: number, scale: false}, y: {type: target, column: [a, b]}}}}
settings: {batch_size: 10, num_passes: 60, learning_rate: 0.1, learning_rate_schedule: cosine,
  learning_method: adam}
layers:
  x: {data: }
  y: {data: }
  standard: {standardize: y, bounds: %s}
  estimate: {fc: x, size: 2, act: linear}
  cost: {mse_cost: estimate, label: standard}
  mae: {mae_evaluator: estimate, label: standard}
outputs: cost
"""


def model(x):
    return piecewise_linear_layer(standardize_layer(x, [0.1, -0.2], [0.5, 2]), 5, 1.5)


def test_each_piece_is_the_part_of_the_number_in_its_bin():
    samples = [[[0.25, -1.5]], [[9, 0]]]
    (y,) = predict(lambda x: piecewise_linear_layer(x, 4, 2), samples, x=dense_vector(2))
    assert y.tolist() == [[0, 0, 0.25, 0, -0.5, -1, 0, 0], [0, 0, 1, 1, 0, 0, 0, 0]]


def test_gradients():
    check_gradients(model, **INPUTS)


def test_the_gpu_agrees():
    def gradients(trial_class):
        with trial_class(trainable(model, INPUTS), INPUTS) as trial:
            return trial.differentiator().gradients(trial.batches(trial.samples([9, 0, 4])))

    on_gpu = gradients(GpuTrial)
    for name, expected in gradients(Trial).items():
        assert_allclose(on_gpu[name], expected, rtol=1e-5, atol=1e-7, err_msg=name)


def test_onnxruntime_agrees():
    exported = Exported(model, **INPUTS)
    exported.check(exported.trial.samples([3, 0, 5]))


@pytest.mark.parametrize(("bounds", "beyond"), [("true", 1), ("false", 2)])
def test_huge_and_tiny_targets_are_learnt_and_given_in_their_own_units(tmp_path, bounds, beyond):
    def targets(x):
        return [3e12 + 1e12 * x, 1e-9 * x]

    rows = "".join(f"{x},{','.join(map(str, targets(x)))}\n" for x in np.arange(-20, 21) / 20)
    (tmp_path / "d.csv").write_text(f"x,a,b\n{rows}")
    (tmp_path / "c.yaml").write_text(CONFIG % bounds)
    result = paddlish.train(tmp_path / "c.yaml", save_dir=tmp_path / "out", saving_period=60)
    assert 1e9 < result.tests[0].figures["mae"] < 1e13
    assert result.tests[-1].figures["mae"] < 1e9
    (tmp_path / "d.csv").unlink()

    expected = [targets(0.5), targets(beyond)]
    answers = paddlish.load(result.latest).predict([{"x": 0.5}, {"x": 2}])
    assert_allclose([answer["values"] for answer in answers], expected, rtol=1e-2)
    run_command(tmp_path, "export", "--model=out/latest", "--format=onnx", "--output=m.onnx")
    session = session_of(onnx.load(tmp_path / "m.onnx"))
    assert_allclose(session.run(None, {"x": np.float32([[0.5], [2]])})[0], expected, rtol=1e-2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: standardize_layer(x), "needs its mean and deviation, unless"),
        (lambda x: standardize_layer(x, [0], [1]), "a number as mean for each of 2"),
        (lambda x: standardize_layer(x, [0, 0], [1, 0]), "above 0"),
        (lambda x: standardize_layer(x, [0, 0], [1, 1], [[0, 1], [1, 0]]), "wrong order"),
        (lambda x: piecewise_linear_layer(x, limit=0), "a limit above 0"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ConfigError, match=message):
        Trial(build, INPUTS)
