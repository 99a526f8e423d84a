"""Element-wise formulas with their derivatives, for scalars and SIMD vectors alike.

A unary formula is `f(x, p, q)`, where p and q are constants that most ignore. Its `backward(dy,
saved, p, q)` gives dx from the saved output or input. A binary formula is `f(a, b)`, with a partial
derivative for each operand.
"""

import math
from typing import Literal, NamedTuple

from paddlish.jit.language import Formula, Real, inline, rint, sqrt, where
from paddlish.kernels import libm, losses
from paddlish.kernels.libm import at_least, clamp


class UnaryFormula(NamedTuple):
    value: Formula
    backward: Formula
    saves: Literal["output", "input", "nothing"] = "output"
    work: int = 0
    """Estimated picoseconds per element, beyond its load and store."""


class BinaryFormula(NamedTuple):
    value: Formula
    left_derivative: Formula | None
    """None is a derivative of 1."""
    right_derivative: Formula | None
    work: int = 0


STANH_SCALE, STANH_SLOPE = 1.7159, 2 / 3
BRELU_MAX = 24.0


@inline
def linear(x: Real, p: float, q: float) -> Real:
    return x


@inline
def linear_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy


@inline
def sigmoid(x: Real, p: float, q: float) -> Real:
    return 1 / (1 + libm.exp_in_range(-clamp(x, -40.0, 13.0)))


@inline
def sigmoid_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * y * (1 - y)


@inline
def tanh(x: Real, p: float, q: float) -> Real:
    return libm.tanh(x)


@inline
def tanh_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * (1 - y * y)


@inline
def stanh(x: Real, p: float, q: float) -> Real:
    return STANH_SCALE * libm.tanh(STANH_SLOPE * x)


@inline
def stanh_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * STANH_SLOPE * (STANH_SCALE - y * y * (1 / STANH_SCALE))


@inline
def relu(x: Real, p: float, q: float) -> Real:
    return at_least(x, 0.0)


@inline
def relu_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return where(y > 0, dy, 0.0)


@inline
def brelu(x: Real, p: float, q: float) -> Real:
    return clamp(x, 0.0, BRELU_MAX)


@inline
def brelu_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return where((y > 0) & (y < BRELU_MAX), dy, 0.0)


@inline
def softrelu(x: Real, p: float, q: float) -> Real:
    return libm.log1p(libm.exp_in_range(clamp(x, -40.0, 40.0)))


@inline
def softrelu_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * (1 - libm.exp_in_range(-y))


@inline
def absolute(x: Real, p: float, q: float) -> Real:
    return abs(x)


@inline
def absolute_backward(dy: Real, x: Real, p: float, q: float) -> Real:
    return where(x > 0, dy, where(x < 0, -dy, 0.0))


@inline
def square(x: Real, p: float, q: float) -> Real:
    return x * x


@inline
def square_backward(dy: Real, x: Real, p: float, q: float) -> Real:
    return 2 * x * dy


@inline
def square_root(x: Real, p: float, q: float) -> Real:
    return sqrt(x)


@inline
def square_root_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy / (y + y)


@inline
def exponential(x: Real, p: float, q: float) -> Real:
    return libm.exp(x)


@inline
def exponential_backward(dy: Real, y: Real, p: float, q: float) -> Real:
    return dy * y


@inline
def logarithm(x: Real, p: float, q: float) -> Real:
    return libm.log(x)


@inline
def logarithm_backward(dy: Real, x: Real, p: float, q: float) -> Real:
    return dy / x


@inline
def affine(x: Real, slope: float, intercept: float) -> Real:
    return x * slope + intercept


@inline
def affine_backward(dy: Real, y: Real, slope: float, intercept: float) -> Real:
    return dy * slope


@inline
def zero(x: Real, p: float, q: float) -> Real:
    return 0.0


@inline
def clip_gradient_backward(dy: Real, y: Real, limit: float, q: float) -> Real:
    return clamp(dy, -limit, limit)


@inline
def clamped(x: Real, low: float, high: float) -> Real:
    return clamp(x, low, high)


UNARY = {
    "linear": UnaryFormula(linear, linear_backward, "nothing"),
    "sigmoid": UnaryFormula(sigmoid, sigmoid_backward, work=500),
    "tanh": UnaryFormula(tanh, tanh_backward, work=500),
    "stanh": UnaryFormula(stanh, stanh_backward, work=500),
    "relu": UnaryFormula(relu, relu_backward),
    "brelu": UnaryFormula(brelu, brelu_backward),
    "softrelu": UnaryFormula(softrelu, softrelu_backward, work=1500),
    "abs": UnaryFormula(absolute, absolute_backward, "input"),
    "square": UnaryFormula(square, square_backward, "input"),
    "sqrt": UnaryFormula(square_root, square_root_backward),
    "exp": UnaryFormula(exponential, exponential_backward, work=500),
    "log": UnaryFormula(logarithm, logarithm_backward, "input", work=1000),
    "affine": UnaryFormula(affine, affine_backward, "nothing"),
    "mute": UnaryFormula(zero, linear_backward, "nothing"),
    "clip_gradient": UnaryFormula(linear, clip_gradient_backward, "nothing"),
    "clamp_value": UnaryFormula(clamped, linear_backward, "nothing"),
    "huber": UnaryFormula(losses.huber, losses.huber_backward, "input"),
    "above": UnaryFormula(losses.above, losses.zero_backward, "nothing"),
    "reaches": UnaryFormula(losses.reaches, losses.zero_backward, "nothing"),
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
def quotient_derivative(a: Real, b: Real) -> Real:
    return -(a / b) / b


@inline
def power(a: Real, b: Real) -> Real:
    """As in C: a negative base has only integer powers, and anything to the power 0 is 1."""
    magnitude = where(b == 0, 1.0, libm.exp(b * libm.log(abs(a))))
    signed = where(2 * rint(b * 0.5) == b, magnitude, -magnitude)
    return where(a < 0, where(rint(b) == b, signed, math.nan), magnitude)


@inline
def power_base_derivative(a: Real, b: Real) -> Real:
    return where(b == 0, 0.0, b * power(a, b - 1))


@inline
def power_exponent_derivative(a: Real, b: Real) -> Real:
    return where(a == 0, 0.0, power(a, b) * libm.log(a))


BINARY = {
    "add": BinaryFormula(add, None, None),
    "subtract": BinaryFormula(subtract, None, minus_one),
    "multiply": BinaryFormula(multiply, right, left),
    "divide": BinaryFormula(divide, reciprocal_of_right, quotient_derivative),
    "power": BinaryFormula(power, power_base_derivative, power_exponent_derivative, work=2000),
    "squared_error": BinaryFormula(
        losses.squared_error, losses.squared_error_derivative, losses.no_derivative
    ),
    "logistic": BinaryFormula(
        losses.logistic, losses.logistic_derivative, losses.no_derivative, work=2000
    ),
    "bernoulli": BinaryFormula(
        losses.bernoulli, losses.bernoulli_derivative, losses.no_derivative, work=1000
    ),
}
