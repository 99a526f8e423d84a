"""Users' ops and formulas: where they run, and how their mistakes are reported."""

from dataclasses import dataclass

import numpy as np
import pytest

from paddlish.extend import *
from paddlish.extend.testing import check_gradients
from paddlish.trainer.PyDataProvider2 import dense_vector_sequence
from paddlish.trainer_config_helpers import fc_layer, memory, recurrent_group
from tests.gpu.devices import GpuTrial
from tests.harness import Trial, trainable

INPUTS = {"x": dense_vector_sequence(3)}


@dataclass(frozen=True)
class Scale(Op):
    x = RequiredInput()
    factor: float


class NoBackward(Scale):
    pass


class NoForward(Scale):
    pass


@kernel
def scale(part, y, add, x, factor):
    for i in thread_range(part, len(x)):
        for j in range(x.shape[1]):
            y[i, j] = factor * x[i, j] + (y[i, j] if add else 0)


@forward(Scale, NoBackward)
def scale_forward(emit, node, op):
    emit.call(scale, emit.write(node.outputs[0]), False, emit.read(node[op.x]), op.factor)


@backward(Scale)
def scale_backward(emit, grads, node, op):
    emit.call(scale, *grads.output_buffer(node[op.x]), grads.of(node.outputs[0]), op.factor)


def own(input, op):
    def compute(x):
        return apply(op, [x], x.rows, x.width) if isinstance(op, Op) else fn.unary(op, x)

    return LayerBuilder("own", None, input).finish(input.size, compute)


def test_an_op_with_an_argument_in_a_recurrent_group_and_on_the_gpu():
    def step(token):
        return fc_layer([own(token, Scale(2.0)), own(memory("h", 3), Scale(0.5))], 3, name="h")

    def build(x):
        return recurrent_group(step, x)

    def gradients(trial_class):
        with trial_class(trainable(build, INPUTS), INPUTS) as trial:
            return trial.differentiator().gradients(trial.batches(trial.samples([2, 0, 1])))

    check_gradients(build, **INPUTS)
    on_gpu = gradients(GpuTrial)
    for name, expected in gradients(Trial).items():
        np.testing.assert_allclose(on_gpu[name], expected, rtol=1e-9, err_msg=name)


def test_an_op_whose_arguments_are_not_fields_is_refused():
    with pytest.raises(ConfigError, match="Mine must declare its arguments as the fields"):
        forward(type("Mine", (Op,), {"__init__": lambda self, factor: None}))


def undecorated(x):
    return x


class Branches(UnaryFormula):
    def value(self, x):
        return x if x > 0 else -x

    def backward(self, dy, x):
        return dy


class CallsNumPy(UnaryFormula):
    def value(self, x):
        return x

    def backward(self, dy, x):
        return dy * np.cos(x)


class CallsPython(UnaryFormula):
    def value(self, x):
        return undecorated(x)

    def backward(self, dy, x):
        return dy


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (NoForward(2.0), r"the op NoForward needs a function marked @forward\(NoForward\)"),
        (NoBackward(2.0), r"the op NoBackward needs a function marked @backward\(NoBackward\)"),
        (Branches(), r"own_kernels.py:\d+: Branches.value cannot be compiled: .*\n +return x if"),
        (CallsNumPy(), r"CallsNumPy.backward cannot be compiled: kernels have no cos\("),
        (CallsPython(), r"CallsPython.value cannot be compiled: .*'undecorated'"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_mistake_has_a_short_error(op, message):
    with pytest.raises(ConfigError, match=message) as caught:
        check_gradients(lambda x: own(x, op), **INPUTS)
    assert len(str(caught.value).splitlines()) <= 3


@kernel
def declared_copy(part, y: Out, x: Array) -> None:
    for i in thread_range(part, len(x)):
        for j in range(x.shape[1]):
            y[i, j] = x[i, j]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda emit, x, y: (emit.read(x), emit.write(y)), "never writes its output"),
        (lambda emit, x, y: (emit.read(y), emit.read(x)), "reads its output before `emit.write`"),
    ],
    ids=["swapped", "not made"],
)
def test_a_rule_that_misplaces_its_output_is_refused(arguments, message):
    class Copy(Op):
        x = RequiredInput()

    @forward(Copy)
    def copy_forward(emit, node, op):
        emit.call(declared_copy, *arguments(emit, node[op.x], node.outputs[0]))

    with (
        Trial(lambda x: own(x, Copy()), INPUTS) as trial,
        pytest.raises(ConfigError, match=message),
    ):
        trial.predict(trial.samples([2]))
