"""Rounding to bfloat16, and GEMM with it, both emulated and by the processor's instructions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.jit import language
from paddlish.jit.language import TILE_COLUMNS
from paddlish.kernels.cpu import bfloat16, matmul, matmul_pack
from paddlish.kernels.cpu.matmul import PACKED, PLAIN, TRANSPOSED, GemmSpec
from paddlish.runtime.buffers import View
from tests.kernels.bfloat16 import ROUNDINGS, rounded
from tests.kernels.running import run
from tests.kernels.test_matmul import guarded, sizes

SPECIAL_BITS = {
    0x3F808000: 0x3F80,  # Ties go to the even neighbour.
    0x3F818000: 0x3F82,
    0x3F808001: 0x3F81,
    0x7F7FFFFF: 0x7F80,  # The largest float32 is nearest to infinity.
    0xFF800000: 0xFF80,
    0x7F800001: 0x7FC0,  # A NaN must become neither infinity nor zero.
    0x7FFFFFFF: 0x7FFF,
    0xFFFFFFFF: 0xFFFF,
    0x007FFFFF: 0x0000,  # Denormal numbers keep only their sign.
    0x80400000: 0x8000,
}


@pytest.mark.parametrize("rounding", ROUNDINGS, ids=repr)
def test_rounding_is_to_the_nearest_even_and_keeps_nan(rounding):
    random = np.random.default_rng(0)
    normal = (random.normal(size=991) * 10 ** random.uniform(-30, 30, 991)).astype(np.float32)
    x = np.append(normal.view(np.uint32), np.uint32(list(SPECIAL_BITS))).view(np.float32)
    nearest = rounded(normal).astype(np.float32).view(np.uint32) >> 16
    expected = [*nearest, *SPECIAL_BITS.values(), 0]
    along, down, reference = np.ones((3, 501), np.float32)
    run(bfloat16.pair_neighbours, along, x, rounding, threads=3)
    run(bfloat16.pair_rows, down, x, 1, rounding, threads=3)
    language.round_row(reference, x, rounding)
    for words in (along, down, reference):
        assert words.view(np.uint16).tolist() == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(sizes, sizes | st.just(1101), sizes, *[st.booleans()] * 4)
def test_gemm_adds_rounded_products_with_the_same_bytes_on_any_path(
    m, k, n, a_transposed, b_transposed, packed, has_addend
):
    random = np.random.default_rng(0)
    a, b, addend = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    a[random.random(a.shape) < 0.7] = 0  # In float32, this would choose another kernel.
    a_operand, _ = guarded(a.T if a_transposed else a)
    expected = addend * np.float32(has_addend) + np.float32(0)
    left, right = rounded(a).astype(np.float32), rounded(b).astype(np.float32)
    for term in sorted(range(k), key=lambda term: term ^ 1):
        expected += left[:, term, None] * right[term]

    for rounding in ROUNDINGS:
        b_operand, _ = guarded(b.T if b_transposed else b)
        layout = TRANSPOSED if b_transposed else PLAIN
        if packed:
            height = matmul_pack.packed_rows(k, n, rounding)
            panels = np.full((height, TILE_COLUMNS), np.nan, np.float32)
            run(matmul_pack.pack, panels, b_operand, b_transposed, rounding, threads=2)
            b_operand, layout = View.of(panels), PACKED
        spec = GemmSpec(a_transposed, layout, has_addend, rounding)
        for threads in (1, 4):
            c, padded = guarded(addend)
            run(matmul.gemm, c, c, a_operand, b_operand, spec, threads=threads)
            assert np.isnan(padded).sum() == padded.size - addend.size
            np.testing.assert_array_equal(padded[:, 3 : 3 + n], expected)


@pytest.mark.parametrize("rounding", ROUNDINGS, ids=repr)
def test_denormal_factors_and_sums_are_zero_and_nan_spreads(rounding):
    a = np.float32([[1e-39, 0], [np.nan, 1], [0, 2.0**-100]])
    b, c = np.float32([[1e30, 1], [1, 2.0**-60]]), np.empty((3, 2), np.float32)
    run(matmul.gemm, c, c, a, b, GemmSpec(False, PLAIN, False, rounding))
    np.testing.assert_array_equal(c, [[0, 0], [np.nan, np.nan], [2.0**-100, 0]])
