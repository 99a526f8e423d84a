"""The ops behind image layers, and their builders.

Between layers a row is [channel][y][x]. Convolution, pooling and batch normalisation want it as
[y][x][channel], so each layer converts on the way in and out, and rewrites cancel the pairs.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from paddlish.graph import functional as fn
from paddlish.graph.ir import Op, Value, apply
from paddlish.graph.ops import ragged, strided_copy
from paddlish.graph.ops.strided_copy import Steps

Window: TypeAlias = tuple[tuple[int, float], ...]
"""The cells that an output reads along one side, each with a weight."""
Axis: TypeAlias = tuple[Window, ...]

FEW_CHANNELS = 4


class Side(NamedTuple):
    """`total` windows along a side of `size` pixels. Window o starts at o * stride - padding."""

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
        """For each window, its (tap, pixel) pairs; or else for each pixel, its (tap, window)."""
        found: list[list[tuple[int, int]]] = [
            [] for _ in range(self.size if transposed else self.total)
        ]
        for window in range(self.total):
            for pixel in self.pixels(window):
                output, source = (pixel, window) if transposed else (window, pixel)
                found[output].append((pixel - self.start(window), source))
        return found

    @property
    def padded(self) -> range:
        """From the first window's start to the last one's end."""
        return range(-self.padding, self.start(self.total - 1) + self.window)


@dataclass(frozen=True)
class TransposeEach(Op):
    """x -> each row, seen as a matrix of `height` rows, transposed."""

    height: int


@dataclass(frozen=True)
class _Windows(Op):
    """Sees a row as cells of `depth` numbers, such as the pixels of an image with channels last.

    Output cell (i, j) reads cell a + b for each a in `down[i]` and each b in `across[j]`.
    """

    down: Axis
    across: Axis
    depth: int

    @property
    def width(self) -> int:
        return len(self.down) * len(self.across) * self.depth

    def line(self, width: int) -> int:
        """The cells in a line of an x of this width. `down` picks whole lines."""
        return math.gcd(width // self.depth, *(cell for window in self.down for cell, _ in window))


@dataclass(frozen=True)
class WindowSum(_Windows):
    """x, [table], [bias] -> bias + the sum of each window's cells, times the weights of both axes.

    With a table the weights are whole numbers, and their sum names the row to multiply by.
    """

    def adjoint(self, width: int) -> "WindowSum":
        """The map that gives the gradient of an x of this width: each cell reads its windows."""
        line = self.line(width)
        down = _readers(self.down, width // self.depth // line, line, len(self.across))
        return WindowSum(down, _readers(self.across, line, 1, 1), self.depth)


def _readers(windows: Axis, size: int, step: int, window_step: int) -> Axis:
    found: list[list[tuple[int, float]]] = [[] for _ in range(size)]
    for position, window in enumerate(windows):
        for cell, weight in window:
            found[cell // step].append((position * window_step, weight))
    return tuple(map(tuple, found))


@dataclass(frozen=True)
class WindowMax(_Windows):
    """x -> the maximum of each window, and 0 for an empty one. The first of equal values wins."""


@dataclass(frozen=True)
class Convolve(Op):
    """x, w, [bias] -> bias + each window of x times each filter, with channels last.

    w is [filter][channel of its group][y][x]: fixed, or one row for each row of x. If
    `transposed`, this is the adjoint, which goes from the filters back to the channels.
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
        return self._ends[self.transposed]

    @property
    def target(self) -> tuple[int, int, int]:
        return self._ends[not self.transposed]

    @property
    def _ends(self) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        image = self.channels, self.down.size, self.across.size
        return image, (self.filters, self.down.total, self.across.total)


@dataclass(frozen=True)
class ConvolveMax(Op):
    """x, w, [bias] -> `pool` of an unpadded `convolution`, whose gradient has only winners."""

    convolution: Convolve
    pool: WindowMax


@dataclass(frozen=True)
class Unfolded(Op):
    """x, w, [bias] -> `convolution`, as a product with a matrix of all the windows."""

    convolution: Convolve


@dataclass(frozen=True)
class BatchNorm(Op):
    """x, scale, [bias], moving mean, moving variance -> x standardised, with channels last."""

    fraction: float
    """How much of the moving statistics a training batch keeps."""
    uses_moving: bool | None
    """None uses the batch's statistics in training, and the moving ones otherwise."""
    scatters = (1, 2)


# Layout


