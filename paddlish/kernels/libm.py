"""exp, log and their kin as range reductions and polynomials, so that they work on SIMD vectors.

The relative error of exp, log and tanh in float32 is below 3e-7, and a NaN stays a NaN.
"""

import math

from paddlish.jit.language import Real, binary_exponent, inline, power_of_two, rint, where

LOG2_E = math.log2(math.e)
# Cody-Waite reduction: ln 2 in two parts, the first short enough that its multiples are exact.
LN2_HIGH = 0.693359375
LN2_LOW = math.log(2) - LN2_HIGH
# The arguments of exp whose results are normal float32 numbers.
EXP_LOW, EXP_HIGH = -87.3, 88.3
SQRT_2, SQRT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)
NORMAL_LIMIT = 10.0


@inline
def at_least(x: Real, low: Real) -> Real:
    return where(x < low, low, x)


@inline
def at_most(x: Real, high: Real) -> Real:
    return where(x > high, high, x)


@inline
def clamp(x: Real, low: Real, high: Real) -> Real:
    return at_most(at_least(x, low), high)


@inline
def sign(x: Real) -> Real:
    return where(x > 0, 1.0, where(x < 0, -1.0, x))


@inline
def _exp_parts(x: Real) -> tuple[Real, Real]:
    """(s, p) with exp(x) = s * (1 + p) and s a power of two, for x from EXP_LOW to EXP_HIGH."""
    n = rint(x * LOG2_E)
    r = x - n * LN2_HIGH - n * LN2_LOW
    # The Taylor series, by Estrin's scheme, whose steps run in parallel.
    q = r * r
    high = 1 / 24 + r * (1 / 120) + q * (1 / 720 + r * (1 / 5040))
    return power_of_two(n), r + q * (1 / 2 + r * (1 / 6) + q * high)


@inline
def exp_in_range(x: Real) -> Real:
    """exp(x), for x known to lie from -70 to EXP_HIGH."""
    s, p = _exp_parts(x)
    return s + s * p


@inline
def exp(x: Real) -> Real:
    s, p = _exp_parts(x)
    # Without a fused multiply-add, s * p alone would underflow near EXP_LOW.
    return where(x > EXP_HIGH, math.inf, where(x < EXP_LOW, 0.0, s * (1 + p)))


@inline
def tanh(x: Real) -> Real:
    s, p = _exp_parts(clamp(x + x, -40.0, 40.0))
    return (s * p + (s - 1)) / (s * p + (s + 1))


@inline
def log(x: Real) -> Real:
    # x = mantissa * 2**n with the mantissa near 1. Both ends of the range need two scalings.
    n = binary_exponent(x)
    half = rint(n * 0.5)
    mantissa = x * power_of_two(-half) * power_of_two(half - n)
    n = where(mantissa > SQRT_2, n + 1, n)
    mantissa = where(mantissa > SQRT_2, mantissa * 0.5, mantissa)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 2 * s + 2 * s * q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11)))))
    finite = n * LN2_HIGH + (series + n * LN2_LOW)
    return where(x < 0, math.nan, where(x == 0, -math.inf, where(x == math.inf, x, finite)))


@inline
def log1p(x: Real) -> Real:
    """ln(1 + x), exact for small x too: the quotient undoes the rounding of the sum."""
    total = 1 + x
    return where(total == 1, x, log(total) * (x / (total - 1)))


@inline
def sigmoid(x: Real) -> Real:
    """1 / (1 + exp(-x)), precise in both tails."""
    odds = exp(-abs(x))
    return where(x > 0, 1.0, odds) / (1 + odds)


@inline
def normal_cdf_and_pdf(x: Real) -> tuple[Real, Real]:
    """Of the standard normal distribution, which is taken to end at ±NORMAL_LIMIT.

    A tail is exp(-x²/2) times a polynomial in t, fitted to a relative error of 3e-8.
    """
    distance = at_most(abs(x), NORMAL_LIMIT)
    bell = where(distance == NORMAL_LIMIT, 0.0, exp_in_range(-0.5 * distance * distance))
    t = 1 / (1 + 0.25 * distance)
    high = -0.2808609761 + t * (0.3585856065 + t * (-0.1817773152 + t * 0.03146556085))
    middle = 0.1106662252 + t * (0.007907636077 + t * (0.2566912568 + t * high))
    tail = bell * t * (0.09986659583 + t * (0.09745540281 + t * middle))
    return where(x > 0, 1 - tail, tail), bell * (1 / SQRT_2_PI)
