"""CTC against a sum over every alignment, and against a float64 recursion where those are many."""

import itertools

import numpy as np
import pytest

from paddlish.errors import ConfigError, DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Input, Trial, check_gradients, predict


def types(classes):
    text = Input(integer_value_sequence(classes - 1), own_lengths=True)
    return {"x": dense_vector_sequence(classes), "text": text}


def of_softmax(x, text, **options):
    return ctc_layer(addto_layer(x, SoftmaxActivation()), text, **options)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=1, keepdims=True)


def by_all_paths(p, label, blank):
    total = sum(
        p[range(len(p)), path].prod()
        for path in itertools.product(range(p.shape[1]), repeat=len(p))
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == label
    )
    return -np.log(total) if total else 0


def forward_backward(x, label, blank):
    """The cost of softmax(x), and its gradient by x."""
    states = np.full(2 * len(label) + 1, blank)
    states[1::2] = label

    def sweep(states, emitted):
        may_skip = np.append([False, False], states[2:] != states[:-2])[: len(states)]
        rows, row = [], np.where(np.arange(len(states)) < 2, 0, -np.inf)
        for scores in emitted:
            rows.append(row)
            after = np.append([-np.inf, -np.inf], row + scores)
            skipping = np.where(may_skip, after[:-2], -np.inf)
            row = np.logaddexp(np.logaddexp(after[2:], after[1:-1]), skipping)
        return np.array(rows)

    emitted = log_softmax(x)[:, states]
    beta = sweep(states[::-1], emitted[::-1, ::-1])[::-1, ::-1]
    log_alpha_beta = sweep(states, emitted) + emitted + beta
    log_z = np.logaddexp.reduce(log_alpha_beta[0])
    occupancy = np.exp(log_alpha_beta - log_z) @ np.eye(x.shape[1])[states]
    return -log_z, np.exp(log_softmax(x)) - occupancy


def cost_and_gradient(layer, x, label, dtype=np.float32):
    def build(rows, text):
        return layer(embedding_layer(rows, x.shape[1], param_attr=ParamAttr(name="x")), text)

    inputs = {"rows": integer_value_sequence(len(x)), "text": types(x.shape[1])["text"]}
    with Trial(build, inputs, dtype=dtype, **FORCED) as trial:
        trial.values["x"][...] = x
        batch, differentiator = trial.batches([[range(len(x)), label]]), trial.differentiator()
        return differentiator.cost(batch), differentiator.gradients(batch)["x"]


