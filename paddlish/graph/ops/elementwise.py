"""Elementwise ops, row sums and dropout."""

from dataclasses import dataclass

from paddlish.graph.ir import Op
from paddlish.kernels.formulas import Add, BinaryFormula, Multiply, UnaryFormula


@dataclass(frozen=True)
class Unary(Op):
    """x -> formula(x)."""

    formula: UnaryFormula
    is_per_sample = True


@dataclass(frozen=True)
class Binary(Op):
    """a, b -> formula(a, b).

    An operand with one column, or with one fixed row, is broadcast.
    """

    formula: BinaryFormula
    is_per_sample = True


ADD, MULTIPLY = Binary(Add()), Binary(Multiply())


@dataclass(frozen=True)
class Cast(Op):
    """ids -> the same numbers in floating point."""

    is_per_sample = True


@dataclass(frozen=True)
class RowSum(Op):
    """x -> the sum of each row."""

    is_per_sample = True


@dataclass(frozen=True)
class Dropout(Op):
    """x, [row keys], [column keys] -> x with a fraction `rate` of it zeroed in training.

    Rows, or columns, with equal keys get the same mask.
    """

    rate: float
    upscale: bool = False
    """Whether training divides by 1 - rate (inverted dropout). If not, testing multiplies by it."""
    height: int = 1
    """Draw the mask as if each row were a matrix of this height, and had been transposed."""
    stream: int = 0
    """Tells apart the dropouts of one layer, so that each has its own mask."""
    is_per_sample = True
