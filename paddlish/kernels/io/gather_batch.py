"""Gather a batch from packed samples. `order` holds the positions of the batch's samples."""

from paddlish.jit.language import (
    Array,
    Block,
    Part,
    blocks,
    convert,
    cut,
    kernel,
    lanes,
    prefetch,
    share,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.ragged import append_span

AHEAD = 24
"""How many samples ahead to start loading, as a shuffled order defeats the processor's guess."""
LEAD = 128
"""How many numbers of a sample to load early. The processor follows on from there."""
TOGETHER = 8
LINE = Block(16)


@kernel
def locate(ranges: Array, order: Array) -> None:
    """Each sample's range of items at the outermost level, which is just itself."""
    for i in range(len(order)):
        ranges[i, 0], ranges[i, 1] = order[i], order[i] + 1


@kernel
def descend(spans: Array, ranges: Array, offsets: Array) -> int:
    """Write the spans of the items in `ranges`, and move the ranges down to the next level."""
    row = 0
    for i in range(len(ranges)):
        if i + AHEAD < len(ranges):
            prefetch(offsets[ranges[i + AHEAD, 0] :][:1])
        for item in range(ranges[i, 0], ranges[i, 1]):
            if append_span(spans, row, offsets[item + 1] - offsets[item]):
                return i + 1
            row += 1
        ranges[i, 0], ranges[i, 1] = offsets[ranges[i, 0]], offsets[ranges[i, 1]]
    return 0


@kernel
def copy_singles(part: Part, out: Array, values: Array, order: Array) -> None:
    """For samples of one number each."""
    for i in share(part, len(order)):
        out[i] = values[order[i]]


@kernel
def copy_rows(part: Part, out: Array, values: Array, order: Array) -> None:
    """For samples of one long row each. Several at a time keep more of the memory busy."""
    top, bottom = cut(part, len(out), 1)
    width = out.shape[1]
    for group in range((bottom - top + TOGETHER - 1) // TOGETHER):
        first = top + group * TOGETHER
        for j in blocks(width, LINE):
            for i in range(first, min(bottom, first + TOGETHER)):
                out[i, j] = convert(values[j + order[i] * width], out[0, 0])


@kernel
def copy_ranges(part: Part, out: Array, values: Array, ranges: Array, width: int) -> None:
    """Copy the rows in each range, end to end. Both arrays are flat."""
    mine = share(part, len(ranges))
    at = end = 0
    for i in range(mine.stop):
        end += (ranges[i, 1] - ranges[i, 0]) * width
        at = end if i < mine.start else at
    lead = LEAD if end - at > LANES * 2 * len(mine) else 2 * LANES
    for i in mine:
        if i + AHEAD < len(ranges):
            prefetch(values[ranges[i + AHEAD, 0] * width :][:lead])
        source = values[ranges[i, 0] * width :]
        count = (ranges[i, 1] - ranges[i, 0]) * width
        # Whole vectors are faster than a ragged end, and the next range overwrites the excess.
        for j in lanes(min((count + LANES - 1) // LANES * LANES, len(source), end - at)):
            out[j + at] = convert(source[j], out[0])
        at += count
