"""Slices, reshapes, concatenation and transposes."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput, VariadicInput


@dataclass(frozen=True)
class Detach(Op):
    """x, with no gradient."""

    x = RequiredInput()

    differentiable = False
    is_per_sample = True


@dataclass(frozen=True)
class Slice(Op):
    """The columns of x from `start`."""

    x = RequiredInput(scatter_gradient=True)

    start: int
    is_per_sample = True


@dataclass(frozen=True)
class Reshape(Op):
    """The elements of x from `offset` on, in the output's rows and width."""

    x = RequiredInput()
    checks = VariadicInput()

    offset: int = 0
    is_index_op = True
    is_per_sample = True


@dataclass(frozen=True)
class Concat(Op):
    """The concatenation of the parts along the columns."""

    parts = VariadicInput()

    is_per_sample = True


@dataclass(frozen=True)
class Transpose(Op):
    """The transpose of x."""

    x = RequiredInput()
    checks = VariadicInput()
