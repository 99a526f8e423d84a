"""Compiled kernels, against the same functions run as plain Python."""

import itertools
import math

import numpy as np
import pytest

from paddlish.jit import target
from paddlish.jit.call import BoundKernel
from paddlish.jit.cpu.fma import contract_fma
from paddlish.jit.language import inline, kernel, lanes


@kernel
def list_range(out, start, stop, step):
    numbers = range(start, stop, step)
    out[0], out[1], out[2] = len(numbers), numbers.start, numbers.stop
    at = 3
    for number in numbers:
        out[at] = number
        at += 1


def test_ranges():
    for ends in itertools.product((-3, 0, 4), (-5, 0, 4, 5), (-2, -1, 1, 3)):
        actual, expected = np.zeros((2, 16), np.int64)
        BoundKernel(list_range, actual, *ends)()
        list_range(expected, *ends)
        assert actual.tolist() == expected.tolist()


@kernel
def builtins(out, a, b):
    for i in range(len(a)):
        out[i, 0], out[i, 1] = a[i] // b[i], int(a[i])
        out[i, 2], out[i, 3] = min(a[i], b[i], 2), max(a[i], b[i])


@pytest.mark.parametrize(
    "numbers",
    [np.array([-7, -6, -1, 0, 2, 7], np.int32), np.array([-2.5, -1.0, 0.5, 3.0])],
    ids=["integer", "float"],
)
def test_scalar_builtins(numbers):
    a, b = np.array(list(itertools.product(numbers, numbers))).T.copy()
    actual, expected = np.zeros((2, len(a), 4))
    BoundKernel(builtins, actual, a, b)()
    with np.errstate(divide="ignore"):
        builtins(expected, a, b)
    assert actual.tolist() == expected.tolist()


@kernel
def use_numba_builtins(x):
    x[0] = x[0] ** int(x[1]) + round(x[2], 1) + math.hypot(x[1], 4.0) + sum((1, 2))


def test_what_numba_compiles_on_its_own_is_linked_in():
    x = np.array([2.0, 3.0, 0.52])
    BoundKernel(use_numba_builtins, x)()
    assert x[0] == 16.5


@kernel
def add_first(y, unused, x):
    y[0] += x[0]


@kernel
def add_first_twice(y, x):
    add_first(y, 0, x)
    add_first(y, 1, x)


def test_a_kernel_is_called_by_a_tape_and_by_another_kernel():
    y, x = np.zeros(1), np.ones(1)
    BoundKernel(add_first, y, 0, x)()
    BoundKernel(add_first_twice, y, x)()
    assert y[0] == 3


@inline
def square(x):
    return x * x


@kernel
def subtract_squares(y, x):
    for j in lanes(len(y)):
        y[j] -= square(x[j])


@pytest.mark.skipif(target.IS_X86 and "+fma" not in target.CPU_FEATURES, reason="nothing can fuse")
def test_multiply_add_fuses_in_full_vectors_and_in_the_tail():
    x = np.full(target.LANES + 3, 1 + 2.0**-12, np.float32)
    y = x * x
    BoundKernel(subtract_squares, y, x)()
    assert y.tolist() == [-(2.0**-24)] * len(y)


def test_llvm_is_left_no_choice_of_what_to_fuse():
    text = contract_fma(
        "\ndefine float @f(float %a, float %b) {\n"
        "  %once = fmul contract float %a, 2.0\n"
        "  %twice = fmul contract float %a, %b\n"
        "  %sum = fadd contract float %twice, %once\n"
        "  %rest = fsub contract float %sum, %twice\n"
        "  ret float %rest\n}"
    )
    assert "%sum = call float @llvm.fmuladd.f32(float %a, float 2.0, float %twice)" in text
    assert "%rest = fsub float %sum, %twice" in text
    assert "contract" not in text
