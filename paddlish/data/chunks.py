"""Packed samples on their way to batches: joining them, and selecting from them."""

import mmap
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from paddlish.data.packed import Column, Samples

Positions = NDArray[np.int64]

HUGE_PAGE = 1 << 21
_ORDERING_BYTES = 32
"""For each sample: the most that it takes to sort a table, or to cut it by weight."""


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    origins: NDArray[np.int64]
    """A number for each sample that says where it came from. No two in a pass are the same."""
    weights: NDArray[np.int64] | None = None
    """Each sample's `calc_batch_size`."""
    departures: NDArray[np.float64] | None = None
    """When each sample leaves the pool."""

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def footprint(self) -> int:
        """The bytes that it takes to hold these samples and to batch them."""
        return sum(array.nbytes for array in self.arrays()) + _ORDERING_BYTES * len(self)

    def footprint_of(self, sizes: Sequence[int]) -> int:
        """That of a table of the same slots, whose `arrays` have so many bytes."""
        origins = next(n for n, array in enumerate(self.arrays()) if array is self.origins)
        return sum(sizes) + _ORDERING_BYTES * sizes[origins] // self.origins.itemsize

    def samples(self, describe: Callable[[int], str]) -> Samples:
        origins = self.origins
        return TableSamples(
            len(self),
            self.columns,
            lambda position: describe(int(origins[position])),
            self,
            describe,
        )

    def offsets(self) -> list[NDArray[np.int64]]:
        return [bounds for column in self.columns.values() for bounds in column.offsets]

    def arrays(self) -> list[NDArray[Any]]:
        """All of them, beginning with the `offsets`."""
        cells = [array for each in self.columns.values() for array in (each.values, each.weights)]
        arrays = (*self.offsets(), *cells, self.origins, self.weights, self.departures)
        return [array for array in arrays if array is not None]

    def edges(self, positions: Positions) -> list[Positions]:
        """For each of its `arrays`, the rows at which the samples at `positions` begin."""
        levels, cells = [], []
        for column in self.columns.values():
            rows = positions
            for bounds in column.offsets:
                levels.append(rows)
                rows = bounds[rows]
            cells += [rows] * (1 + (column.weights is not None))
        return levels + cells + [positions] * (len(self.arrays()) - len(levels) - len(cells))

    def emptied(self) -> "Table":
        return self.take(np.empty(0, np.int64))

    def with_contents(self, buffers: Iterable[Any]) -> "Table":
        """A table of the same slots, given the bytes of each of its `arrays`. Nothing is copied."""
        supply = iter(buffers)

        def fill(like: NDArray[Any] | None) -> Any:
            if like is None:
                return None
            return np.frombuffer(next(supply), like.dtype).reshape(-1, *like.shape[1:])

        offsets = [tuple(map(fill, column.offsets)) for column in self.columns.values()]
        columns = {
            name: Column(fill(column.values), levels, fill(column.weights))
            for (name, column), levels in zip(self.columns.items(), offsets, strict=True)
        }
        return Table(columns, fill(self.origins), fill(self.weights), fill(self.departures))

    def take(self, chosen: Positions | slice) -> "Table":
        """A copy of the samples at some positions, or a view of those in a slice."""
        columns = {name: _take_column(column, chosen) for name, column in self.columns.items()}
        others = (self.origins, self.weights, self.departures)
        return Table(columns, *(_take(array, chosen) for array in others))


def bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


@dataclass(frozen=True)
class TableSamples(Samples):
    """Samples that can be cut into other batches."""

    table: Table
    describe: Callable[[int], str]


def _take(array: NDArray[Any] | None, chosen: Positions | slice) -> Any:
    if array is None:
        return None
    return array[chosen] if isinstance(chosen, slice) else array.take(chosen, axis=0)


def _take_column(column: Column, chosen: Positions | slice) -> Column:
    offsets = []
    for bounds in column.offsets:
        if isinstance(chosen, slice):
            offsets.append(bounds[chosen.start : chosen.stop + 1] - bounds[chosen.start])
            chosen = slice(bounds[chosen.start], bounds[chosen.stop])
        else:
            starts = bounds[chosen]
            lengths = bounds[chosen + 1] - starts
            offsets.append(np.append(0, lengths.cumsum()))
            chosen = np.repeat(starts - offsets[-1][:-1], lengths)
            chosen += np.arange(len(chosen))
    return Column(_take(column.values, chosen), tuple(offsets), _take(column.weights, chosen))


def prefer_huge_pages(pages: mmap.mmap) -> None:
    """They take fewer faults, and fewer requests to a disk."""
    if len(pages) >= HUGE_PAGE:
        with suppress(AttributeError, OSError):  # Not every system has them.
            pages.madvise(mmap.MADV_HUGEPAGE)


class _Pages(mmap.mmap):
    """Grows as a bytearray does, but outside the heap, where each pass would leave holes."""

    def __new__(cls) -> Self:
        return super().__new__(cls, -1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)

    def __iadd__(self, data: memoryview) -> Self:
        size = self.tell() + data.nbytes
        if size > len(self):
            size += size // 8
            self.resize(size if size < HUGE_PAGE else size + -size % HUGE_PAGE)
            prefer_huge_pages(self)
        self.write(data)
        return self


PassBuffer = _Pages if sys.platform == "linux" else bytearray
"""Only Linux can resize a mapping."""


def join(parts: Iterable[Table], new_buffer: Callable[[], Any] = bytearray) -> Table:
    """Put one or more tables end to end, letting go of each as it is added."""
    # A large buffer is remapped as it grows, so the samples are never held twice.
    buffers: dict[int, Any] = defaultdict(new_buffer)
    sizes: Counter[int] = Counter()
    ends: dict[int, int] = {}
    for part in parts:
        arrays = part.arrays()
        for level, bounds in enumerate(part.offsets()):
            if level in ends:
                arrays[level] = bounds[1:] + ends[level]
            ends[level] = ends.get(level, 0) + int(bounds[-1])
        for number, array in enumerate(arrays):
            buffers[number] += array.data
            sizes[number] += array.nbytes
    return part.with_contents(memoryview(buffers[number])[: sizes[number]] for number in buffers)


def until_over(tables: Iterator[Table], size: int) -> Iterator[Table]:
    """The next tables, up to the one that takes their footprint past `size`."""
    for table in tables:
        yield table
        size -= table.footprint
        if size < 0:
            return


def grouped(tables: Iterable[Table], size: int) -> Iterator[Table]:
    """The same samples, in tables with a footprint of `size` or more, but never many times that."""
    rest = chain.from_iterable(map(sliced, tables, repeat(2 * size)))
    while group := list(islice(rest, 1)):
        # Nothing here may keep the table alive while the next is gathered.
        if (lacking := size - group[0].footprint) >= 0:
            group.append(join(chain([group.pop()], until_over(rest, lacking)), PassBuffer))
        yield group.pop()


def sliced(table: Table, size: int) -> Iterator[Table]:
    """The same samples, in as many even slices as have a footprint of `size` on average."""
    count = min(table.footprint // (size + 1), len(table))
    if count <= 1:
        yield table
        return
    for start, stop in pairwise(len(table) * n // count for n in range(count + 1)):
        yield table.take(slice(start, stop))
