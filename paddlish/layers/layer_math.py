"""Functions of a layer, and the operators `+`, `-` and `*` between layers and numbers.

Operators make ordinary unnamed layers, so they advance the counts in those layers' names.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Real
from typing import Any, TypeAlias

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.layers import activations
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.core.tracing import traced
from paddlish.layers.dense.arithmetic import repeat_layer, scaling_layer, slope_intercept_layer
from paddlish.layers.dense.mixed import identity_projection, mixed_layer

__all__ = ["abs", "exp", "log", "reciprocal", "relu", "sigmoid", "sqrt", "square", "tanh"]

_Operator: TypeAlias = Callable[[LayerOutput, Any], LayerOutput]


def _activated(
    input: LayerOutput, name: str | None, act: activations.BaseActivation
) -> LayerOutput:
    layer = LayerBuilder(f"layer_math.{act.name}", name, input, name_prefix=act.name)
    return layer.finish(input.size, lambda x: fn.check_dense(x, input.size), act=act)


@traced
def exp(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """e to the power x."""
    return _activated(input, name, activations.ExpActivation())


@traced
def log(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """ln(x)."""
    return _activated(input, name, activations.LogActivation())


@traced
def abs(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """x without its sign."""
    return _activated(input, name, activations.AbsActivation())


@traced
def sigmoid(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """1 / (1 + exp(-x))."""
    return _activated(input, name, activations.SigmoidActivation())


@traced
def tanh(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """tanh(x)."""
    return _activated(input, name, activations.TanhActivation())


@traced
def square(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """x * x."""
    return _activated(input, name, activations.SquareActivation())


@traced
def relu(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """max(x, 0)."""
    return _activated(input, name, activations.ReluActivation())


@traced
def sqrt(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """The square root of x."""
    return _activated(input, name, activations.SqrtActivation())


@traced
def reciprocal(input: LayerOutput, name: str | None = None) -> LayerOutput:
    """1 / x."""
    return _activated(input, name, activations.ReciprocalActivation())


def _other_layer(x: LayerOutput, other: Any) -> LayerOutput:
    if not isinstance(other, LayerOutput):
        raise ConfigError(f"arithmetic on {x} needs a number or a layer, got {other!r}")
    return other


def _add(x: LayerOutput, other: Any) -> LayerOutput:
    if isinstance(other, Real):
        return slope_intercept_layer(x, intercept=float(other))
    if _other_layer(x, other).size != x.size:
        if 1 not in (x.size, other.size):
            raise ConfigError(
                f"adding or subtracting {x} and {other} needs equal sizes or a size of 1, "
                f"got {x.size} and {other.size}"
            )
        x, scalar = (other, x) if x.size == 1 else (x, other)
        other = repeat_layer(scalar, x.size)
    return mixed_layer(input=[identity_projection(x), identity_projection(other)])


def _subtract(x: LayerOutput, other: Any) -> LayerOutput:
    return _add(x, -other if isinstance(other, Real) else _multiply(_other_layer(x, other), -1))


def _subtract_from(x: LayerOutput, other: Any) -> LayerOutput:
    return _add(_multiply(x, -1), other)


def _multiply(x: LayerOutput, other: Any) -> LayerOutput:
    if isinstance(other, Real):
        return slope_intercept_layer(x, slope=float(other))
    if 1 not in (x.size, _other_layer(x, other).size):
        raise ConfigError(
            f"multiplying {x} by {other} needs a size of 1, got {x.size} and {other.size}; "
            "use dotmul_operator to multiply element by element"
        )
    return scaling_layer(other, x) if x.size == 1 else scaling_layer(x, other)


def _fold(operands: Sequence[Any], forward: _Operator, reflected: _Operator) -> LayerOutput:
    def apply(a: Any, b: Any) -> LayerOutput:
        return forward(a, b) if isinstance(a, LayerOutput) else reflected(b, a)

    if len(operands) < 2 or not any(isinstance(x, LayerOutput) for x in operands[:2]):
        raise ConfigError("arithmetic needs two operands or more, and a layer among the first two")
    return reduce(apply, operands[2:], apply(*operands[:2]))


@traced
def add(*operands: LayerOutput | float) -> LayerOutput:
    """What `a + b` does. Sizes must be equal, or 1."""
    return _fold(operands, _add, _add)


@traced
def subtract(*operands: LayerOutput | float) -> LayerOutput:
    """What `a - b` does. Sizes must be equal, or 1."""
    return _fold(operands, _subtract, _subtract_from)


@traced
def multiply(*operands: LayerOutput | float) -> LayerOutput:
    """What `a * b` does. One of them must be a number, or a layer of size 1."""
    return _fold(operands, _multiply, _multiply)


# `LayerOutput` is defined before any layer is, so it cannot name these itself.
for _name, _function in {"add": add, "sub": subtract, "mul": multiply}.items():
    setattr(LayerOutput, f"__{_name}__", lambda x, other, f=_function: f(x, other))
    setattr(LayerOutput, f"__r{_name}__", lambda x, other, f=_function: f(other, x))
