"""Elementwise formulas. Each is one class: its value, derivative, properties and ONNX form.

The value and the derivatives are written in the kernel language, for one number, and compiled for
SIMD vectors and for the GPU. So they use `where`, and not `if`. A formula's annotated fields are
its constants, which they read from `self`. Changing a constant compiles nothing.

The activations are in `layers.activations`, and the formulas of costs in `kernels.losses`.
"""

import math
from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, Literal, TypeAlias, dataclass_transform

from paddlish.errors import ConfigError
from paddlish.jit.language import Formula, Real, inline, rint, splat, sqrt, where
from paddlish.kernels import libm
from paddlish.user_code import get_annotations, signature

OnnxBuilder: TypeAlias = Any
"""An `export.onnx.builder.GraphBuilder`: `g.Mul(x, 2.0)` adds a node, and returns its output."""
Tensor: TypeAlias = Any
"""The name of an ONNX tensor."""


@cache
def _tuple_class(names: tuple[str, ...]) -> Any:
    return namedtuple("Constants", names)


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True)
class ElementwiseFormula:
    """Every subclass is a frozen dataclass, so formulas compare by their class and constants."""

    name: ClassVar[str]
    """For messages and saved descriptions. By default it follows from the class's name."""
    work: ClassVar[int] = 0
    """Estimated picoseconds per element, beyond its load and store. It decides on threads."""
    onnx: ClassVar[Any] = None
    """A method `(self, g, *operands)` that builds the value in ONNX. Without it, export refuses."""

    _GRADIENTS: ClassVar[tuple[str, ...]]
    """The methods that give the derivatives."""

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        if "__init__" in own:
            raise ConfigError(
                f"{cls.__name__} must declare its arguments as fields, such as `slope: float`, "
                "and not in __init__"
            )
        if get_annotations(cls):
            dataclass(frozen=True)(cls)
        cls.name = own.get("name", cls.__name__.removesuffix("Activation").lower())
        if "value" in own:
            cls.onnx = own.get("onnx")  # An inherited one would compute something else.
            for method in cls._GRADIENTS:
                if method not in own:
                    raise ConfigError(f"{cls.__name__} defines value, so it must define {method}")
        for method in ("value", *cls._GRADIENTS):
            if own.get(method):
                inline(own[method])

    @property
    def constants(self) -> tuple[float, ...] | None:
        """What compiled methods get as `self`: a named tuple of the fields, if there are any."""
        values = {field.name: float(getattr(self, field.name)) for field in fields(self)}
        return _tuple_class(tuple(values))(**values) if values else None

    def bound(self, method: str) -> tuple[Formula, tuple[float, ...] | None]:
        """A method and its `self`, as the two arguments by which a kernel calls it."""
        return getattr(type(self), method), self.constants


class UnaryFormula(ElementwiseFormula):
    """y = f(x). A property that is not declared is taken to be false, which is always safe."""

    value: ClassVar[Any]
    """A method `(self, x)` that gives y."""
    backward: ClassVar[Any]
    """A method that gives dx. Its last parameter's name says what is saved for it: `(self, dy, y)`
    gets the output, `(self, dy, x)` the input, and `(self, dy, _)` nothing."""

    is_identity: ClassVar[bool] = False
    """Whether y = x, so that the forward pass has nothing to do."""
    is_monotonic_through_zero: ClassVar[bool] = False
    """Whether f never decreases, f(0) = 0, and dx = 0 wherever f is flat. Then f can be applied
    after a max pool, to fewer numbers."""
    has_linear_backward: ClassVar[bool] = False
    """Whether dx is proportional to dy, as it is for any true derivative. Then f can be applied
    before a lookup, once for each unique row."""
    needs_positive_input_for: ClassVar[str] = ""
    """What the diagnosis of a NaN calls f, if it is defined only above zero."""

    _GRADIENTS = ("backward",)
    _PROPERTIES = (
        "is_identity",
        "is_monotonic_through_zero",
        "has_linear_backward",
        "needs_positive_input_for",
    )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = vars(cls)
        if "backward" in own:
            if list(signature(cls.backward).parameters)[2:] not in (["x"], ["y"], ["_"]):
                raise ConfigError(
                    f"{cls.__name__}.backward must take (self, dy, y) to get the output, "
                    "(self, dy, x) to get the input, or (self, dy, _)"
                )
            for name in cls._PROPERTIES:  # What held of the base class need not hold of this one.
                setattr(cls, name, own.get(name, getattr(UnaryFormula, name)))

    @property
    def saves(self) -> Literal["x", "y", "_"]:
        """Whether `backward` reads the input, the output or neither."""
        return self.backward.__code__.co_varnames[2]  # type: ignore[no-any-return]


