"""Tables that wait their turn: in memory up to a limit, and in a temporary file beyond it."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from paddlish.data.chunks import Table, bytes_of, join
from paddlish.data.shuffle.spill_file import SpillFile, room_for


class Waiting(Protocol):
    """Samples in order, which can be had a piece at a time or all at once."""

    @property
    def footprint(self) -> int: ...

    def __iter__(self) -> Iterator[Table]: ...

    def after(self, before: Sequence[Table]) -> Table:
        """One table, of the samples `before` and then of these."""


class Pile:
    """Gives its tables back in the order in which they were added, as often as it is asked."""

    def __init__(self, *tables: Table, limit: float = math.inf) -> None:
        self.footprint = 0
        self._limit = limit
        self._held: list[Table] = []
        self._file: _File | None = None
        for table in tables:
            self.add(table)

    def add(self, table: Table) -> None:
        if not len(table):
            return
        self.footprint += table.footprint
        self._held.append(table)
        if self.footprint > self._limit:
            self._file = self._file or _File(table)
            for each in self._held:
                self._file.write(each)
            self._held.clear()

    def __iter__(self) -> Iterator[Table]:
        return self._file.read() if self._file else iter(self._held)

    def after(self, before: Sequence[Table]) -> Table:
        return join(chain(before, self))


class _File:
    """A table is the size in bytes of each of its arrays, and then those arrays."""

    def __init__(self, table: Table) -> None:
        self._like = table.emptied()
        self._file = SpillFile()

    def write(self, table: Table) -> None:
        arrays = table.arrays()
        sizes = np.array([array.nbytes for array in arrays], np.int64)
        self._file.append(map(bytes_of, [sizes, *arrays]))

    def read(self) -> Iterator[Table]:
        count, at = len(self._like.arrays()), 0
        while at < self._file.size:
            sizes = np.empty(count, np.int64)
            at = self._file.fill([sizes], at)
            buffers = [room_for(size) for size in sizes.tolist()]
            at = self._file.fill(buffers, at)
            yield self._like.with_contents(buffers)
            del buffers  # Or they would be held while the next are filled.
