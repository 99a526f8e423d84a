"""Segment max pooling, alone and fused with the matmul before it."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class SegmentMax(Op):
    """For each span, the maxima of x[index[t]], and the first argmax t."""

    x = RequiredInput(scatter_gradient=True)
    spans = RequiredInput()
    index = OptionalInput()

    is_per_sample = True


@dataclass(frozen=True)
class MatMulSegmentMax(Op):
    """The `SegmentMax` of Gather(x, index) @ w_transposed.T + bias, fused."""

    x = RequiredInput(scatter_gradient=True)
    spans = RequiredInput()
    index = OptionalInput()
    w_transposed = RequiredInput()
    bias = OptionalInput()
