"""Convolution, pooling and changes of image layout.

Between layers a row is channels-first (NCHW). Convolution, pooling and batch normalisation take it
channels-last (NHWC), so each layer converts on the way in and out, and rewrites cancel the pairs.
"""

import math
from collections.abc import Iterable

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged, strided_copy
from paddlish.graph.ir import Value, apply

FEW_CHANNELS = 4


# Layout


def transpose_each(x: Value, height: int) -> Value:
    if height in (1, x.width):
        return x
    return apply(ops.TransposeEach(height), [x], x.rows, x.width)


def channels_last(x: Value, channels: int) -> Value:
    return transpose_each(x, channels)


def channels_first(x: Value, channels: int) -> Value:
    return transpose_each(x, x.width // channels)


# Windows


def axis(windows: Iterable[Iterable[int]]) -> ops.Axis:
    """Windows whose weights are all 1."""
    return tuple(tuple((at, 1.0) for at in window) for window in windows)


SINGLE = axis([[0]])
"""The second axis of a map that needs only one."""


def window_sum(x: Value, y_axis: ops.Axis, x_axis: ops.Axis, channels: int) -> Value:
    op = ops.WindowSum(y_axis, x_axis, channels)
    return apply(op, [x, None, None], x.rows, op.width)


def window_max(x: Value, y_axis: ops.Axis, x_axis: ops.Axis, channels: int) -> Value:
    op = ops.WindowMax(y_axis, x_axis, channels)
    return apply(op, [x], x.rows, op.width)


def padded(x: Value, y_axis: ops.Side, x_axis: ops.Side, channels: int) -> Value:
    """An NHWC image with all the zero padding that some window covers."""
    shape = y_axis.size, x_axis.size, channels
    return strided_copy.pad(x, shape, (y_axis.padded, x_axis.padded, range(channels)))


def windows(x: Value, y_axis: ops.Side, x_axis: ops.Side, channels: int) -> Value:
    """im2col: an NHWC image as a sequence of its windows, each [channel][y][x]."""
    line, window_line = len(x_axis.padded) * channels, x_axis.window * channels
    size = y_axis.window * window_line
    loops = (
        ops.Steps(y_axis.total, x_axis.total * size, y_axis.stride * line),
        ops.Steps(x_axis.total, size, x_axis.stride * channels),
        ops.Steps(y_axis.window, window_line, line),
    )
    x = strided_copy.move(
        padded(x, y_axis, x_axis, channels), y_axis.total * x_axis.total * size, window_line, *loops
    )
    return channels_first(ragged.cut_rows(x, size), channels)


def repeat(x: Value, times: int) -> Value:
    """Each row, tiled `times` over."""
    return strided_copy.move(x, times * x.width, x.width, ops.Steps(times, x.width, 0))


# Convolution


def convolve(op: ops.Convolve, x: Value, w: Value, bias: Value | None = None) -> Value:
    """Takes and returns NCHW images."""
    channels = op.target[0]
    x = channels_last(x, op.source[0])
    if w.rows.count is None:
        w = ragged.align(w, x.rows, "its image and its filter")
    elif 1 < op.groups == op.channels == op.filters:
        is_narrow = op.channels <= FEW_CHANNELS and not op.transposed
        method = _depthwise_by_line if is_narrow else _depthwise_by_channel
        return channels_first(method(op, x, w, bias), channels)
    return channels_first(apply(op, [x, w, bias], x.rows, math.prod(op.target)), channels)


def _depthwise_by_channel(op: ops.Convolve, x: Value, w: Value, bias: Value | None) -> Value:
    """Depthwise convolution. A group of one channel would leave most of a microkernel idle."""

    def taps(conv_axis: ops.Side, step: int, tap_step: int) -> ops.Axis:
        return tuple(
            tuple((at * step, tap * tap_step) for tap, at in pairs)
            for pairs in conv_axis.taps(op.transposed)
        )

    y_axis = taps(op.down, op.source[2], op.across.window)
    sums = ops.WindowSum(y_axis, taps(op.across, 1, 1), op.channels)
    filters = fn.reshape_fixed(fn.transpose_fixed(w), 1, op.taps * op.channels)
    return apply(sums, [x, filters, bias], x.rows, sums.width)


def _depthwise_by_line(op: ops.Convolve, x: Value, w: Value, bias: Value | None) -> Value:
    """Depthwise convolution of too few channels to fill a vector: copies a line for each x tap."""
    y_axis, x_axis, channels = op.down, op.across, op.channels
    line, taps = x_axis.total * channels, x_axis.window
    pixels = ops.Steps(x_axis.total, channels, x_axis.stride * channels)
    lines = ops.Steps(len(y_axis.padded), taps * line, len(x_axis.padded) * channels)
    x = padded(x, y_axis, x_axis, channels)
    x = strided_copy.move(
        x, lines.total * lines.in_y, channels, lines, ops.Steps(taps, line, channels), pixels
    )
    filters = fn.reshape_fixed(fn.transpose_fixed(w), 1, op.taps * channels)
    each_tap = ops.Steps(op.taps, line, channels)
    filters = strided_copy.move(
        filters, op.taps * line, channels, each_tap, pixels._replace(in_x=0)
    )
    rows = tuple(
        tuple(((top * y_axis.stride + tap) * taps, tap * taps) for tap in range(y_axis.window))
        for top in range(y_axis.total)
    )
    sums = ops.WindowSum(rows, (tuple((tap, tap) for tap in range(taps)),), line)
    return apply(sums, [x, filters, bias and repeat(bias, x_axis.total)], x.rows, sums.width)
