import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.jit.language import TILE_COLUMNS
from paddlish.kernels.cpu import matmul, matmul_pack
from paddlish.kernels.cpu.matmul import PACKED, PLAIN, TRANSPOSED, GemmSpec
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Label, Tape
from tests.kernels.running import run, run_tape

sizes = st.one_of(st.integers(0, 40), st.sampled_from([64, 129, 257, 530]))


def guarded(array):
    """A view of `array` whose rows have NaN on both sides, and the padded array."""
    padded = np.pad(array, ((0, 0), (3, 2)), constant_values=np.nan).copy(order="C")
    return View.of(padded).columns(3, array.shape[1]), padded


@settings(max_examples=150, derandomize=True, deadline=None)
@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_every_layout_at_any_shape_and_thread_count(
    m, k, n, a_transposed, b_transposed, packed, has_addend
):
    random = np.random.default_rng(0)
    a, b, addend = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    a_operand, _ = guarded(a.T if a_transposed else a)
    b_operand, _ = guarded(b.T if b_transposed else b)
    layout = TRANSPOSED if b_transposed else PLAIN
    if packed:
        panels = np.full((matmul_pack.packed_rows(k, n, None), TILE_COLUMNS), np.nan, np.float32)
        run(matmul_pack.pack, panels, b_operand, b_transposed, None, threads=2)
        b_operand, layout = panels, PACKED

    results = []
    for threads in (1, 4):
        c, padded = guarded(addend)
        run(
            matmul.gemm,
            c,
            c,
            a_operand,
            b_operand,
            GemmSpec(a_transposed, layout, has_addend),
            threads=threads,
        )
        assert np.isnan(padded[:, :3]).all()
        assert np.isnan(padded[:, 3 + n :]).all()
        results.append(padded[:, 3 : 3 + n])
    np.testing.assert_allclose(results[0], has_addend * addend + a.astype(float) @ b, atol=2e-4)
    np.testing.assert_array_equal(*results)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(sizes, st.sampled_from([0, 100, 256, 531, 1100]), sizes, st.booleans(), st.booleans())
def test_split_k_adds_up_to_the_gemm_at_any_thread_count(m, k, n, a_transposed, has_addend):
    random = np.random.default_rng(0)
    a, b, addend = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    a_operand, spec = a.T.copy() if a_transposed else a, GemmSpec(a_transposed, PLAIN, has_addend)
    results = []
    for threads in (1, 2, 3, 5):
        c, partial, tape, done = addend.copy(), np.zeros_like(addend), Tape(), Label()
        tape.call(
            matmul.gemm_split_k, c, partial, c, a_operand, b, spec, rows=View.of(b), jump=done
        )
        tape.place(done)
        run_tape(tape, threads)
        assert partial.any() == (m * n > 0 and k >= max(2 * m, matmul.MIN_SPLIT_K))
        results.append(c + partial)
        np.testing.assert_array_equal(results[0], results[-1])
    np.testing.assert_allclose(results[0], has_addend * addend + a.astype(float) @ b, atol=3e-4)


@pytest.mark.parametrize(
    ("m", "k", "n", "spare", "splits"),
    [(9, 1100, 40, 15, 4), (9, 9000, 40, 15, 16), (9, 9000, 40, 6, 4), (70, 6200, 70, 15, 4)],
)
def test_a_long_sum_has_more_splits_at_any_thread_count(m, k, n, spare, splits):
    random = np.random.default_rng(0)
    a, b, addend = (random.standard_normal(shape, np.float32) for shape in ((k, m), (k, n), (m, n)))
    results = []
    for threads in (1, 3, 16):
        c, partial, tape = addend.copy(), np.zeros((spare * m, n), np.float32), Tape()
        spec = GemmSpec(True, PLAIN, True)
        tape.call(matmul.gemm_split_k, c, partial, c, a, b, spec, rows=View.of(b))
        tape.call(matmul.add_splits, c, partial, b)
        run_tape(tape, threads)
        assert partial.any(axis=1).sum() == (splits - 1) * m
        results.append(c)
        np.testing.assert_array_equal(results[0], c)
    np.testing.assert_allclose(c, addend + a.T.astype(float) @ b, atol=1e-3)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(*[st.sampled_from([101, 128, 300, 531])] * 3, st.booleans(), st.booleans(), st.booleans())
def test_skipping_zeros_gives_the_same_numbers(m, k, n, a_transposed, b_transposed, has_addend):
    random = np.random.default_rng(0)
    a, b, addend = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    a[random.random(a.shape) < 0.8] = 0
    a[:, 7] = 0
    panels, tiled = (
        np.empty((matmul_pack.packed_rows(k, n, None), TILE_COLUMNS), np.float32),
        addend.copy(),
    )
    run(matmul_pack.pack, panels, b, False, None)
    run(matmul.gemm, tiled, tiled, a, panels, GemmSpec(False, PACKED, has_addend))

    b[7] = np.nan  # Only a GEMM that skips the zeros of a never reads this.
    (a_operand, _), (b_operand, _) = (
        guarded(a.T if a_transposed else a),
        guarded(b.T if b_transposed else b),
    )
    spec = GemmSpec(a_transposed, TRANSPOSED if b_transposed else PLAIN, has_addend)
    for threads in (1, 3):
        c, padded = guarded(addend)
        run(matmul.gemm, c, c, a_operand, b_operand, spec, threads=threads)
        assert np.isnan(padded).sum() == padded.size - addend.size
        np.testing.assert_array_equal(c.array(), tiled)


@pytest.mark.parametrize("zero_rows", [0, 5, 600])
def test_leading_rows_of_zeros_change_no_sum(zero_rows):
    random = np.random.default_rng(0)
    a, b, addend = (random.standard_normal(s, np.float32) for s in ((600, 20), (600, 35), (20, 35)))
    a[:zero_rows] = 0
    c, partial, tape, done = addend.copy(), np.zeros_like(addend), Tape(), Label()
    spec = GemmSpec(True, PLAIN, True)
    tape.call(matmul.gemm_split_k, c, partial, c, a, b, spec, rows=View.of(b), jump=done)
    tape.place(done)
    run_tape(tape, 2)
    np.testing.assert_allclose(c + partial, addend + a.T.astype(float) @ b, atol=2e-4)

    panels, y = (
        np.empty((matmul_pack.packed_rows(20, 35, None), TILE_COLUMNS), np.float32),
        np.empty_like(b),
    )
    run(matmul_pack.pack, panels, addend, False, None)
    run(matmul.gemm, y, b, a, panels, GemmSpec(False, PACKED, True), threads=2)
    np.testing.assert_allclose(y, b + a.astype(float) @ addend, atol=2e-4)


@pytest.mark.parametrize("rows", [7, 300])
def test_gemm_of_integers_with_a_large_k_is_exact(rows):
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 10, s).astype(np.float32) for s in ((rows, 2100), (2100, 150)))
    panels = np.empty((matmul_pack.packed_rows(*b.shape, None), TILE_COLUMNS), np.float32)
    run(matmul_pack.pack, panels, b, False, None)
    for b_operand, layout in ((b, PLAIN), (panels, PACKED)):
        c = np.empty((rows, 150), np.float32)
        run(matmul.gemm, c, c, a, b_operand, GemmSpec(False, layout, False))
        np.testing.assert_array_equal(c, a @ b)
