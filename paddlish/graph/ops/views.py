"""Slices, reshapes, concatenation and transposes."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class Detach(Op):
    """x -> x, with no gradient."""

    passes_gradient = False
    by_sample = True


@dataclass(frozen=True)
class Columns(Op):
    """x -> its columns from `start`."""

    start: int
    scatters = (0,)
    by_sample = True


@dataclass(frozen=True)
class Reshape(Op):
    """x, *checks -> the same elements from `offset` on, in the output's rows and width."""

    offset: int = 0
    rearranges = True
    by_sample = True


@dataclass(frozen=True)
class Concat(Op):
    """*parts -> their concatenation along the columns."""

    by_sample = True


@dataclass(frozen=True)
class Transpose(Op):
    """x, *checks -> its transpose."""
