"""Batch normalisation of flat images with channels last.

Sums are float64, so one pass gives a variance, and cover fixed pieces, so threads change nothing.
The tables of sums and factors may span several pixels, so that few channels still fill a vector.
"""

import math

from paddlish.jit.language import (
    Array,
    Block,
    Part,
    as_matrix,
    blocks,
    convert,
    inline,
    kernel,
    lanes,
    share,
)
from paddlish.kernels.cpu.elementwise import put

EPSILON = 1e-5
PIECES = 16
SLAB = 32
LINE = Block(16)

# The rows of a table of statistics.
MEAN, VARIANCE, PIXELS, STATISTICS = range(4)
# The rows of a table of factors, for y = OUTER * dy + SLOPE * (x - CENTRE) + SHIFT.
CENTRE, SLOPE, SHIFT, OUTER, FACTORS = range(5)


@inline
def _pixels(flat: Array, channels: int) -> Array:
    return as_matrix(flat, len(flat) // channels, channels)


@kernel
def sum_pieces(part: Part, sums: Array, a: Array, b: Array) -> None:
    """For each piece, the sums of a for each channel, and then those of a * b.

    The last row is no piece: it opens with the count of the numbers in a.
    """
    channels, pieces = sums.shape[1] // 2, len(sums) - 1
    left, right = _pixels(a, channels), _pixels(b, channels)
    if part.number == 0:
        sums[pieces, 0] = len(a)
    for piece in share(part, pieces):
        for j in lanes(2 * channels):
            sums[piece, j] = 0.0
        top, end = len(left) * piece // pieces, len(left) * (piece + 1) // pieces
        while top < end:
            for j in blocks(channels, LINE):
                plain, products = sums[piece, j], sums[piece, j + channels]
                for i in range(top, min(top + SLAB, end)):
                    value = convert(left[i, j], 0.0)
                    plain += value
                    products += value * convert(right[i, j], 0.0)
                sums[piece, j], sums[piece, j + channels] = plain, products
            top += SLAB


@inline
def _totals(sums: Array, channel: int, channels: int) -> tuple[float, float]:
    width, plain, products = sums.shape[1] // 2, 0.0, 0.0
    for column in range(channel, width, channels):
        for piece in range(len(sums) - 1):
            plain += sums[piece, column]
            products += sums[piece, width + column]
    return plain, products


@kernel
def moments(part: Part, statistics: Array, sums: Array) -> None:
    channels = statistics.shape[1]
    pixels = sums[len(sums) - 1, 0] / channels
    count = max(1.0, pixels)
    for c in share(part, channels):
        plain, squares = _totals(sums, c, channels)
        statistics[MEAN, c] = mean = plain / count
        statistics[VARIANCE, c] = squares / count - mean * mean
        statistics[PIXELS, c] = pixels


@kernel
def recall_moments(part: Part, statistics: Array, mean: Array, variance: Array) -> None:
    for c in share(part, statistics.shape[1]):
        statistics[MEAN, c], statistics[VARIANCE, c] = mean[0, c], variance[0, c]


@kernel
def blend(part: Part, moving: Array, batch: Array, row: int, kept: float) -> None:
    """Move towards a row of statistics, unless the batch has no pixels."""
    if batch[PIXELS, 0] > 0:
        for c in share(part, moving.shape[1]):
            moving[0, c] = kept * moving[0, c] + (1 - kept) * batch[row, c]


@inline
def _inverse_deviation(variance: float) -> float:
    return 1 / math.sqrt((0 if variance < 0 else variance) + EPSILON)


@kernel
def forward_factors(
    part: Part, factors: Array, statistics: Array, scale: Array, bias: Array
) -> None:
    for column in share(part, factors.shape[1]):
        c = column % scale.shape[1]
        factors[CENTRE, column] = statistics[MEAN, c]
        factors[SLOPE, column] = scale[0, c] * _inverse_deviation(statistics[VARIANCE, c])
        factors[SHIFT, column] = bias[0, c]


@kernel
def backward_factors(
    part: Part,
    factors: Array,
    dscale: Array,
    dbias: Array,
    statistics: Array,
    from_batch: bool,
    scale: Array,
    sums: Array,
) -> None:
    """From the sums of dy and dy * x. It also adds to the gradients of the parameters."""
    channels = scale.shape[1]
    each = 1 / max(1.0, sums[len(sums) - 1, 0] / channels) if from_batch else 0.0
    for c in share(part, channels):
        plain, products = _totals(sums, c, channels)
        inverse = _inverse_deviation(statistics[VARIANCE, c])
        standardised = (products - statistics[MEAN, c] * plain) * inverse
        dscale[0, c] += standardised
        dbias[0, c] += plain
        for column in range(c, factors.shape[1], channels):
            factors[CENTRE, column] = statistics[MEAN, c]
            factors[OUTER, column] = outer = scale[0, c] * inverse
            factors[SLOPE, column] = -outer * inverse * standardised * each
            factors[SHIFT, column] = -outer * plain * each


@kernel
def rescale(part: Part, y: Array, add: bool, x: Array, dy: Array, factors: Array) -> None:
    """The output or, given dy, the gradient of x."""
    channels = factors.shape[1]
    out, given = _pixels(y, channels), _pixels(x, channels)
    for i in share(part, len(out)):
        for j in blocks(channels, LINE):
            value = factors[SLOPE, j] * (given[i, j] - factors[CENTRE, j]) + factors[SHIFT, j]
            if dy is not None:
                value += factors[OUTER, j] * dy[j + i * channels]
            put(out, i, j, value, add)
