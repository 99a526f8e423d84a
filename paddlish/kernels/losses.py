"""The formulas of costs and evaluators, in the form that `formulas` explains. t is the label."""

from paddlish.jit.language import Real, inline, splat, where
from paddlish.kernels import libm


@inline
def squared_error(x: Real, t: Real) -> Real:
    return (x - t) * (x - t)


@inline
def squared_error_derivative(x: Real, t: Real) -> Real:
    return 2 * (x - t)


@inline
def logistic(z: Real, t: Real) -> Real:
    """ln(1 + exp(z)) - t * z, in a form that neither overflows nor cancels."""
    return where(z > 0, (1 - t) * z, -t * z) + libm.log1p(libm.exp(-abs(z)))


@inline
def logistic_derivative(z: Real, t: Real) -> Real:
    odds = libm.exp(-abs(z))
    tail = odds / (1 + odds)
    return where(z > 0, (1 - t) - tail, tail - t)


@inline
def bernoulli(p: Real, t: Real) -> Real:
    """Binary cross entropy of the probability p."""
    return -libm.log(where(t > 0.5, p, 1 - p))


@inline
def bernoulli_derivative(p: Real, t: Real) -> Real:
    return 1 / where(t > 0.5, -p, 1 - p)


@inline
def huber(margin: Real, p: float, q: float) -> Real:
    """The modified Huber loss of a classification margin."""
    hinge = 1 - libm.at_most(margin, 1.0)
    return where(margin < -1, -4 * margin, hinge * hinge)


@inline
def huber_backward(dy: Real, margin: Real, p: float, q: float) -> Real:
    return dy * 2 * (libm.clamp(margin, -1.0, 1.0) - 1)


@inline
def above(x: Real, threshold: float, q: float) -> Real:
    return where(x > threshold, splat(1.0, x), 0.0)


@inline
def reaches(x: Real, threshold: float, q: float) -> Real:
    return where(x >= threshold, splat(1.0, x), 0.0)


@inline
def zero_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return splat(0.0, dy)


@inline
def no_derivative(x: Real, t: Real) -> Real:
    """For a label, which gets no gradient."""
    return 0.0
