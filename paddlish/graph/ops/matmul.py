"""The matrix product."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput
from paddlish.graph.model import Parameter


@dataclass(frozen=True)
class MatMul(Op):
    """base + x @ w. A base of one fixed row is broadcast, as a bias is."""

    x = RequiredInput()
    w = RequiredInput()
    base = OptionalInput()

    transposed: bool = False
    """Whether to use the transpose of w."""
    is_per_sample = True


@dataclass(frozen=True)
class Int8MatMul(Op):
    """A `MatMul` whose weights are held in 8 bits. It quantizes each row of x too."""

    x = RequiredInput()
    base = OptionalInput()

    parameter: Parameter
    differentiable = False
    is_per_sample = True
