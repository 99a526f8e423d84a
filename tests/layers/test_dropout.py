"""Dropout's rules and shapes, and the seeds of layers and parameters."""

import numpy as np
import pytest

from paddlish.checkpoint.initial_values import initialise
from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.ir import apply
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Input, Trial, check_gradients, predict

ROWS, TOKENS = dense_vector(60), dense_vector_sequence(60)
IMAGES = Input(ROWS, height=3, width=4)


def in_training(build, input_type=ROWS, shape=(40, 60), steps=1, samples=None, **options):
    """What the layers that `build` returns give for ones, at each of some training steps."""
    seen = []

    def watch(*values):
        return apply(
            ops.HostCallback(
                lambda *arrays: seen.append([y.reshape(shape).copy() for y in arrays])
            ),
            values,
            values[0].rows,
            0,
        )

    def watched(x):
        layers = build(x)
        LayerBuilder("watch", None, *(layers if isinstance(layers, list) else [layers])).finish(
            0, watch
        )
        return sum_cost(layers if samples else x)

    with Trial(watched, {"x": input_type}, **options) as trial:
        batch = samples or [[sample] for sample in np.ones(shape)]
        trial.learner().train(trial.batches(*[batch] * steps))
    return np.squeeze(seen)


def test_paddles_rule_scales_in_testing_and_tensorflows_in_training():
    def build(x):
        return [dropout_layer(x, keep_prob=0.8), dropout_layer(x, 0.2, upscale_in_train=True)]

    paddle, tensorflow = in_training(build)
    assert (set(paddle.flat), set(tensorflow.flat)) == ({0, 1}, {0, 1.25})
    assert (paddle.mean(), tensorflow.mean()) == pytest.approx((0.8, 1), abs=0.04)
    assert [y.mean() for y in predict(build, [[np.ones(60)]], x=ROWS)] == pytest.approx([0.8, 1])


@pytest.mark.parametrize("input_type", [sparse_binary_vector(60), sparse_vector(60)])
def test_a_sparse_input_loses_some_of_its_entries(input_type):
    def build(x):
        return LayerBuilder("dense", None, dropout_layer(x, 0.25)).finish(
            60, lambda bag: fn.matmul(bag, fn.constant(np.eye(60)))
        )

    weight = 2 if input_type == sparse_vector(60) else 1
    sample = [(id, 2.0) if weight == 2 else id for id in range(0, 60, 2)]
    tested = predict(build, [[sample]], x=input_type)
    assert np.ravel(tested) == pytest.approx([0.75 * weight, 0] * 30)
    trained = in_training(build, input_type, samples=[[sample]] * 40)
    assert (set(trained[:, ::2].flat), set(trained[:, 1::2].flat)) == ({0, weight}, {0})
    assert trained[:, ::2].mean() == pytest.approx(0.75 * weight, rel=0.06)
    assert shared_axes(trained) == []


def shared_axes(mask):
    return [axis for axis in range(mask.ndim) if not np.ptp(mask, axis).any()]


@pytest.mark.parametrize("noise_shape", [(1, 60), (None, 1), (-1, None)])
def test_noise_shapes_of_rows(noise_shape):
    mask = in_training(lambda x: dropout_layer(x, 0.5, noise_shape=noise_shape))
    assert shared_axes(mask) == [axis for axis, length in enumerate(noise_shape) if length == 1]


@pytest.mark.parametrize("in_step", [False, True], ids=["sequence", "step"])
@pytest.mark.parametrize("noise_shape", [(None, 1, 60), (1, None, None), (20, None, 1), (1, 1, 60)])
def test_noise_shapes_of_sequences(noise_shape, in_step):
    def drop(x):
        return dropout_layer(x, 0.5, noise_shape=noise_shape)

    mask = in_training(
        lambda x: recurrent_group(drop, x) if in_step else drop(x), TOKENS, (20, 7, 60)
    )
    assert shared_axes(mask) == [axis for axis, length in enumerate(noise_shape) if length == 1]


@pytest.mark.parametrize("noise_shape", [(None, 5, 1, 1), (None, 1, 3, 4), (1, None, 1, None)])
def test_noise_shapes_of_images(noise_shape):
    mask = in_training(
        lambda x: dropout_layer(x, 0.5, noise_shape=noise_shape), IMAGES, (40, 5, 3, 4)
    )
    assert shared_axes(mask) == [axis for axis, length in enumerate(noise_shape) if length == 1]


def test_gradients_follow_shared_and_upscaled_masks():
    def step(token):
        state = dropout_layer(
            memory("state", 60), 0.3, upscale_in_train=True, noise_shape=(None, 1, None)
        )
        return fc_layer([token, state], 60, name="state")

    check_gradients(
        lambda x: recurrent_group(step, x), batches=[[3, 0, 2]], x=dense_vector_sequence(2)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either dropout_rate or keep_prob"),
        ({"dropout_rate": 0.5, "keep_prob": 0.5}, "either dropout_rate or keep_prob"),
        ({"keep_prob": 0}, "keep_prob above 0"),
        (
            {"keep_prob": 0.5, "noise_shape": (None, 7)},
            r"ends in \[7\], but its rows have the shape \[60\]",
        ),
        ({"keep_prob": 0.5, "noise_shape": (None, 1, None)}, "no sequence"),
        ({"keep_prob": 0.5, "noise_shape": (None, None, 1, 1)}, "no height and width"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(ConfigError, match=message):
        Trial(lambda x: dropout_layer(x, **options), {"x": ROWS})


def test_random_streams_differ_by_layer_step_and_global_seed_but_repeat_from_run_to_run():
    def build(x):
        return [dropout_layer(x, 0.5), dropout_layer(x, 0.5)]

    first, again, other = (in_training(build, steps=2, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert len({mask.tobytes() for run in (first, other) for step in run for mask in step}) == 8


def test_a_layers_seed_keeps_its_stream_whatever_else_the_model_has():
    def with_other_layers(x):
        dropout_layer(x, 0.5)
        return [
            dropout_layer(x, 0.5, seed=7),
            addto_layer(x, layer_attr=ExtraAttr(drop_rate=0.5, seed=7)),
        ]

    alone = in_training(lambda x: dropout_layer(x, 0.5, seed=7))
    np.testing.assert_array_equal(in_training(with_other_layers), [alone, alone])
    assert (in_training(lambda x: dropout_layer(x, 0.5, seed=8)) != alone).any()


def test_seeds_key_initial_values():
    def build(x):
        options = [
            {"seed": 3},
            {"seed": 3},
            {"param_attr": ParamAttr(seed=4)},
            {"param_attr": ParamAttr(seed=4), "seed": 3},
            {},
            {},
        ]
        return [fc_layer(x, 2, bias_attr=False, **own) for own in options]

    drawn = []
    for parameter in Trial(build, {"x": ROWS}).model.parameters.values():
        initialise(parameter, 1, out := np.empty(parameter.shape))
        drawn.append(out.tobytes())
    assert [drawn.index(values) for values in drawn] == [0, 0, 2, 2, 4, 5]
