"""Layers without parameters and the relatives of fc, against NumPy."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddlish.errors import DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from paddlish.training.predictions import format_predictions
from tests.harness import FORCED, Trial, check_gradients, predict

LINEAR = LinearActivation()
SELECTING = {"x": dense_vector(2), "y": dense_vector(1), "chosen": sparse_binary_vector(5)}
SELECTIONS = [[[1, -2], [3], [4, 0, 2]], [[0.5, 1], [-1], [1, 2, 3]]]


def rows(*widths, count=4):
    """Data is stored as float32, which holds these exactly."""
    random = np.random.default_rng(0)
    return [random.integers(-64, 64, (count, width)) / 32 for width in widths]


def samples(*matrices):
    return [list(sample) for sample in zip(*(x.tolist() for x in matrices), strict=True)]


def written(trial, batch):
    ((_, results),) = trial.tester().predict(trial.batches(batch))
    return format_predictions(results)


@pytest.mark.parametrize("size", [2, 7])
def test_tensor_of_inputs_that_differ_in_size(size):
    a, b = rows(3, 5)
    inputs = {"a": dense_vector(3), "b": dense_vector(5)}
    with Trial(lambda a, b: tensor_layer(a, b, size, name="t"), inputs) as trial:
        w, bias = trial.values["_t.w0"].reshape(size, 3, 5), trial.values["_t.wbias"]
        assert_allclose(trial.predict(samples(a, b))[0], np.einsum("ni,kij,nj->nk", a, w, b) + bias)


def every_column(trial):
    w0, w1, bias = (trial.values[f"_s.{name}"] for name in ("w0", "w1", "wbias"))
    return np.array([w0 @ x + w1 @ y + bias[0] for x, y, _ in SELECTIONS])


def selected_columns(trial):
    return np.take_along_axis(every_column(trial), np.array([s[2] for s in SELECTIONS]), 1)


@pytest.mark.parametrize("mul_ratio", [0.0, 1.0])
def test_selective_fc_sums_all_its_inputs_and_activates_the_selected_alone(mul_ratio):
    def build(x, y, chosen):
        return selective_fc_layer([x, y], 5, chosen, SoftmaxActivation(), "s", mul_ratio=mul_ratio)

    with Trial(build, SELECTING) as trial:
        powers = np.exp(selected_columns(trial))
        assert_allclose(trial.predict(SELECTIONS)[0], powers / powers.sum(1, keepdims=True), 1e-6)
        assert trial.tester().test(trial.batches(SELECTIONS)).cost == pytest.approx(2)


@pytest.mark.parametrize("selects", [False, True])
def test_selective_fc_can_compute_every_column(selects):
    def build(x, y, chosen):
        options = {"select": chosen, "has_selected_colums": False} if selects else {}
        return selective_fc_layer([x, y], 5, act=LINEAR, name="s", **options)

    with Trial(build, SELECTING) as trial:
        assert_allclose(trial.predict(SELECTIONS)[0], every_column(trial))


def test_selective_fc_for_generation_names_its_columns():
    def build(x, y, chosen):
        scores = selective_fc_layer([x, y], 5, chosen, LINEAR, "s", pass_generation=True)
        return [scores, maxid_layer(scores)]

    with Trial(build, SELECTING) as trial:
        expected = [
            " ".join(f"{c}:{row[c]:g}" for c in chosen) + f";{max(chosen, key=row.__getitem__)};"
            for row, (*_, chosen) in zip(every_column(trial), SELECTIONS, strict=True)
        ]
        assert written(trial, SELECTIONS).splitlines() == expected


def test_labels_and_ids_count_within_the_packed_row():
    def build(x, y, chosen, label):
        p = selective_fc_layer([x, y], 5, chosen, SoftmaxActivation(), "s")
        return [classification_cost(p, label), maxid_layer(p)]

    with Trial(build, SELECTING | {"label": integer_value(3)}) as trial:
        z = selected_columns(trial)
        label = [z[0].argmax(), z[1].argmin()]
        batch = [[*sample, int(t)] for sample, t in zip(SELECTIONS, label, strict=True)]
        cost, best = trial.predict(batch)
        assert_allclose(cost[:, 0], np.log(np.exp(z).sum(1)) - z[[0, 1], label], 1e-6)
        assert_array_equal(best[:, 0], z.argmax(1))
        assert trial.evaluations(batch) == "classification_error_evaluator=0.5 "
        with pytest.raises(DataError, match="label to be below the number of selected columns"):
            trial.predict([[*SELECTIONS[0], 3]])


@pytest.mark.parametrize(
    ("second", "message"),
    [([1], "sample 2.*same number of columns"), ([1, 2], "sample 1.*needs 3 selected column")],
)
def test_selections_of_the_wrong_width_are_refused(second, message):
    def build(x, chosen, target):
        return mse_cost(selective_fc_layer(x, 5, chosen), target)

    inputs = {"x": dense_vector(1), "chosen": sparse_binary_vector(5), "target": dense_vector(3)}
    with pytest.raises(DataError, match=message):
        predict(build, [[[1], [0, 4], [0] * 3], [[1], second, [0] * 3]], **inputs)


def test_subtracting_a_number_subtracts_it():
    (x,) = rows(3)
    found = predict(lambda x: [x - 2, 2 - x, np.float32(2) * x], samples(x), x=dense_vector(3))
    assert_allclose(found, [x - 2, 2 - x, 2 * x])


def test_power_follows_pow_at_zero_and_below():
    x, w = np.array([[-2, 0, 3]] * 4, float), np.array([[3], [2], [0], [0.5]])
    (y,) = predict(
        lambda x, w: power_layer(x, w), samples(x, w), x=dense_vector(3), w=dense_vector(1)
    )
    with np.errstate(invalid="ignore"):
        assert_allclose(y, x**w, 1e-6)


@pytest.mark.parametrize(("n", "m"), [(19, 5), (2, 7), (1, 1)])
def test_circular_shift(n, m):
    a, b = rows(n, m)
    (y,) = predict(
        lambda a, b: conv_shift_layer(a, b), samples(a, b), a=dense_vector(n), b=dense_vector(m)
    )
    assert_allclose(y, sum(b[:, [j]] * np.roll(a, m // 2 - j, 1) for j in range(m)))


def test_a_transpose_of_any_shape_can_be_predicted():
    (x,) = rows(3, count=5)
    with Trial(lambda x: [y := trans_layer(x), trans_layer(y)], {"x": dense_vector(3)}) as trial:
        once, twice = trial.predict(samples(x))
        assert_array_equal(once, x.T)
        assert_array_equal(twice, x)
        assert trial.tester().test(trial.batches(samples(x))).cost == pytest.approx(2 * x.sum())


def test_later_layers_read_only_a_square_transpose():
    with pytest.raises(DataError, match=r"trans_layer.*batch of exactly 3 rows"):
        predict(lambda x: fc_layer(trans_layer(x), 2), samples(*rows(3)), x=dense_vector(3))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda x: cos_sim(x + 1, x, name="bad"), "cos_sim 'bad' got a vector of zeros"),
        (lambda x: sum_to_one_norm_layer(x, "bad"), "'bad' got a row whose sum is not positive"),
        (lambda x: recurrent_group(lambda t: cos_sim(t, t), x), "got a vector of zeros"),
    ],
)
def test_a_row_without_a_result_names_its_layer_and_sample(layer, message):
    batch = [[[[1, 2], [3, 4]]], [[]], [[[1, 1], [0, 0]]], [[[2, 1]]]]
    with pytest.raises(DataError, match=f"sample 3.*{message}"):
        predict(layer, batch, x=dense_vector_sequence(2))


def test_sampling_follows_the_probabilities_whatever_the_threads():
    batch = [[[0.2, 0, 0.5, 0.1]]] * 8000
    draws = []
    for options in ({}, FORCED):
        with Trial(lambda x: sampling_id_layer(x), {"x": dense_vector(4)}, **options) as trial:
            draws += trial.predict(batch)
    assert_array_equal(*draws)
    assert_allclose(np.bincount(draws[0][:, 0]) / 8000, [0.2, 0, 0.5, 0.3], rtol=0.06)


def test_print_layer_logs_rows_of_every_input_type(caplog):
    def build(x, word, bag):
        assert print_layer([x, word, bag]) is None
        return x

    inputs = {"x": dense_vector(2), "word": integer_value(9), "bag": sparse_vector(9)}
    with caplog.at_level(logging.INFO, "paddlish"):
        predict(build, [[[1, 0.5], 7, [(3, 2.5), (4, 1)]], [[2, 3], 8, []]], **inputs)
    assert caplog.messages[-3:] == [
        "layer=x value:\n1 0.5\n2 3",
        "layer=word value:\n7\n8",
        "layer=bag value:\n3:2.5 4:1\n",
    ]


def test_packed_rows_stay_packed_when_they_leave_a_group():
    def build(x, chosen):
        def step(x, chosen):
            return selective_fc_layer(
                x, 5, chosen, LINEAR, param_attr=ParamAttr("w"), bias_attr=False
            )

        return recurrent_group(step, [x, chosen])

    (y,) = predict(
        build,
        [[[[1], [2]], [[4, 0], [1, 2]]], [[[3]], [[3, 1]]]],
        {"w": [1, 2, 3, 4, 5]},
        x=dense_vector_sequence(1),
        chosen=sparse_binary_vector_sequence(5),
    )
    assert_array_equal(y, [[5, 1], [4, 6], [12, 6]])


@pytest.mark.parametrize("width", [1, 5, 8, 41, 200, 1003])
def test_softmax_and_the_largest_id_at_any_width(width):
    x = np.random.default_rng(width).normal(size=(9, width)).round(1).astype(np.float32)
    x[0], x[1, -1], x[2] = -3, 9, -abs(x[2]) - 1
    found, ids = predict(
        lambda x: [addto_layer(x, SoftmaxActivation()), maxid_layer(x)],
        [[row] for row in x],
        x=dense_vector(width),
    )
    powers = np.exp(x.astype(float))
    np.testing.assert_allclose(found, powers / powers.sum(1, keepdims=True), rtol=1e-6)
    assert ids[:, 0].tolist() == x.argmax(1).tolist()


def test_the_gradient_of_a_long_softmax():
    check_gradients(lambda x: fc_layer(x, 203, SoftmaxActivation()), x=dense_vector(3))
