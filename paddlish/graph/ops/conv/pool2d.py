"""2-D pooling, depthwise convolution and batched transposes."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from paddlish.graph.ir import Op, OptionalInput, RequiredInput

Window: TypeAlias = tuple[tuple[int, float], ...]
"""The pixels that an output reads along one axis, each with a weight."""
WindowAxis: TypeAlias = tuple[Window, ...]
"""The window of each output along one axis."""


@dataclass(frozen=True)
class BatchedTranspose(Op):
    """Each row of x, seen as a matrix of `height` rows, transposed."""

    x = RequiredInput()

    height: int


@dataclass(frozen=True)
class _Windows(Op):
    """Sees a row as pixels of `channels` numbers, as in an NHWC image.

    Output pixel (i, j) reads pixel a + b for each a in `y_axis[i]` and each b in `x_axis[j]`.
    """

    y_axis: WindowAxis
    x_axis: WindowAxis
    channels: int

    @property
    def width(self) -> int:
        return len(self.y_axis) * len(self.x_axis) * self.channels

    def line_length(self, width: int) -> int:
        """The pixels in a line of an x of this width. `y_axis` picks entire lines."""
        return math.gcd(
            width // self.channels, *(pixel for window in self.y_axis for pixel, _ in window)
        )


@dataclass(frozen=True)
class WindowSum(_Windows):
    """bias + the sum of each window, times the weights of both axes.

    With filters it is a depthwise convolution: the weights are then integers, and their sum is the
    tap to multiply by.
    """

    x = RequiredInput()
    filters = OptionalInput()
    bias = OptionalInput()

    def adjoint(self, width: int) -> "WindowSum":
        """The map that gives the gradient of an x of this width: each pixel reads its windows."""
        line = self.line_length(width)
        y_axis = _adjoint_axis(self.y_axis, width // self.channels // line, line, len(self.x_axis))
        return WindowSum(y_axis, _adjoint_axis(self.x_axis, line, 1, 1), self.channels)


def _adjoint_axis(windows: WindowAxis, size: int, step: int, window_step: int) -> WindowAxis:
    result: list[list[tuple[int, float]]] = [[] for _ in range(size)]
    for position, window in enumerate(windows):
        for pixel, weight in window:
            result[pixel // step].append((position * window_step, weight))
    return tuple(map(tuple, result))


@dataclass(frozen=True)
class MaxPool2d(_Windows):
    """The maximum of each window, and 0 for an empty one. The first of equal values wins."""

    x = RequiredInput()
