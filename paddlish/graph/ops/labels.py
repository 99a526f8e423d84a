"""Ops that turn ids into dense rows, and dense rows into ids."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class Densify(Op):
    """spans, ids, [weights] -> dense rows. Repeated ids add up, and negative ones are skipped."""

    passes_gradient = False


@dataclass(frozen=True)
class Equals(Op):
    """ids -> 1 where they equal `value`, and else 0."""

    wanted: int


@dataclass(frozen=True)
class DrawColumn(Op):
    """x, [row keys] -> the first column at which the row's running sum exceeds a uniform draw."""

    passes_gradient = False
