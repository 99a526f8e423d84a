"""Sequence layers against NumPy, where Paddle 0.10 gives a wrong result or none."""

import re

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.command import read_parameter
from tests.harness import FORCED, Trial, check_gradients, predict
from tests.scratch_project import Project

TOKENS = dense_vector_sequence(2)
INNER = AggregateLevel.EACH_SEQUENCE
H = 3


def sequences(lengths, width, seed=0):
    random = np.random.default_rng(seed)
    return [random.normal(size=(n, width)).astype(np.float32).astype(float) for n in lengths]


def as_samples(*slots):
    return list(zip(*slots, strict=True))


def named(name):
    return ParamAttr(name=name)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def input_gradient(layer, x, weights):
    """The gradient, by the tokens of `x`, of the sum of the layer's one column times `weights`."""
    table, rows = np.vstack(x), iter(range(sum(map(len, x))))
    ids = [[next(rows) for _ in sequence] for sequence in x]

    def build(ids, weight):
        y = layer(embedding_layer(ids, table.shape[1], param_attr=named("x")))
        return sum_cost(scaling_layer(y, weight))

    weight_type = dense_vector(1, np.ndim(weights[0]) - 1)
    with Trial(build, {"ids": integer_value_sequence(len(table)), "weight": weight_type}) as trial:
        trial.values["x"][...] = table
        return trial.differentiator().gradients(trial.batches(as_samples(ids, weights)))["x"]


def test_sequence_softmax_has_its_gradient_in_every_sequence():
    x, weights = sequences([3, 0, 4, 2], 1), sequences([3, 0, 4, 2], 1, seed=1)
    probabilities = [np.exp(scores) / np.exp(scores).sum() for scores in x]
    expected = [p * (w - (p * w).sum()) for p, w in zip(probabilities, weights, strict=True)]
    found = input_gradient(lambda x: addto_layer(x, SequenceSoftmaxActivation()), x, weights)
    assert_close(found, np.vstack(expected))


# Recurrent layers. Each step takes a token, the output and cell before it, the weight and the bias.


def plain_step(x, h, c, w, b):
    return np.tanh(x + b + h @ w), c


def gru_step(x, h, c, w, b):
    gates, candidate = np.split(w.ravel(), [2 * H * H])
    x = x + b
    update, reset = np.split(sigmoid(x[: 2 * H] + h @ gates.reshape(H, 2 * H)), 2)
    new = np.tanh(x[2 * H :] + (reset * h) @ candidate.reshape(H, H))
    return (1 - update) * h + update * new, c


def lstm_step(x, h, c, w, b):
    candidate, input_gate, forget_gate, output_gate = np.split(x + h @ w + b[: 4 * H], 4)
    peepholes = b[4 * H :].reshape(3, H)
    i, f = sigmoid(input_gate + c * peepholes[0]), sigmoid(forget_gate + c * peepholes[1])
    c = np.tanh(candidate) * i + c * f
    return sigmoid(output_gate + c * peepholes[2]) * np.tanh(c), c


RNNS = {
    recurrent_layer: (plain_step, H, H),
    grumemory: (gru_step, 3 * H, 3 * H),
    lstmemory: (lstm_step, 4 * H, 7 * H),
}
"""The step, the width of the input and that of the bias."""
each_rnn = pytest.mark.parametrize("rnn", RNNS)


def unroll(rnn, batch, values, states=None):
    """The outputs of a batch. `states` holds each position's output and cell, updated."""
    step, width, bias_width = RNNS[rnn]
    w, b = np.reshape(values["w"], (H, width)), np.ravel(values.get("b", np.zeros(bias_width)))
    states, outputs = {} if states is None else states, []
    for position, sequence in enumerate(batch):
        for x in sequence:
            states[position] = step(x, *states.get(position, np.zeros((2, H))), w, b)
            outputs.append(states[position][0])
    return np.reshape(outputs, (-1, H))


def rnn_trial(rnn, options=None, **arguments):
    arguments = {"param_attr": named("w"), "bias_attr": named("b")} | arguments
    inputs = {"x": dense_vector_sequence(RNNS[rnn][1])}
    return Trial(lambda x: rnn(x, **arguments), inputs, **options or {})


@each_rnn
@pytest.mark.parametrize("lengths", [[3, 0, 1, 0, 4], [0, 0]])
def test_empty_sequences_leave_their_neighbours_alone(rnn, lengths):
    x = sequences(lengths, RNNS[rnn][1])
    with rnn_trial(rnn) as trial:
        assert_close(trial.predict(as_samples(x))[0], unroll(rnn, x, trial.values))


