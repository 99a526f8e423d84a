"""The elementwise formulas of costs. `t` is the target, which gets no gradient."""

from paddlish.jit.language import Real, where
from paddlish.kernels import libm
from paddlish.kernels.formulas import BinaryFormula, UnaryFormula


class SquaredError(BinaryFormula):
    def value(self, x: Real, t: Real) -> Real:
        return (x - t) * (x - t)

    def left_derivative(self, x: Real, t: Real) -> Real:
        return 2 * (x - t)

    def right_derivative(self, x: Real, t: Real) -> Real:
        return 0.0


class BinaryCrossEntropyWithLogits(BinaryFormula):
    """ln(1 + exp(z)) - t * z, in a form that neither overflows nor cancels."""

    work = 2000

    def value(self, z: Real, t: Real) -> Real:
        return where(z > 0, (1 - t) * z, -t * z) + libm.log1p(libm.exp(-abs(z)))

    def left_derivative(self, z: Real, t: Real) -> Real:
        odds = libm.exp(-abs(z))
        tail = odds / (1 + odds)
        return where(z > 0, (1 - t) - tail, tail - t)

    def right_derivative(self, z: Real, t: Real) -> Real:
        return 0.0


class BinaryCrossEntropy(BinaryFormula):
    """-ln p where t > 0.5, and else -ln(1 - p)."""

    work = 1000

    def value(self, p: Real, t: Real) -> Real:
        return -libm.log(where(t > 0.5, p, 1 - p))

    def left_derivative(self, p: Real, t: Real) -> Real:
        return 1 / where(t > 0.5, -p, 1 - p)

    def right_derivative(self, p: Real, t: Real) -> Real:
        return 0.0


class Huber(BinaryFormula):
    """With d = abs(x - t): d * d / 2 up to `delta`, and then a line of that slope."""

    delta: float

    def value(self, x: Real, t: Real) -> Real:
        inner = libm.at_most(abs(x - t), self.delta)
        return inner * (abs(x - t) - inner / 2)

    def left_derivative(self, x: Real, t: Real) -> Real:
        return libm.clamp(x - t, -self.delta, self.delta)

    def right_derivative(self, x: Real, t: Real) -> Real:
        return 0.0


class ModifiedHuber(UnaryFormula):
    """The modified Huber loss of a classification margin x."""

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        hinge = 1 - libm.at_most(x, 1.0)
        return where(x < -1, -4 * x, hinge * hinge)

    def backward(self, dy: Real, x: Real) -> Real:
        return dy * 2 * (libm.clamp(x, -1.0, 1.0) - 1)
