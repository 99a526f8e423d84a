"""The attention kernels against plain NumPy, across the edges of their blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from paddlish.jit.language import Bfloat16
from paddlish.jit.target import HAS_BFLOAT16
from paddlish.kernels.cpu.sequence import attention
from paddlish.runtime.buffers import View
from tests.kernels.running import run

LENGTHS = [0, 1, 7, 16, 17, 32, 33, 0, 96, 97, 128, 129, 300]


def spans_of(lengths):
    stops = np.cumsum(lengths)
    return np.stack([stops - lengths, stops], 1).astype(np.int32)


class Problem:
    def __init__(self, queries, keys, heads, size, causal=False, rate=0.0, dtype=np.float64):
        random = np.random.default_rng(0)
        self.q, self.dy = random.normal(size=(2, sum(queries), heads * size)).astype(dtype)
        self.k, self.v = random.normal(size=(2, sum(keys), heads * size)).astype(dtype)
        self.spans = spans_of(queries), spans_of(keys)
        self.spec = attention.AttentionSpec(heads, causal, rate, 5)

    def results(self, threads=1, step=0):
        """y, dq, dk and dv."""
        ids = np.arange(len(self.spans[0]), dtype=np.int32)[:, None]
        arrays = self.q, self.k, self.v, *self.spans, ids, np.array([step])
        inputs = attention.Operands(*map(View.of, arrays)), self.spec
        y, *gradients = (np.full_like(x, np.nan) for x in (self.q, self.q, self.k, self.v))
        log_totals = np.zeros((len(y), self.spec.heads), y.dtype)
        run(attention.attention, y, log_totals, *inputs, threads=threads)
        saved = self.dy, y, log_totals
        run(attention.attention_gradient, *gradients, *saved, *inputs, threads=threads)
        return y, *gradients

    def expected(self, masks=None):
        y, dq, dk, dv = (np.zeros(x.shape) for x in (self.q, self.q, self.k, self.v))
        size = y.shape[1] // self.spec.heads
        for span, (queries, keys) in enumerate(zip(*self.spans, strict=True)):
            for head in range(self.spec.heads if keys[1] > keys[0] else 0):
                columns = slice(head * size, (head + 1) * size)
                i, j = (slice(*queries), columns), (slice(*keys), columns)
                q, k, v, dy = map(np.float64, (self.q[i], self.k[j], self.v[j], self.dy[i]))
                scores = q @ k.T / size**0.5
                if self.spec.causal:
                    scores[np.triu_indices(len(q), 1)] = -np.inf
                p = np.exp(scores - scores.max(1, keepdims=True))
                p /= p.sum(1, keepdims=True)
                mask = 1 if masks is None else masks[span, head] / (1 - self.spec.dropout_rate)
                dp = dy @ v.T * mask
                dscores = p * (dp - (dp * p).sum(1, keepdims=True)) / size**0.5
                y[i], dv[j] = (p * mask) @ v, (p * mask).T @ dy
                dq[i], dk[j] = dscores @ k, dscores.T @ q
        return y, dq, dk, dv


def assert_same(found, expected, tolerance):
    for name, a, b in zip(["y", "dq", "dk", "dv"], found, expected, strict=True):
        assert_allclose(a, b, 0, tolerance * np.abs(b).max(), err_msg=name)


@pytest.mark.parametrize(("heads", "size"), [(1, 1), (3, 5), (2, 32), (2, 72)])
@pytest.mark.parametrize("kind", ["self", "causal", "cross"])
def test_values_and_gradients(kind, heads, size):
    keys = LENGTHS[::-1] if kind == "cross" else LENGTHS
    problem = Problem(LENGTHS, keys, heads, size, kind == "causal")
    assert_same(problem.results(), problem.expected(), 1e-7)


def test_the_largest_head():
    problem = Problem([130], [100], 1, attention.MAX_HEAD_SIZE)
    assert_same(problem.results(), problem.expected(), 1e-7)


@pytest.mark.parametrize("causal", [False, True])
def test_float32_with_scores_that_would_overflow_exp(causal):
    problem = Problem(LENGTHS, LENGTHS, 2, 32, causal, dtype=np.float32)
    problem.q *= 40
    assert_same(problem.results(), problem.expected(), 5e-5)


def masks_of(problem, length, step=0):
    """With each key's value a unit vector, the output shows the weights."""
    probe = Problem([length] * 2, [length] * 2, 2, length)
    probe.spec, probe.v = problem.spec, np.tile(np.eye(length), (2, 2))
    weights = probe.results(step=step)[0].reshape(2, length, 2, length)
    return weights.transpose(0, 2, 1, 3) != 0


@pytest.mark.parametrize("causal", [False, True])
def test_both_directions_drop_the_same_weights(causal):
    problem = Problem([150, 150], [150, 150], 2, 8, causal, rate=0.3)
    assert_same(problem.results(), problem.expected(masks_of(problem, 150)), 1e-7)


def test_dropout_is_independent_along_every_axis():
    problem = Problem([1], [1], 2, 1, rate=0.3)
    masks = np.stack([masks_of(problem, 150, step) for step in (0, 1)])
    assert masks.mean() == pytest.approx(0.7, abs=0.005)
    for axis, length in enumerate(masks.shape):
        for shift in {1, 16, 32, 96, 128} & set(range(length)):
            both = masks & np.roll(masks, shift, axis)
            assert both.mean() == pytest.approx(0.49, abs=0.01), (axis, shift)


def test_threads_give_the_same_bytes():
    problem = Problem(LENGTHS, LENGTHS, 3, 24, True, 0.1, np.float32)
    one, *others = ([x.tobytes() for x in problem.results(threads)] for threads in (1, 2, 5))
    assert others == [one, one]


@pytest.mark.parametrize(("size", "causal"), [(32, False), (45, True)])
def test_bfloat16_is_close_and_the_same_on_any_processor_and_threads(size, causal):
    problem, found = Problem(LENGTHS, LENGTHS, 2, size, causal, dtype=np.float32), []
    for threads, native in ((1, HAS_BFLOAT16), (3, False)):
        problem.spec = problem.spec._replace(rounding=Bfloat16(native))
        found.append(problem.results(threads))
    np.testing.assert_equal(*found)
    for result, exact in zip(found[0], problem.expected(), strict=True):
        assert 1e-3 < np.linalg.norm(result - exact) / np.linalg.norm(exact) < 6e-3
