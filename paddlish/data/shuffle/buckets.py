"""Samples dealt into hands, all in one file that is written front to back.

Each table that is dealt adds a stretch to every hand. A hand's stretches are read in one call, into
the arrays that training uses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Positions, Table, bytes_of, join
from paddlish.data.shuffle.spill_file import Space, SpillFile, Words, room_for

_STEPS = 4
"""A table is copied into order a part at a time, since that takes memory."""


class Deal:
    def __init__(self, like: Table, count: int, spares: list[Space] | None) -> None:
        self._like, self._count = like.emptied(), count
        self._samples = SpillFile(spares)
        self._index = SpillFile()
        """For each table and hand: where its stretch starts, and the bytes of each array in it."""

    def add(self, table: Table, order: Positions, bounds: Positions) -> None:
        """Hand `n` gets the samples at `order[bounds[n] : bounds[n + 1]]`."""
        step = -(-self._count // _STEPS)
        for first in range(0, self._count, step):
            some = bounds[first : first + step + 1]
            self._write(table.take(order[some[0] : some[-1]]), some - some[0])

    def _write(self, table: Table, bounds: Positions) -> None:
        arrays = _with_lengths(table)
        row_bytes = [array[:1].nbytes for array in arrays]
        edges = np.column_stack(table.edges(bounds)) * row_bytes
        starts = self._samples.size + edges[:-1].sum(axis=1)
        self._index.append([bytes_of(np.column_stack([starts, np.diff(edges, axis=0)]))])
        views = list(map(bytes_of, arrays))
        self._samples.append(
            view[start:stop]
            for stretch in pairwise(edges.tolist())
            for view, start, stop in zip(views, *stretch, strict=True)
        )

    def hands(self) -> list["Hand"]:
        """Those that got any samples."""
        index = np.frombuffer(self._index.mapped(), np.int64)
        index = index.reshape(-1, self._count, 1 + len(self._like.arrays()))
        hands = (Hand(self._like, self._samples, index[:, n]) for n in range(self._count))
        return [hand for hand in hands if hand.footprint]


@dataclass(frozen=True)
class Hand:
    like: Table
    file: SpillFile
    stretches: Words

    @property
    def footprint(self) -> int:
        return self.like.footprint_of(self.stretches[:, 1:].sum(axis=0).tolist())

    def __iter__(self) -> Iterator[Table]:
        """In tables of about as many bytes as those that were dealt."""
        piece = self.file.size // len(self.stretches)
        pieces = self.stretches[:, 1:].sum(axis=1).cumsum() // piece
        for stretches in np.split(self.stretches, np.flatnonzero(np.diff(pieces)) + 1):
            if len(table := self._read([], stretches)):
                yield table

    def after(self, before: Sequence[Table]) -> Table:
        return self._read(before, self.stretches)

    def _read(self, before: Sequence[Table], stretches: Words) -> Table:
        stretches = stretches[stretches[:, 1:].any(axis=1)]
        starts, sizes = stretches[:, 0], stretches[:, 1:]
        opening = join([self.like, *before])
        buffers = []
        for head, size in zip(map(bytes_of, opening.arrays()), sizes.sum(axis=0), strict=True):
            buffers.append(room_for(len(head) + int(size)))
            buffers[-1].data[: len(head)] = head
        self.file.read(starts, sizes, buffers)
        table = self.like.with_contents(buffers)
        for bounds, known in zip(table.offsets(), opening.offsets(), strict=True):
            lengths = bounds[len(known) - 1 :]  # They follow the last offset that is known.
            lengths.cumsum(out=lengths)
        return table


def _with_lengths(table: Table) -> list[NDArray[Any]]:
    """Its arrays, with lengths in place of offsets, since those can be put end to end."""
    lengths = list(map(np.diff, table.offsets()))
    return lengths + table.arrays()[len(lengths) :]
