"""Checks gradients for NaNs and infinities before the optimizer step."""

from paddlish.jit.language import (
    Array,
    BlockSize,
    Out,
    Part,
    blocks,
    inline,
    kernel,
    lane_sum,
    lanes,
    thread_bounds,
)
from paddlish.kernels.cpu.elementwise import CACHE_LINE

_BLOCK = BlockSize(64)
_SAFE_MAGNITUDE = 1e25
"""A batch has under 2**31 ids, and float32 ends at 3e38."""


@inline
def _is_finite(part: Part, x: Array) -> bool:
    """x * 0 is zero unless x is a NaN or an infinity."""
    start, stop = thread_bounds(part, len(x), CACHE_LINE)
    total = 0.0
    for j in blocks(stop - start, _BLOCK):
        total += x[j + start] * 0.0
    return lane_sum(total) == 0  # type: ignore[no-any-return]


@kernel
def not_finite(part: Part, x: Array) -> int:
    """Whether a flat x holds a NaN or an infinity."""
    return 0 if _is_finite(part, x) else 1


@kernel
def cannot_overflow(x: Array) -> int:
    """Whether x is so small that no sum of its elements over a batch can overflow."""
    total = 0.0
    for i in range(len(x)):
        for j in lanes(x.shape[1]):
            total += abs(x[i, j])
    return 1 if lane_sum(total) < _SAFE_MAGNITUDE else 0


@kernel
def mark_not_finite(part: Part, x: Array, flags: Out, at: int) -> None:
    """`not_finite` as a flag, for a tape that must continue because other ranks will."""
    if not _is_finite(part, x):
        flags[at] = 1
