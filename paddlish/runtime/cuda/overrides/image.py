"""Overrides of transposes, strided copies, 2-D pooling and batch normalisation."""

from typing import Any

import numpy as np

from paddlish.kernels.cpu import batch_norm, gather_scatter, strided_copy
from paddlish.kernels.cpu.conv import pool2d
from paddlish.kernels.cuda import image
from paddlish.kernels.cuda.reductions import partial_sums
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import launch_as_is, override
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder

MIN_WARP_CHANNELS = 8
"""Pooling windows with fewer channels get a thread each, and not a warp."""
BATCH_NORM_PARTIALS = 1024


def _by_channels(view: View) -> LaunchConfig:
    return LaunchConfig(parts_per_row=view.width)


launch_as_is(image.im2col, "y", LaunchConfig.by_elements)
launch_as_is(image.bmm, "c", LaunchConfig.by_elements)
launch_as_is(batch_norm.moments, "statistics", _by_channels)
launch_as_is(batch_norm.load_running_moments, "statistics", _by_channels)
launch_as_is(batch_norm.update_running_average, "moving", _by_channels)
launch_as_is(batch_norm.forward_factors, "factors", _by_channels)
launch_as_is(batch_norm.backward_factors, "scale", _by_channels)


@override(batch_norm.partial_sums)
def batch_norm_sums_override(recorder: Recorder, sums: View, a: View, b: View) -> None:
    """The last row of `sums`, and of the finer partials, is a count and not a partial sum."""
    fine, count = (
        recorder.scratch(Extent(BATCH_NORM_PARTIALS + 1), sums.width, np.float64),
        sums.window[1] - 1,
    )
    recorder.launch(LaunchConfig(fine.window), batch_norm.partial_sums, fine, a, b)
    coarse = sums.with_window(words(0, count))
    recorder.launch(
        LaunchConfig.by_columns(coarse),
        partial_sums,
        coarse,
        False,
        fine.with_window(words(0, BATCH_NORM_PARTIALS)),
    )
    last, counted = (
        sums.with_window(words(count, 1)),
        fine.with_window(words(BATCH_NORM_PARTIALS, 1)),
    )
    recorder.copy(last.columns(0, 1), counted.columns(0, 1))


@override(gather_scatter.transpose)
def transpose_override(recorder: Recorder, y: View, x: View) -> None:
    recorder.launch(LaunchConfig.by_elements(y), image.transpose, y, x)


@override(pool2d.transpose_each)
def transpose_each_override(recorder: Recorder, y: View, x: View, height: int) -> None:
    recorder.launch(LaunchConfig.by_elements(y), image.transpose_each, y, x, height)


@override(strided_copy.strided_copy)
def strided_copy_override(
    recorder: Recorder,
    y: View,
    add: bool,
    x: View,
    y_strides: Any,
    x_strides: Any,
    trips: strided_copy.TripCounts,
    block: Any,
) -> None:
    recorder.launch_original(
        LaunchConfig(y.window, trips.bands, single_thread=trips.length < MIN_WARP_CHANNELS)
    )


def _by_pixels(view: View, pixels: int, channels: int) -> LaunchConfig:
    return LaunchConfig(
        view.window,
        pixels,
        0 if channels < MIN_WARP_CHANNELS else channels,
        single_thread=channels < MIN_WARP_CHANNELS,
    )


@override(pool2d.window_sum)
def window_sum_override(
    recorder: Recorder,
    y: View,
    x: View,
    weight_of: Any,
    filters: Any,
    bias: View,
    windows: pool2d.Windows,
    block: Any,
) -> None:
    recorder.launch_original(_by_pixels(y, int(windows.y_axis.spans.window[1]), windows.channels))


@override(pool2d.max_pool2d)
def max_pool2d_override(
    recorder: Recorder, y: View, argmax: View, x: View, windows: pool2d.Windows, block: Any
) -> None:
    recorder.launch_original(_by_pixels(y, int(windows.y_axis.spans.window[1]), windows.channels))


def _covering_windows(
    y_axis: pool2d.Axis, x_axis: pool2d.Axis, pixel_count: int
) -> image.CoveringWindows:
    def entries(axis: pool2d.Axis) -> tuple[Any, Any]:
        lengths = np.diff(axis.spans.array()).ravel()
        positions = np.repeat(np.arange(len(lengths)), lengths)
        return positions, axis.pixels.array().ravel()

    (tops, y_pixels), (lefts, x_pixels) = entries(y_axis), entries(x_axis)
    read = np.add.outer(y_pixels, x_pixels).ravel()
    a, b = np.divmod(np.argsort(read, kind="stable"), max(len(x_pixels), 1))
    starts = np.append(0, np.bincount(read, minlength=pixel_count).cumsum())
    window_ids = tops[a] * x_axis.spans.window[1] + lefts[b]
    arrays = starts.astype(np.int32), window_ids.astype(np.int32)
    for array in arrays:
        array.flags.writeable = False
    return image.CoveringWindows(*map(View.of, arrays))


@override(pool2d.max_pool2d_gradient)
def max_pool2d_gradient_override(
    recorder: Recorder,
    dx: View,
    add: bool,
    dy: View,
    argmax: Any,
    line: int,
    windows: pool2d.Windows,
    block: Any,
) -> None:
    pixel_count = dx.width // windows.channels
    covering = _covering_windows(windows.y_axis, windows.x_axis, pixel_count)
    arguments = dx, add, dy, argmax, covering, windows.channels
    recorder.launch(
        _by_pixels(dx, pixel_count, windows.channels), image.max_pool2d_gradient, *arguments
    )
