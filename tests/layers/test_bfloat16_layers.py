"""Which products round their factors under bfloat16, against NumPy."""

import numpy as np
import pytest

from paddlish.extend import LayerBuilder
from paddlish.graph import ops
from paddlish.graph.functional.attention import self_attend
from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Input, Trial, trainable
from tests.kernels.bfloat16 import rounded
from tests.layers.test_convolution import conv_transpose, correlate, image

BFLOAT16 = {"dtype": np.float32, "precision": "bfloat16"}
EMULATED_ON_THREADS = {"threads": 3, "tuning": Tuning(always_split=True, emulate_bfloat16=True)}
WEIGHT = {"act": LinearActivation(), "bias_attr": False, "param_attr": ParamAttr("w")}


def results(layer, x_input, outputs, count, batch_size=64):
    """x, w and dy, and from them y, dw and the sum of dx over the samples."""

    def build(x, dy):
        settings(batch_size=batch_size)
        shifted = addto_layer(x, LinearActivation(), bias_attr=ParamAttr("shift"))
        y = layer(shifted)
        return [sum_cost(mixed_layer(input=dotmul_operator(y, dy))), y]

    random = np.random.default_rng(1)
    x, dy = (random.standard_normal((count, n), np.float32) for n in (x_input.type.dim, outputs))
    samples, found = list(map(list, zip(x, dy, strict=True))), []
    for options in ({}, EMULATED_ON_THREADS):
        inputs = {"x": x_input, "dy": dense_vector(outputs)}
        with Trial(build, inputs, **BFLOAT16, **options) as trial:
            trial.values["shift"][...] = 0
            gradients = trial.differentiator().gradients(trial.batches(samples))
            found.append((trial.predict(samples)[-1], gradients["w"], gradients["shift"]))
            w = trial.values["w"]
    np.testing.assert_equal(*found)
    return (x, w, dy), found[0]


def assert_close(found, expected):
    """Rounding the factors would move the results by a hundred times as much."""
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.ravel(), b.ravel(), rtol=0, atol=1e-5 * abs(b).max())


@pytest.mark.parametrize("count", [1, 301])
@pytest.mark.parametrize(
    ("inputs", "outputs", "rounds"),
    [(32, 32, True), (301, 45, True), (31, 64, False), (64, 31, False)],
)
def test_a_dense_layer_and_its_gradients_round_from_32_inputs_and_outputs_on(
    inputs, outputs, rounds, count
):
    factors, found = results(
        lambda x: fc_layer(x, outputs, **WEIGHT), Input(dense_vector(inputs)), outputs, count
    )
    x, w, dy = map(rounded if rounds else np.float64, factors)
    assert_close(found, [x @ w, x.T @ dy, (dy @ w.T).sum(0)])


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "side", "stride", "trans", "rounds"),
    [
        (34, 50, 1, 7, 2, False, True),
        (64, 68, 2, 7, 2, False, True),
        (34, 32, 1, 3, 2, True, True),
        (33, 50, 1, 7, 2, False, False),
        (30, 50, 1, 7, 2, False, False),
        (128, 128, 1, 12, 1, False, False),
    ],
    ids=["direct", "groups", "transposed", "odd channels", "few channels", "Winograd"],
)
def test_a_convolution_and_its_gradients(channels, filters, groups, side, stride, trans, rounds):
    def layer(x):
        options = {"stride": stride, "padding": 1, "groups": groups, "trans": trans}
        return img_conv_layer(x, 3, filters, num_channels=channels, **options, **WEIGHT)

    out_side = (side - 1) * stride + 1 if trans else (side - 1) // stride + 1
    factors, found = results(layer, image(channels, side, side), filters * out_side**2, count=3)
    x, w, dy = map(rounded if rounds else np.float64, factors)
    x, dy = x.reshape(3, channels, side, side), dy.reshape(3, filters, out_side, out_side)
    w = w.reshape(channels if trans else filters, -1, 3, 3)
    forward, adjoint = (conv_transpose, correlate) if trans else (correlate, conv_transpose)
    geometry = (stride, stride), (1, 1), groups
    large, small = (dy, x) if trans else (x, dy)
    padded = np.pad(large, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    pairs = zip(np.split(small, groups, 1), np.split(windows, groups, 1), strict=True)
    dw = np.concatenate([np.einsum("nfyx,ncyxij->fcij", *pair, optimize=True) for pair in pairs])
    assert_close(found, [forward(x, w, *geometry), dw, adjoint(dy, w, *geometry).sum(0)])


def test_a_recurrence_rounds_its_state_for_the_product_alone():
    def build(x):
        return recurrent_layer(x, **WEIGHT)

    x = np.random.default_rng(1).standard_normal((2, 32), np.float32)
    with Trial(build, {"x": dense_vector_sequence(32)}, **BFLOAT16) as trial:
        second = x[1] + rounded(x[0]) @ rounded(trial.values["w"])
        assert_close(trial.predict([[x]])[0], [x[0], second])


def test_a_product_rounds_under_max_pooling_too():
    def build(x):
        return pooling_layer(fc_layer(x, 40, **WEIGHT), MaxPooling())

    x = np.random.default_rng(1).standard_normal((5, 33), np.float32)
    with Trial(build, {"x": dense_vector_sequence(33)}, **BFLOAT16) as trial:
        assert_close(trial.predict([[x]]), [(rounded(x) @ rounded(trial.values["w"])).max(0)])


def test_an_lstm_gives_the_same_bytes_on_any_threads_and_in_any_batch():
    inputs, found = {"x": dense_vector_sequence(33)}, []
    model = trainable(lambda x: simple_lstm(x, 35), inputs)
    for options in ({}, EMULATED_ON_THREADS, {"precision": "float32"}):
        with Trial(model, inputs, **BFLOAT16 | options) as trial:
            samples = trial.samples([3, 0, 5, 1, 4, 2, 3])
            found.append(trial.differentiator().gradients(trial.batches(samples)))
            alone = [trial.predict([sample])[0] for sample in samples]
            np.testing.assert_array_equal(np.concatenate(alone), trial.predict(samples)[0])
    np.testing.assert_equal(found[0], found[1])
    for name, exact in found[2].items():
        assert 0 < np.linalg.norm(found[0][name] - exact) < 0.1 * np.linalg.norm(exact)


@pytest.mark.parametrize(("size", "rounds"), [(66, True), (62, False)])
def test_attention_rounds_from_heads_of_32_on(size, rounds):
    def build(q, k):
        layer = LayerBuilder("attend", None, q, k)
        return layer.finish(size, lambda q, k: self_attend(ops.Attention(2), q, k, k))

    q, k = np.random.default_rng(1).standard_normal((2, 3, size), np.float32)
    inputs = dict.fromkeys("qk", dense_vector_sequence(size))
    with Trial(build, inputs, **BFLOAT16) as trial:
        exact, coarse = (trial.predict([[q, x]])[0] for x in (k, np.float32(rounded(k))))
    assert np.array_equal(exact, coarse) == rounds
