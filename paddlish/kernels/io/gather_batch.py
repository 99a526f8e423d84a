"""Gather a batch from collated samples. `order` holds the positions of the batch's samples."""

from paddlish.jit.language import (
    Array,
    BlockSize,
    Out,
    Part,
    blocks,
    cast_like,
    kernel,
    lanes,
    prefetch,
    thread_bounds,
    thread_range,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.ragged import append_span

_PREFETCH_SAMPLES = 24
"""How many samples ahead to prefetch, as a shuffled order defeats the hardware prefetcher."""
PREFETCH_VALUES = 128
"""How many values of a sample to prefetch. The hardware prefetcher continues from there."""
_ROWS_AT_ONCE = 8
_CACHE_LINE = BlockSize(16)


@kernel
def init_ranges(ranges: Out, order: Array) -> None:
    """ranges[i] = [order[i], order[i] + 1): each sample's items at the outermost level."""
    for i in range(len(order)):
        ranges[i, 0], ranges[i, 1] = order[i], order[i] + 1


@kernel
def descend_level(spans: Out, ranges: Out, offsets: Array) -> int:
    """Write the spans of the items in `ranges`, and move the ranges down to the next level."""
    row = 0
    for i in range(len(ranges)):
        if i + _PREFETCH_SAMPLES < len(ranges):
            prefetch(offsets[ranges[i + _PREFETCH_SAMPLES, 0] :][:1])
        for item in range(ranges[i, 0], ranges[i, 1]):
            if append_span(spans, row, offsets[item + 1] - offsets[item]):
                return i + 1
            row += 1
        ranges[i, 0], ranges[i, 1] = offsets[ranges[i, 0]], offsets[ranges[i, 1]]
    return 0


@kernel
def gather_scalars(part: Part, out: Out, values: Array, order: Array) -> None:
    """out[i] = values[order[i]], for samples of one number each."""
    for i in thread_range(part, len(order)):
        out[i] = values[order[i]]


@kernel
def gather_rows(part: Part, out: Out, values: Array, order: Array) -> None:
    """out[i, :] = values[order[i], :], with `values` flat. Copying several rows overlaps misses."""
    start, stop = thread_bounds(part, len(out), 1)
    width = out.shape[1]
    for group in range((stop - start + _ROWS_AT_ONCE - 1) // _ROWS_AT_ONCE):
        first = start + group * _ROWS_AT_ONCE
        for j in blocks(width, _CACHE_LINE):
            for i in range(first, min(stop, first + _ROWS_AT_ONCE)):
                out[i, j] = cast_like(values[j + order[i] * width], out[0, 0])


@kernel
def gather_ranges(part: Part, out: Out, values: Array, ranges: Array, width: int) -> None:
    """out = the concatenation of the rows in each of `ranges` [n, 2]. Both arrays are flat."""
    own_samples = thread_range(part, len(ranges))
    at = end = 0
    for i in range(own_samples.stop):
        end += (ranges[i, 1] - ranges[i, 0]) * width
        at = end if i < own_samples.start else at
    prefetched = PREFETCH_VALUES if end - at > LANES * 2 * len(own_samples) else 2 * LANES
    for i in own_samples:
        if i + _PREFETCH_SAMPLES < len(ranges):
            prefetch(values[ranges[i + _PREFETCH_SAMPLES, 0] * width :][:prefetched])
        source = values[ranges[i, 0] * width :]
        count = (ranges[i, 1] - ranges[i, 0]) * width
        # Full vectors are faster than a masked tail, and the next range overwrites the excess.
        for j in lanes(min((count + LANES - 1) // LANES * LANES, len(source), end - at)):
            out[j + at] = cast_like(source[j], out[0])
        at += count
