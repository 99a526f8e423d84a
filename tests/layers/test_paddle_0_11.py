"""What Paddle 0.11 added, each against its formula and by finite differences."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddlish
from paddlish.errors import ConfigError, DataError
from paddlish.extend.testing import Input, check_gradients
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported
from tests.harness import Trial, predict

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, 3, 4), np.float32).astype(float)
IMAGES = RANDOM.standard_normal((2, 2, 6, 7), np.float32).astype(float)
IMAGE = Input(dense_vector(84), height=6, width=7)
ROW, ROWS, NESTED = dense_vector(4), dense_vector_sequence(1), dense_vector_sub_sequence(1)
W, B = ParamAttr("w"), ParamAttr("b")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def huber(d, delta):
    return np.where(abs(d) <= delta, d * d / 2, delta * (abs(d) - delta / 2)).sum(1)


def pairs(x, v):
    return [np.triu(np.outer(row, row) * (v @ v.T), 1).sum() for row in x]


def activated(act):
    return lambda x, y: addto_layer(x, act=act)


ON_ROWS = {
    "clip": (lambda x, y: clip_layer(x, -0.5, 0.3), lambda p: X.clip(-0.5, 0.3)),
    "dot_prod": (dot_prod_layer, lambda p: (X * Y).sum(1)),
    "l2_distance": (l2_distance_layer, lambda p: np.linalg.norm(X - Y, axis=1)),
    "row_l2_norm": (
        lambda x, y: row_l2_norm_layer(x),
        lambda p: X / np.linalg.norm(X, axis=1, keepdims=True),
    ),
    "scale_shift": (lambda x, y: scale_shift_layer(x, None, W, B), lambda p: p["w"] * X + p["b"]),
    "prelu": (
        lambda x, y: prelu_layer(x, partial_sum=2, param_attr=W),
        lambda p: np.where(X > 0, X, p["w"].repeat(2) * X),
    ),
    "prelu_shared": (
        lambda x, y: prelu_layer(x, channel_shared=True, param_attr=W),
        lambda p: np.where(X > 0, X, p["w"] * X),
    ),
    "factorization": (
        lambda x, y: factorization_machine(x, 3, param_attr=W),
        lambda p: pairs(X, p["w"]),
    ),
    "gated_unit": (
        lambda x, y: gated_unit_layer(x, 2, name="n"),
        lambda p: (
            (X @ p["_n_input_proj.w0"] + p["_n_input_proj.wbias"])
            * sigmoid(X @ p["_n_gate.w0"] + p["_n_gate.wbias"])
        ),
    ),
    "resize": (lambda x, y: resize_layer(x, 2), lambda p: X),
    "repeat": (
        lambda x, y: repeat_layer(x, 3, as_row_vector=False, act=TanhActivation()),
        lambda p: np.tanh(X.repeat(3, 1)),
    ),
    "identity": (
        lambda x, y: mixed_layer(input=identity_projection(x, 1, size=2)),
        lambda p: X[:, 1:3],
    ),
    "softsign": (activated(SoftSignActivation()), lambda p: X / (1 + abs(X))),
    "sqrt": (lambda x, y: layer_math.sqrt(layer_math.exp(x)), lambda p: np.exp(X / 2)),
    "reciprocal": (lambda x, y: layer_math.reciprocal(layer_math.exp(x)), lambda p: np.exp(-X)),
}
COSTS = {
    "smooth_l1": (smooth_l1_cost, huber(X - Y, 1)),
    "huber": (lambda x, y: huber_regression_cost(x, y, delta=0.4), huber(X - Y, 0.4)),
    "square_error": (square_error_cost, ((X - Y) ** 2).sum(1)),
}


def dilated(x, w, dy, dx):
    w, padded = w.reshape(3, 2, 2, 3), np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    height, width = 8 - dy, 9 - 2 * dx
    windows = [
        np.einsum(
            "nchw,fc->nfhw", padded[..., i * dy :, j * dx :][..., :height, :width], w[..., i, j]
        )
        for i in range(2)
        for j in range(3)
    ]
    return sum(windows)


def averages(reduce):
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (1, 2), (1, 2)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    return reduce(windows[:, :, :4, :4], (4, 5))


def pooled(kind, **options):
    return lambda x: img_pool_layer(x, 3, pool_type=kind, stride=2, padding=1, **options)


def normalized(x):
    options = {"epsilon": 0.5, "use_global_stats": False, "bias_attr": False, "param_attr": W}
    return batch_norm_layer(x, LinearActivation(), num_channels=2, **options)


def convolution(x, *sizes, **options):
    return img_conv_layer(
        x, *sizes, act=LinearActivation(), bias_attr=False, param_attr=W, **options
    )


def channel_slices(x):
    return mixed_layer(input=slice_projection(convolution(x, 1, 4), [(0, 1), (2, 4)]))


CENTRED = IMAGES - IMAGES.mean((0, 2, 3), keepdims=True)
ON_IMAGES = {
    "crop": (lambda x: crop_layer(x, [1, 2], shape=[0, 0, 3, 4]), lambda p: IMAGES[..., 1:4, 2:6]),
    "crop_channels": (
        lambda x: crop_layer(x, 1, axis=1, shape=[0, 1, 2, 2]),
        lambda p: IMAGES[:, 1:, 1:3, 1:3],
    ),
    "crop_like": (
        lambda x: crop_layer([x, img_pool_layer(x, 3)], 2),
        lambda p: IMAGES[..., 2:, 2:],
    ),
    "dilation": (
        lambda x: convolution(x, (3, 2), 3, padding=1, dilation=2, dilation_y=3),
        lambda p: dilated(IMAGES, p["w"], 3, 2),
    ),
    "slices": (channel_slices, lambda p: np.einsum("nchw,fc->nfhw", IMAGES, p["w"])[:, [0, 2, 3]]),
    "prelu_channels": (
        lambda x: prelu_layer(x, channel_shared=False, param_attr=W),
        lambda p: np.where(IMAGES > 0, IMAGES, p["w"].reshape(2, 1, 1) * IMAGES),
    ),
    "excluding": (pooled(AvgPooling(), exclude_mode=True), lambda p: averages(np.nanmean)),
    "including": (pooled(AvgPooling(), exclude_mode=False), lambda p: averages(np.nansum) / 9),
    "cudnn_including": (pooled(CudnnAvgInclPadPooling()), lambda p: averages(np.nansum) / 9),
    "with_mask": (pooled(MaxWithMaskPooling()), lambda p: averages(np.nanmax)),
    "epsilon": (
        normalized,
        lambda p: (
            p["w"].reshape(2, 1, 1) * CENTRED / np.sqrt(IMAGES.var((0, 2, 3), keepdims=True) + 0.5)
        ),
    ),
}


def assert_formula(build, formula, samples, **inputs):
    with Trial(build, inputs) as trial:
        assert_allclose(trial.predict(samples)[0].ravel(), np.ravel(formula(trial.values)), 1e-6)


def column(*numbers):
    return [[x] for x in numbers]


@pytest.mark.parametrize("name", ON_ROWS)
def test_a_layer_of_rows(name):
    build, formula = ON_ROWS[name]

    def named(x, y):
        return build(x, y)

    samples = list(zip(X.tolist(), Y.tolist(), strict=True))
    assert_formula(named, formula, samples, x=ROW, y=ROW)
    check_gradients(named, x=ROW, y=ROW)
    check_gradients(named, x=dense_vector_sequence(4), y=dense_vector_sequence(4))
    Exported(named, x=ROW, y=ROW).check(samples)


@pytest.mark.parametrize("name", COSTS)
def test_a_cost(name):
    cost, expected = COSTS[name]
    samples = list(zip(X.tolist(), Y.tolist(), strict=True))
    assert_formula(lambda x, y: cost(x, y), lambda p: expected, samples, x=ROW, y=ROW)
    check_gradients(lambda x, y: cost(x, y), x=ROW, y=Input(ROW, raw=True))


@pytest.mark.parametrize("name", ON_IMAGES)
def test_a_layer_of_images(name):
    build, formula = ON_IMAGES[name]
    assert_formula(build, formula, [[x.ravel().tolist()] for x in IMAGES], x=IMAGE)
    check_gradients(build, x=IMAGE)


def test_a_transposed_convolution_is_dilated_too():
    def build(x):
        output = convolution(x, 2, 1, trans=True, dilation=3)
        assert (output.height, output.width) == (9, 10)
        return output

    check_gradients(build, x=IMAGE)


def test_zero_distances_and_bounds_have_the_right_gradients():
    def build(x):
        same = scale_shift_layer(x, None, W, False)
        parts = [l2_distance_layer(same, same), row_l2_norm_layer(same * 0), clip_layer(same, 1, 2)]
        settings(batch_size=1, learning_rate=1)
        return sum_cost(concat_layer(parts))

    with Trial(build, {"x": dense_vector(3)}) as trial:
        trial.values["w"][...] = 1
        learner = trial.learner()
        learner.start_pass(0)
        learner.train(trial.batches([[[1, 2, 3]]]))
        assert trial.values["w"].item() == 1 - (1 + 2)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_factorization_machine_reads_sparse_rows(is_weighted):
    kind = (sparse_vector if is_weighted else sparse_binary_vector)(4)
    dense = np.where([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], X if is_weighted else 1, 0)
    rows = [[(j, x) if is_weighted else j for j, x in enumerate(row) if x] for row in dense]

    def build(x):
        return factorization_machine(x, 3, param_attr=W)

    assert_formula(build, lambda p: pairs(dense, p["w"]), [[row] for row in rows], x=kind)
    check_gradients(build, x=kind)


def test_multiplex_picks_a_row_by_its_id():
    def build(k, x, y):
        return multiplex_layer([k, x, y])

    samples = list(zip([1, 0, 1], X.tolist(), Y.tolist(), strict=True))
    assert_formula(build, lambda p: [Y[0], X[1], Y[2]], samples, k=integer_value(9), x=ROW, y=ROW)
    check_gradients(build, k=integer_value(2), x=ROW, y=ROW)
    with pytest.raises(DataError):
        predict(build, [[2, [0] * 4, [0] * 4]], k=integer_value(9), x=ROW, y=ROW)


def first_of_each(layer):
    """It shows where each inner sequence starts."""
    return [layer, first_seq(layer, agg_level=AggregateLevel.TO_SEQUENCE)]


FLAT = [column(1, 2, 3, 4, 5), column(6)]
INNER = [[column(1, 2, 3), column(4, 5)], [column(6)]]
ON_SEQUENCES = {
    "stride": (
        lambda x: pooling_layer(x, SumPooling(), stride=2),
        {"x": ROWS},
        [FLAT],
        [[3, 7, 5, 6]],
    ),
    "max_stride": (lambda x: pooling_layer(x, stride=3), {"x": ROWS}, [FLAT], [[3, 5, 6]]),
    "slice": (
        lambda x, a, b: [(y := seq_slice_layer(x, a, b)), last_seq(y)],
        {"x": ROWS, "a": dense_vector(1), "b": dense_vector(1)},
        [FLAT, column(1, 0), column(3, 0)],
        [[2, 3, 4, 6], [4, 6]],
    ),
    "slice_from_start": (
        lambda x, b: seq_slice_layer(x, None, b),
        {"x": ROWS, "b": dense_vector(1)},
        [FLAT, column(1, -1)],
        [[1, 2]],
    ),
    "nested_slices": (
        lambda x, a: first_of_each(seq_slice_layer(x, a, None)),
        {"x": NESTED, "a": dense_vector_sequence(2)},
        [INNER, [[[2, 0], [1, -1]], [[0, -1]]]],
        [[3, 1, 2, 3, 5, 6], [3, 1, 5, 6]],
    ),
    "sub_nested": (
        lambda x, a: first_of_each(sub_nested_seq_layer(x, a)),
        {"x": NESTED, "a": dense_vector(3)},
        [INNER, [[1, 0, 1], [0, -1, 0]]],
        [[4, 5, 1, 2, 3, 4, 5, 6], [4, 1, 4, 6]],
    ),
    "sub_seq": (
        lambda x, a, b: sub_seq_layer(x, a, b),
        {"x": ROWS, "a": integer_value_sequence(9), "b": integer_value_sequence(9)},
        [FLAT, column(2, 0), column(2, 1)],
        [[3, 4, 6]],
    ),
}


@pytest.mark.parametrize("name", ON_SEQUENCES)
def test_a_layer_of_sequences(name):
    build, inputs, columns, expected = ON_SEQUENCES[name]
    samples = list(zip(*columns, strict=True))
    assert [x.ravel().tolist() for x in predict(build, samples, **inputs)] == expected
    fixed = {key: x if key == "x" else Input(x, raw=True) for key, x in inputs.items()}
    check_gradients(build, samples=samples, **fixed)


@pytest.mark.parametrize(("start", "end"), [(0, 5), (4, 1), (0.5, 2), (6, 5)])
def test_a_slice_must_lie_within_its_sequence(start, end):
    build, inputs, *_ = ON_SEQUENCES["slice"]
    with pytest.raises(DataError, match="not a whole number within its sequence"):
        predict(build, [[FLAT[0], [start], [end]]], **inputs)


def test_a_flat_sequence_takes_one_slice():
    with pytest.raises(ConfigError, match="several samples of one"):
        predict(lambda x, a: seq_slice_layer(x, a, None), [], x=ROWS, a=dense_vector(2))


def test_the_best_positions_come_first():
    def build(x):
        return kmax_seq_score_layer(x, beam_size=3)

    (found,) = predict(build, [[column(2, 9, 2, 1, 9)], [column(3, 4)], [[]]], x=ROWS)
    assert found.tolist() == [[1, 4, 0], [1, 0, -1], [-1, -1, -1]]
    assert predict(build, [[INNER[0]]], x=NESTED)[0].tolist() == [[2, 1, 0], [1, 0, -1]]


def test_a_row_convolution_looks_ahead():
    def build(x):
        return row_conv_layer(x, 2, param_attr=W)

    def formula(p):
        return [*(p["w"][0] * X + p["w"][1] * np.vstack([X[1:], [0] * 4])), p["w"][0] * Y[0]]

    assert_formula(build, formula, [[X.tolist()], [Y[:1].tolist()]], x=dense_vector_sequence(4))
    check_gradients(build, x=dense_vector_sequence(4))


def heads(p, is_additive):
    q, k, v = (
        x @ p[f"_n_{role}_proj.w0"] for role, x in [("query", X[0]), ("key", X), ("value", Y)]
    )
    for i in range(2):
        own = slice(3 * i, 3 * i + 3)
        scores = np.tanh(q[own] + k[:, own]) if is_additive else k[:, own] @ q[own, None] / 3**0.5
        yield softmax(scores @ p[f"_n_softmax_{i}.w0"]).T @ v[:, 2 * i : 2 * i + 2]


@pytest.mark.parametrize(
    ("build", "formula"),
    [
        (
            lambda q, k, v: dot_product_attention(k, v, q, W),
            lambda p: softmax(p["w"] * (X @ X[0])) @ Y,
        ),
        (
            lambda q, k, v: multi_head_attention(q, k, v, 3, 2, 2, "additive attention", name="n"),
            lambda p: list(heads(p, True)),
        ),
        (
            lambda q, k, v: multi_head_attention(
                q, k, v, 3, 2, 2, "dot-product attention", None, "n"
            ),
            lambda p: list(heads(p, False)),
        ),
    ],
)
def test_attention(build, formula):
    inputs = {"q": ROW, "k": dense_vector_sequence(4), "v": dense_vector_sequence(4)}
    assert_formula(build, formula, [[X[0].tolist(), X.tolist(), Y.tolist()]], **inputs)
    check_gradients(build, **inputs)


def test_a_group_mixes_nested_flat_and_plain_inputs():
    def build(row, x, flat):
        def step(same, inner, token):
            return addto_layer([same, pooling_layer(inner, SumPooling()), token])

        return recurrent_group(step, [row, x, flat])

    inputs = {"row": dense_vector(1), "x": NESTED, "flat": ROWS}
    samples = [[[100], INNER[0], column(10, 20)], [[200], INNER[1], column(30)]]
    assert predict(build, samples, **inputs)[0].ravel().tolist() == [116, 129, 236]
    check_gradients(build, samples=samples, **inputs)
    with pytest.raises(DataError, match="same length"):
        predict(build, [[[100], INNER[0], column(10)]], **inputs)


def test_a_gru_group_starts_from_its_boot_layer():
    def build(x, boot):
        options = {"gru_param_attr": W, "gru_bias_attr": B}
        step = gru_step_layer(first_seq(x), boot, param_attr=W, bias_attr=B)
        return [first_seq(gru_group(x, memory_boot=boot, **options)), step]

    sample = [X[:, :3].tolist(), [0.7]]
    assert_allclose(*predict(build, [sample], x=dense_vector_sequence(3), boot=dense_vector(1)))


def test_a_printer_fills_its_format(caplog):
    def build(x):
        printer_layer([x, x * 2], "once %s, 100% twice %s")
        return x * 1

    with caplog.at_level(logging.INFO, "paddlish"):
        predict(build, [[[1.5]]], x=dense_vector(1))
    assert "once 1.5, 100% twice 3" in caplog.text


PRUNED = """\
import numpy as np
from paddle.trainer_config_helpers import *
fc_layer(data_layer("x", 1), 1, name="y")
reset_parser()
define_py_data_sources2(None, None, "paddlish", "table",
                        {"slots": {"x": {"type": "number", "column": "*"}, "t": "target"}})
