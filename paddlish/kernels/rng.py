"""Counter-based random numbers: a pure function of seed, step, row and column.

A draw therefore depends on no thread, device or earlier draw, and a backward pass can repeat it.
"""

import numpy as np

from paddlish.jit.language import Real, inline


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
