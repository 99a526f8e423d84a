"""Layer normalisation. A row stays in the cache, so each direction finds its statistics anew."""

from paddlish.jit.language import (
    Array,
    Out,
    Part,
    Real,
    inline,
    kernel,
    lane_mask,
    lane_sum,
    lanes,
    sqrt,
    thread_range,
    where,
)
from paddlish.kernels.cpu.elementwise import store_or_add


@inline
def _statistics(x: Array, epsilon: float) -> tuple[Real, Real]:
    """The mean and 1 / std, in two passes so that a large mean does not cancel the variance."""
    total = 0.0
    for j in lanes(len(x)):
        total += x[j]
    mean = lane_sum(total) / len(x)
    squares = 0.0
    for j in lanes(len(x)):
        centred = where(lane_mask(j), x[j] - mean, 0.0)
        squares += centred * centred
    return mean, 1 / sqrt(lane_sum(squares) / len(x) + epsilon)


@kernel
def layer_norm(part: Part, y: Out, x: Array, gain: Array, bias: Array, epsilon: float) -> None:
    for i in thread_range(part, len(x)):
        mean, scale = _statistics(x[i], epsilon)
        for j in lanes(x.shape[1]):
            y[i, j] = (x[i, j] - mean) * scale * gain[0, j] + bias[0, j]


@kernel
def layer_norm_gradient(
    part: Part, dx: Out, add: bool, dgains: Out, dy: Array, x: Array, gain: Array, epsilon: float
) -> None:
    """dx = (d - mean(d) - z * mean(d * z)) / std, for the standardised z and d = dy * gain.

    `dgains` gets each row's term of the gain's gradient.
    """
    width = x.shape[1]
    for i in thread_range(part, len(x)):
        mean, scale = _statistics(x[i], epsilon)
        total, products = 0.0, 0.0
        for j in lanes(width):
            term = dy[i, j] * ((x[i, j] - mean) * scale)
            dgains[i, j] = term
            total += dy[i, j] * gain[0, j]
            products += term * gain[0, j]
        shift, slope = lane_sum(total) / width, lane_sum(products) / width * scale
        for j in lanes(width):
            centred = dy[i, j] * gain[0, j] - shift - (x[i, j] - mean) * slope
            store_or_add(dx, i, j, centred * scale, add)
