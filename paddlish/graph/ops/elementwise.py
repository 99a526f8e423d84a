"""Elementwise ops, row sums and dropout."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class Unary(Op):
    """x -> f(x, p, q), for an entry of `kernels.formulas.UNARY`."""

    formula: str
    p: float = 0.0
    q: float = 0.0
    is_per_sample = True


@dataclass(frozen=True)
class Binary(Op):
    """a, b -> f(a, b), for an entry of `kernels.formulas.BINARY`.

    An operand with one column, or with one fixed row, is broadcast.
    """

    formula: str
    is_per_sample = True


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
    is_per_sample = True
