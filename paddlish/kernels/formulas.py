"""Element-wise formulas with their derivatives, for numbers and vectors alike.

A unary formula is `f(x, p, q)`, where p and q are constants that most ignore. Its `back(dy, saved,
p, q)` gives dx from the output or the input. A binary one is `f(a, b)` with a slope for each side.
"""

import math
from typing import Literal, NamedTuple

from paddlish.jit.language import Formula, Real, inline, nearest, sqrt, where
from paddlish.kernels import libm, losses
from paddlish.kernels.libm import at_least, clamp


class UnaryFormula(NamedTuple):
    value: Formula
    back: Formula
    saves: Literal["output", "input", "nothing"] = "output"
    work: int = 0
    """Picoseconds for each element, beyond moving it."""


class BinaryFormula(NamedTuple):
    value: Formula
    left_slope: Formula | None
    """None is a slope of 1."""
    right_slope: Formula | None
    work: int = 0


STANH_SCALE, STANH_SLOPE = 1.7159, 2 / 3
BRELU_TOP = 24.0


@inline
def linear(x: Real, p: float, q: float) -> Real:
    return x


@inline
def linear_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy


@inline
def sigmoid(x: Real, p: float, q: float) -> Real:
    return 1 / (1 + libm.exp_in_range(-clamp(x, -40.0, 13.0)))


@inline
def sigmoid_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * y * (1 - y)


@inline
def tanh(x: Real, p: float, q: float) -> Real:
    return libm.tanh(x)


@inline
def tanh_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * (1 - y * y)


@inline
def stanh(x: Real, p: float, q: float) -> Real:
    return STANH_SCALE * libm.tanh(STANH_SLOPE * x)


@inline
def stanh_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * STANH_SLOPE * (STANH_SCALE - y * y * (1 / STANH_SCALE))


@inline
def relu(x: Real, p: float, q: float) -> Real:
    return at_least(x, 0.0)


@inline
def relu_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return where(y > 0, dy, 0.0)


@inline
def brelu(x: Real, p: float, q: float) -> Real:
    return clamp(x, 0.0, BRELU_TOP)


@inline
def brelu_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return where((y > 0) & (y < BRELU_TOP), dy, 0.0)


@inline
def softrelu(x: Real, p: float, q: float) -> Real:
    return libm.log1p(libm.exp_in_range(clamp(x, -40.0, 40.0)))


@inline
def softrelu_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * (1 - libm.exp_in_range(-y))


@inline
def absolute(x: Real, p: float, q: float) -> Real:
    return abs(x)


@inline
def absolute_back(dy: Real, x: Real, p: float, q: float) -> Real:
    return where(x > 0, dy, where(x < 0, -dy, 0.0))


@inline
def square(x: Real, p: float, q: float) -> Real:
    return x * x


@inline
def square_back(dy: Real, x: Real, p: float, q: float) -> Real:
    return 2 * x * dy


@inline
def root(x: Real, p: float, q: float) -> Real:
    return sqrt(x)


@inline
def root_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy / (y + y)


@inline
def exponential(x: Real, p: float, q: float) -> Real:
    return libm.exp(x)


@inline
def exponential_back(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * y


@inline
def logarithm(x: Real, p: float, q: float) -> Real:
    return libm.log(x)


@inline
def logarithm_back(dy: Real, x: Real, p: float, q: float) -> Real:
    return dy / x


@inline
def affine(x: Real, slope: float, intercept: float) -> Real:
    return x * slope + intercept


@inline
def affine_back(dy: Real, y: Real, slope: float, intercept: float) -> Real:
    return dy * slope


@inline
def zero(x: Real, p: float, q: float) -> Real:
    return 0.0


@inline
def clipped_back(dy: Real, y: Real, limit: float, q: float) -> Real:
    return clamp(dy, -limit, limit)


@inline
def clamped(x: Real, low: float, high: float) -> Real:
    return clamp(x, low, high)


UNARY = {
    "linear": UnaryFormula(linear, linear_back, "nothing"),
    "sigmoid": UnaryFormula(sigmoid, sigmoid_back, work=500),
    "tanh": UnaryFormula(tanh, tanh_back, work=500),
    "stanh": UnaryFormula(stanh, stanh_back, work=500),
    "relu": UnaryFormula(relu, relu_back),
    "brelu": UnaryFormula(brelu, brelu_back),
    "softrelu": UnaryFormula(softrelu, softrelu_back, work=1500),
    "abs": UnaryFormula(absolute, absolute_back, "input"),
    "square": UnaryFormula(square, square_back, "input"),
    "sqrt": UnaryFormula(root, root_back),
    "exp": UnaryFormula(exponential, exponential_back, work=500),
    "log": UnaryFormula(logarithm, logarithm_back, "input", work=1000),
    "affine": UnaryFormula(affine, affine_back, "nothing"),
    "mute": UnaryFormula(zero, linear_back, "nothing"),
    "clip_gradient": UnaryFormula(linear, clipped_back, "nothing"),
    "clamp_value": UnaryFormula(clamped, linear_back, "nothing"),
    "huber": UnaryFormula(losses.huber, losses.huber_back, "input"),
    "above": UnaryFormula(losses.above, losses.flat_back, "nothing"),
    "reaches": UnaryFormula(losses.reaches, losses.flat_back, "nothing"),
}


@inline
def add(a: Real, b: Real) -> Real:
    return a + b


@inline
def subtract(a: Real, b: Real) -> Real:
    return a - b


@inline
def minus_one(a: Real, b: Real) -> Real:
    return -1.0


@inline
def multiply(a: Real, b: Real) -> Real:
    return a * b


@inline
def left(a: Real, b: Real) -> Real:
    return a


@inline
def right(a: Real, b: Real) -> Real:
    return b


@inline
def divide(a: Real, b: Real) -> Real:
    return a / b


@inline
def reciprocal_of_right(a: Real, b: Real) -> Real:
    return 1 / b


@inline
def quotient_slope(a: Real, b: Real) -> Real:
    return -(a / b) / b


@inline
def power(a: Real, b: Real) -> Real:
    """As in C: a negative number has only whole powers, and anything to the power 0 is 1."""
    size = where(b == 0, 1.0, libm.exp(b * libm.log(abs(a))))
    signed = where(2 * nearest(b * 0.5) == b, size, -size)
    return where(a < 0, where(nearest(b) == b, signed, math.nan), size)


@inline
def power_base_slope(a: Real, b: Real) -> Real:
    return where(b == 0, 0.0, b * power(a, b - 1))


@inline
def power_exponent_slope(a: Real, b: Real) -> Real:
    return where(a == 0, 0.0, power(a, b) * libm.log(a))


BINARY = {
    "add": BinaryFormula(add, None, None),
    "subtract": BinaryFormula(subtract, None, minus_one),
    "multiply": BinaryFormula(multiply, right, left),
    "divide": BinaryFormula(divide, reciprocal_of_right, quotient_slope),
    "power": BinaryFormula(power, power_base_slope, power_exponent_slope, work=2000),
    "squared_error": BinaryFormula(
        losses.squared_error, losses.squared_error_slope, losses.no_slope
    ),
    "logistic": BinaryFormula(losses.logistic, losses.logistic_slope, losses.no_slope, work=2000),
    "bernoulli": BinaryFormula(
        losses.bernoulli, losses.bernoulli_slope, losses.no_slope, work=1000
    ),
}
