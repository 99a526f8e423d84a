"""Activation functions."""

from typing import TYPE_CHECKING

from paddlish.graph import functional as fn
from paddlish.graph.ir import Value
from paddlish.jit.language import Real, where
from paddlish.kernels import libm
from paddlish.kernels.formulas import OnnxBuilder, Sqrt, Tensor, UnaryFormula

# To add an activation, add a class here, like the ones below. `UnaryFormula` explains each member.
# That brings it to configs, YAML, the GPU, recurrent layers and tests/layers/test_activations.py.

_STANH_SCALE, _STANH_SLOPE = 1.7159, 2 / 3
_BRELU_MAX = 24.0
# GELU's (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. These are the terms of 2u.
_GELU_LINEAR = 4 / libm.SQRT_2_PI
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


class BaseActivation(UnaryFormula):
    """What every activation derives from.

    A subclass defines `value` and `backward` for one number, or else `apply` from graph functions.
    """

    @property
    def is_elementwise(self) -> bool:
        """Whether it is just its `value` of each element, so that it can act on part of a row."""
        return type(self).apply is BaseActivation.apply

    def apply(self, x: Value) -> Value:
        """Add the activation of `x` to the graph."""
        return x if type(self) is IdentityActivation else fn.unary(self, x)


class IdentityActivation(BaseActivation):
    """y = x.

    PyTorch: `nn.Identity`.
    """

    name = "linear"
    is_identity = True
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x

    def backward(self, dy: Real, _: Real) -> Real:
        return dy

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return x


class SigmoidActivation(BaseActivation):
    """y = 1 / (1 + exp(-x)), with x clamped to [-40, 13]."""

    work = 500
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return 1 / (1 + libm.exp_in_range(-libm.clamp(x, -40.0, 13.0)))

    def backward(self, dy: Real, y: Real) -> Real:
        return dy * y * (1 - y)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Sigmoid(g.Clip(x, -40.0, 13.0))


class TanhActivation(BaseActivation):
    """y = tanh(x)."""

    work = 500
    has_linear_backward = True
    is_monotonic_through_zero = True

    def value(self, x: Real) -> Real:
        return libm.tanh(x)

    def backward(self, dy: Real, y: Real) -> Real:
        return dy * (1 - y * y)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Tanh(x)


class STanhActivation(BaseActivation):
    """y = 1.7159 * tanh(2x / 3).

    LeCun's scaled tanh.
    """

    work = 500
    has_linear_backward = True
    is_monotonic_through_zero = True

    def value(self, x: Real) -> Real:
        return _STANH_SCALE * libm.tanh(_STANH_SLOPE * x)

    def backward(self, dy: Real, y: Real) -> Real:
        return dy * _STANH_SLOPE * (_STANH_SCALE - y * y * (1 / _STANH_SCALE))

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Mul(g.Tanh(g.Mul(x, _STANH_SLOPE)), _STANH_SCALE)


class ReluActivation(BaseActivation):
    """y = max(x, 0)."""

    has_linear_backward = True
    is_monotonic_through_zero = True

    def value(self, x: Real) -> Real:
        return libm.at_least(x, 0.0)

    def backward(self, dy: Real, y: Real) -> Real:
        return where(y > 0, dy, 0.0)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Relu(x)


class BReluActivation(BaseActivation):
    """y = x, clamped to [0, 24].

    Bounded ReLU. PyTorch: `nn.Hardtanh(0, 24)`.
    """

    has_linear_backward = True
    is_monotonic_through_zero = True

    def value(self, x: Real) -> Real:
        return libm.clamp(x, 0.0, _BRELU_MAX)

    def backward(self, dy: Real, y: Real) -> Real:
        return where((y > 0) & (y < _BRELU_MAX), dy, 0.0)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Clip(x, 0.0, _BRELU_MAX)


class SoftReluActivation(BaseActivation):
    """y = ln(1 + exp(x)), with x clamped to [-40, 40].

    PyTorch: `nn.Softplus`.
    """

    work = 1500
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return libm.log1p(libm.exp_in_range(libm.clamp(x, -40.0, 40.0)))

    def backward(self, dy: Real, y: Real) -> Real:
        return dy * (1 - libm.exp_in_range(-y))

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Softplus(g.Clip(x, -40.0, 40.0))


