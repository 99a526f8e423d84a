"""Ops that turn ids into dense rows, and dense rows into ids."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class ToDense(Op):
    """spans, ids, [weights] -> dense rows. Repeated ids add up, and negative ones are skipped."""

    differentiable = False


@dataclass(frozen=True)
class Equal(Op):
    """ids -> 1 where they equal `value`, and else 0."""

    value: int


@dataclass(frozen=True)
class Multinomial(Op):
    """x, [row keys] -> the first column at which the row's running sum exceeds a uniform draw."""

    differentiable = False