class BinaryFormula(ElementwiseFormula):
    """y = f(a, b)."""

    value: ClassVar[Any]
    """A method `(self, a, b)` that gives y."""
    left_derivative: ClassVar[Any]
    """A method `(self, a, b)` that gives dy/da. None is a derivative of 1, which costs nothing."""
    right_derivative: ClassVar[Any]
    """The same for dy/db."""

    _GRADIENTS = ("left_derivative", "right_derivative")


class Affine(UnaryFormula):
    """y = slope * x + intercept."""

    slope: float
    intercept: float = 0.0
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x * self.slope + self.intercept

    def backward(self, dy: Real, _: Real) -> Real:
        return dy * self.slope

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Add(g.Mul(x, float(self.slope)), float(self.intercept))


class Sqrt(UnaryFormula):
    has_linear_backward = True
    needs_positive_input_for = "square root"

    def value(self, x: Real) -> Real:
        return sqrt(x)

    def backward(self, dy: Real, y: Real) -> Real:
        return dy / (y + y)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Sqrt(x)


class Logistic(UnaryFormula):
    """The sigmoid without `SigmoidActivation`'s clamp, under which confident predictions tie."""

    work = 500
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return libm.sigmoid(x)

    def backward(self, dy: Real, y: Real) -> Real:
        return dy * y * (1 - y)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Sigmoid(x)


class Greater(UnaryFormula):
    """y = 1 where x > threshold, and else 0."""

    threshold: float
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return where(x > self.threshold, splat(1.0, x), 0.0)

    def backward(self, dy: Real, _: Real) -> Real:
        return splat(0.0, dy)


class GreaterEqual(UnaryFormula):
    """y = 1 where x >= threshold, and else 0."""

    threshold: float
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return where(x >= self.threshold, splat(1.0, x), 0.0)

    def backward(self, dy: Real, _: Real) -> Real:
        return splat(0.0, dy)


class Clamp(UnaryFormula):
    """y = x clamped to [low, high]."""

    low: float
    high: float
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return libm.clamp(x, self.low, self.high)

    def backward(self, dy: Real, y: Real) -> Real:
        return where((y > self.low) & (y < self.high), dy, 0.0)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Clip(x, float(self.low), float(self.high))


# In these three, `backward` is not the derivative of `value`, on purpose.


class InclusiveClamp(Clamp):
    """A `Clamp` whose gradient also passes on the bounds."""

    def backward(self, dy: Real, x: Real) -> Real:
        return where((x >= self.low) & (x <= self.high), dy, 0.0)


class SafeSqrt(UnaryFormula):
    """y = sqrt(x), but `at_zero` with no gradient where x is 0."""

    at_zero: float
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return where(x <= 0, splat(self.at_zero, x), sqrt(x))

    def backward(self, dy: Real, x: Real) -> Real:
        return where(x <= 0, splat(0.0, dy), dy / (2 * sqrt(x)))

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Where(g.LessOrEqual(x, 0.0), float(self.at_zero), g.Sqrt(x))


class KeepZeros(UnaryFormula):
    """y = x, and dx = dy but where x is 0. So a pruned weight needs no mask to stay 0."""

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return x

    def backward(self, dy: Real, x: Real) -> Real:
        return where(abs(x) > 0, dy, 0.0)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return x


class ClipGradient(UnaryFormula):
    """y = x, and dx is dy clamped to [-limit, limit]."""

    limit: float
    is_identity = True

    def value(self, x: Real) -> Real:
        return x

    def backward(self, dy: Real, _: Real) -> Real:
        return libm.clamp(dy, -self.limit, self.limit)

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return x


