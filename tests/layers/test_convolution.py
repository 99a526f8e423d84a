"""Convolutions against plain NumPy and against finite differences."""

from itertools import product

import numpy as np
import pytest

from paddlish.engine.rewrites import optimize_graph
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, UNREWRITTEN, Input, Trial, check_gradients, predict, trainable


def image(channels, height, width, input_type=dense_vector, **options):
    return Input(input_type(channels * height * width), height, width, **options)


def correlate(x, w, stride, padding, groups):
    """x is [n][c][y][x], w is [f][c][y][x], and pairs are (x, y)."""
    x = np.pad(x, [(0, 0), (0, 0), [padding[1]] * 2, [padding[0]] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    pairs = zip(
        np.split(windows[:, :, :: stride[1], :: stride[0]], groups, 1),
        np.split(w, groups),
        strict=True,
    )
    return np.concatenate([np.einsum("ncyxij,fcij->nfyx", *pair) for pair in pairs], 1)


def conv_transpose(x, w, stride, padding, groups):
    """Each pixel adds its value times w, which is [c][f][y][x]."""
    (count, _, height, width), (kernel_height, kernel_width) = x.shape, w.shape[2:]
    sides = (height - 1) * stride[1] + kernel_height, (width - 1) * stride[0] + kernel_width
    y = np.zeros((count, w.shape[1] * groups, *sides))
    for i, j in product(range(height), range(width)):
        pairs = zip(np.split(x[:, :, i, j], groups, 1), np.split(w, groups), strict=True)
        patch = np.concatenate([np.einsum("nc,cfij->nfij", *pair) for pair in pairs], 1)
        y[:, :, i * stride[1] :, j * stride[0] :][:, :, :kernel_height, :kernel_width] += patch
    return y[:, :, padding[1] : sides[0] - padding[1], padding[0] : sides[1] - padding[0]]


# The image; filters; window, stride and padding as (x, y); groups.
SHAPES = {
    "one channel": ((1, 7, 9), 5, (5, 5), (1, 1), (0, 0), 1),
    "several panels": ((3, 6, 5), 43, (3, 3), (1, 1), (1, 1), 1),
    "one by one": ((19, 3, 4), 16, (1, 1), (1, 1), (0, 0), 1),
    "one by one, from one channel": ((1, 3, 4), 9, (1, 1), (1, 1), (0, 0), 1),
    "one by one, to one channel": ((9, 3, 4), 1, (1, 1), (1, 1), (0, 0), 1),
    "nothing square": ((5, 8, 7), 9, (2, 4), (3, 2), (1, 2), 1),
    "stride beyond the window": ((2, 7, 7), 3, (2, 2), (3, 3), (0, 0), 1),
    "windows all in the padding": ((2, 5, 6), 3, (2, 1), (1, 1), (2, 1), 1),
    "window beyond the image": ((9, 2, 2), 10, (3, 3), (1, 1), (1, 1), 1),
    "more pixels than a chunk": ((2, 22, 23), 3, (3, 3), (1, 1), (1, 1), 1),
    "groups": ((6, 5, 4), 57, (3, 2), (1, 2), (1, 0), 3),
    "a group for each channel": ((37, 5, 6), 37, (3, 2), (2, 1), (1, 1), 37),
    "a few channels, each a group": ((3, 5, 6), 3, (3, 2), (1, 1), (1, 2), 3),
    "a few groups that skip the last pixels": ((2, 8, 9), 2, (2, 3), (3, 4), (0, 0), 2),
    "a group for each channel of a tall image": ((9, 70, 2), 9, (2, 3), (1, 1), (1, 1), 9),
    "two filters for each channel": ((3, 4, 4), 6, (3, 3), (1, 1), (1, 1), 3),
}
WINOGRAD_SHAPES = {
    "several blocks": ((70, 15, 11), 91, (3, 3), (1, 1), (1, 1), 1),
    "five by five": ((61, 15, 16), 64, (5, 5), (1, 1), (1, 0), 1),
    "a sum of narrower filters": ((32, 20, 21), 32, (7, 9), (1, 1), (3, 1), 1),
    "even windows in groups": ((128, 12, 13), 126, (4, 2), (1, 1), (0, 2), 2),
}
every_shape = pytest.mark.parametrize(("case", "trans"), list(product(SHAPES, (False, True))))


def layer_for(case, trans):
    _, filters, window, stride, padding, groups = (SHAPES | WINOGRAD_SHAPES)[case]
    options = {"groups": groups, "stride": stride, "padding": padding, "trans": trans}
    return lambda x: img_conv_layer(x, window, filters, "c", act=LinearActivation(), **options)


def values(case, trans, counts, **options):
    """What batches of these sizes give, and what they should."""
    shape, filters, window, *geometry = (SHAPES | WINOGRAD_SHAPES)[case]
    with Trial(layer_for(case, trans), {"x": image(*shape)}, **options) as trial:
        w = trial.values["_c.w0"].reshape(shape[0] if trans else filters, -1, *window[::-1])
        for count in counts:
            x = np.random.default_rng(count).normal(size=(count, *shape)).astype(np.float32)
            expected = (conv_transpose if trans else correlate)(x, w.astype(float), *geometry)
            expected += trial.values["_c.wbias"].reshape(-1, 1, 1)
            yield *trial.predict([[row.ravel()] for row in x]), expected.reshape(count, -1)


@every_shape
@pytest.mark.parametrize(("dtype", "options"), [(np.float64, {}), (np.float32, FORCED)])
def test_values(case, trans, dtype, options):
    for found, expected in values(case, trans, (1, 17, 110), dtype=dtype, **options):
        np.testing.assert_allclose(found, expected, rtol=0, atol=200 * np.finfo(dtype).eps)


@every_shape
def test_gradients(case, trans):
    check_gradients(layer_for(case, trans), x=image(*SHAPES[case][0], dense_vector_sequence))


def algorithm(build, x, *, training):
    with Trial(trainable(build, {}) if training else build, {"x": x}) as trial:
        graph = trial.network.graph()
        optimize_graph(graph, (), trial.executor.options)
    names = {type(node.op).__name__: node.op for node in graph.nodes()}
    if "Conv2d" in names:
        return "Winograd" if names["Conv2d"].use_winograd else "direct"
    return "fused max pool" if "Conv2dMaxPool" in names else "im2col"


@pytest.mark.parametrize(
    ("case", "trans"), [*product(WINOGRAD_SHAPES, [False]), ("even windows in groups", True)]
)
def test_winograds_method(case, trans):
    build, x = layer_for(case, trans), image(*WINOGRAD_SHAPES[case][0], dense_vector_sequence)
    assert {algorithm(build, x, training=training) for training in (False, True)} == {"Winograd"}
    results = (next(values(case, trans, [2], dtype=np.float32, **x)) for x in (FORCED, UNREWRITTEN))
    error, direct_error = (np.linalg.norm(found - expected) for found, expected in results)
    assert error < 3 * direct_error
    check_gradients(build, batches=([2, 0, 3], [0]), x=x)


@pytest.mark.parametrize(
    ("case", "trans"), [*product(WINOGRAD_SHAPES, [False]), ("even windows in groups", True)]
)
def test_blank_windows_give_exact_zeros_by_winograds_method_too(case, trans):
    shape = WINOGRAD_SHAPES[case][0]
    x = np.zeros((2, *shape), np.float32)
    x[0, 0, 5, 6], x[0, -1, 0, 1], x[1, :, 6:9, -2:] = 0.7, -1.3, 0.1
    zeros = []
    for options in (FORCED, UNREWRITTEN):
        with Trial(
            layer_for(case, trans), {"x": image(*shape)}, dtype=np.float32, **options
        ) as trial:
            trial.values["_c.wbias"][:] = 0
            zeros.append(trial.predict([[row.ravel()] for row in x])[0] == 0)
    assert 0.5 < zeros[1].mean() < 1
    np.testing.assert_array_equal(*zeros)


@pytest.mark.parametrize("case", WINOGRAD_SHAPES)
@pytest.mark.parametrize("count", [2, 500])
def test_adam_moves_no_tap_that_sees_only_zeros(case, count):
    """Each channel is blank but for its last pixel, which most taps never reach."""
    shape, moved = WINOGRAD_SHAPES[case][0], []
    x = np.zeros((count, *shape), np.float32)
    x[..., -1, -1] = np.random.default_rng(0).uniform(0.5, 2, x.shape[:2])

    def build(x):
        settings(batch_size=count, learning_rate=0.1, learning_method=AdamOptimizer())
        y = layer_for(case, False)(x)
        return sum_cost(fc_layer(y, 1, act=LinearActivation()))

    for options in (FORCED, UNREWRITTEN):
        with Trial(build, {"x": image(*shape)}, dtype=np.float32, **options) as trial:
            before, learner = trial.values["_c.w0"].copy(), trial.learner()
            learner.start_pass(0)
            learner.train(trial.batches([[row.ravel()] for row in x]))
            moved.append(trial.values["_c.w0"] != before)
    assert not (moved[0] & ~moved[1]).any()
    assert moved[0].sum() > 0.99 * moved[1].sum()


def test_the_algorithm_follows_the_shapes():
    def wide(window, **options):
        return lambda x: img_conv_layer(x, window, 96, padding=window // 2, **options)

    def under_a_pool(window):
        return lambda x: img_pool_layer(wide(window)(x), 2, stride=2)

    large, tiny = image(64, 16, 16), image(64, 2, 2)
    expected = [
        (wide(1), large, "im2col", "im2col"),
        (wide(3), large, "Winograd", "Winograd"),
        (wide(3, stride=2), large, "direct", "direct"),
        (wide(3), image(3, 16, 16), "direct", "direct"),
        (wide(3), tiny, "im2col", "direct"),
        (under_a_pool(3), large, "Winograd", "Winograd"),
        (under_a_pool(5), large, "fused max pool", "Winograd"),
    ]
    for build, x, *algorithms in expected:
        assert [algorithm(build, x, training=training) for training in (True, False)] == algorithms


def pooled(x, filters=19, window=3, pool=2, pool_stride=2, pool_padding=0, **options):
    maps = img_conv_layer(x, window, filters, **options)
    return img_pool_layer(maps, pool, stride=pool_stride, padding=pool_padding)


def read_twice(x):
    maps = img_conv_layer(x, 3, 16, padding=1)
    return [pooled(maps), pooled(maps, padding=1), img_conv_layer(maps, 2, 3)]


def residual(x):
    maps = img_conv_layer(x, 3, 4, padding=1, layer_attr=ExtraAttr(drop_rate=0.3))
    branch = batch_norm_layer(img_conv_layer(maps, 3, 4, padding=1, shared_biases=False))
    return pooled(addto_layer([maps, branch], TanhActivation(), bias_attr=True))


def tied(x):
    code = img_conv_layer(x, 3, 5, stride=2, param_attr=ParamAttr("w"))
    return img_conv_layer(code, 3, 2, stride=2, trans=True, param_attr=ParamAttr("w"))


def own_filters(x, trans=False):
    filters = fc_layer(x, 2 * 3 * 2 * 2)
    term = conv_operator(x, filters, 2, 3, stride=2, padding=1, trans=trans)
    return mixed_layer(input=term, bias_attr=True)


def in_recurrence(x):
    def step(frame):
        state = addto_layer([frame, memory("state", frame.size)])
        state.height = state.width = 4
        maps = img_conv_layer(state, 3, 16, padding=1, act=TanhActivation())
        maps = batch_norm_layer(img_conv_layer(maps, 3, 16, groups=16, padding=1), TanhActivation())
        maps = bilinear_interp_layer(pooled(maps, 2, padding=1, act=TanhActivation()), 4, 4)
        term = conv_operator(
            img_conv_layer(maps, 1, 2, act=TanhActivation()), fc_layer(state, 4), 1, 2
        )
        return mixed_layer(input=term, name="state", act=TanhActivation())

    return recurrent_group(step, x)


THIN, DEEP = image(2, 5, 7, dense_vector_sequence), image(17, 8, 12, dense_vector_sequence)
MODELS = {
    "pooled, thin": (pooled, THIN),
    "pooled": (pooled, DEEP),
    "pooled, padded": (lambda x: pooled(x, window=(3, 2), padding=(2, 1), stride=(2, 1)), DEEP),
    "pooled, overlapping": (lambda x: pooled(x, pool=3, act=TanhActivation(), padding=1), DEEP),
    "pooled, empty windows": (lambda x: pooled(x, pool_stride=5, pool_padding=2), DEEP),
    "pooled, long lines": (lambda x: pooled(x, 5, (9, 2), padding=(1, 0)), DEEP),
    "pooled, no bias": (lambda x: pooled(x, bias_attr=False, act=LinearActivation()), DEEP),
    "pooled, by Winograd": (lambda x: pooled(x, 32, 5, padding=1), image(32, 10, 10)),
    "few pixels": (lambda x: img_conv_layer(x, (3, 2), 70, stride=2, padding=1), image(5, 2, 3)),
    "one by one, nested": (
        lambda x: img_conv_layer(x, 1, 3, stride=2, padding=1),
        image(2, 3, 4, dense_vector_sub_sequence),
    ),
    "wide padding": (lambda x: img_conv_layer(x, 7, 5, stride=(2, 1), padding=3), DEEP),
    "wide padding, transposed": (
        lambda x: img_conv_layer(x, 7, 5, stride=(2, 1), padding=3, trans=True),
        DEEP,
    ),
    "read twice": (read_twice, image(2, 6, 6)),
    "residual": (residual, THIN),
    "tied to its adjoint": (tied, THIN),
    "strided input": (
        lambda x: img_conv_layer(mixed_layer(25, identity_projection(x, 3)), 2, 1, num_channels=1),
        dense_vector(30),
    ),
    "projections": (
        lambda x: mixed_layer(
            input=[conv_projection(x, 3, 4, padding=1), conv_projection(x, 1, 4, groups=2)],
            bias_attr=True,
        ),
        THIN,
    ),
    "operator": (own_filters, THIN),
    "transposed operator": (lambda x: own_filters(x, trans=True), THIN),
    "in a recurrence": (in_recurrence, dense_vector_sequence(32)),
}


@pytest.mark.parametrize("name", MODELS)
def test_gradients_of_models(name):
    build, x = MODELS[name]
    check_gradients(build, x=x)


def test_biases_that_are_not_shared():
    def build(x):
        return img_conv_layer(x, 1, 2, "c", act=LinearActivation(), shared_biases=False)

    values = {"_c.w0": [1, 2], "_c.wbias": np.arange(6)}
    (y,) = predict(build, [[[10, 20, 30]]], values, x=image(1, 1, 3))
    assert y.tolist() == [[10, 21, 32, 23, 44, 65]]


def test_projections_have_a_bias_for_each_filter():
    def build(x):
        terms = [conv_projection(x, 2, filters, stride=2) for filters in (3, 2)]
        stacked = concat_layer(terms, name="both", bias_attr=True)
        assert (stacked.height, stacked.width) == (2, 3)
        return [mixed_layer(input=terms[0], name="one", bias_attr=True), stacked]

    x = np.random.default_rng(0).normal(size=(2, 2, 4, 6)).astype(np.float32)
    with Trial(build, {"x": image(2, 4, 6)}) as trial:
        found = trial.predict([[row.ravel()] for row in x])
        for y, name, weights in zip(found, ("one", "both"), (1, 2), strict=True):
            w = np.concatenate([trial.values[f"_{name}.w{i}"] for i in range(weights)])
            expected = correlate(x, w.reshape(-1, 2, 2, 2), (2, 2), (0, 0), 1)
            expected += trial.values[f"_{name}.wbias"].reshape(-1, 1, 1)
            np.testing.assert_allclose(y, expected.reshape(2, -1))


@pytest.mark.parametrize("trans", [False, True])
def test_operator_gives_each_sample_its_own_filters(trans):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 1, 2, 4, 5)).astype(np.float32)
    w = random.normal(size=(3, *((2, 7) if trans else (7, 2)), 2, 3)).astype(np.float32)
    (y,) = predict(
        lambda x, w: mixed_layer(input=conv_operator(x, w, (3, 2), 7, padding_y=1, trans=trans)),
        [[a.ravel(), b.ravel()] for a, b in zip(x, w, strict=True)],
        x=image(2, 4, 5),
        w=dense_vector(w[0].size),
    )
    for found, a, b in zip(y, x.astype(float), w, strict=True):
        expected = (conv_transpose if trans else correlate)(a, b, (1, 1), (0, 1), 1)
        np.testing.assert_allclose(found, expected.ravel())


def test_layers_that_share_an_attribute_keep_their_own_initial_std():
    def build(x):
        attr = ParamAttr(learning_rate=2)
        maps = img_conv_layer(x, (3, 1), 8, "a", param_attr=attr, bias_attr=attr)
        return img_conv_layer(maps, 2, 4, "b", groups=2, param_attr=attr)

    with Trial(build, {"x": image(2, 5, 5)}) as trial:
        stds = {name: p.spread for name, p in trial.model.parameters.items()}
    expected = {"_a.w0": 1 / 3, "_a.wbias": 8**-0.5, "_b.w0": 1 / 4, "_b.wbias": 0}
    assert stds == pytest.approx(expected)
