"""What a GPU makes of kernels' declarations, of overrides, and of loops."""

from typing import NamedTuple

import numpy as np
import pytest

from paddlish import extend
from paddlish.errors import ConfigError
from paddlish.extend import LayerBuilder, Op, RequiredInput, forward
from paddlish.jit.call import BoundKernel
from paddlish.jit.language import (
    Array,
    BlockSize,
    Control,
    Mutable,
    Out,
    Shape,
    as_matrix,
    inline,
    kernel,
    lane_sum,
    lanes,
    popcount,
    sqrt,
    stack_array,
    thread_range,
)
from paddlish.kernels.cpu import elementwise, finite_check
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import View, words
from paddlish.runtime.cuda.executor import CudaExecutor
from paddlish.runtime.cuda.overrides.registry import OVERRIDES, launch_as_is, override
from paddlish.runtime.cuda.placement import Placement, accessed, written
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Call, Label, Tape
from paddlish.trainer.PyDataProvider2 import dense_vector_sequence
from paddlish.trainer_config_helpers import fc_layer, lstmemory, sum_cost
from tests.gpu import zoo
from tests.gpu.devices import GpuTrial, any_driver
from tests.harness import Trial

FEW = BlockSize(2)


class Pair(NamedTuple):
    first: Out
    second: Array


@kernel
def centre(part, pair: Mutable[Pair], shape_only: Shape):
    y, x = pair
    for i in thread_range(part, len(shape_only)):
        total = 0.0
        for j in lanes(x.shape[1]):
            total += x[i, j]
        mean, row = lane_sum(total) / x.shape[1], as_matrix(y[i], 1, x.shape[1])
        for j in lanes(x.shape[1]):
            store_or_add(row, 0, j, x[i, j] - mean, False)


@kernel
def centre_by_stack(part, pair: Mutable[Pair], shape_only: Shape):
    kept = stack_array(pair.second, FEW)
    for i in thread_range(part, len(shape_only)):
        kept[0] = 0
        for j in range(pair.second.shape[1]):
            kept[0] += pair.second[i, j]
        for j in lanes(pair.second.shape[1]):
            pair.first[i, j] = pair.second[i, j] - kept[0] / pair.second.shape[1]


def run(tape):
    """Returns the calls that ran on the device."""
    with CudaExecutor(EngineOptions(), any_driver()) as executor:
        executor.link(tape).run()
        executor.sync_to_host()
        return Placement(tape, executor.memory, OVERRIDES).calls


@pytest.mark.parametrize(("kernel", "is_portable"), [(centre, True), (centre_by_stack, False)])
def test_a_new_kernel_runs_on_the_gpu_or_else_on_the_host(kernel, is_portable):
    x = np.random.default_rng(0).normal(size=(7, 70))
    y, expected, tape = np.zeros_like(x), x - x.mean(1, keepdims=True), Tape(parameters={"x": x})
    pair = Pair(View.of(y), View.of(x))
    tape.call(kernel, pair, np.zeros(7))
    (call,) = tape.code
    assert (accessed(call), written(call)) == (list(pair), [pair.first])
    assert (call in run(tape)) == is_portable
    np.testing.assert_allclose(y, expected)


@kernel
def add_first(y, w, constants):
    y[0] = w[0] + constants[0]


def test_an_array_with_no_declaration_is_taken_to_be_written():
    y, w, constants = np.zeros(1), np.ones(1), np.full(1, 2.0)
    constants.flags.writeable = False
    tape = Tape(parameters={"w": w})
    call = tape.call(add_first, y, w, constants)
    assert written(call) == call.arguments
    assert call in run(tape)
    assert (y[0], w[0]) == (3, 1)


def test_a_wrong_declaration_is_refused_even_if_the_kernel_is_cached():
    def declaring(annotation):
        @kernel
        def double(w: annotation) -> None:
            w[0] *= 2

        return double

    tape = Tape(parameters={"w": (w := np.ones(1))})
    BoundKernel(declaring(Out), w)
    tape.call(declaring(Array), w)
    with pytest.raises(ConfigError, match="kernel double writes an array that is not declared"):
        run(tape)


@kernel
def truncate(y: Out, w: Array) -> None:
    y[0] = int(w[0])


@kernel
def set_counter(counter: Control, w: Array) -> None:
    counter[0] = int(w[0])


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("writer", [truncate, set_counter])
def test_only_declared_control_words_keep_a_call_on_the_host(writer, size):
    y, tape = np.zeros(size, np.int64), Tape(parameters={"w": np.full(1, 7.5)})
    call = tape.call(writer, y, tape.parameters["w"])
    assert (call in run(tape)) == (writer is truncate)
    assert y[0] == 7