class StraightThroughClamp(UnaryFormula):
    """y = x clamped to [low, high], and dx = dy."""

    low: float
    high: float
    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return libm.clamp(x, self.low, self.high)

    def backward(self, dy: Real, _: Real) -> Real:
        return dy

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.Clip(x, float(self.low), float(self.high))


class StraightThroughZero(UnaryFormula):
    """y = 0, and dx = dy."""

    has_linear_backward = True

    def value(self, x: Real) -> Real:
        return 0.0

    def backward(self, dy: Real, _: Real) -> Real:
        return dy

    def onnx(self, g: OnnxBuilder, x: Tensor) -> Tensor:
        return g.ConstantOfShape(g.Shape(x))


class Add(BinaryFormula):
    left_derivative = right_derivative = None

    def value(self, a: Real, b: Real) -> Real:
        return a + b

    def onnx(self, g: OnnxBuilder, a: Tensor, b: Tensor) -> Tensor:
        return g.Add(a, b)


class Subtract(BinaryFormula):
    left_derivative = None

    def value(self, a: Real, b: Real) -> Real:
        return a - b

    def right_derivative(self, a: Real, b: Real) -> Real:
        return -1.0

    def onnx(self, g: OnnxBuilder, a: Tensor, b: Tensor) -> Tensor:
        return g.Sub(a, b)


class Multiply(BinaryFormula):
    def value(self, a: Real, b: Real) -> Real:
        return a * b

    def left_derivative(self, a: Real, b: Real) -> Real:
        return b

    def right_derivative(self, a: Real, b: Real) -> Real:
        return a

    def onnx(self, g: OnnxBuilder, a: Tensor, b: Tensor) -> Tensor:
        return g.Mul(a, b)


class Divide(BinaryFormula):
    def value(self, a: Real, b: Real) -> Real:
        return a / b

    def left_derivative(self, a: Real, b: Real) -> Real:
        return 1 / b

    def right_derivative(self, a: Real, b: Real) -> Real:
        return -(a / b) / b

    def onnx(self, g: OnnxBuilder, a: Tensor, b: Tensor) -> Tensor:
        return g.Div(a, b)


@inline
def _power(a: Real, b: Real) -> Real:
    magnitude = where(b == 0, 1.0, libm.exp(b * libm.log(abs(a))))
    signed = where(2 * rint(b * 0.5) == b, magnitude, -magnitude)
    return where(a < 0, where(rint(b) == b, signed, math.nan), magnitude)


class Power(BinaryFormula):
    """As in C: a negative base has only integer powers, and anything to the power 0 is 1."""

    work = 2000

    def value(self, a: Real, b: Real) -> Real:
        return _power(a, b)

    def left_derivative(self, a: Real, b: Real) -> Real:
        return where(b == 0, 0.0, b * _power(a, b - 1))

    def right_derivative(self, a: Real, b: Real) -> Real:
        return where(a == 0, 0.0, _power(a, b) * libm.log(a))

    def onnx(self, g: OnnxBuilder, a: Tensor, b: Tensor) -> Tensor:
        return g.Pow(a, b)


@inline
def response_scale(base: Real, exponent: float) -> Real:
    return libm.exp(exponent * libm.log(base))


class ResponseNorm(BinaryFormula):
    """y = a * (1 + slope * b) ** exponent. A rewrite takes b to be `img_cmrnorm_layer`'s sums."""

    slope: float
    exponent: float
    work = 1000

    def value(self, a: Real, b: Real) -> Real:
        return a * response_scale(1 + self.slope * b, self.exponent)

    def left_derivative(self, a: Real, b: Real) -> Real:
        return response_scale(1 + self.slope * b, self.exponent)

    def right_derivative(self, a: Real, b: Real) -> Real:
        factor = self.slope * self.exponent
        return a * factor * response_scale(1 + self.slope * b, self.exponent - 1)

    def onnx(self, g: OnnxBuilder, a: Tensor, b: Tensor) -> Tensor:
        base = g.Add(g.Mul(b, float(self.slope)), 1.0)
        return g.Mul(a, g.Pow(base, float(self.exponent)))
