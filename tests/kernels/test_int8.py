"""The 8-bit GEMM, against NumPy."""

import numpy as np
import pytest

from paddlish.engine.int8 import Int8Matrix
from paddlish.jit.language import Int8
from paddlish.jit.target import HAS_VNNI
from paddlish.kernels.cpu.matmul_int8 import MAX_K, gemm_int8
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions, Tuning
from paddlish.runtime.tape import Tape


def product(a, weights, addend=None):
    """It is the same with and without VNNI, and on any threads."""
    found = []
    for native, threads in ((HAS_VNNI, 1), (False, 3), (HAS_VNNI, 4)):
        c, tape = np.full((len(a), weights.scales.size), np.nan, np.float32), Tape()
        base = np.zeros_like(c) if addend is None else addend
        tape.call(gemm_int8, c, base, a, weights.packed, Int8(native))
        with Executor(EngineOptions(threads, tuning=Tuning(always_split=True))) as executor:
            executor.link(tape).run()
        found.append(c)
        np.testing.assert_array_equal(c, found[0])
    return found[0]


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(
    ("rows", "k", "columns"),
    [(1, 32, 32), (5, 33, 45), (7, 34, 97), (20, 35, 64), (200, 384, 130), (14, 9001, 33)],
)
def test_rows_that_have_256_levels_are_multiplied_exactly(rows, k, columns, by_row):
    random = np.random.default_rng(k)
    levels = random.integers(0, 256, (rows, k))
    levels[:, :2] = 0, 255
    zeros, scales = random.integers(0, 256, (rows, 1)), random.uniform(0.01, 100, (rows, 1))
    a = np.float32((random.permuted(levels, axis=1) - zeros) * scales)
    w = np.float32(random.standard_normal((k, columns)) * random.uniform(0.01, 10, columns))
    weights = Int8Matrix.of(w.T.copy() if by_row else w, by_row=by_row)
    stored = weights.values.T if by_row else weights.values
    assert np.all(abs(stored - w) <= abs(w).max(0) / 253.9)
    addend = random.standard_normal((rows, columns), np.float32)
    expected = np.float64(a) @ stored + addend
    bound = 1e-6 * (abs(a) @ abs(stored) + 1)
    assert np.all(abs(product(a, weights, addend) - expected) <= bound)


def test_other_rows_are_rounded_to_the_nearest_level():
    a = np.random.default_rng(1).standard_normal((50, 40), np.float32)
    a[0], a[1] = abs(a[0]), -abs(a[1])
    step = (np.maximum(a.max(1), 0) - np.minimum(a.min(1), 0))[:, None] / 255
    found = product(a, Int8Matrix.of(np.eye(40, dtype=np.float32), by_row=False))
    assert np.all(abs(found - a) <= 0.501 * step)


def test_the_largest_sums_neither_saturate_nor_overflow():
    a = np.float32([[1], [-1]]).repeat(MAX_K, 1)
    w = np.float32([[1, -1] * 16]).repeat(MAX_K, 0)
    np.testing.assert_allclose(product(a, Int8Matrix.of(w, by_row=False)), a @ w, rtol=1e-6)


def test_extreme_rows_affect_only_themselves():
    a = np.zeros((7, 32), np.float32)
    a[:, 3] = 0, np.nan, np.inf, -np.inf, 1e-38, 3e38, 2
    a[5, 4] = -3e38
    w = np.eye(32, dtype=np.float32)
    w[:, 0] = 0
    found = product(a, Int8Matrix.of(w, by_row=False))
    assert np.isnan(found[1:4]).all()
    np.testing.assert_allclose(found[[0, 4, 5, 6]], a[[0, 4, 5, 6]], rtol=0.005, atol=1e-37)