@each_rnn
def test_missing_bias_is_zero(rnn):
    x = sequences([3, 2], RNNS[rnn][1])
    with rnn_trial(rnn, bias_attr=False) as trial:
        assert list(trial.values) == ["w"]
        assert_close(trial.predict(as_samples(x))[0], unroll(rnn, x, trial.values))
    check_gradients(lambda x: rnn(x, bias_attr=False), x=dense_vector_sequence(RNNS[rnn][1]))


def test_missing_peepholes_of_a_step_are_zero():
    def build(z, c):
        return lstm_step_layer(z, c, H, state_act=TanhActivation(), bias_attr=False)

    (z,), (c,) = sequences([1], 4 * H), sequences([1], H, seed=1)
    (h,) = predict(build, as_samples(z, c), z=dense_vector(4 * H), c=dense_vector(H))
    assert_close(h[0], lstm_step(z[0], np.zeros(H), c[0], np.zeros((H, 4 * H)), np.zeros(7 * H))[0])


# Arguments that Paddle ignores


def test_gru_drops_its_output_but_not_its_state():
    def build(x):
        dropped = ExtraAttr(drop_rate=0.25)
        h = grumemory(x, param_attr=named("w"), bias_attr=named("b"), layer_attr=dropped)
        return sum_cost(mixed_layer(input=dotmul_projection(h, named("probe"))))

    with Trial(build, {"x": dense_vector_sequence(3 * H)}) as trial:
        trial.values["probe"][...] = 1
        x = sequences([4], 3 * H)
        h = unroll(grumemory, x, trial.values)
        assert_close(trial.predict(as_samples(x))[0][:, 0], 0.75 * h.sum(axis=1))
        # In training, the probe's gradient is the sum of the outputs that were kept.
        kept = trial.differentiator().gradients(trial.batches(as_samples(x)))["probe"][0]
    sums = np.array(list(np.ndindex(2, 2, 2, 2))) @ h
    assert np.isclose(sums, kept).any(axis=0).all()
    assert not np.allclose(kept, h.sum(axis=0))


def test_reshape_applies_its_activation():
    x = sequences([2, 0, 4], 2)
    (y,) = predict(lambda x: seq_reshape_layer(x, 4, TanhActivation()), as_samples(x), x=TOKENS)
    assert_close(y, np.tanh(np.vstack(x)).reshape(-1, 4))


def test_expand_has_a_bias_when_asked():
    def build(row, x):
        return expand_layer(row, x, "wide", bias_attr=True)

    samples = as_samples([[1, 2], [3, 4], [5, 6]], sequences([2, 0, 1], 2))
    (y,) = predict(build, samples, {"_wide.wbias": [10, 20]}, row=dense_vector(2), x=TOKENS)
    assert y.tolist() == [[11, 22], [11, 22], [15, 26]]


# Empty sequences

REDUCTIONS = {
    "max": (lambda x, **more: pooling_layer(x, **more), lambda x: x.max(axis=0)),
    "average": (lambda x, **more: pooling_layer(x, AvgPooling(), **more), lambda x: x.mean(axis=0)),
    "root": (
        lambda x, **more: pooling_layer(x, SquareRootNPooling(), **more),
        lambda x: x.sum(axis=0) / len(x) ** 0.5,
    ),
    "first": (lambda x, **more: first_seq(x, **more), lambda x: x[0]),
    "last": (lambda x, **more: last_seq(x, **more), lambda x: x[-1]),
}


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("lengths", [[0, 3, 0, 2, 0], [0, 0]])
def test_empty_sequence_reduces_to_zeros(reduction, lengths):
    (layer, reduce), x = REDUCTIONS[reduction], sequences(lengths, 2)
    (y,) = predict(layer, as_samples(x), x=TOKENS)
    assert_close(y, [reduce(rows) if len(rows) else np.zeros(2) for rows in x])


