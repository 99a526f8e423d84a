"""2-D pooling and depthwise convolution: sums and maxima over windows of NHWC images."""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Formula,
    Lanes,
    Out,
    Part,
    Real,
    as_matrix,
    blocks,
    inline,
    kernel,
    splat,
    thread_bounds,
    thread_range,
    where,
)
from paddlish.kernels.cpu.elementwise import WIDE
from paddlish.kernels.cpu.gather_scatter import transpose
from paddlish.kernels.cpu.split_k import assign_splits


class Axis(NamedTuple):
    spans: Array
    """For each output position, its entries in `pixels` and `weights`."""
    pixels: Array
    weights: Array
    shifts: Array
    """The offset of the next position's pixels, if it has the same weights, and else 0."""


class Windows(NamedTuple):
    y_axis: Axis
    x_axis: Axis
    channels: int


@inline
def _entries(axis: Axis, position: int) -> range:
    return range(axis.spans[position, 0], axis.spans[position, 1])


@inline
def separable_weight(filters: Array, a: Real, b: Real, j: Lanes, channels: int) -> Real:
    return a * b


@inline
def filter_weight(filters: Array, a: int, b: int, j: Lanes, channels: int) -> Real:
    return filters[0, j + (a + b) * channels]


@inline
def _clear(row: Array) -> None:
    for j in blocks(len(row), WIDE):
        row[j] = 0.0


@kernel
def transpose_each(part: Part, y: Out, x: Array, height: int) -> None:
    """Transpose each row of x, seen as a matrix of `height` rows."""
    width = x.shape[1] // height
    rows, subpart = assign_splits(part, len(y))
    for i in rows:
        transpose(subpart, as_matrix(y[i], width, height), as_matrix(x[i], height, width))


@kernel
def window_sum(
    part: Part,
    y: Out,
    x: Array,
    weight_of: Formula,
    filters: Array,
    bias: Array,
    windows: Windows,
    block: BlockSize,
) -> None:
    """y = bias + the weighted sum over each window.

    Two neighbouring windows with the same weights are summed together, which loads each weight once
    and hides the latency of the additions.
    """
    y_axis, x_axis, channels = windows
    height, width = len(y_axis.spans), len(x_axis.spans)
    for line in thread_range(part, len(y) * height):
        i, top = line // height, line % height
        left = 0
        while left < width:
            shift = x_axis.shifts[left] * channels
            for j in blocks(channels, block):
                total = next_total = bias[0, j]
                for a in _entries(y_axis, top):
                    for b in _entries(x_axis, left):
                        at = j + (y_axis.pixels[a] + x_axis.pixels[b]) * channels
                        weight = weight_of(
                            filters, y_axis.weights[a], x_axis.weights[b], j, channels
                        )
                        total += weight * x[i, at]
                        if shift:
                            next_total += weight * x[i, at + shift]
                y[i, j + (top * width + left) * channels] = total
                if shift:
                    y[i, j + (top * width + left + 1) * channels] = next_total
            left += 2 if shift else 1


@kernel
def max_pool2d(
    part: Part, y: Out, argmax: Out, x: Array, windows: Windows, block: BlockSize
) -> None:
    """y = each window's maximum, and argmax its pixel, or -1 if it is empty. NaNs propagate."""
    y_axis, x_axis, channels = windows
    height, width = len(y_axis.spans), len(x_axis.spans)
    for line in thread_range(part, len(y) * height):
        i, top = line // height, line % height
        for left in range(width):
            for j in blocks(channels, block):
                best, best_pixel = -math.inf, -1
                for a in _entries(y_axis, top):
                    for b in _entries(x_axis, left):
                        pixel = y_axis.pixels[a] + x_axis.pixels[b]
                        value = x[i, j + pixel * channels]
                        is_better = (value > best) | (value != value)
                        best = where(is_better, value, best)
                        best_pixel = where(is_better, splat(pixel, value), best_pixel)
                is_empty = len(_entries(y_axis, top)) == 0 or len(_entries(x_axis, left)) == 0
                at = j + (top * width + left) * channels
                y[i, at] = 0.0 if is_empty else best
                argmax[i, at] = best_pixel


@inline
def gradient_if_argmax(dy: Array, argmax: Array, i: int, at: Lanes, pixel: int) -> Real:
    return where(argmax[i, at] == pixel, dy[i, at], 0.0)


@inline
def _entries_among(axis: Axis, position: int, low: int, high: int) -> range:
    """The position's entries whose pixels, which are ascending, lie in [low, high)."""
    first, stop = axis.spans[position, 0], axis.spans[position, 1]
    while first < stop and axis.pixels[first] < low:
        first += 1
    while first < stop and axis.pixels[stop - 1] >= high:
        stop -= 1
    return range(first, stop)


@kernel
def max_pool2d_gradient(
    part: Part,
    dx: Out,
    add: bool,
    dy: Array,
    argmax: Array,
    line: int,
    windows: Windows,
    block: BlockSize,
) -> None:
    """dx[argmax] += dy. Threads split dx by lines of `line` pixels, so small batches scale too."""
    y_axis, x_axis, channels = windows
    pixels = dx.shape[1] // channels
    start, stop = thread_bounds(part, len(dx) * pixels, line)
    for i in range(start // pixels, (stop + pixels - 1) // pixels):
        low, high = max(0, start - i * pixels), min(pixels, stop - i * pixels)
        if not add:
            _clear(dx[i, low * channels : high * channels])
        for top in range(len(y_axis.spans)):
            own_entries = _entries_among(y_axis, top, low, high)
            for left in range(len(x_axis.spans) if len(own_entries) else 0):
                for j in blocks(channels, block):
                    at = j + (top * len(x_axis.spans) + left) * channels
                    for a in own_entries:
                        for b in _entries(x_axis, left):
                            pixel = y_axis.pixels[a] + x_axis.pixels[b]
                            dx[i, j + pixel * channels] += gradient_if_argmax(
                                dy, argmax, i, at, pixel
                            )


@kernel
def filter_gradient(
    part: Part, partials: Out, bands: int, dy: Array, x: Array, windows: Windows, block: BlockSize
) -> None:
    """The gradient of a `window_sum`'s filters from each band of each image, side by side."""
    y_axis, x_axis, channels = windows
    for item in thread_range(part, len(dy) * bands):
        i, band = item // bands, item % bands
        dfilters = as_matrix(partials[i], bands, partials.shape[1] // bands)[band]
        _clear(dfilters)
        for top in thread_range(Part(band, bands), len(y_axis.spans)):
            left = 0
            while left < len(x_axis.spans):
                shift = x_axis.shifts[left] * channels
                for j in blocks(channels, block):
                    at = j + (top * len(x_axis.spans) + left) * channels
                    gradient, next_gradient = dy[i, at], dy[i, at + (channels if shift else 0)]
                    for a in _entries(y_axis, top):
                        for b in _entries(x_axis, left):
                            at = j + (y_axis.pixels[a] + x_axis.pixels[b]) * channels
                            to = j + (y_axis.weights[a] + x_axis.weights[b]) * channels
                            total = dfilters[to] + gradient * x[i, at]
                            dfilters[to] = (
                                total + next_gradient * x[i, at + shift] if shift else total
                            )
                left += 2 if shift else 1
