"""Read/write-set analysis, and the placement of a kernel that has no override."""

from typing import NamedTuple

import numpy as np
import pytest

from paddlish.jit.cuda.access_analysis import effects_of
from paddlish.jit.language import (
    BlockSize,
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
from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.runtime.buffers import View
from paddlish.runtime.cuda.executor import CudaExecutor
from paddlish.runtime.cuda.placement import accessed, written
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Tape
from tests.gpu.devices import any_driver

FEW = BlockSize(2)


class Pair(NamedTuple):
    first: object
    second: object


@kernel
def centre(part, pair, shape_only):
    y, x = pair
    for i in thread_range(part, len(shape_only)):
        total = 0.0
        for j in lanes(x.shape[1]):
            total += x[i, j]
        mean, row = lane_sum(total) / x.shape[1], as_matrix(y[i], 1, x.shape[1])
        for j in lanes(x.shape[1]):
            store_or_add(row, 0, j, x[i, j] - mean, False)


@kernel
def centre_by_stack(part, pair, shape_only):
    kept = stack_array(pair.second, FEW)
    for i in thread_range(part, len(shape_only)):
        kept[0] = 0
        for j in range(pair.second.shape[1]):
            kept[0] += pair.second[i, j]
        for j in lanes(pair.second.shape[1]):
            pair.first[i, j] = pair.second[i, j] - kept[0] / pair.second.shape[1]


def recorded(kernel, *arguments):
    tape = Tape()
    tape.call(kernel, *arguments)
    return tape.code[0]


@pytest.mark.parametrize(("kernel", "is_portable"), [(centre, True), (centre_by_stack, False)])
def test_a_new_kernel_runs_on_the_gpu_or_else_on_the_host(kernel, is_portable):
    x = np.random.default_rng(0).normal(size=(7, 70))
    y, expected, tape = np.zeros_like(x), x - x.mean(1, keepdims=True), Tape(parameters={"x": x})
    pair = Pair(View.of(y), View.of(x))
    tape.call(kernel, pair, np.zeros(7))
    (call,) = tape.code
    assert (accessed(call), written(call)) == (list(pair), [pair.first])
    assert effects_of(call.signature()).is_portable == is_portable
    with CudaExecutor(EngineOptions(), any_driver()) as executor:
        executor.link(tape).run()
    np.testing.assert_allclose(y, expected)


def test_writes_are_followed_into_the_cpus_own_primitives():
    y, x = (View.of(np.zeros((2, 2))) for _ in range(2))
    call = recorded(gather_scatter.transpose, y, x)
    assert (accessed(call), written(call)) == ([y, x], [y])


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
    assert effects_of(call.signature()).is_portable == (owner is Portable)
    tape.parameters["y"] = y
    with CudaExecutor(EngineOptions(), any_driver()) as executor:
        executor.link(tape).run()
        executor.sync_to_host()
    assert (y == (2 if owner is Portable else 8) + (wrap is without_source)).all()