@pytest.mark.parametrize(
    ("reduction", "expected"), [("max", [0, 3, 0]), ("first", [3, 0, 0]), ("last", [0, 0, 3])]
)
def test_empty_sequence_sends_its_neighbours_no_gradient(reduction, expected):
    x = [np.zeros((0, 1)), np.array([[1.0], [5], [2]]), np.zeros((0, 1))]
    assert input_gradient(REDUCTIONS[reduction][0], x, [[7], [3], [9]])[:, 0].tolist() == expected


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_empty_inner_sequence_stays_in_its_sample(reduction):
    layer, reduce = REDUCTIONS[reduction]
    nested = [sequences([2, 0], 2), [], sequences([0, 3, 1], 2, seed=1)]

    def build(x):
        return pooling_layer(layer(x, agg_level=INNER), AvgPooling())

    (y,) = predict(build, as_samples(nested), x=dense_vector_sub_sequence(2))
    sums = [sum((reduce(rows) for rows in sample if len(rows)), np.zeros(2)) for sample in nested]
    assert_close(y, np.divide(sums, [[2], [1], [3]]))


def test_stride_gives_an_empty_sequence_no_rows():
    x = sequences([0, 5, 0, 2], 2)
    last, first = predict(
        lambda x: [last_seq(x, stride=2), first_seq(x, stride=2)], as_samples(x), x=TOKENS
    )
    assert_close(last, np.vstack([x[1][[1, 3, 4]], x[3][[1]]]))
    assert_close(first, np.vstack([x[1][[0, 1, 3]], x[3][[0]]]))


@pytest.mark.parametrize("lengths", [[0, 2, 0, 1], [0, 0]])
def test_context_and_concat_skip_empty_sequences(lengths):
    def build(x, other):
        context = mixed_layer(input=context_projection(x, 3, padding_attr=False))
        return [context, seq_concat_layer(x, other)]

    x, other = sequences(lengths, 2), sequences(lengths[::-1], 2, seed=1)
    context, joined = predict(build, as_samples(x, other), x=TOKENS, other=TOKENS)
    padded = [np.pad(rows, ((1, 1), (0, 0))) for rows in x]
    assert_close(context, np.vstack([np.hstack([p[:-2], p[1:-1], p[2:]]) for p in padded]))
    assert_close(joined, np.vstack([np.vstack(pair) for pair in zip(x, other, strict=True)]))


# Positions, ids and sparse rows


def max_index(x):
    return pooling_layer(x, MaxPooling(output_max_index=True))


def test_max_index_counts_from_the_start_of_its_sequence():
    x = [*sequences([4, 3, 6], 2), np.ones((3, 2))]
    (y,) = predict(max_index, as_samples(x), x=TOKENS)
    assert y.tolist() == [rows.argmax(axis=0).tolist() for rows in x]


def test_max_index_sends_back_no_gradient():
    assert not input_gradient(max_index, sequences([4, 3], 1), [[1], [1]]).any()


def test_ends_of_ids_are_ids_and_an_empty_one_looks_up_nothing():
    def build(x):
        return [first_seq(x), embedding_layer(last_seq(x), 1, param_attr=named("table"))]

    samples, table = [[[2, 0, 1]], [[]], [[2]]], {"table": [10, 11, 12]}
    first, last = predict(build, samples, table, x=integer_value_sequence(3))
    assert (first[:, 0].tolist(), last[:, 0].tolist()) == ([2, -1, 2], [11, 0, 12])


def test_end_of_sparse_rows_is_a_sparse_row():
    def build(x):
        return mixed_layer(1, full_matrix_projection(last_seq(x), param_attr=named("w")))

    samples = [[[[0], [1, 2]]], [[]], [[[2], [0]]]]
    (y,) = predict(build, samples, {"w": [1, 10, 100]}, x=sparse_binary_vector_sequence(3))
    assert y[:, 0].tolist() == [110, 0, 1]


@pytest.mark.parametrize("input_type", [sparse_binary_vector_sequence, integer_value_sequence])
@pytest.mark.parametrize(
    ("build", "layer"),
    [
        (lambda x: pooling_layer(x), "pooling_layer"),
        (lambda x: mixed_layer(input=context_projection(x, 3)), "mixed_layer"),
    ],
)
def test_pooling_and_context_refuse_sparse_rows_and_ids_by_name(input_type, build, layer):
    with pytest.raises(ConfigError, match=rf"\.py:\d+: {layer} .* needs dense rows .* first"):
        Trial(build, {"x": input_type(3)})


# --prev_batch_state

STATEFUL = {"carry_state": True}
BATCH_LENGTHS = ([2, 4, 1], [3, 0, 2], [1, 2], [2, 1, 3])
"""The lengths in each batch: one has an empty sequence, and one is short."""


