"""Gathers and embedding bags, whose gradients are scatter-adds."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from paddlish.graph.ir import Op

Pooling = Literal["sum", "average", "squarerootn"]


@dataclass(frozen=True)
class Gather(Op):
    """x, index, [base] -> base + x[index], concatenated over the columns of index.

    A negative entry reads zeros, or -1 if x holds ids.
    """

    scatter_inputs: ClassVar[tuple[int, ...]] = (0,)
    is_index_op = True
    is_per_sample = True


@dataclass(frozen=True)
class LoopInvariantGather(Gather):
    """A `Gather` in a loop, from a loop-invariant x. Its scatter-add runs once, after the loops."""

    scatter_inputs = ()


@dataclass(frozen=True)
class EmbeddingBag(Op):
    """x, spans, [index], [weights] -> for each span, the sum of weights[t] * x[index[t]]."""

    pooling: Pooling = "sum"
    scatter_inputs = (0, 3)
    is_per_sample = True


@dataclass(frozen=True)
class EmbeddingBagScale(Op):
    """spans, ids, [weights] -> for each span, 1 / sum(w), or 1 / sqrt(sum(w * w)) if `root`.

    Negative ids do not count, and a sum of zero gives zero.
    """

    sqrt: bool
    differentiable = False
