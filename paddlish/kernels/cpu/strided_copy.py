"""Kernels for the ops of `graph.moves`. With the sides swapped, each is its own gradient."""

from typing import NamedTuple

from paddlish.jit.language import Array, Block, Part, blocks, cut, kernel, share
from paddlish.kernels.cpu.elementwise import CACHE_LINE, WIDE, put


class Places(NamedTuple):
    """Where the first run lies, and how far each loop steps."""

    start: int
    outer: int
    middle: int
    inner: int


class Turns(NamedTuple):
    outer: int
    middle: int
    inner: int
    length: int
    bands: int
    """Into how many parts threads may cut the outer loop."""


@kernel
def move(
    part: Part,
    y: Array,
    add: bool,
    x: Array,
    in_y: Places,
    in_x: Places,
    turns: Turns,
    block: Block,
) -> None:
    for item in share(part, len(y) * turns.bands):
        i = item // turns.bands
        for a in share(Part(item % turns.bands, turns.bands), turns.outer):
            for b in range(turns.middle):
                target = in_y.start + a * in_y.outer + b * in_y.middle
                source = in_x.start + a * in_x.outer + b * in_x.middle
                for j in blocks(turns.length, block):
                    for c in range(turns.inner):
                        value = x[i, j + (source + c * in_x.inner)]
                        put(y, i, j + (target + c * in_y.inner), value, add)


@kernel
def copy_spans(
    part: Part,
    y: Array,
    add: bool,
    x: Array,
    y_spans: Array,
    x_spans: Array,
    width: int,
    to_ends: bool,
) -> None:
    """The shorter of each pair of spans lies at the start of the other, or at its end."""
    pieces = max(1, part.total // max(1, len(y_spans)))
    for item in share(part, len(y_spans) * pieces):
        i = item // pieces
        rows = min(y_spans[i, 1] - y_spans[i, 0], x_spans[i, 1] - x_spans[i, 0])
        start, stop = cut(Part(item % pieces, pieces), rows * width, CACHE_LINE)
        target = start + (y_spans[i, 1] - rows if to_ends else y_spans[i, 0]) * width
        source = start + (x_spans[i, 1] - rows if to_ends else x_spans[i, 0]) * width
        for j in blocks(stop - start, WIDE):
            y[j + target] = x[j + source] + y[j + target] if add else x[j + source]