def transpose_each(x: Value, height: int) -> Value:
    if height in (1, x.width):
        return x
    return apply(TransposeEach(height), [x], x.rows, x.width)


def channels_last(x: Value, channels: int) -> Value:
    return transpose_each(x, channels)


def channels_first(x: Value, channels: int) -> Value:
    return transpose_each(x, x.width // channels)


# Windows


def axis(windows: Iterable[Iterable[int]]) -> Axis:
    """Windows whose weights are all 1."""
    return tuple(tuple((at, 1.0) for at in window) for window in windows)


SINGLE = axis([[0]])
"""The second axis of a map that needs only one."""


def window_sum(x: Value, down: Axis, across: Axis, depth: int) -> Value:
    op = WindowSum(down, across, depth)
    return apply(op, [x, None, None], x.rows, op.width)


def window_max(x: Value, down: Axis, across: Axis, depth: int) -> Value:
    op = WindowMax(down, across, depth)
    return apply(op, [x], x.rows, op.width)


def padded(x: Value, down: Side, across: Side, channels: int) -> Value:
    """An image with channels last, with all the zeros that some windows see."""
    shape = down.size, across.size, channels
    return strided_copy.pad(x, shape, (down.padded, across.padded, range(channels)))


def windows(x: Value, down: Side, across: Side, channels: int) -> Value:
    """An image with channels last as a sequence of its windows, each [channel][y][x]."""
    line, run = len(across.padded) * channels, across.window * channels
    size = down.window * run
    loops = (
        Steps(down.total, across.total * size, down.stride * line),
        Steps(across.total, size, across.stride * channels),
        Steps(down.window, run, line),
    )
    x = strided_copy.move(
        padded(x, down, across, channels), down.total * across.total * size, run, *loops
    )
    return channels_first(ragged.cut_rows(x, size), channels)


def repeat(x: Value, times: int) -> Value:
    return strided_copy.move(x, times * x.width, x.width, Steps(times, x.width, 0))


# Convolution


def convolve(op: Convolve, x: Value, w: Value, bias: Value | None = None) -> Value:
    """Takes and gives images with channels first."""
    channels = op.target[0]
    x = channels_last(x, op.source[0])
    if w.rows.count is None:
        w = ragged.align(w, x.rows, "its image and its filter")
    elif 1 < op.groups == op.channels == op.filters:
        is_narrow = op.channels <= FEW_CHANNELS and not op.transposed
        way = _convolve_each_line if is_narrow else _convolve_each_channel
        return channels_first(way(op, x, w, bias), channels)
    return channels_first(apply(op, [x, w, bias], x.rows, math.prod(op.target)), channels)


def _convolve_each_channel(op: Convolve, x: Value, w: Value, bias: Value | None) -> Value:
    """A group of one channel would leave most of a register tile idle."""

    def taps(side: Side, step: int, tap_step: int) -> Axis:
        return tuple(
            tuple((at * step, tap * tap_step) for tap, at in pairs)
            for pairs in side.taps(op.transposed)
        )

    down = taps(op.down, op.source[2], op.across.window)
    sums = WindowSum(down, taps(op.across, 1, 1), op.channels)
    table = fn.reshape_fixed(fn.transpose_fixed(w), 1, op.taps * op.channels)
    return apply(sums, [x, table, bias], x.rows, sums.width)


def _convolve_each_line(op: Convolve, x: Value, w: Value, bias: Value | None) -> Value:
    """A few channels would not fill a vector, so a line is copied once for each tap across."""
    down, across, channels = op.down, op.across, op.channels
    line, taps = across.total * channels, across.window
    pixels = Steps(across.total, channels, across.stride * channels)
    lines = Steps(len(down.padded), taps * line, len(across.padded) * channels)
    x = padded(x, down, across, channels)
    x = strided_copy.move(
        x, lines.total * lines.in_y, channels, lines, Steps(taps, line, channels), pixels
    )
    table = fn.reshape_fixed(fn.transpose_fixed(w), 1, op.taps * channels)
    each_tap = Steps(op.taps, line, channels)
    table = strided_copy.move(table, op.taps * line, channels, each_tap, pixels._replace(in_x=0))
    rows = tuple(
        tuple(((top * down.stride + tap) * taps, tap * taps) for tap in range(down.window))
        for top in range(down.total)
    )
    sums = WindowSum(rows, (tuple((tap, tap) for tap in range(taps)),), line)
    return apply(sums, [x, table, bias and repeat(bias, across.total)], x.rows, sums.width)
