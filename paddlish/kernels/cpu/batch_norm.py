"""Batch normalisation of flat images with channels last (NHWC).

Sums are float64, so one pass gives a variance. They cover a fixed number of splits of the pixels,
so results do not depend on the thread count. A row of sums or factors may repeat the channels for
several pixels, so that few channels still fill a vector.
"""

import math

from paddlish.jit.language import (
    Array,
    BlockSize,
    Out,
    Part,
    as_matrix,
    blocks,
    cast_like,
    inline,
    kernel,
    lanes,
    thread_range,
)
from paddlish.kernels.cpu.elementwise import store_or_add

SPLITS = 16
ROW_BLOCK = 32
CHANNEL_BLOCK = BlockSize(16)

# The rows of `statistics`.
MEAN, VARIANCE, PIXELS, STATISTICS = range(4)
# The rows of `factors`, for y = DY_SCALE * dy + X_SCALE * (x - CENTRE) + SHIFT.
CENTRE, X_SCALE, SHIFT, DY_SCALE, FACTORS = range(5)


@inline
def _pixels(flat: Array, channels: int) -> Array:
    return as_matrix(flat, len(flat) // channels, channels)


@kernel
def partial_sums(part: Part, sums: Out, a: Array, b: Array) -> None:
    """sums[split] = the per-channel sums of a, and then those of a * b, over that split's pixels.

    The last row is not a split: its first entry is the number of elements in a.
    """
    channels, splits = sums.shape[1] // 2, len(sums) - 1
    left, right = _pixels(a, channels), _pixels(b, channels)
    if part.number == 0:
        sums[splits, 0] = len(a)
    for split in thread_range(part, splits):
        for j in lanes(2 * channels):
            sums[split, j] = 0.0
        first, end = len(left) * split // splits, len(left) * (split + 1) // splits
        while first < end:
            for j in blocks(channels, CHANNEL_BLOCK):
                total, products = sums[split, j], sums[split, j + channels]
                for i in range(first, min(first + ROW_BLOCK, end)):
                    value = cast_like(left[i, j], 0.0)
                    total += value
                    products += value * cast_like(right[i, j], 0.0)
                sums[split, j], sums[split, j + channels] = total, products
            first += ROW_BLOCK


@inline
def _totals(sums: Array, channel: int, channels: int) -> tuple[float, float]:
    width, total, products = sums.shape[1] // 2, 0.0, 0.0
    for column in range(channel, width, channels):
        for split in range(len(sums) - 1):
            total += sums[split, column]
            products += sums[split, width + column]
    return total, products


@kernel
def moments(part: Part, statistics: Out, sums: Array) -> None:
    """The batch's mean, biased variance and pixel count for each channel, from `partial_sums`."""
    channels = statistics.shape[1]
    pixels = sums[len(sums) - 1, 0] / channels
    count = max(1.0, pixels)
    for c in thread_range(part, channels):
        total, squares = _totals(sums, c, channels)
        statistics[MEAN, c] = mean = total / count
        statistics[VARIANCE, c] = squares / count - mean * mean
        statistics[PIXELS, c] = pixels


@kernel
def load_running_moments(part: Part, statistics: Out, mean: Array, variance: Array) -> None:
    for c in thread_range(part, statistics.shape[1]):
        statistics[MEAN, c], statistics[VARIANCE, c] = mean[0, c], variance[0, c]


@kernel
def update_running_average(part: Part, moving: Out, batch: Array, row: int, decay: float) -> None:
    """moving = decay * moving + (1 - decay) * batch[row], unless the batch has no pixels."""
    if batch[PIXELS, 0] > 0:
        for c in thread_range(part, moving.shape[1]):
            moving[0, c] = decay * moving[0, c] + (1 - decay) * batch[row, c]


@inline
def _inverse_std(variance: float, epsilon: float) -> float:
    return 1 / math.sqrt((0 if variance < 0 else variance) + epsilon)


@kernel
def forward_factors(
    part: Part, factors: Out, statistics: Array, scale: Array, bias: Array, epsilon: float
) -> None:
    """The factors of y = scale * (x - mean) / sqrt(variance + epsilon) + bias."""
    for column in thread_range(part, factors.shape[1]):
        c = column % scale.shape[1]
        factors[CENTRE, column] = statistics[MEAN, c]
        factors[X_SCALE, column] = scale[0, c] * _inverse_std(statistics[VARIANCE, c], epsilon)
        factors[SHIFT, column] = bias[0, c]


@kernel
def backward_factors(
    part: Part,
    factors: Out,
    dscale: Out,
    dbias: Out,
    statistics: Array,
    from_batch: bool,
    scale: Array,
    sums: Array,
    epsilon: float,
) -> None:
    """The factors of dx, from the sums of dy and dy * x. It also adds to dscale and dbias."""
    channels = scale.shape[1]
    inverse_count = 1 / max(1.0, sums[len(sums) - 1, 0] / channels) if from_batch else 0.0
    for c in thread_range(part, channels):
        total, products = _totals(sums, c, channels)
        inverse_std = _inverse_std(statistics[VARIANCE, c], epsilon)
        standardised = (products - statistics[MEAN, c] * total) * inverse_std
        dscale[0, c] += standardised
        dbias[0, c] += total
        for column in range(c, factors.shape[1], channels):
            factors[CENTRE, column] = statistics[MEAN, c]
            factors[DY_SCALE, column] = dy_scale = scale[0, c] * inverse_std
            factors[X_SCALE, column] = -dy_scale * inverse_std * standardised * inverse_count
            factors[SHIFT, column] = -dy_scale * total * inverse_count


@kernel
def apply_factors(part: Part, y: Out, add: bool, x: Array, dy: Array, factors: Array) -> None:
    """y = X_SCALE * (x - CENTRE) + SHIFT or, given dy, the gradient of x."""
    channels = factors.shape[1]
    out, x_pixels = _pixels(y, channels), _pixels(x, channels)
    for i in thread_range(part, len(out)):
        for j in blocks(channels, CHANNEL_BLOCK):
            value = factors[X_SCALE, j] * (x_pixels[i, j] - factors[CENTRE, j]) + factors[SHIFT, j]
            if dy is not None:
                value += factors[DY_SCALE, j] * dy[j + i * channels]
            store_or_add(out, i, j, value, add)
