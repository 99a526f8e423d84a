"""The buckets of an external (on-disk) shuffle, all in one append-only file.

Each chunk that is added appends one byte range to every bucket. A bucket's ranges are read in one
call, into the arrays that training uses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Chunk, Positions, bytes_of, concatenate
from paddlish.data.shuffle.spill_file import Int64Array, SpillFile, TempFile, allocate_bytes

_PERMUTE_PARTS = 4
"""A chunk is permuted in this many parts, since the copy takes memory."""


class BucketFile:
    def __init__(self, template: Chunk, count: int, spare_files: list[TempFile] | None) -> None:
        self._template, self._count = template.empty_like(), count
        self._samples = SpillFile(spare_files)
        self._index = SpillFile()
        """For each chunk and bucket: where its range starts, and the bytes of each array in it."""

    def add(self, chunk: Chunk, order: Positions, bounds: Positions) -> None:
        """Bucket `n` gets the samples at `order[bounds[n] : bounds[n + 1]]`."""
        step = -(-self._count // _PERMUTE_PARTS)
        for first in range(0, self._count, step):
            part_bounds = bounds[first : first + step + 1]
            self._write(
                chunk.take(order[part_bounds[0] : part_bounds[-1]]), part_bounds - part_bounds[0]
            )

    def _write(self, chunk: Chunk, bounds: Positions) -> None:
        arrays = _with_lengths(chunk)
        row_bytes = [array[:1].nbytes for array in arrays]
        edges = np.column_stack(chunk.row_starts(bounds)) * row_bytes
        starts = self._samples.size + edges[:-1].sum(axis=1)
        self._index.append([bytes_of(np.column_stack([starts, np.diff(edges, axis=0)]))])
        views = list(map(bytes_of, arrays))
        self._samples.append(
            view[start:stop]
            for byte_range in pairwise(edges.tolist())
            for view, start, stop in zip(views, *byte_range, strict=True)
        )

    def buckets(self) -> list["Bucket"]:
        """The buckets that are not empty."""
        index = np.frombuffer(self._index.mapped(), np.int64)
        index = index.reshape(-1, self._count, 1 + len(self._template.arrays()))
        buckets = (Bucket(self._template, self._samples, index[:, n]) for n in range(self._count))
        return [bucket for bucket in buckets if bucket.footprint]


@dataclass(frozen=True)
class Bucket:
    """The samples of one range of keys. A `ChunkSource`."""

    template: Chunk
    file: SpillFile
    ranges: Int64Array

    @property
    def footprint(self) -> int:
        return self.template.footprint_of(self.ranges[:, 1:].sum(axis=0).tolist())

    def __iter__(self) -> Iterator[Chunk]:
        """In chunks of about as many bytes as those that were added."""
        chunk_bytes = self.file.size // len(self.ranges)
        chunk_ids = self.ranges[:, 1:].sum(axis=1).cumsum() // chunk_bytes
        for ranges in np.split(self.ranges, np.flatnonzero(np.diff(chunk_ids)) + 1):
            if len(chunk := self._read([], ranges)):
                yield chunk

    def read_all(self, prefix: Sequence[Chunk]) -> Chunk:
        return self._read(prefix, self.ranges)

    def _read(self, prefix: Sequence[Chunk], ranges: Int64Array) -> Chunk:
        ranges = ranges[ranges[:, 1:].any(axis=1)]
        starts, sizes = ranges[:, 0], ranges[:, 1:]
        leading = concatenate([self.template, *prefix])
        buffers = []
        for head, size in zip(map(bytes_of, leading.arrays()), sizes.sum(axis=0), strict=True):
            buffers.append(allocate_bytes(len(head) + int(size)))
            buffers[-1].data[: len(head)] = head
        self.file.read(starts, sizes, buffers)
        chunk = self.template.with_buffers(buffers)
        for bounds, known in zip(chunk.offsets(), leading.offsets(), strict=True):
            lengths = bounds[len(known) - 1 :]  # They follow the last offset that is known.
            lengths.cumsum(out=lengths)
        return chunk


def _with_lengths(chunk: Chunk) -> list[NDArray[Any]]:
    """The arrays, with lengths in place of offsets, since lengths can be concatenated."""
    lengths = list(map(np.diff, chunk.offsets()))
    return lengths + chunk.arrays()[len(lengths) :]