class GeluActivation(BaseActivation):
    """y = x * P(z < x), for a standard normal z.

    PyTorch: `nn.GELU`.
    """

    work = 1000
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x * libm.normal_cdf_and_pdf(x)[0]

    def backward(self, dy: Real, x: Real) -> Real:
        cdf, pdf = libm.normal_cdf_and_pdf(x)
        return dy * (cdf + x * pdf)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, libm.SQRT_2)), 1.0)), 0.5)


class GeluTanhActivation(BaseActivation):
    """y = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x³))) / 2.

    PyTorch: `nn.GELU(approximate="tanh")`.
    """

    name = "gelu_tanh"
    work = 700
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x * libm.sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * x * x))

    def backward(self, dy: Real, x: Real) -> Real:
        x = libm.clamp(x, -20.0, 20.0)  # Beyond this the slope is 0 or 1, and x³ may overflow.
        gate = libm.sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * x * x))
        return dy * gate * (1 + (1 - gate) * x * (_GELU_LINEAR + 3 * _GELU_CUBIC * x * x))

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        slope = g.Add(g.Mul(g.Mul(x, x), _GELU_CUBIC), _GELU_LINEAR)
        return g.Mul(x, g.Sigmoid(g.Mul(x, slope)))


class SiluActivation(BaseActivation):
    """y = x / (1 + exp(-x)).

    Swish. PyTorch: `nn.SiLU`.
    """

    work = 500
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x * libm.sigmoid(x)

    def backward(self, dy: Real, x: Real) -> Real:
        gate = libm.sigmoid(x)
        return dy * gate * (1 + (1 - gate) * x)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Mul(x, g.Sigmoid(x))


class AbsActivation(BaseActivation):
    """y = abs(x)."""

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return abs(x)

    def backward(self, dy: Real, x: Real) -> Real:
        return where(x > 0, dy, where(x < 0, -dy, 0.0))

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Abs(x)


class SquareActivation(BaseActivation):
    """y = x * x."""

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x * x

    def backward(self, dy: Real, x: Real) -> Real:
        return 2 * x * dy

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Mul(x, x)


class ExpActivation(BaseActivation):
    """y = exp(x)."""

    work = 500
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return libm.exp(x)

    def backward(self, dy: Real, y: Real) -> Real:
        return dy * y

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Exp(x)


class LogActivation(BaseActivation):
    """y = ln(x)."""

    work = 1000
    has_linear_backward = True
    needs_positive_input_for = "logarithm"

    def value(self, x: Real) -> Real:
        return libm.log(x)

    def backward(self, dy: Real, x: Real) -> Real:
        return dy / x

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Log(x)


class SoftmaxActivation(BaseActivation):
    """The softmax of each row."""

    def apply(self, x: Value) -> Value:
        return fn.softmax(x)


class SqrtActivation(Sqrt, BaseActivation):
    """y = sqrt(x)."""


class ReciprocalActivation(BaseActivation):
    """y = 1 / x."""

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return 1 / x

    def backward(self, dy: Real, y: Real) -> Real:
        return -dy * y * y

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Reciprocal(x)


class SoftSignActivation(BaseActivation):
    """y = x / (1 + abs(x)).

    PyTorch: `nn.Softsign`.
    """

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x / (1 + abs(x))

    def backward(self, dy: Real, x: Real) -> Real:
        return dy / ((1 + abs(x)) * (1 + abs(x)))

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Softsign(x)


class SequenceSoftmaxActivation(BaseActivation):
    """For a layer of size 1: the softmax over the rows of each sample."""

    name = "sequence_softmax"

    def apply(self, x: Value) -> Value:
        return fn.sequence_softmax(x)


LinearActivation = IdentityActivation

if not TYPE_CHECKING:  # Type checkers read only a literal list, and without one export every class.
    __all__ = [
        name
        for name, x in sorted(globals().items())
        if isinstance(x, type) and issubclass(x, BaseActivation)
    ]
