"""Pooling, normalisation and the other image layers, against NumPy and finite differences."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest

from paddlish.engine.rewrites import optimize_graph
from paddlish.errors import ConfigError
from paddlish.layers.core.model_builder import building
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, UNREWRITTEN, Trial, check_gradients, predict, trainable
from tests.layers.test_convolution import image

LINEAR = LinearActivation()


def pictures(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32).astype(float)


def samples(x):
    return [[row.ravel()] for row in x]


def pool(x, mode, window, stride, padding, sides):
    """Pairs are (y, x). Padding is 0 for sums, and anything beyond it is not there."""
    edges = [(0, 0), (0, 0), *((p, p) for p in padding)]
    x = np.pad(x, edges, constant_values=-np.inf if mode == "max" else 0)
    y = np.zeros((*x.shape[:2], *sides))
    for i, j in product(*map(range, sides)):
        part = x[:, :, i * stride[0] :, j * stride[1] :][:, :, : window[0], : window[1]]
        if area := part[0, 0].size:
            divisor = {"average": area, "root": area**0.5}.get(mode, 1)
            y[:, :, i, j] = part.max((2, 3)) if mode == "max" else part.sum((2, 3)) / divisor
    return np.where(y == -np.inf, 0, y)


def pyramid(x, mode):
    levels = []
    for bins in (1, 2, 4):
        window = [math.ceil(side / bins) for side in x.shape[2:]]
        padding = [(k * bins - side + 1) // 2 for k, side in zip(window, x.shape[2:], strict=True)]
        levels.append(pool(x, mode, window, window, padding, (bins, bins)).reshape(len(x), -1))
    return np.hstack(levels)


def resized(x, height, width):
    for axis, count in ((2, height), (3, width)):
        given = np.arange(x.shape[axis])
        wanted = np.linspace(0, given[-1], count)
        x = np.apply_along_axis(lambda line, *at: np.interp(*at, line), axis, x, wanted, given)
    return x


def local_response(x):
    sums = [(x[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(x.shape[1])]
    return x * (1 + 0.5 / 4 * np.stack(sums, 1)) ** -0.6


def windows(x):
    x = np.pad(x, [(0, 0), (0, 0), (0, 1), (1, 2)])
    corners = product(range(len(x)), range(0, 5, 2), range(0, 7, 3))
    return np.array([x[n, :, i : i + 2, j : j + 4] for n, i, j in corners])


def uneven(pool_type, **options):
    sides = {"pool_size_y": 2, "stride_y": 3, "padding_y": 0}
    return lambda x: img_pool_layer(x, 4, None, None, pool_type, 2, 1, **sides, **options)


def pooled_unevenly(mode, sides=(2, 4)):
    return lambda x: pool(x, mode, (2, 4), (3, 2), (0, 1), sides)


# A layer and its NumPy reference, for images of 5 x 7 straight from a data layer.
LAYERS = {
    "maximum": (uneven(None), pooled_unevenly("max")),
    "average": (uneven(AvgPooling()), pooled_unevenly("average")),
    "sum pooling sums": (uneven(SumPooling()), pooled_unevenly("sum")),
    "square root pooling": (uneven(SquareRootNPooling()), pooled_unevenly("root")),
    "cudnn maximum": (uneven(CudnnMaxPooling()), pooled_unevenly("max")),
    "cudnn average": (uneven(CudnnAvgPooling()), pooled_unevenly("average")),
    "pooling rounds down": (uneven(None, ceil_mode=False), pooled_unevenly("max", (2, 3))),
    "a window with no pixel gives zero": (
        lambda x: img_pool_layer(x, 2.0, stride=2, padding=1),
        lambda x: pool(x, "max", (2, 2), (2, 2), (1, 1), (4, 5)),
    ),
    "pyramid of odd sides": (lambda x: spp_layer(x, pyramid_height=3), lambda x: pyramid(x, "max")),
    "pyramid of averages": (
        lambda x: spp_layer(x, pool_type=AvgPooling(), pyramid_height=3),
        lambda x: pyramid(x, "average"),
    ),
    "maxout": (
        lambda x: maxout_layer(pad_layer(x, [0, x.size // 35]), 2),
        lambda x: np.concatenate([x, 0 * x], 1).reshape(len(x), -1, 2, 35).max(2),
    ),
    "pad": (
        lambda x: pad_layer(x, [1, 2], [0, 1], [3, 0]),
        lambda x: np.pad(x, [(0, 0), (1, 2), (0, 1), (3, 0)]),
    ),
    "bilinear": (lambda x: bilinear_interp_layer(x, 4, 11), lambda x: resized(x, 11, 4)),
    "bilinear to a line": (lambda x: bilinear_interp_layer(x, 1, 5), lambda x: resized(x, 5, 1)),
    "rotate swaps the sides": (
        lambda x: pad_layer(rotate_layer(x, 5, 7), pad_h=[1, 0]),
        lambda x: np.pad(np.rot90(x, -1, (2, 3)), [(0, 0), (0, 0), (1, 0), (0, 0)]),
    ),
    "blocks behind a sum": (lambda x: block_expand_layer(addto_layer(x), 4, 2, 3, 2, 1), windows),
    "local response": (lambda x: img_cmrnorm_layer(x, 4, 0.5, 0.6), local_response),
    "batch statistics": (
        lambda x: batch_norm_layer(
            x, LINEAR, "bn", x.size // 35, bias_attr=False, use_global_stats=False
        ),
        lambda x: (
            (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + 1e-5)
        ),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("channels", "dtype"), [(1, np.float64), (37, np.float32)])
def test_values(name, channels, dtype):
    build, reference = LAYERS[name]
    x = pictures(3, channels, 5, 7)
    with Trial(build, {"x": image(channels, 5, 7)}, dtype=dtype, **FORCED) as trial:
        trial.values.get("_bn.w0", np.empty(0)).fill(1)
        (y,) = trial.predict(samples(x))
        assert y.shape[1] == trial.model.outputs[0].size
    np.testing.assert_allclose(y.ravel(), reference(x).ravel(), rtol=0, atol=5e-6)


GRADIENTS = {name: build for name, (build, _) in LAYERS.items()} | {
    "across channels": lambda x: cross_channel_norm_layer(x),
    "batch norm of columns": lambda x: batch_norm_layer(x, TanhActivation()),
    "batch norm read twice": lambda x: [
        batch_norm_layer(x, num_channels=3),
        batch_norm_layer(x, num_channels=5, param_attr=ParamAttr(is_static=True)),
    ],
    "moving statistics": lambda x: batch_norm_layer(x, LINEAR, None, 3, use_global_stats=True),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name):
    check_gradients(GRADIENTS[name], x=image(3, 5, 7, dense_vector_sequence))


def test_gradients_of_geometry_step_by_step():
    def step(x):
        maps = img_conv_layer(addto_layer([x, memory("state", x.size)]), 1, 3, num_channels=3)
        maps = bilinear_interp_layer(cross_channel_norm_layer(pad_layer(maps, [1, 0])), 3, 4)
        return fc_layer(rotate_layer(maps, 4, 3), x.size, name="state")

    check_gradients(lambda x: recurrent_group(step, x), x=image(3, 2, 2, dense_vector_sequence))


@pytest.mark.parametrize(
    "name", [x for x in LAYERS if x.startswith(("maximum", "average", "a window", "pyr", "bil"))]
)
def test_large_images_of_few_channels_go_line_by_line(name):
    build, x = LAYERS[name][0], image(3, 9, 11, raw=True)
    coarse = np.random.default_rng(0).integers(3, size=(2, 3 * 9 * 11))  # Maxima often tie.
    found = []
    for options in (FORCED, UNREWRITTEN):
        with Trial(trainable(lambda x: build(shifted(x)), {}), {"x": x}, **options) as trial:
            trial.values["_shifted.wbias"].fill(0)
            found += trial.differentiator().gradients(trial.batches(samples(coarse))).values()
    assert abs(found[0]).max() > 0
    np.testing.assert_allclose(*found, atol=1e-12)


def shifted(x):
    return addto_layer(x, name="shifted", bias_attr=True)


def test_one_of_equal_maxima_gets_the_gradient():
    with Trial(lambda x: sum_cost(img_pool_layer(shifted(x), 2)), {"x": image(1, 2, 2)}) as trial:
        trial.values["_shifted.wbias"].fill(0)
        gradients = trial.differentiator().gradients(trial.batches([[[1, 3, 3, 3]]]))
    assert gradients["_shifted.wbias"].tolist() == [[0, 1, 0, 0]]


def test_norm_across_channels_leaves_a_pixel_of_zeros():
    rows, values = [[[3, 0, 4, 0]]], {"_n.w0": [10, 100]}
    (y,) = predict(lambda x: cross_channel_norm_layer(x, "n"), rows, values, x=image(2, 1, 2))
    np.testing.assert_allclose(y, [[6, 0, 80, 0]])


@pytest.mark.parametrize("use_global_stats", [None, False, True])
def test_only_training_on_batch_statistics_moves_the_moving_ones(use_global_stats):
    def build(x):
        options = {"moving_average_fraction": 0.75, "use_global_stats": use_global_stats}
        y = batch_norm_layer(x, SquareActivation(), "bn", 2, **options)
        settings(4, learning_rate=0)
        return sum_cost(y)

    x = pictures(5, 2, 3) + 1000  # Far from zero, where a careless variance loses its digits.
    x = x.astype(np.float32).astype(float)
    batch, moving = np.array([x.mean((0, 2)), x.var((0, 2))]), np.array([[999, 1001], [-1, 2]])

    def cost(statistics):
        mean, variance = statistics[..., None]
        y = (x - mean) / np.sqrt(variance.clip(0) + 1e-5) * values["_bn.w0"].T
        return pytest.approx(((y + values["_bn.wbias"].T) ** 2).sum(), rel=1e-4)

    with Trial(build, {"x": dense_vector(6)}, dtype=np.float32) as trial:
        values, given = trial.values, trial.batches(samples(x))
        values["_bn.w1"][:], values["_bn.w2"][:] = moving
        assert trial.differentiator().cost(given) == cost(moving if use_global_stats else batch)
        tested = trial.predict(samples(x))[0].sum()
        assert tested == cost(batch if use_global_stats is False else moving)
        trial.learner().train(given)
    expected = moving if use_global_stats else 0.75 * moving + 0.25 * batch
    np.testing.assert_allclose(np.vstack([values["_bn.w1"], values["_bn.w2"]]), expected, 1e-6)


def test_a_batch_with_no_rows_leaves_the_moving_statistics():
    def build(x):
        return sum_cost(batch_norm_layer(x, name="bn"))

    with Trial(build, {"x": dense_vector_sequence(2)}) as trial:
        before = trial.values["_bn.w1"].copy()
        trial.learner().train(trial.batches([[[]], [[]]]))
        np.testing.assert_array_equal(trial.values["_bn.w1"], before)


def test_an_fc_layer_forgets_the_shape_of_an_image():
    def build(x):
        hidden = fc_layer(img_conv_layer(x, 2, 2), 36)
        return [batch_norm_layer(hidden, name="bn"), img_conv_layer(hidden, 3, 1, num_channels=1)]

    with Trial(build, {"x": image(1, 3, 4)}) as trial:
        assert trial.values["_bn.w0"].size == 36
        assert trial.model.outputs[1].size == 16


def test_each_smallest_size_gets_its_own_prior_boxes():
    def build(x):
        return priorbox_layer(img_pool_layer(x, 20), x, [4], [1, 2, 3, 4], [2, 4], [8, 9])

    (y,) = predict(build, samples(pictures(3, 400)), x=image(1, 20, 20))
    sides = np.array([[2, 2], [4, 4], [4, 1], [1, 4], [4, 4], [6, 6], [8, 2], [2, 8]]) / 40
    expected = np.hstack([0.5 - sides, 0.5 + sides, np.tile([1, 2, 3, 4], (8, 1))])
    np.testing.assert_allclose(y, expected.reshape(1, -1))


def test_a_stack_of_layers_changes_its_layout_only_at_the_ends():
    def build(x):
        maps = img_conv_group(x, [16, 16], 2, 3, conv_with_batchnorm=True, pool_stride=2)
        branch = dropout_layer(img_conv_layer(maps, 1, 16, shared_biases=False), 0.5)
        return simple_img_conv_pool(addto_layer([maps, branch]), 3, 4, 2, pool_stride=2)

    with Trial(build, {"x": image(3, 12, 12)}) as trial:
        graph = trial.network.graph()
        optimize_graph(graph, (), trial.executor.options)
    on_samples = (node for node in graph.nodes() if any(not y.rows.count for y in node.outputs))
    counts = Counter(type(node.op).__name__ for node in on_samples)
    assert counts["BatchedTranspose"] == 2


@pytest.mark.parametrize(
    ("network", "numbers"), [(small_vgg, 7_909_450 + 2 * 3200), (vgg_16_network, 33_638_218)]
)
def test_the_vgg_networks_have_their_parameters(network, numbers):
    with building({}, __file__) as builder:
        assert network(data_layer("x", 3 * 32 * 32), 3, 10).size == 10
    parameters = builder.parameters.finish(spare_biases=False)
    assert sum(p.size for p in parameters.values()) == numbers


MISTAKES = {
    "cannot tell the shape of fc_layer": lambda x: img_conv_layer(fc_layer(x, 9), 1, 1),
    "of size 24, into 5 channels": lambda x: batch_norm_layer(x, num_channels=5),
    "which is size 12, but it has size 24": lambda x: img_pool_layer(x, 1, num_channels=1),
    "which is size 6, but it has size 7": lambda x: img_pool_layer(fc_layer(x, 7), 1, None, 1),
    "window of 6, but a side of its input is only 5": lambda x: img_conv_layer(x, 6, 1, padding=1),
    "2 channels and 3 filters among 2 groups": lambda x: img_conv_layer(x, 1, 3, groups=2),
    "padding of 2 off both ends of only 3": lambda x: img_conv_layer(
        x, 1, 1, padding=2, trans=True
    ),
    "stride_y of .* at least 1, got 0": lambda x: img_conv_layer(x, 1, 1, stride_y=0),
    "exconv or cudnn_conv, got 'exconvt'": lambda x: img_conv_layer(x, 1, 1, layer_type="exconvt"),
    "needs size 8 for the filters": lambda x: mixed_layer(input=conv_operator(x, x, 2, 1)),
    "without output_max_index": lambda x: img_pool_layer(x, 1, pool_type=MaxPooling(True)),
    "2 channels into groups of 3": lambda x: maxout_layer(x, 3),
    "into planes of 5 x 2": lambda x: rotate_layer(x, 5, 2),
    r"pad_h to be \[before, after\]": lambda x: pad_layer(x, pad_h=1),
    "at most 1, got 1.5": lambda x: batch_norm_layer(x, moving_average_fraction=1.5),
    "1 min_size but 2 max_size": lambda x: priorbox_layer(x, x, [], [1] * 4, [1], [2, 3]),
    "2 conv_num_filter but 1 conv_padding": lambda x: img_conv_group(x, [1, 1], 1, None, [1]),
    "needs dense rows": lambda x: img_conv_layer(maxid_layer(x), 1, 1, num_channels=1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_reported_before_the_first_batch(message):
    with pytest.raises(ConfigError, match=message):
        Trial(MISTAKES[message], {"x": image(2, 3, 4)})
