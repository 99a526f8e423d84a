"""A list of chunks that is kept in memory up to a limit, and spills to disk beyond it."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from paddlish.data.chunks import Chunk, bytes_of, concatenate
from paddlish.data.shuffle.spill_file import SpillFile, allocate_bytes


class ChunkSource(Protocol):
    """Samples in order, which can be read a chunk at a time or all at once."""

    @property
    def footprint(self) -> int: ...

    def __iter__(self) -> Iterator[Chunk]: ...

    def read_all(self, prefix: Sequence[Chunk]) -> Chunk:
        """One chunk, of the samples of `prefix` and then of these."""


class SpillBuffer:
    """Yields its chunks in the order in which they were added, any number of times."""

    def __init__(self, *chunks: Chunk, limit: float = math.inf) -> None:
        self.footprint = 0
        self._limit = limit
        self._in_memory: list[Chunk] = []
        self._file: _ChunkFile | None = None
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Chunk) -> None:
        if not len(chunk):
            return
        self.footprint += chunk.footprint
        self._in_memory.append(chunk)
        if self.footprint > self._limit:
            self._file = self._file or _ChunkFile(chunk)
            for each in self._in_memory:
                self._file.write(each)
            self._in_memory.clear()

    def __iter__(self) -> Iterator[Chunk]:
        return self._file.read() if self._file else iter(self._in_memory)

    def read_all(self, prefix: Sequence[Chunk]) -> Chunk:
        return concatenate(chain(prefix, self))


class _ChunkFile:
    """Each chunk is stored as the byte size of each of its arrays, and then those arrays."""

    def __init__(self, chunk: Chunk) -> None:
        self._template = chunk.empty_like()
        self._file = SpillFile()

    def write(self, chunk: Chunk) -> None:
        arrays = chunk.arrays()
        sizes = np.array([array.nbytes for array in arrays], np.int64)
        self._file.append(map(bytes_of, [sizes, *arrays]))

    def read(self) -> Iterator[Chunk]:
        count, at = len(self._template.arrays()), 0
        while at < self._file.size:
            sizes = np.empty(count, np.int64)
            at = self._file.read_into([sizes], at)
            buffers = [allocate_bytes(size) for size in sizes.tolist()]
            at = self._file.read_into(buffers, at)
            yield self._template.with_buffers(buffers)
            del buffers  # Or they would stay alive while the next are filled.
