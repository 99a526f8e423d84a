"""Local response normalisation of flat NHWC images, as `ops.LocalResponseNorm` defines it.

Some pixels at a time are copied with zeros between them, so that a window needs no bounds. The
backward pass computes the sums again, and so only x is saved.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Lanes,
    Out,
    Part,
    Real,
    as_matrix,
    blocks,
    inline,
    kernel,
    lanes,
    stack_array,
    thread_bounds,
)
from paddlish.jit.target import LANES
from paddlish.kernels.formulas import response_scale

PAIR = BlockSize(2 * LANES)
PADDED = BlockSize(4096)
"""Space for the pixels, each with its channels and its window."""


class ResponseSpec(NamedTuple):
    channels: int
    before: int
    after: int
    """How many channels a window has on each side."""
    slope: float
    exponent: float


@inline
def _padded_pixels(space: Out, spec: ResponseSpec) -> Array:
    width = spec.channels + spec.before + spec.after
    for j in lanes(len(space)):
        space[j] = 0.0
    return as_matrix(space, len(space) // width, width)


@inline
def _pixels(flat: Array, first: int, stop: int, spec: ResponseSpec) -> Array:
    return as_matrix(flat[first * spec.channels :], stop - first, spec.channels)


@inline
def _store_squares(squares: Out, x: Array, spec: ResponseSpec) -> None:
    for i in range(len(x)):
        for j in blocks(spec.channels, PAIR):
            squares[i, j + spec.before] = x[i, j] * x[i, j]


@inline
def _window_sum(padded: Array, i: int, j: Lanes, spec: ResponseSpec) -> Real:
    total = padded[i, j]
    for k in range(1, spec.before + spec.after + 1):
        total += padded[i, j + k]
    return total


@kernel
def response_norm(part: Part, y: Out, x: Array, spec: ResponseSpec) -> None:
    squares = _padded_pixels(stack_array(y, PADDED), spec)
    first, stop = thread_bounds(part, len(x) // spec.channels, 1)
    while first < stop:
        end = min(stop, first + len(squares))
        out, source = _pixels(y, first, end, spec), _pixels(x, first, end, spec)
        _store_squares(squares, source, spec)
        for i in range(len(source)):
            for j in blocks(spec.channels, PAIR):
                base = 1 + spec.slope * _window_sum(squares, i, j, spec)
                out[i, j] = source[i, j] * response_scale(base, spec.exponent)
        first = end


@kernel
def response_norm_gradient(
    part: Part, dx: Out, add: bool, dy: Array, x: Array, spec: ResponseSpec
) -> None:
    squares = _padded_pixels(stack_array(dx, PADDED), spec)
    dsums = _padded_pixels(stack_array(dx, PADDED), spec)
    first, stop = thread_bounds(part, len(x) // spec.channels, 1)
    while first < stop:
        end = min(stop, first + len(squares))
        out, source = _pixels(dx, first, end, spec), _pixels(x, first, end, spec)
        gradient = _pixels(dy, first, end, spec)
        _store_squares(squares, source, spec)
        for i in range(len(source)):
            for j in blocks(spec.channels, PAIR):
                base = 1 + spec.slope * _window_sum(squares, i, j, spec)
                direct = gradient[i, j] * response_scale(base, spec.exponent)
                dsums[i, j + spec.after] = direct * source[i, j] / base
                out[i, j] = out[i, j] + direct if add else direct
        for i in range(len(source)):
            for j in blocks(spec.channels, PAIR):
                factor = 2 * spec.slope * spec.exponent
                out[i, j] += factor * source[i, j] * _window_sum(dsums, i, j, spec)
        first = end
