"""The matrix product."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class MatMul(Op):
    """base + x @ w. A base of one fixed row is broadcast, as a bias is."""

    x = RequiredInput()
    w = RequiredInput()
    base = OptionalInput()

    transposed: bool = False
    """Whether to use the transpose of w."""
    is_per_sample = True
