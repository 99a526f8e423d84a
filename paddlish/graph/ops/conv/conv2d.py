"""2-D convolution, alone and fused with a max pool."""

from dataclasses import dataclass
from typing import NamedTuple

from paddlish.graph.ir import Op
from paddlish.graph.ops.conv.pool2d import WindowMax


class Side(NamedTuple):
    """One spatial axis of a convolution or a pooling, over `input_size` pixels.

    It has `output_size` windows. Window o starts at o * stride - padding.
    """

    size: int
    window: int
    stride: int
    padding: int
    total: int

    def start(self, position: int) -> int:
        return position * self.stride - self.padding

    def pixels(self, position: int) -> range:
        """The part of a window that is not padding."""
        start = self.start(position)
        return range(max(start, 0), min(start + self.window, self.size))

    def taps(self, transposed: bool) -> list[list[tuple[int, int]]]:
        """For each window, its (tap, pixel) pairs; or if transposed, each pixel's (tap, window)."""
        result: list[list[tuple[int, int]]] = [
            [] for _ in range(self.size if transposed else self.total)
        ]
        for window in range(self.total):
            for pixel in self.pixels(window):
                output, source = (pixel, window) if transposed else (window, pixel)
                result[output].append((pixel - self.start(window), source))
        return result

    @property
    def padded(self) -> range:
        """From the first window's start to the last one's end."""
        return range(-self.padding, self.start(self.total - 1) + self.window)


@dataclass(frozen=True)
class Convolve(Op):
    """x, w, [bias] -> the 2-D convolution of x, in NHWC, plus bias.

    w is [filter][channel of its group][y][x]: fixed, or one row for each row of x. If `transposed`,
    this is the adjoint, which goes from the filters back to the channels.
    """

    down: Side
    across: Side
    channels: int
    filters: int
    groups: int = 1
    transposed: bool = False
    by_winograd: bool = False

    @property
    def taps(self) -> int:
        return self.down.window * self.across.window

    @property
    def filter_shape(self) -> tuple[int, int]:
        return self.filters, self.channels // self.groups * self.taps

    @property
    def source(self) -> tuple[int, int, int]:
        """The channels, height and width of x."""
        return self._shapes[self.transposed]

    @property
    def target(self) -> tuple[int, int, int]:
        return self._shapes[not self.transposed]

    @property
    def _shapes(self) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        image = self.channels, self.down.size, self.across.size
        return image, (self.filters, self.down.total, self.across.total)


@dataclass(frozen=True)
class ConvolveMax(Op):
    """x, w, [bias] -> `pool` of an unpadded `convolution`. Gradients visit only argmax pixels."""

    convolution: Convolve
    pool: WindowMax
