"""Products of one row with another of the same sample. A long row is read as k pieces of size n.

`Dots`, `Blend` and `Outer` are one another's gradients.
"""

from dataclasses import dataclass

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph.ir import Op, Value, apply
from paddlish.graph.ops import asserts, ragged


@dataclass(frozen=True)
class Dots(Op):
    """x[n], pieces[k * n] -> the dot product of x with each piece."""


@dataclass(frozen=True)
class Blend(Op):
    """weights[k], pieces[k * n] -> the weighted sum of the pieces."""


@dataclass(frozen=True)
class Outer(Op):
    """weights[k], x[n] -> k pieces, each x times one weight."""


@dataclass(frozen=True)
class Cosine(Op):
    """x[n], pieces[k * n] -> the cosine of x with each piece; the lengths of the pieces and x."""


@dataclass(frozen=True)
class CircularConvolution(Op):
    """a[n], b[m] -> for each i, the sum over j of b[j] * a[(i + j - m // 2) mod n]."""


def _pair(op: Op, a: Value, b: Value, width: int) -> Value:
    return apply(op, [fn.dense(a), ragged.align(fn.dense(b), a.rows)], a.rows, width)


def dots(x: Value, pieces: Value) -> Value:
    if x.width == 1:
        return fn.multiply(x, pieces)
    return _pair(Dots(), x, pieces, pieces.width // x.width)


def blend(weights: Value, pieces: Value) -> Value:
    if weights.width == pieces.width:
        return dots(weights, pieces)
    return _pair(Blend(), weights, pieces, pieces.width // weights.width)


def outer(weights: Value, x: Value) -> Value:
    if x.width == 1:
        return fn.multiply(weights, x)
    return _pair(Outer(), weights, x, weights.width * x.width)


def repeat_each(x: Value, times: int) -> Value:
    """Each number of a row `times` over, as a bias for each channel needs."""
    return x if times == 1 else outer(x, fn.constant(np.ones(times), x.rows))


def cosine(x: Value, pieces: Value) -> Value:
    y = _pair(Cosine(), x, pieces, pieces.width // x.width)
    lengths = y.node.add_output(y.rows, y.width + 1)
    complaint = "got a vector of zeros, which has no cosine"
    return asserts.after(asserts.within(lengths, complaint, asserts.ABOVE_ZERO), y)


def circular_convolution(a: Value, b: Value) -> Value:
    return _pair(CircularConvolution(), a, b, a.width)
