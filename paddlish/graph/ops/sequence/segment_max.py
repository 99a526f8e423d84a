"""Segment max pooling, alone and fused with the matmul before it."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class SegmentMax(Op):
    """x, spans, [index] -> for each span, the maxima of x[index[t]], and the first argmax t."""

    scatter_inputs = (0,)
    is_per_sample = True


@dataclass(frozen=True)
class MatMulSegmentMax(Op):
    """x, spans, [index], w, [bias] -> the `SegmentMax` of Gather(x, index) @ w.T + bias, fused."""

    scatter_inputs = (0,)
