"""Every activation of the vocabulary, and some of a user's, against what its class declares.

A new activation needs no entry here. One in REFERENCES also checks its value against NumPy's.
"""

import math

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.jit.language import where
from paddlish.layers import activations
from paddlish.trainer.PyDataProvider2 import dense_vector, dense_vector_sequence
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported
from tests.gpu.devices import GpuTrial
from tests.harness import Input, Trial, check_gradients, predict, trainable

ROWS = dense_vector_sequence(3)


def tanh_gate(x):
    """(1 + tanh(u)) / 2, in a form that keeps its precision near 0."""
    u = (np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)).clip(-100, 100)
    return np.exp(u) / (2 * np.cosh(u))


REFERENCES = {
    IdentityActivation(): lambda x: x,
    SigmoidActivation(): lambda x: 1 / (1 + np.exp(-x.clip(-40, 13))),
    TanhActivation(): np.tanh,
    STanhActivation(): lambda x: 1.7159 * np.tanh(2 * x / 3),
    ReluActivation(): lambda x: np.maximum(x, 0),
    BReluActivation(): lambda x: x.clip(0, 24),
    SoftReluActivation(): lambda x: np.logaddexp(0, x.clip(-40, 40)),
    GeluActivation(): lambda x: (x > -10) * x * np.vectorize(math.erfc)(-x / np.sqrt(2)) / 2,
    GeluTanhActivation(): lambda x: (x > -10) * x * tanh_gate(x),
    SiluActivation(): lambda x: x / (1 + np.exp(-x)),
    AbsActivation(): np.abs,
    SquareActivation(): np.square,
    ExpActivation(): np.exp,
    LogActivation(): np.log,
    SoftmaxActivation(): lambda x: (y := np.exp((x - x.max()).clip(-64))) / y.sum(),
}


class Leaky(BaseActivation):
    """A user's activation, with an argument."""

    slope: float = 0.25

    def value(self, x):
        return where(x < 0, self.slope * x, x)

    def backward(self, dy, y):
        return where(y < 0, self.slope * dy, dy)

    def onnx(self, g, x):
        return g.LeakyRelu(x, alpha=self.slope)


class Swish(BaseActivation):
    """A user's activation, made of graph functions."""

    def apply(self, x):
        return fn.mul(x, SigmoidActivation().apply(x))


class Relu6(ReluActivation):
    """A user's activation that replaces the formula of one of ours."""

    def value(self, x):
        return where(x < 0, 0.0, where(x > 6, 6.0, x))

    def backward(self, dy, y):
        return where((y > 0) & (y < 6), dy, 0.0)


REFERENCES[Leaky(0.5)] = lambda x: np.maximum(x, 0.5 * x)
REFERENCES[Swish()] = lambda x: x * REFERENCES[SigmoidActivation()](x)

BUILT_IN = dict.fromkeys(getattr(activations, name) for name in activations.__all__)
ALL = [*(cls() for cls in BUILT_IN if cls is not BaseActivation), Leaky(), Swish()]
ELEMENTWISE = [act for act in ALL if act.is_elementwise]
UNBOUNDED_DOMAIN = [act for act in ELEMENTWISE if not act.needs_positive_input_for]


def each(acts):
    return pytest.mark.parametrize("act", acts, ids=repr)


def points(act, limit):
    """Numbers in the domain of `act`. None is an integer, where a derivative is likely to jump."""
    x = np.linspace(-limit, limit, 100) + 1e-3
    return x[x > 0] if act.needs_positive_input_for else x


def value(act, x):
    """The kernel language is also plain Python, so this compiles nothing."""
    return np.reshape([float(act.value(number)) for number in np.ravel(x)], np.shape(x))


def backward(act, dy, x):
    saved = {"x": x, "y": value(act, x), "_": np.full_like(x, np.nan)}[act.saves]
    return np.array([float(act.backward(np.float64(dy), number)) for number in saved])


def activated(act, x):
    """A layer with `act`, of a size and with inputs that suit it."""
    if act.needs_positive_input_for:
        x = addto_layer(x, SigmoidActivation())
    return fc_layer(x, 1, act) if act == SequenceSoftmaxActivation() else addto_layer(x, act)


@each(REFERENCES)
def test_the_value_is_the_references(act):
    x = points(act, 45).astype(np.float32).astype(float)  # As a provider's numbers are stored.
    (y,) = predict(lambda x: addto_layer(x, act), [[x.tolist()]], x=dense_vector(len(x)))
    np.testing.assert_allclose(y[0], REFERENCES[act](x), rtol=4e-7)


@each(ELEMENTWISE)
def test_backward_is_the_derivative(act):
    x, step = points(act, 8), 1e-6
    slopes = (value(act, x + step) - value(act, x - step)) / (2 * step)
    np.testing.assert_allclose(backward(act, 0.5, x), 0.5 * slopes, rtol=1e-5, atol=1e-7)


@each(ELEMENTWISE)
def test_the_declared_properties_hold(act):
    x = points(act, 30)
    y, dx = value(act, x), backward(act, 1.0, x)
    assert np.isfinite([y, dx]).all()
    if act.is_identity:
        assert (y == x).all()
    if act.is_monotonic_through_zero:
        assert value(act, 0.0) == 0
        assert (np.diff(y) >= 0).all()
        assert (dx[1:][np.diff(y) == 0] == 0).all()
    if act.has_linear_backward:
        for dy in (-1024, 0, 1 / 1024):
            np.testing.assert_allclose(backward(act, dy, x), dy * dx, rtol=1e-12)
    if act.needs_positive_input_for:
        with np.errstate(all="ignore"):
            assert np.isnan(value(act, -1.0))


@each(ALL)
def test_gradients_in_a_model(act):
    check_gradients(lambda x: activated(act, x), x=dense_vector_sequence(11))


