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

    scatters: ClassVar[tuple[int, ...]] = (0,)
    rearranges = True
    by_sample = True


@dataclass(frozen=True)
class GatherOutside(Gather):
    """A `Gather` in a loop, from a loop-invariant x. Its scatter-add runs once, after the loops."""

    scatters = ()


@dataclass(frozen=True)
class Bag(Op):
    """x, spans, [index], [weights] -> for each span, the sum of weights[t] * x[index[t]]."""

    pooling: Pooling = "sum"
    scatters = (0, 3)
    by_sample = True


@dataclass(frozen=True)
class BagScale(Op):
    """spans, ids, [weights] -> for each span, 1 / sum(w), or 1 / sqrt(sum(w * w)) if `root`.

    Negative ids do not count, and a sum of zero gives zero.
    """

    root: bool
    passes_gradient = False
