"""Columnar, ragged storage for collated samples, and batches as selections of them.

A `Chunk` is laid out like an Arrow record batch: flat values, with offsets for each level of
nesting. The data loader concatenates, slices and gathers chunks.
"""

import mmap
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]

HUGE_PAGE = 1 << 21
_SORT_BYTES = 32
"""Per sample: the most scratch memory needed to sort a chunk, or to batch it by weight."""


@dataclass(frozen=True)
class Column:
    """One slot of many samples. Every array is C-contiguous, and every id has been checked."""

    values: NDArray[np.float32] | NDArray[np.int32]
    """Dense rows as float32 [rows, dim]; otherwise ids as int32 [count]."""
    offsets: tuple[NDArray[np.int64], ...] = ()
    """One array for each of `InputType.depth` levels, outermost first.

    Item `i` of a level owns items `offsets[i]:offsets[i + 1]` of the next, or of `values`.
    """
    weights: NDArray[np.float32] | None = None
    """The number beside each id of a sparse vector with values."""


@dataclass(frozen=True)
class Samples:
    """What the engine reads: a column for each slot, and a way to name a sample in errors."""

    count: int
    columns: dict[str, Column]
    """By slot name."""
    origin: Callable[[int], str]
    """Says where a sample came from, as in "train.txt, sample 17"."""


@dataclass(frozen=True)
class BatchGroup:
    """Batches for one native call. The engine gathers each from `samples`, so none is copied."""

    samples: Samples
    order: NDArray[np.int64]
    """Positions in `samples`."""
    bounds: NDArray[np.int64]
    """Batch `k` is `order[bounds[k]:bounds[k + 1]]`, and is never empty."""
    sizes: NDArray[np.int64]
    """What each batch counts as: its samples, or the sum of their `calc_batch_size`."""

    def __len__(self) -> int:
        return len(self.sizes)

    def between(self, start: int, stop: int) -> "BatchGroup":
        bounds, sizes = self.bounds[start : stop + 1], self.sizes[start:stop]
        return BatchGroup(self.samples, self.order, bounds, sizes)


BatchGroups = Generator[BatchGroup, None, None]


@dataclass(frozen=True)
class Chunk:
    """Collated samples, with the per-sample metadata that shuffling and batching need."""

    columns: dict[str, Column]
    origins: NDArray[np.int64]
    """Each sample's file and position, encoded as an integer that is unique within a pass."""
    weights: NDArray[np.int64] | None = None
    """Each sample's `calc_batch_size`."""
    exit_times: NDArray[np.float64] | None = None
    """When each sample leaves the shuffle pool, measured in sample weight read."""

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def footprint(self) -> int:
        """The bytes that it takes to hold these samples and to batch them."""
        return sum(array.nbytes for array in self.arrays()) + _SORT_BYTES * len(self)

    def footprint_of(self, sizes: Sequence[int]) -> int:
        """The footprint of a chunk of the same slots whose `arrays` have these byte sizes."""
        origins = next(n for n, array in enumerate(self.arrays()) if array is self.origins)
        return sum(sizes) + _SORT_BYTES * sizes[origins] // self.origins.itemsize

    def samples(self, describe: Callable[[int], str]) -> Samples:
        origins = self.origins
        return ChunkSamples(
            len(self),
            self.columns,
            lambda position: describe(int(origins[position])),
            self,
            describe,
        )

    def offsets(self) -> list[NDArray[np.int64]]:
        return [bounds for column in self.columns.values() for bounds in column.offsets]

    def arrays(self) -> list[NDArray[Any]]:
        """Every array of the chunk, beginning with the `offsets`."""
        data = [array for each in self.columns.values() for array in (each.values, each.weights)]
        arrays = (*self.offsets(), *data, self.origins, self.weights, self.exit_times)
        return [array for array in arrays if array is not None]

    def row_starts(self, positions: Positions) -> list[Positions]:
        """For each of its `arrays`, the rows at which the samples at `positions` begin."""
        levels, data = [], []
        for column in self.columns.values():
            rows = positions
            for bounds in column.offsets:
                levels.append(rows)
                rows = bounds[rows]
            data += [rows] * (1 + (column.weights is not None))
        return levels + data + [positions] * (len(self.arrays()) - len(levels) - len(data))

    def empty_like(self) -> "Chunk":
        return self.take(np.empty(0, np.int64))

    def with_buffers(self, buffers: Iterable[Any]) -> "Chunk":
        """A chunk of the same slots over one buffer for each of `arrays`. Nothing is copied."""
        remaining = iter(buffers)

        def fill(like: NDArray[Any] | None) -> Any:
            if like is None:
                return None
            return np.frombuffer(next(remaining), like.dtype).reshape(-1, *like.shape[1:])

        offsets = [tuple(map(fill, column.offsets)) for column in self.columns.values()]
        columns = {
            name: Column(fill(column.values), levels, fill(column.weights))
            for (name, column), levels in zip(self.columns.items(), offsets, strict=True)
        }
        return Chunk(columns, fill(self.origins), fill(self.weights), fill(self.exit_times))

    def take(self, index: Positions | slice) -> "Chunk":
        """A copy of the samples at some positions, or a view of those in a slice."""
        columns = {name: _take_column(column, index) for name, column in self.columns.items()}
        others = (self.origins, self.weights, self.exit_times)
        return Chunk(columns, *(_take(array, index) for array in others))


def bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


@dataclass(frozen=True)
class ChunkSamples(Samples):
    """Samples that keep their chunk, so that they can be batched again."""

    chunk: Chunk
    describe: Callable[[int], str]


def _take(array: NDArray[Any] | None, index: Positions | slice) -> Any:
    if array is None:
        return None
    return array[index] if isinstance(index, slice) else array.take(index, axis=0)


def _take_column(column: Column, index: Positions | slice) -> Column:
    offsets = []
    for bounds in column.offsets:
        if isinstance(index, slice):
            offsets.append(bounds[index.start : index.stop + 1] - bounds[index.start])
            index = slice(bounds[index.start], bounds[index.stop])
        else:
            starts = bounds[index]
            lengths = bounds[index + 1] - starts
            offsets.append(np.append(0, lengths.cumsum()))
            index = np.repeat(starts - offsets[-1][:-1], lengths)
            index += np.arange(len(index))
    return Column(_take(column.values, index), tuple(offsets), _take(column.weights, index))


def prefer_huge_pages(pages: mmap.mmap) -> None:
    """Huge pages take fewer page faults, and fewer requests to a disk."""
    if len(pages) >= HUGE_PAGE:
        with suppress(AttributeError, OSError):  # Not every system has them.
            pages.madvise(mmap.MADV_HUGEPAGE)


class _GrowableMmap(mmap.mmap):
    """Grows like a bytearray, but outside the heap, which each pass would fragment."""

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


PassBuffer = _GrowableMmap if sys.platform == "linux" else bytearray
"""Only Linux can resize a mapping."""


def concatenate(parts: Iterable[Chunk], new_buffer: Callable[[], Any] = bytearray) -> Chunk:
    """Concatenate one or more chunks, releasing each as it is added."""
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
    return part.with_buffers(memoryview(buffers[number])[: sizes[number]] for number in buffers)


def take_until_size(chunks: Iterator[Chunk], size: int) -> Iterator[Chunk]:
    """The next chunks, up to and including the one that takes their footprint past `size`."""
    for chunk in chunks:
        yield chunk
        size -= chunk.footprint
        if size < 0:
            return


def rechunk(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """The same samples, in chunks with a footprint of `size` or more, but never many times that."""
    rest = chain.from_iterable(map(split_chunk, chunks, repeat(2 * size)))
    while pending := list(islice(rest, 1)):
        # No local may keep the chunk alive while the next is built.
        if (shortfall := size - pending[0].footprint) >= 0:
            pending.append(
                concatenate(chain([pending.pop()], take_until_size(rest, shortfall)), PassBuffer)
            )
        yield pending.pop()


def split_chunk(chunk: Chunk, size: int) -> Iterator[Chunk]:
    """The same samples, in as many even slices as have a footprint of `size` on average."""
    count = min(chunk.footprint // (size + 1), len(chunk))
    if count <= 1:
        yield chunk
        return
    for start, stop in pairwise(len(chunk) * n // count for n in range(count + 1)):
        yield chunk.take(slice(start, stop))


def concatenate_if_fits(
    chunks: Iterator[Chunk], size: int, slice_size: int
) -> Chunk | Iterator[Chunk]:
    """All the samples as one chunk if they fit in `size` bytes, or else an iterator of chunks."""
    head = concatenate(take_until_size(chunks, size), PassBuffer)
    following = next(chunks, None)
    return head if following is None else chain(split_chunk(head, slice_size), [following], chunks)
