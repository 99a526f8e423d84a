"""A convolution's gradients from the winners of a max pool alone.

A winner pairs a filter with a window of the image, and adds each, times its own gradient, to the
gradient of the other. Sorting the winners by their target lets those sums stay in registers.
"""

from typing import NamedTuple

from paddlish.jit.language import Array, Block, Part, blocks, inline, kernel, share
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.split_k import take_halves

LONG, SHORT = Block(8 * LANES), Block(4 * LANES)


class Patches(NamedTuple):
    """The filters, or the windows of an image: each a few lines of a row."""

    rows: Array
    starts: Array
    line_step: int


class Lists(NamedTuple):
    """Each image's winners in order of target. A last list holds those with no gradient."""

    ends: Array
    scales: Array
    sources: Array


@inline
def _list(scale: float, pixel: int, f: int, to_filters: bool, last: int) -> int:
    return last if (scale == 0) | (pixel < 0) else f if to_filters else pixel


@kernel
def sort(
    part: Part,
    lists: Lists,
    dy: Array,
    winners: Array,
    starts: Array,
    filters: int,
    to_filters: bool,
) -> None:
    last = lists.ends.shape[1] - 1
    for i in share(part, len(dy)):
        ends = lists.ends[i]
        for k in range(len(ends)):
            ends[k] = 0
        for cell in range(dy.shape[1] // filters):
            for f in range(filters):
                at = cell * filters + f
                ends[_list(dy[i, at], winners[i, at], f, to_filters, last)] += 1
        total = 0
        for k in range(len(ends)):
            ends[k], total = total, total + ends[k]
        for cell in range(dy.shape[1] // filters):
            for f in range(filters):
                scale, pixel = dy[i, cell * filters + f], winners[i, cell * filters + f]
                k = _list(scale, pixel, f, to_filters, last)
                entry = ends[k]
                ends[k] = entry + 1
                lists.scales[i, entry] = scale
                lists.sources[i, entry] = starts[max(pixel, 0) if to_filters else f]


@inline
def _add_columns(
    out: Array,
    starts: Array,
    given: Array,
    lists: Lists,
    own: range,
    i: int,
    count: int,
    block: Block,
) -> None:
    """Columns come first, so that what the lists read of the source stays in the nearest cache."""
    for j in blocks(count, block):
        for k in own:
            total = out[j + starts[k]]
            for entry in range(lists.ends[i, k - 1] if k else 0, lists.ends[i, k]):
                total += lists.scales[i, entry] * given[j + lists.sources[i, entry]]
            out[j + starts[k]] = total


@kernel
def add(
    part: Part,
    target: Patches,
    source: Patches,
    lists: Lists,
    lines: int,
    width: int,
    to_filters: bool,
) -> None:
    """Threads share out the images. To filters, each half of them adds to a row of its own."""
    images, whole = len(lists.ends), width - width % (8 * LANES)
    halves, member = take_halves(part, 2) if to_filters else (range(1), Part(0, 1))
    own = share(member, len(target.starts))
    for half in halves:
        for i in share(Part(half, 2) if to_filters else part, images):
            for line in range(lines):
                out = target.rows[half if to_filters else i, line * target.line_step :]
                given = source.rows[i, line * source.line_step :]
                _add_columns(out, target.starts, given, lists, own, i, whole, LONG)
                out, given = out[whole:], given[whole:]
                _add_columns(out, target.starts, given, lists, own, i, width - whole, SHORT)
