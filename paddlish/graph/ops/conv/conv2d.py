"""2-D convolution, alone and fused with a max pool."""

from dataclasses import dataclass
from typing import NamedTuple

from paddlish.graph.ir import Op, OptionalInput, RequiredInput
from paddlish.graph.ops.conv.pool2d import MaxPool2d


class ConvAxis(NamedTuple):
    """One spatial axis of a convolution or a pooling, over `input_size` pixels.

    It has `output_size` windows. Window o starts at o * stride - padding.
    """

    input_size: int
    kernel_size: int
    stride: int
    padding: int
    output_size: int

    def start(self, position: int) -> int:
        return position * self.stride - self.padding

    def pixels(self, position: int) -> range:
        """The part of a window that is not padding."""
        start = self.start(position)
        return range(max(start, 0), min(start + self.kernel_size, self.input_size))

    def taps(self, transposed: bool) -> list[list[tuple[int, int]]]:
        """For each window, its (tap, pixel) pairs; or if transposed, each pixel's (tap, window)."""
        result: list[list[tuple[int, int]]] = [
            [] for _ in range(self.input_size if transposed else self.output_size)
        ]
        for window in range(self.output_size):
            for pixel in self.pixels(window):
                output, source = (pixel, window) if transposed else (window, pixel)
                result[output].append((pixel - self.start(window), source))
        return result

    @property
    def padded(self) -> range:
        """From the first window's start to the last one's end."""
        return range(-self.padding, self.start(self.output_size - 1) + self.kernel_size)


@dataclass(frozen=True)
class ConvolutionOp(Op):
    """The inputs of every form of convolution."""

    x = RequiredInput()
    w = RequiredInput()
    bias = OptionalInput()


@dataclass(frozen=True)
class Conv2d(ConvolutionOp):
    """The 2-D convolution of x, in NHWC, plus bias.

    w is [filter][channel of its group][y][x]: fixed, or one row for each row of x. If `transposed`,
    this is the adjoint, which goes from the filters back to the channels.
    """

    y_axis: ConvAxis
    x_axis: ConvAxis
    channels: int
    filters: int
    groups: int = 1
    transposed: bool = False
    use_winograd: bool = False

    @property
    def taps(self) -> int:
        return self.y_axis.kernel_size * self.x_axis.kernel_size

    @property
    def filter_shape(self) -> tuple[int, int]:
        return self.filters, self.channels // self.groups * self.taps

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of x."""
        return self._shapes[self.transposed]

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self._shapes[not self.transposed]

    @property
    def _shapes(self) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        image = self.channels, self.y_axis.input_size, self.x_axis.input_size
        return image, (self.filters, self.y_axis.output_size, self.x_axis.output_size)


@dataclass(frozen=True)
class Conv2dMaxPool(ConvolutionOp):
    """`pool` of an unpadded `convolution`. Gradients visit only argmax pixels."""

    convolution: Conv2d
    pool: MaxPool2d
