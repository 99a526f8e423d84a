"""Segment max pooling, alone and fused with the matmul before it."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class MaxPool(Op):
    """x, spans, [index] -> for each span, the maxima of x[index[t]], and the first argmax t."""

    scatters = (0,)
    by_sample = True


@dataclass(frozen=True)
class ProjectMax(Op):
    """x, spans, [index], w, [bias] -> the `SegmentMax` of Gather(x, index) @ w.T + bias, fused."""

    scatters = (0,)
