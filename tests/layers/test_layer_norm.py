"""`layer_norm_layer` against NumPy, on threads, on the GPU and in ONNX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported
from tests.gpu.devices import GpuTrial
from tests.harness import Trial, check_gradients, trainable

INPUTS = {"x": dense_vector_sequence(37)}


def model(x):
    def step(token):
        return layer_norm_layer(fc_layer([token, memory("state", 5)], 5), name="state")

    plain = layer_norm_layer(x, epsilon=0.1, bias_attr=False)
    twice = layer_norm_layer(layer_norm_layer(fc_layer(x, 37), TanhActivation()))
    return [addto_layer([plain, twice]), recurrent_group(step, x)]


@pytest.mark.parametrize("width", [1, 5, 16, 70])
def test_each_row_is_standardised_even_far_from_zero(width):
    x = np.random.default_rng(0).normal([[0], [300], [7]], [[1], [1], [0]], (3, width))
    x, inputs = x.astype(np.float32).astype(float), {"x": dense_vector(width)}
    with Trial(lambda x: layer_norm_layer(x, name="n"), inputs, dtype=np.float32) as trial:
        (y,) = trial.predict([[row] for row in x.tolist()])
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        assert_allclose(y, z * trial.values["_n.w0"] + trial.values["_n.wbias"], 0, 1e-4)


def test_it_starts_as_the_plain_standardisation_and_adamw_does_not_decay_it():
    def build(x):
        settings(1, learning_method=AdamWOptimizer())
        return layer_norm_layer(x, param_attr=ParamAttr("gain"), bias_attr=ParamAttr("bias"))

    with Trial(build, INPUTS) as trial:
        found = {x.name: (x.mean, x.spread, x.l2_rate) for x in trial.model.parameters.values()}
    assert found == {"gain": (1, 0, 0), "bias": (0, 0, 0)}


def test_gradients():
    check_gradients(model, **INPUTS)


def gradients(trial_class, **options):
    with trial_class(trainable(model, INPUTS), INPUTS, **options) as trial:
        return trial.differentiator().gradients(trial.batches(trial.samples([9, 0, 4, 30, 1])))


def test_threads_give_the_same_bytes():
    options = {"dtype": np.float32, "tuning": Tuning(always_split=True)}
    one, three = (gradients(Trial, threads=count, **options) for count in (1, 3))
    assert [x.tobytes() for x in one.values()] == [x.tobytes() for x in three.values()]


def test_the_gpu_agrees():
    on_gpu = gradients(GpuTrial)
    for name, expected in gradients(Trial).items():
        assert_allclose(on_gpu[name], expected, rtol=1e-5, atol=1e-7, err_msg=name)


def test_onnxruntime_agrees():
    exported = Exported(model, **INPUTS)
    for lengths in ([3, 0, 5], [0]):
        exported.check(exported.trial.samples(lengths))
