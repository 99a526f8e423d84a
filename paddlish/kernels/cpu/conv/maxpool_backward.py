"""A convolution's backward pass through a max pool, from the argmax positions alone.

Each argmax pairs a filter with a window of the image. Each of the two, times the pooled gradient,
is added to the gradient of the other. Sorting the pairs by target keeps those sums in registers.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Mutable,
    Out,
    Part,
    blocks,
    inline,
    kernel,
    thread_bounds,
    thread_range,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.split_k import assign_splits

LONG, SHORT = BlockSize(8 * LANES), BlockSize(4 * LANES)


class Patches(NamedTuple):
    """The filters, or the windows of an image: each a few lines of a row."""

    rows: Out
    starts: Array
    line_step: int


class Buckets(NamedTuple):
    """Each image's argmax entries, by target. A last bucket holds those with no gradient."""

    ends: Out
    scales: Out
    sources: Out


@inline
def _bucket(scale: float, pixel: int, f: int, to_filters: bool, last: int) -> int:
    return last if (scale == 0) | (pixel < 0) else f if to_filters else pixel


@kernel
def sort_argmax(
    part: Part,
    buckets: Mutable[Buckets],
    dy: Array,
    argmax: Array,
    starts: Array,
    filters: int,
    to_filters: bool,
) -> None:
    """Counting sort of each image's argmax entries by target: the filter or else the pixel."""
    last = buckets.ends.shape[1] - 1
    for i in thread_range(part, len(dy)):
        ends = buckets.ends[i]
        for k in range(len(ends)):
            ends[k] = 0
        for position in range(dy.shape[1] // filters):
            for f in range(filters):
                at = position * filters + f
                ends[_bucket(dy[i, at], argmax[i, at], f, to_filters, last)] += 1
        total = 0
        for k in range(len(ends)):
            ends[k], total = total, total + ends[k]
        for position in range(dy.shape[1] // filters):
            for f in range(filters):
                scale, pixel = dy[i, position * filters + f], argmax[i, position * filters + f]
                k = _bucket(scale, pixel, f, to_filters, last)
                entry = ends[k]
                ends[k] = entry + 1
                buckets.scales[i, entry] = scale
                buckets.sources[i, entry] = starts[max(pixel, 0) if to_filters else f]


@inline
def _add_columns(
    out: Array,
    starts: Array,
    source_line: Array,
    buckets: Buckets,
    targets: range,
    i: int,
    count: int,
    block: BlockSize,
) -> None:
    """Columns are the outer loop, so that what is read of the source stays in the L1 cache."""
    for j in blocks(count, block):
        for k in targets:
            total = out[j + starts[k]]
            for entry in range(buckets.ends[i, k - 1] if k else 0, buckets.ends[i, k]):
                total += buckets.scales[i, entry] * source_line[j + buckets.sources[i, entry]]
            out[j + starts[k]] = total


@inline
def _first_target(ends: Array, number: int, total: int) -> int:
    """Where a part begins, if each gets as many entries. Some filters win far more than others."""
    low, high, entries = 0, ends.shape[1] - 1, 0
    if number in (0, total):
        return high if number else low
    for i in range(len(ends)):
        entries += ends[i, high - 1]
    while low < high:
        middle, twice_before = (low + high) // 2, 0
        for i in range(len(ends)):
            twice_before += ends[i, middle] + (ends[i, middle - 1] if middle else 0)
        is_before = twice_before * total < 2 * entries * number
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@kernel
def accumulate(
    part: Part,
    target: Mutable[Patches],
    source: Patches,
    buckets: Buckets,
    lines: int,
    width: int,
    to_filters: bool,
) -> None:
    """target += scale * source, for each entry of the buckets.

    Threads split the images. For filters, each half of the images adds to its own row (split-K).
    """
    images, full_width = len(buckets.ends), width - width % (8 * LANES)
    splits, subpart = assign_splits(part, 2) if to_filters else (range(1), Part(0, 1))
    for split in splits:
        first, stop = thread_bounds(Part(split, 2), images, 1)
        targets = range(
            _first_target(buckets.ends[first:stop], subpart.number, subpart.total),
            _first_target(buckets.ends[first:stop], subpart.number + 1, subpart.total),
        )
        for i in thread_range(Part(split, 2) if to_filters else part, images):
            for line in range(lines):
                out = target.rows[split if to_filters else i, line * target.line_step :]
                source_line = source.rows[i, line * source.line_step :]
                _add_columns(out, target.starts, source_line, buckets, targets, i, full_width, LONG)
                out, source_line = out[full_width:], source_line[full_width:]
                _add_columns(
                    out, target.starts, source_line, buckets, targets, i, width - full_width, SHORT
                )