settings(batch_size=3, learning_rate=0.01, learning_method=AdamOptimizer())
w = ParamAttr(initializer=lambda name: [[0.1], [-0.4], [0.3], [len(name) / 100]],
              update_hooks=HookAttr("pruning", 0.5))
b = ParamAttr(initial_std=0, update_hooks=HookAttr("pruning", 0))
y = fc_layer(data_layer("x", 4), 1, LinearActivation(), "y", w, b)
outputs(square_error_cost(y, data_layer("t", 1)))
"""


def test_pruned_weights_stay_zero_and_the_others_learn(tmp_path):
    (tmp_path / "config.py").write_text(PRUNED)
    table = {f"x{j}": X[:, j] for j in range(4)} | {"t": Y[:, 0]}
    result = paddlish.train(
        tmp_path / "config.py", train_data=table, save_dir=tmp_path, num_passes=3
    )
    values = paddlish.load(result.latest).saved.values
    assert values["_y.w0"][[0, 3], 0].tolist() == [0, 0]
    moved = abs(np.append(values["_y.w0"][1:3, 0] - [-0.4, 0.3], values["_y.wbias"]))
    assert_allclose(moved, 0.03, atol=0.002)

    (tmp_path / "config.py").write_text(PRUNED.replace('"pruning", 0.5', '"pruning", 0.75'))
    with pytest.raises(paddlish.PaddlishError, match="sparsity_ratio"):
        paddlish.train(tmp_path / "config.py", train_data=table, save_dir=tmp_path, resume=True)
