import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.jit.language import TILE_COLUMNS
from paddlish.kernels.cpu import matmul
from paddlish.kernels.cpu.matmul import PACKED, PLAIN, TRANSPOSED, Product
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Label, Tape
from tests.kernels.running import play, run

sizes = st.one_of(st.integers(0, 40), st.sampled_from([64, 129, 257, 530]))


def guarded(array):
    """A view of `array` whose rows have NaN on both sides, and the padded array."""
    padded = np.pad(array, ((0, 0), (3, 2)), constant_values=np.nan).copy(order="C")
    return View.of(padded).columns(3, array.shape[1]), padded


@settings(max_examples=150, derandomize=True, deadline=None)
@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_every_form_at_any_shape_and_thread_count(
    m, k, n, left_transposed, right_transposed, packed, started
):
    random = np.random.default_rng(0)
    a, b, start = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    left, _ = guarded(a.T if left_transposed else a)
    right, _ = guarded(b.T if right_transposed else b)
    form = TRANSPOSED if right_transposed else PLAIN
    if packed:
        panels = np.full((matmul.packed_rows(k, n), TILE_COLUMNS), np.nan, np.float32)
        run(matmul.pack, panels, right, right_transposed, threads=2)
        right, form = panels, PACKED

    results = []
    for threads in (1, 4):
        c, padded = guarded(start)
        run(
            matmul.multiply,
            c,
            c,
            left,
            right,
            Product(left_transposed, form, started),
            threads=threads,
        )
        assert np.isnan(padded[:, :3]).all()
        assert np.isnan(padded[:, 3 + n :]).all()
        results.append(padded[:, 3 : 3 + n])
    np.testing.assert_allclose(results[0], started * start + a.astype(float) @ b, atol=2e-4)
    np.testing.assert_array_equal(*results)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(sizes, st.sampled_from([0, 100, 256, 531, 1100]), sizes, st.booleans(), st.booleans())
def test_halves_add_up_to_the_product_at_any_thread_count(m, k, n, left_transposed, started):
    random = np.random.default_rng(0)
    a, b, start = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    left, how = a.T.copy() if left_transposed else a, Product(left_transposed, PLAIN, started)
    results = []
    for threads in (1, 2, 3, 5):
        c, rest, tape, done = start.copy(), np.zeros_like(start), Tape(), Label()
        tape.call(matmul.multiply_halves, c, rest, c, left, b, how, rows=View.of(b), jump=done)
        tape.place(done)
        play(tape, threads)
        assert rest.any() == (m * n > 0 and k >= max(2 * m, matmul.SHALLOWEST_HALVED))
        results.append(c + rest)
        np.testing.assert_array_equal(results[0], results[-1])
    np.testing.assert_allclose(results[0], started * start + a.astype(float) @ b, atol=3e-4)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(*[st.sampled_from([101, 128, 300, 531])] * 3, st.booleans(), st.booleans(), st.booleans())
def test_skipping_zeros_gives_the_same_numbers(m, k, n, left_transposed, right_transposed, started):
    random = np.random.default_rng(0)
    a, b, start = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    a[random.random(a.shape) < 0.8] = 0
    a[:, 7] = 0
    panels, tiled = np.empty((matmul.packed_rows(k, n), TILE_COLUMNS), np.float32), start.copy()
    run(matmul.pack, panels, b, False)
    run(matmul.multiply, tiled, tiled, a, panels, Product(False, PACKED, started))

    b[7] = np.nan  # Only a product that skips is spared.
    (left, _), (right, _) = (
        guarded(a.T if left_transposed else a),
        guarded(b.T if right_transposed else b),
    )
    how = Product(left_transposed, TRANSPOSED if right_transposed else PLAIN, started)
    for threads in (1, 3):
        c, padded = guarded(start)
        run(matmul.multiply, c, c, left, right, how, threads=threads)
        assert np.isnan(padded).sum() == padded.size - start.size
        np.testing.assert_array_equal(c.array(), tiled)


@pytest.mark.parametrize("blank", [0, 5, 600])
def test_leading_rows_of_zeros_change_no_sum(blank):
    random = np.random.default_rng(0)
    a, b, start = (random.standard_normal(s, np.float32) for s in ((600, 20), (600, 35), (20, 35)))
    a[:blank] = 0
    c, rest, tape, done = start.copy(), np.zeros_like(start), Tape(), Label()
    how = Product(True, PLAIN, True)
    tape.call(matmul.multiply_halves, c, rest, c, a, b, how, rows=View.of(b), jump=done)
    tape.place(done)
    play(tape, 2)
    np.testing.assert_allclose(c + rest, start + a.T.astype(float) @ b, atol=2e-4)

    panels, y = np.empty((matmul.packed_rows(20, 35), TILE_COLUMNS), np.float32), np.empty_like(b)
    run(matmul.pack, panels, start, False)
    run(matmul.multiply, y, b, a, panels, Product(False, PACKED, True), threads=2)
    np.testing.assert_allclose(y, b + a.astype(float) @ start, atol=2e-4)


@pytest.mark.parametrize("rows", [7, 300])
def test_deep_products_of_whole_numbers_are_exact(rows):
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 10, s).astype(np.float32) for s in ((rows, 2100), (2100, 150)))
    panels = np.empty((matmul.packed_rows(*b.shape), TILE_COLUMNS), np.float32)
    run(matmul.pack, panels, b, False)
    for right, form in ((b, PLAIN), (panels, PACKED)):
        c = np.empty((rows, 150), np.float32)
        run(matmul.multiply, c, c, a, right, Product(False, form, False))
        np.testing.assert_array_equal(c, a @ b)
