"""Ops that turn ids into dense rows, and dense rows into ids."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class ToDense(Op):
    """Dense rows. Repeated ids add up, and negative ones are skipped."""

    spans = RequiredInput()
    ids = RequiredInput()
    weights = OptionalInput()

    differentiable = False


@dataclass(frozen=True)
class Equal(Op):
    """1 where the ids equal `value`, and else 0."""

    ids = RequiredInput()

    value: int


@dataclass(frozen=True)
class Multinomial(Op):
    """The first column at which the row's running sum exceeds a uniform draw."""

    x = RequiredInput()
    row_keys = OptionalInput()

    differentiable = False
