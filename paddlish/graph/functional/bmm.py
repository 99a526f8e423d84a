"""Batched products (bmm) of one row with another of the same sample.

A row of width k * n is read as a k by n matrix.
"""

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import asserts, ragged
from paddlish.graph.ir import Op, Value, apply


def _apply_pairwise(op: Op, a: Value, b: Value, width: int) -> Value:
    return apply(op, [fn.check_dense(a), ragged.align(fn.check_dense(b), a.rows)], a.rows, width)


def batched_matvec(x: Value, matrix: Value) -> Value:
    if x.width == 1:
        return fn.mul(x, matrix)
    return _apply_pairwise(ops.BatchedMatVec(), x, matrix, matrix.width // x.width)


def batched_vecmat(weights: Value, matrix: Value) -> Value:
    if weights.width == matrix.width:
        return batched_matvec(weights, matrix)
    return _apply_pairwise(ops.BatchedVecMat(), weights, matrix, matrix.width // weights.width)


def batched_outer(weights: Value, x: Value) -> Value:
    if x.width == 1:
        return fn.mul(weights, x)
    return _apply_pairwise(ops.BatchedOuter(), weights, x, weights.width * x.width)


def repeat_interleave(x: Value, times: int) -> Value:
    """Each element of a row `times` over, as a bias for each channel needs."""
    return x if times == 1 else batched_outer(x, fn.constant(np.ones(times), x.rows))


def cosine_similarity(x: Value, matrix: Value) -> Value:
    y = _apply_pairwise(ops.CosineSimilarity(), x, matrix, matrix.width // x.width)
    norms = y.node.add_output(y.rows, y.width + 1)
    message = "got a vector of zeros, which has no cosine"
    return asserts.with_dependency(asserts.assert_in_range(norms, message, asserts.ABOVE_ZERO), y)


def circular_convolution(a: Value, b: Value) -> Value:
    return _apply_pairwise(ops.CircularConvolution(), a, b, a.width)
