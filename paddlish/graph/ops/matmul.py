"""The matrix product."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class MatMul(Op):
    """x, w, [base] -> base + x @ w. A base of one fixed row is broadcast, as a bias is."""

    transposed: bool = False
    """Whether to use the transpose of w."""
    is_per_sample = True
