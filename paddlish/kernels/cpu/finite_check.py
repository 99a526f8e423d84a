"""The check that stands between a batch's gradients and the update."""

from paddlish.jit.language import Array, Block, Part, blocks, cut, inline, kernel, lane_sum, lanes
from paddlish.kernels.cpu.elementwise import CACHE_LINE

_STRIDE = Block(64)
_MODERATE = 1e25
"""A batch has under 2**31 ids, and float32 ends at 3e38."""


@inline
def _is_finite(part: Part, x: Array) -> bool:
    """Only a NaN or an infinity does not vanish when times zero."""
    start, stop = cut(part, len(x), CACHE_LINE)
    total = 0.0
    for j in blocks(stop - start, _STRIDE):
        total += x[j + start] * 0.0
    return lane_sum(total) == 0  # type: ignore[no-any-return]


@kernel
def not_finite(part: Part, x: Array) -> int:
    """Whether a flat x holds a NaN or an infinity."""
    return 0 if _is_finite(part, x) else 1


@kernel
def are_moderate(x: Array) -> int:
    """Whether no sum that a batch can make of these numbers could overflow."""
    total = 0.0
    for i in range(len(x)):
        for j in lanes(x.shape[1]):
            total += abs(x[i, j])
    return 1 if lane_sum(total) < _MODERATE else 0


@kernel
def mark_not_finite(part: Part, x: Array, marks: Array, at: int) -> None:
    """The same for a tape that must go on, as other ranks will."""
    if not _is_finite(part, x):
        marks[at] = 1
