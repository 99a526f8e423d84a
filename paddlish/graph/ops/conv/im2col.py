"""Convolution by im2col."""

from dataclasses import dataclass

from paddlish.graph.ops.conv.conv2d import Conv2d, ConvolutionOp


@dataclass(frozen=True)
class Conv2dIm2col(ConvolutionOp):
    """`convolution`, by im2col and a GEMM."""

    convolution: Conv2d
