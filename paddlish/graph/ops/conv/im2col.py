"""Convolution by im2col."""

from dataclasses import dataclass

from paddlish.graph.ir import Op
from paddlish.graph.ops.conv.conv2d import Convolve


@dataclass(frozen=True)
class Unfolded(Op):
    """x, w, [bias] -> `convolution`, by im2col and a GEMM."""

    convolution: Convolve