SHAPES = [
    (0, []),
    (0, [1]),
    (3, []),
    (1, [0]),
    (2, [1, 1]),
    (3, [1, 1]),
    (6, [0, 1, 1, 0]),
    (2, [0, 1, 0]),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cost_matches_all_alignments(dtype):
    random = np.random.default_rng(0)
    samples = [[random.random((n, 3), np.float32), label] for n, label in SHAPES]
    with Trial(lambda x, text: ctc_layer(x, text), types(3), dtype=dtype) as trial:
        (costs,) = trial.predict(samples)
    expected = [by_all_paths(p, label, 2) for p, label in samples]
    np.testing.assert_allclose(costs[:, 0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("blank", [0, 1, 2])
def test_warp_ctc_takes_any_blank(blank):
    random, others = np.random.default_rng(1), [c for c in range(3) if c != blank]
    samples = [[random.normal(size=(n, 3)), [others[k] for k in label]] for n, label in SHAPES]
    (costs,) = predict(
        lambda x, text: warp_ctc_layer(x, text, 3.0, blank=blank), samples, **types(3)
    )
    expected = [by_all_paths(np.exp(log_softmax(x)), label, blank) for x, label in samples]
    np.testing.assert_allclose(costs[:, 0], expected, rtol=1e-5)


def test_long_input_has_no_floor():
    (cost,) = predict(lambda x, text: ctc_layer(x, text), [[[[0.25] * 4] * 100, [1]]], **types(4))
    assert cost[0, 0] == pytest.approx(100 * np.log(4) - np.log(100 * 101 / 2))


@pytest.mark.parametrize(
    ("frames", "symbols", "classes", "scale"),
    [(5000, 300, 6, 2), (5000, 3, 4, 5), (60, 15, 30, 1), (60, 16, 30, 1), (200, 40, 5, 300)],
)
def test_float32_stays_exact_on_long_inputs_with_large_scores(frames, symbols, classes, scale):
    random = np.random.default_rng(2)
    x = random.normal(0, scale, (frames, classes)).astype(np.float32).astype(np.float64)
    label = random.integers(classes - 1, size=symbols)
    cost, gradient = cost_and_gradient(of_softmax, x, label)
    expected_cost, expected_gradient = forward_backward(x, label, classes - 1)
    assert cost == pytest.approx(expected_cost, rel=1e-6)
    np.testing.assert_allclose(gradient, expected_gradient, atol=5e-5)


def test_probability_of_zero_rules_out_only_its_alignments():
    p = np.array([[0.5, 0, 0.5], [0, 1, 0], [0, 0.25, 0.75]])
    cost, gradient = cost_and_gradient(ctc_layer, p, [0, 1])
    assert cost == pytest.approx(by_all_paths(p, [0, 1], 2))
    assert np.isfinite(gradient).all()


def test_label_too_long_for_its_frames_has_no_cost_or_gradient():
    cost, gradient = cost_and_gradient(of_softmax, np.ones((2, 3)), [1, 1])
    assert cost == 0
    assert not gradient.any()


def test_norm_by_times_divides_the_gradient_alone():
    x = np.random.default_rng(3).normal(size=(7, 3))
    cost, gradient = cost_and_gradient(
        lambda x, text: warp_ctc_layer(x, text, norm_by_times=True), x, [1, 2], np.float64
    )
    expected_cost, expected_gradient = forward_backward(x, [1, 2], 0)
    assert cost == pytest.approx(expected_cost)
    np.testing.assert_allclose(gradient, expected_gradient / 7, atol=1e-8)


def in_a_step(x, text):
    """The cost feeds a memory, so it runs once for each step. No gradient comes through a cost."""

    def step(x, text):
        before = expand_layer(memory("nothing", 1), x)
        cost = ctc_layer(fc_layer([x, before], 4, SoftmaxActivation()), text)
        return expand_layer(slope_intercept_layer(cost, "nothing", slope=0), x)

    return recurrent_group(step, [SubsequenceInput(x), StaticInput(text, is_seq=True)])


GRADIENTS = {
    "softmax": (of_softmax, types(4)),
    "sigmoid": (lambda x, text: ctc_layer(addto_layer(x, SigmoidActivation()), text), types(4)),
    "warp, beside another reader": (
        lambda x, text: [warp_ctc_layer(x, text, blank=3), x],
        types(4),
    ),
    "twice": (
        lambda x, text: [ctc_layer(p, text) for p in [addto_layer(x, SoftmaxActivation())] * 2],
        types(4),
    ),
    "in a step": (in_a_step, types(4) | {"x": dense_vector_sub_sequence(4)}),
}


@pytest.mark.parametrize("case", GRADIENTS)
def test_gradient(case):
    build, inputs = GRADIENTS[case]
    check_gradients(build, batches=([3, 0, 9, 1, 0, 7, 2], [8], [0, 0]), **inputs)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, text: ctc_layer(fc_layer(x, 2), text), "an input of size 3, .* got 2"),
        (lambda x, text: ctc_layer(x, text, 4), "needs size 3, .* got 4"),
        (lambda x, text: ctc_layer(x, last_seq(text)), "a sequence as its label"),
        (lambda x, text: warp_ctc_layer(x, text, blank=3), "a blank below its size, 3, got 3"),
        (lambda x, text: warp_ctc_layer(fc_layer(x, 3), text), "needs LinearActivation"),
    ],
)
def test_wrong_config_is_refused(build, message):
    with pytest.raises(ConfigError, match=message):
        Trial(build, types(3))


@pytest.mark.parametrize(("layer", "blank"), [(ctc_layer, 2), (warp_ctc_layer, 0)])
def test_blank_in_a_label_is_refused(layer, blank):
    samples = [[[[0.2, 0.3, 0.5]], [symbol]] for symbol in (1, blank)]
    with pytest.raises(DataError, match=r"sample 2.*other than the blank"):
        predict(lambda x, text: layer(x, text), samples, **types(3))
