"""Strided copies, for pad, slice, tile and concatenation.

With source and target swapped, each kernel is its own gradient.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Out,
    Part,
    blocks,
    kernel,
    thread_bounds,
    thread_range,
)
from paddlish.kernels.cpu.elementwise import CACHE_LINE, WIDE, store_or_add


class Strides(NamedTuple):
    """The offset of the first contiguous stretch, and the stride of each loop."""

    start: int
    outer: int
    middle: int
    inner: int


class TripCounts(NamedTuple):
    outer: int
    middle: int
    inner: int
    length: int
    bands: int
    """Into how many parts threads may split the outer loop."""


@kernel
def strided_copy(
    part: Part,
    y: Out,
    add: bool,
    x: Array,
    y_strides: Strides,
    x_strides: Strides,
    trips: TripCounts,
    block: BlockSize,
) -> None:
    """Copy `trips.length` contiguous elements of each row, inside three nested strided loops."""
    for item in thread_range(part, len(y) * trips.bands):
        i = item // trips.bands
        for a in thread_range(Part(item % trips.bands, trips.bands), trips.outer):
            for b in range(trips.middle):
                target = y_strides.start + a * y_strides.outer + b * y_strides.middle
                source = x_strides.start + a * x_strides.outer + b * x_strides.middle
                for j in blocks(trips.length, block):
                    for c in range(trips.inner):
                        value = x[i, j + (source + c * x_strides.inner)]
                        store_or_add(y, i, j + (target + c * y_strides.inner), value, add)


@kernel
def copy_spans(
    part: Part,
    y: Out,
    add: bool,
    x: Array,
    y_spans: Array,
    x_spans: Array,
    width: int,
    to_ends: bool,
) -> None:
    """Copy between pairs of spans of flat arrays, aligned at their starts or at their ends.

    The shorter span of a pair sets the length.
    """
    splits = max(1, part.total // max(1, len(y_spans)))
    for item in thread_range(part, len(y_spans) * splits):
        i = item // splits
        rows = min(y_spans[i, 1] - y_spans[i, 0], x_spans[i, 1] - x_spans[i, 0])
        start, stop = thread_bounds(Part(item % splits, splits), rows * width, CACHE_LINE)
        target = start + (y_spans[i, 1] - rows if to_ends else y_spans[i, 0]) * width
        source = start + (x_spans[i, 1] - rows if to_ends else x_spans[i, 0]) * width
        for j in blocks(stop - start, WIDE):
            y[j + target] = x[j + source] + y[j + target] if add else x[j + source]