def consecutive_batches(rnn):
    return [sequences(lengths, RNNS[rnn][1], seed) for seed, lengths in enumerate(BATCH_LENGTHS)]


@each_rnn
@pytest.mark.parametrize("options", [{}, {"threads": 2}, FORCED], ids=["one", "two", "forced"])
def test_rnn_state_is_kept_by_batch_position(rnn, options):
    batches = consecutive_batches(rnn)
    with rnn_trial(rnn, STATEFUL | options) as trial:
        tester, packed = trial.tester(), trial.batches(*map(as_samples, batches))
        for _ in range(2):  # Each pass over the data starts from zeros.
            tester.start()
            states = {}
            for batch, (_, (y,)) in zip(batches, tester.predict(packed), strict=True):
                assert_close(y.values, unroll(rnn, batch, trial.values, states))


@each_rnn
def test_bptt_is_truncated_at_the_batch_boundary(rnn):
    def build(x):
        settings(batch_size=3, learning_rate=0.1, learning_method=MomentumOptimizer())
        return sum_cost(rnn(x, param_attr=named("w"), bias_attr=named("b")))

    def numeric_gradient(batch, values, states, name):
        def cost(shift):
            return unroll(rnn, batch, values | {name: values[name] + shift}, dict(states)).sum()

        shifts = 1e-6 * np.eye(values[name].size).reshape(-1, *values[name].shape)
        return np.reshape([cost(s) - cost(-s) for s in shifts], values[name].shape) / 2e-6

    with Trial(build, {"x": dense_vector_sequence(RNNS[rnn][1])}, **STATEFUL) as trial:
        values, states = {name: array.copy() for name, array in trial.values.items()}, {}
        for batch in consecutive_batches(rnn):
            stepped = {
                k: v - 0.1 * numeric_gradient(batch, values, states, k) for k, v in values.items()
            }
            unroll(rnn, batch, values, states)
            values = stepped
        learner = trial.learner()
        learner.train(trial.batches(*map(as_samples, consecutive_batches(rnn))))
        for name, expected in values.items():
            assert_close(np.vstack(list(learner.saved_values(name))), expected)


@each_rnn
def test_reversed_layer_cannot_keep_rnn_state(rnn):
    refusal = pytest.raises(ConfigError, match="is reversed, so --prev_batch_state")
    with rnn_trial(rnn, STATEFUL, reverse=True) as trial, refusal:
        trial.predict([[[]]])


CONFIG = """\
from paddle.trainer_config_helpers import *
define_py_data_sources2(["11"], ["5"], "reader", "process")
settings(batch_size=3, learning_rate=0)
x, w, b = data_layer("x", {width}), ParamAttr(name="w"), ParamAttr(name="b")
outputs(sum_cost({cell}(x, param_attr=w, bias_attr=b)))
"""
PROVIDER = """\
import numpy as np
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector_sequence({width})], should_shuffle=False)
def process(settings, count):
    for i in range(int(count)):
        yield np.load("text.npy")[i, : 1 + i % 4]
"""


@each_rnn
@pytest.mark.parametrize("threads", [1, 3])
def test_passes_and_tests_in_between_keep_their_own_state(tmp_path, rnn, threads):
    project, text = Project(tmp_path), sequences([4] * 11, RNNS[rnn][1])
    np.save(tmp_path / "text.npy", text)
    for name, source in (("config.py", CONFIG), ("reader.py", PROVIDER)):
        project.write(name, source.format(width=RNNS[rnn][1], cell=rnn.__name__))
    flags = "--prev_batch_state", "--test_period=2", "--num_passes=2", f"--trainer_count={threads}"
    log = project.run(*flags)
    values = {name: read_parameter(tmp_path / "out" / "pass-00001" / name) for name in "wb"}

    def mean_cost(count):
        samples, states = [rows[: 1 + i % 4] for i, rows in enumerate(text[:count])], {}
        batches = (samples[start : start + 3] for start in range(0, count, 3))
        return sum(unroll(rnn, batch, values, states).sum() for batch in batches) / count

    trained = [float(cost) for cost in re.findall(r"Pass=\d.* AvgCost=(\S+)", log)]
    tested = [float(cost) for cost in re.findall(r"Test samples=5 cost=(\S+)", log)]
    assert trained == pytest.approx([mean_cost(11)] * 2, abs=1e-4)
    assert len(tested) > 2
    assert tested == pytest.approx([mean_cost(5)] * len(tested), abs=1e-4)
