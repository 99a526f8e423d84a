"""Counter-based random numbers: a pure function of seed, step, row and column.

A draw therefore depends on no thread, device or earlier draw, and a backward pass can repeat it.
"""

import math

import numpy as np

from paddlish.jit.language import Out, Real, cast_like, inline, kernel, lane_indices, lanes, sqrt
from paddlish.kernels.libm import log

_ROW = 1 << 16
"""How many initial values share a key."""


@inline
def _mix(state: int) -> int:
    """The finaliser of SplitMix64."""
    bits = np.uint64(state) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inline
def stream_key(seed: int, step: int, row: int) -> int:
    """64 random bits for one row at one step."""
    return _mix(_mix(_mix(seed) ^ step) ^ row)


@inline
def random_bits(key: int, columns: Real) -> Real:
    """32 random bits, as a signed number, for each of a vector of int32 columns."""
    bits = (columns + key) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15) ^ (key >> 32)) * 0x735A2D97
    bits = (bits ^ (bits >> 15)) * 0x21F0AAAD
    return bits ^ (bits >> 16)


@inline
def uniform(key: int, draw: int) -> float:
    """Draw number `draw` of a row, from [0, 1)."""
    return (_mix(key + draw) & (2**53 - 1)) / 2**53


@inline
def _fraction(bits: Real, like: Real) -> Real:
    """One of 2**23 evenly spaced numbers in (0, 1)."""
    return (cast_like(bits & 0x7FFFFF, like) + 0.5) * 2.0**-23


@inline
def _sine(x: Real) -> Real:
    """The Taylor series, which has float32's precision up to pi / 2."""
    s = x * x
    return x * (1 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040 - s * (1 / 362880 - s / 39916800)))))


@kernel
def fill_random(
    out: Out, first: int, seed: int, is_uniform: bool, scale: float, shift: float
) -> None:
    """out = shift + scale * draws `first` and on, from (0, 1) or else normal, by Box-Muller."""
    done = 0
    while done < len(out):
        row, column = (first + done) // _ROW, (first + done) % _ROW
        piece = out[done : done + _ROW - column]
        key, angle_key = stream_key(seed, 0, row), stream_key(seed, 1, row)
        for j in lanes(len(piece)):
            columns = lane_indices(j) + column
            draw = _fraction(random_bits(key, columns), piece[0])
            if not is_uniform:
                turn = _fraction(random_bits(angle_key, columns), piece[0]) - 0.5
                draw = sqrt(-2 * log(draw)) * _sine(math.pi * turn)
            piece[j] = draw * scale + shift
        done += len(piece)
