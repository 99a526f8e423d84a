"""Elementwise ops, row sums and dropout."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput
from paddlish.kernels.formulas import Add, BinaryFormula, Multiply, UnaryFormula


@dataclass(frozen=True)
class Unary(Op):
    """formula(x)."""

    x = RequiredInput()

    formula: UnaryFormula
    is_per_sample = True


@dataclass(frozen=True)
class Binary(Op):
    """formula(a, b).

    An operand with one column, or with one fixed row, is broadcast.
    """

    a = RequiredInput()
    b = RequiredInput()

    formula: BinaryFormula
    is_per_sample = True


ADD, MULTIPLY = Binary(Add()), Binary(Multiply())


@dataclass(frozen=True)
class Cast(Op):
    """The same numbers in floating point."""

    ids = RequiredInput()

    is_per_sample = True


@dataclass(frozen=True)
class RowSum(Op):
    """The sum of each row."""

    x = RequiredInput()

    is_per_sample = True


@dataclass(frozen=True)
class Dropout(Op):
    """x with a fraction `rate` of it zeroed in training.

    Rows, or columns, with equal keys get the same mask.
    """

    x = RequiredInput()
    row_keys = OptionalInput()
    column_keys = OptionalInput()

    rate: float
    upscale: bool = False
    """Whether training divides by 1 - rate (inverted dropout). If not, testing multiplies by it."""
    height: int = 1
    """Draw the mask as if each row were a matrix of this height, and had been transposed."""
    stream: int = 0
    """Tells apart the dropouts of one layer, so that each has its own mask."""
    is_per_sample = True