@each(ALL)
def test_onnxruntime_agrees_or_the_export_refuses(act):
    if act.is_elementwise and act.onnx is None:
        with pytest.raises(ConfigError, match=f"{type(act).__name__} has no ONNX form"):
            Exported(lambda x: activated(act, x), x=ROWS)
    else:
        exported = Exported(lambda x: activated(act, fc_layer(x, 4)), x=ROWS)
        exported.check(exported.trial.samples([3, 0, 5]))


def gradients(trial_class, build):
    with trial_class(trainable(build, {"x": ROWS}), {"x": ROWS}) as trial:
        return trial.differentiator().gradients(trial.batches(trial.samples([2, 0, 1])))


def test_the_gpu_agrees():
    def build(x):
        cell = lstmemory(fc_layer(x, 8), act=Leaky(), state_act=Leaky(0.5))
        return [cell, *(activated(act, x) for act in ALL)]

    on_gpu = gradients(GpuTrial, build)
    for name, expected in gradients(Trial, build).items():
        np.testing.assert_allclose(on_gpu[name], expected, rtol=1e-5, atol=1e-7, err_msg=name)


def groups_of(count):
    """All activations, `count` at a time, as each set compiles its own cell.

    Those that need their input for the backward pass are kept apart, since they are never fused.
    """
    for is_fused in (True, False):
        acts = [act for act in UNBOUNDED_DOMAIN if (act.saves != "x") == is_fused]
        for start in range(0, len(acts), count):
            yield tuple((acts * count)[start : start + count])


def check_recurrent(build, gates, step):
    """`step` maps a row, the states, the weight and the bias to new states, the output first."""
    inputs = {"x": dense_vector_sequence(2 * gates)}
    random = np.random.default_rng(0)
    samples = [[random.normal(0, 0.3, (length, 2 * gates)).tolist()] for length in (2, 0, 1)]
    with Trial(build, inputs) as trial:
        for array in trial.values.values():
            array *= 0.1  # Unbounded gates would overflow.
        w, bias = trial.values["_cell.w0"], trial.values["_cell.wbias"].ravel()
        expected = []
        for (rows,) in samples:
            states = np.zeros(2), np.zeros(2)
            for row in rows:
                states = step(np.array(row), *states, w, bias)
                expected.append(states[0])
        np.testing.assert_allclose(trial.predict(samples)[0], expected, rtol=1e-6)
    # One more sample is shifted up, so that even a cell of ReLUs passes some gradient.
    shifted = [[rows, np.zeros_like(rows).tolist()] for (rows,) in samples]
    shifted.append([[[0] * 2 * gates], [[1] * 2 * gates]])
    check_gradients(
        lambda x, shift: build(addto_layer([x, shift])),
        samples=shifted,
        x=inputs["x"],
        shift=Input(inputs["x"], raw=True),
    )


@pytest.mark.parametrize("acts", list(groups_of(3)), ids=repr)
def test_in_an_lstm(acts):
    gate_act, act, state_act = acts

    def step(x, h, c, w, bias):
        z, peepholes = (x + h @ w + bias[:8]).reshape(4, 2), bias[8:].reshape(3, 2)
        i, f = value(gate_act, z[1:3] + c * peepholes[:2])
        c = value(act, z[0]) * i + c * f
        return value(gate_act, z[3] + c * peepholes[2]) * value(state_act, c), c

    check_recurrent(lambda x: lstmemory(x, "cell", False, act, gate_act, 2, state_act), 4, step)


@pytest.mark.parametrize("acts", list(groups_of(2)), ids=repr)
def test_in_a_gru(acts):
    gate_act, act = acts

    def step(x, h, _, w, bias):
        z, gate_weight, candidate_weight = x + bias, w.ravel()[:8], w.ravel()[8:]
        update, reset = value(gate_act, z[:4] + h @ gate_weight.reshape(2, 4)).reshape(2, 2)
        candidate = value(act, z[4:] + (reset * h) @ candidate_weight.reshape(2, 2))
        return h + update * (candidate - h), None

    check_recurrent(lambda x: grumemory(x, "cell", False, act, gate_act), 3, step)


def test_a_cell_refuses_an_activation_of_entire_rows():
    with pytest.raises(ConfigError, match=r"needs gate_act to be elementwise, got Softmax"):
        Trial(lambda x: grumemory(x, gate_act=SoftmaxActivation()), {"x": ROWS})


def test_a_new_formula_inherits_neither_properties_nor_an_onnx_form():
    assert not Relu6().is_monotonic_through_zero
    assert not Relu6().has_linear_backward
    with pytest.raises(ConfigError, match=r"addto_layer .* ONNX: Relu6 has no ONNX form"):
        Exported(lambda x: addto_layer(x, Relu6()), x=ROWS)


def test_activations_compare_by_class_and_arguments():
    assert Leaky(0.25) == Leaky() != Leaky(0.5)
    assert ReluActivation() == ReluActivation() != Relu6()
    assert (repr(Leaky()), Leaky.name) == ("Leaky(slope=0.25)", "leaky")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"value": lambda self, x: x}, "defines value, so it must define backward"),
        ({"backward": lambda self, dy, out: dy}, r"must take \(self, dy, y\)"),
        ({"__init__": lambda self, slope: None}, "must declare its arguments as fields"),
    ],
)
def test_a_faulty_class_is_refused_where_it_is_declared(members, message):
    with pytest.raises(ConfigError, match=f"Mine.*{message}"):
        type("Mine", (BaseActivation,), members)


def test_an_activation_that_computes_nothing_is_refused():
    with pytest.raises(ConfigError, match="defines neither value and backward, nor apply"):
        Trial(lambda x: addto_layer(x, BaseActivation()), {"x": ROWS})
