"""Convolution by im2col."""

from dataclasses import dataclass

from paddlish.graph.ir import Op
from paddlish.graph.ops.conv.conv2d import Conv2d


@dataclass(frozen=True)
class Conv2dIm2col(Op):
    """x, w, [bias] -> `convolution`, by im2col and a GEMM."""

    convolution: Conv2d
