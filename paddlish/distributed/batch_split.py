"""Splits global batches, which every rank reads, into a local part for each rank."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import BatchGroup
from paddlish.errors import DataError
from paddlish.training.process_group import ProcessGroup

_MAX_SAMPLES = 1 << 16
"""To split at a time, unless one batch has more."""


def local_batches(
    batch_groups: Iterable[BatchGroup], group: ProcessGroup, sequences: Sequence[str]
) -> Iterator[BatchGroup]:
    """Ranks may read batch groups of different lengths, but all yield the same lengths."""
    for batches in batch_groups:
        while len(batches):
            fitting = (
                int(batches.bounds.searchsorted(batches.bounds[0] + _MAX_SAMPLES, "right")) - 1
            )
            count = _agreed_count(group, max(1, fitting), batches)
            head, batches = batches.between(0, count), batches.between(count, len(batches))
            _require_same(group, zlib.crc32(head.sizes.tobytes()), head)
            yield _local_part(head, group, sequences)
    _agreed_count(group, 0, None)


def _agreed_count(group: ProcessGroup, count: int, batches: BatchGroup | None) -> int:
    counts, checksums = zip(*group.all_gather((count, batches and _checksum(batches))), strict=True)
    if checksums[group.rank] != checksums[0]:
        raise _mismatch_error(batches)
    if len(set(checksums)) > 1:
        group.barrier()  # A rank that differs is about to end the job.
    return int(min(counts))


def _require_same(group: ProcessGroup, checksum: int, batches: BatchGroup) -> None:
    if group.broadcast(checksum) != checksum:
        raise _mismatch_error(batches)


def _checksum(batches: BatchGroup) -> int:
    """A checksum of the first sample, which stands for the batch group."""
    checksum = 0
    for column in batches.samples.columns.values():
        start = batches.order[batches.bounds[0]]
        stop = start + 1
        for offsets in column.offsets:
            start, stop = offsets[start], offsets[stop]
        checksum = zlib.crc32(column.values[start:stop].tobytes(), checksum)
    return checksum


def _mismatch_error(batches: BatchGroup | None) -> DataError:
    place = (
        f"from {batches.samples.origin(int(batches.order[batches.bounds[0]]))}"
        if batches
        else "at their end"
    )
    return DataError(
        f"its batches differ from those of rank 0, {place}. All ranks read this list, so its files "
        "must be the same on every host, and the provider must give their samples in the same order"
    )


def _local_part(batches: BatchGroup, group: ProcessGroup, sequences: Sequence[str]) -> BatchGroup:
    order = batches.order[batches.bounds[0] : batches.bounds[-1]]
    bounds = batches.bounds - batches.bounds[0]
    world_size = group.size if group.splits_batches else 1
    is_local = (
        _assign_ranks(_work_per_sample(batches, order, sequences), bounds, world_size) == group.rank
    )
    return BatchGroup(
        batches.samples, order[is_local], np.append(0, is_local.cumsum())[bounds], batches.sizes
    )


def _work_per_sample(
    batches: BatchGroup, order: NDArray[np.int64], sequences: Sequence[str]
) -> NDArray[np.int64]:
    work = np.ones(len(order), np.int64)
    for column in filter(None, map(batches.samples.columns.get, sequences)):
        start, stop = order, order + 1
        for offsets in column.offsets:
            start, stop = offsets[start], offsets[stop]
        work += stop - start
    return work


def _assign_ranks(
    work: NDArray[np.int64], bounds: NDArray[np.int64], world_size: int
) -> NDArray[np.int64]:
    """Each sample's rank. A batch is cut into ranges of equal work; a sample's midpoint decides."""
    before, counts = np.append(0, work.cumsum()), np.diff(bounds)
    midpoints = 2 * (before[:-1] - before[bounds[:-1]].repeat(counts)) + work
    return np.asarray(midpoints * world_size // (2 * np.diff(before[bounds]).repeat(counts)))
