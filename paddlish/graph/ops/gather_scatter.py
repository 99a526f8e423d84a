"""Gathers and embedding bags, whose gradients are scatter-adds."""

from dataclasses import dataclass
from typing import Literal

from paddlish.graph.ir import Op, OptionalInput, RequiredInput

Pooling = Literal["sum", "average", "squarerootn"]


@dataclass(frozen=True)
class Gather(Op):
    """base + x[index], concatenated over the columns of index.

    A negative entry reads zeros, or -1 if x holds ids.
    """

    x = RequiredInput(scatter_gradient=True)
    index = RequiredInput()
    base = OptionalInput()

    is_index_op = True
    is_per_sample = True


@dataclass(frozen=True)
class LoopInvariantGather(Gather):
    """A `Gather` in a loop, from a loop-invariant x. Its scatter-add runs once, after the loops."""

    x = RequiredInput()


@dataclass(frozen=True)
class EmbeddingBag(Op):
    """For each span, the sum of weights[t] * x[index[t]]."""

    x = RequiredInput(scatter_gradient=True)
    spans = RequiredInput()
    index = OptionalInput()
    weights = OptionalInput(scatter_gradient=True)

    pooling: Pooling = "sum"
    is_per_sample = True


@dataclass(frozen=True)
class EmbeddingBagScale(Op):
    """For each span, 1 / sum(w), or 1 / sqrt(sum(w * w)) if `sqrt`.

    Negative ids do not count, and a sum of zero gives zero.
    """

    spans = RequiredInput()
    ids = RequiredInput()
    weights = OptionalInput()

    sqrt: bool
    differentiable = False