@kernel
def count(counters: Control) -> None:
    counters[len(counters) - 1] += 1


@pytest.mark.parametrize("size", [1, 100])
def test_control_words_are_rolled_back_to_the_batch_that_failed(size):
    def fail(status):
        raise OverflowError

    w, counters, cursor = np.full((1, 1), 3e307), np.zeros(size, np.int64), words(-1)
    tape, again, done = Tape(parameters={"w": w}), Label(), Label()
    tape.place(again)
    tape.call(control_flow.next_batch, words(0, 0), cursor, words(0), np.arange(9), jump=done)
    tape.call(count, counters)
    tape.call(elementwise.copy, w, w, True)
    tape.call(finite_check.not_finite, w.ravel(), on_stop=fail)
    tape.call(control_flow.always, jump=again)
    tape.place(done)
    with pytest.raises(OverflowError):
        run(tape)
    assert (cursor[0], counters[-1]) == (2, 3)


def test_an_override_that_does_not_fit_its_kernel_is_an_error():
    with pytest.raises(TypeError, match=r"takes \['y', 'x'\], but truncate takes \['y', 'w'\]"):
        override(truncate)(lambda recorder, y, x: None)
    with pytest.raises(TypeError, match=r"truncate takes \['y', 'w'\], and so no 'x'"):
        launch_as_is(truncate, "x")
    assert truncate not in OVERRIDES


def test_a_recurrence_is_fused_whatever_lies_around_it(monkeypatch):
    def link_with_an_idle_call(executor, tape, link=CudaExecutor.link):
        for at, item in reversed(list(enumerate(tape.code))):
            if getattr(item, "kernel", None) is control_flow.start_loop:
                tape.code.insert(at + 1, Call(control_flow.stop_if, [View.of(words(0))], ""))
        linked = link(executor, tape)
        launched.update(call.kernel.__name__ for call in linked._lowered.recorded.launch_configs)
        return linked

    def build(x):
        zoo.small_step_settings()
        return sum_cost(lstmemory(fc_layer(x, 8)))

    launched = set()
    monkeypatch.setattr(CudaExecutor, "link", link_with_an_idle_call)
    monkeypatch.setitem(zoo.MODELS, "lstm", zoo.Model(build, {"x": dense_vector_sequence(1)}))
    zoo.compare("lstm", np.float64)
    assert "run_recurrence" in launched


@kernel
def apply(part, y, formula):
    for i in thread_range(part, len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] = formula(y[i, j])


class HostOnly:
    @staticmethod
    @inline
    def value(x):
        return x * popcount(3)


class Portable:
    @staticmethod
    @inline
    def value(x):
        return sqrt(x)


def without_source(callee):
    return inline(lambda x: callee(x) + 1)


@pytest.mark.parametrize("wrap", [inline, without_source], ids=["method", "no source"])
@pytest.mark.parametrize("owner", [HostOnly, Portable])
def test_a_formula_runs_on_the_gpu_if_it_can_wherever_it_is_defined(owner, wrap):
    y, tape = np.full((2, 3), 4.0), Tape()
    call = tape.call(apply, y, wrap(owner.value))
    tape.parameters["y"] = y
    assert (call in run(tape)) == (owner is Portable)
    assert (y == (2 if owner is Portable else 8) + (wrap is without_source)).all()


class Scale(Op):
    """A user's op, whose rules tell which of them ran."""

    x = RequiredInput()


@kernel
def scale(part, y: Out, x: Array, factor) -> None:
    for i in thread_range(part, len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] = factor * x[i, j]


@forward(Scale)
def scale_forward(emit, node, op):
    emit.call(scale, emit.write(node.outputs[0]), emit.read(node[op.x]), 2.0)


@forward(Scale, cuda=True)
def scale_forward_on_a_gpu(emit, node, op):
    emit.call(scale, emit.write(node.outputs[0]), emit.read(node[op.x]), 6.0)


def test_an_op_may_register_its_own_lowering_for_a_gpu():
    def build(x):
        builder = LayerBuilder("scale_layer", None, fc_layer(x, 2))
        return builder.finish(2, lambda x: extend.apply(Scale(), [x], x.rows, 2))

    inputs, samples = {"x": dense_vector_sequence(1)}, [[[[1.0]]]]
    with Trial(build, inputs) as cpu, GpuTrial(build, inputs) as gpu:
        np.testing.assert_allclose(gpu.predict(samples), 3 * np.array(cpu.predict(samples)))
