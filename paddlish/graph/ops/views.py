"""Slices, reshapes, concatenation and transposes."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class Detach(Op):
    """x -> x, with no gradient."""

    differentiable = False
    is_per_sample = True


@dataclass(frozen=True)
class Slice(Op):
    """x -> its columns from `start`."""

    start: int
    scatter_inputs = (0,)
    is_per_sample = True


@dataclass(frozen=True)
class Reshape(Op):
    """x, *checks -> the same elements from `offset` on, in the output's rows and width."""

    offset: int = 0
    is_index_op = True
    is_per_sample = True


@dataclass(frozen=True)
class Concat(Op):
    """*parts -> their concatenation along the columns."""

    is_per_sample = True


@dataclass(frozen=True)
class Transpose(Op):
    """x, *checks -> its transpose."""
