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


def batched_transpose(x: Value, height: int) -> Value:
    if height in (1, x.width):
        return x
    return apply(ops.BatchedTranspose(height), [x], x.rows, x.width)


def to_channels_last(x: Value, channels: int) -> Value:
    return batched_transpose(x, channels)


def to_channels_first(x: Value, channels: int) -> Value:
    return batched_transpose(x, x.width // channels)


# Windows


def unweighted_axis(windows: Iterable[Iterable[int]]) -> ops.WindowAxis:
    """Windows whose weights are all 1."""
    return tuple(tuple((at, 1.0) for at in window) for window in windows)


UNIT_AXIS = unweighted_axis([[0]])
"""The second axis of a map that needs only one."""


def window_sum(x: Value, y_axis: ops.WindowAxis, x_axis: ops.WindowAxis, channels: int) -> Value:
    op = ops.WindowSum(y_axis, x_axis, channels)
    return apply(op, [x], x.rows, op.width)


def max_pool2d(x: Value, y_axis: ops.WindowAxis, x_axis: ops.WindowAxis, channels: int) -> Value:
    op = ops.MaxPool2d(y_axis, x_axis, channels)
    return apply(op, [x], x.rows, op.width)


def pad_for_windows(x: Value, y_axis: ops.ConvAxis, x_axis: ops.ConvAxis, channels: int) -> Value:
    """An NHWC image with all the zero padding that some window covers."""
    shape = y_axis.input_size, x_axis.input_size, channels
    return strided_copy.pad(x, shape, (y_axis.padded, x_axis.padded, range(channels)))


def unfold(x: Value, y_axis: ops.ConvAxis, x_axis: ops.ConvAxis, channels: int) -> Value:
    """im2col: an NHWC image as a sequence of its windows, each [channel][y][x]."""
    line, window_line = len(x_axis.padded) * channels, x_axis.kernel_size * channels
    size = y_axis.kernel_size * window_line
    loops = (
        ops.LoopDim(y_axis.output_size, x_axis.output_size * size, y_axis.stride * line),
        ops.LoopDim(x_axis.output_size, size, x_axis.stride * channels),
        ops.LoopDim(y_axis.kernel_size, window_line, line),
    )
    x = strided_copy.copy(
        pad_for_windows(x, y_axis, x_axis, channels),
        y_axis.output_size * x_axis.output_size * size,
        window_line,
        *loops,
    )
    return to_channels_first(ragged.split_rows(x, size), channels)


def repeat(x: Value, times: int) -> Value:
    """Each row, tiled `times` over."""
    return strided_copy.copy(x, times * x.width, x.width, ops.LoopDim(times, x.width, 0))


# Convolution


def conv2d(op: ops.Conv2d, x: Value, w: Value, bias: Value | None = None) -> Value:
    """Takes and returns NCHW images."""
    channels = op.output_shape[0]
    x = to_channels_last(x, op.input_shape[0])
    if w.rows.count is None:
        w = ragged.align(w, x.rows, "its image and its filter")
    elif 1 < op.groups == op.channels == op.filters:
        is_narrow = op.channels <= FEW_CHANNELS and not op.transposed
        method = _depthwise_by_line if is_narrow else _depthwise_by_channel
        return to_channels_first(method(op, x, w, bias), channels)
    return to_channels_first(apply(op, [x, w, bias], x.rows, math.prod(op.output_shape)), channels)


def _depthwise_by_channel(op: ops.Conv2d, x: Value, w: Value, bias: Value | None) -> Value:
    """Depthwise convolution. A group of one channel would leave most of a microkernel idle."""

    def taps(conv_axis: ops.ConvAxis, step: int, tap_step: int) -> ops.WindowAxis:
        return tuple(
            tuple((at * step, tap * tap_step) for tap, at in pairs)
            for pairs in conv_axis.taps(op.transposed)
        )

    y_axis = taps(op.y_axis, op.input_shape[2], op.x_axis.kernel_size)
    sums = ops.WindowSum(y_axis, taps(op.x_axis, 1, 1), op.channels)
    filters = fn.reshape(fn.transpose(w), 1, op.taps * op.channels)
    return apply(sums, [x, filters, bias], x.rows, sums.width)


def _depthwise_by_line(op: ops.Conv2d, x: Value, w: Value, bias: Value | None) -> Value:
    """Depthwise convolution of too few channels to fill a vector: copies a line for each x tap."""
    y_axis, x_axis, channels = op.y_axis, op.x_axis, op.channels
    line, taps = x_axis.output_size * channels, x_axis.kernel_size
    pixels = ops.LoopDim(x_axis.output_size, channels, x_axis.stride * channels)
    lines = ops.LoopDim(len(y_axis.padded), taps * line, len(x_axis.padded) * channels)
    x = pad_for_windows(x, y_axis, x_axis, channels)
    x = strided_copy.copy(
        x, lines.trips * lines.y_stride, channels, lines, ops.LoopDim(taps, line, channels), pixels
    )
    filters = fn.reshape(fn.transpose(w), 1, op.taps * channels)
    each_tap = ops.LoopDim(op.taps, line, channels)
    filters = strided_copy.copy(
        filters, op.taps * line, channels, each_tap, pixels._replace(x_stride=0)
    )
    rows = tuple(
        tuple(((top * y_axis.stride + tap) * taps, tap * taps) for tap in range(y_axis.kernel_size))
        for top in range(y_axis.output_size)
    )
    sums = ops.WindowSum(rows, (tuple((tap, tap) for tap in range(taps)),), line)
    return apply(sums, [x, filters, bias and repeat(bias, x_axis.output_size)], x.rows, sums.width)
