"""Batching: finds batch boundaries, by sample count or by `calc_batch_size` weight."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from paddlish.data.chunks import BatchGroup, Chunk, Positions
from paddlish.data.shuffle.keys import Keys, stable_argsort
from paddlish.data.shuffle.spill_buffer import ChunkSource, SpillBuffer
from paddlish.errors import DataError

# A stream's batch groups start small and double, up to this many samples, chunks or bytes.
_GROUP_SAMPLES = 1024
_GROUP_CHUNKS = 8
_GROUP_BYTES = 1 << 21


def group_in_order(chunks: Iterable[Chunk], batch_size: int) -> Iterator[SpillBuffer]:
    """The chunks for each batch group: few at first, so that training starts at once."""
    buffer, count, buffered, weight, sent = SpillBuffer(), 0, 0, 0, 0
    for chunk in chunks:
        buffer.add(chunk)
        count += 1
        buffered += len(chunk)
        weight += len(chunk) if chunk.weights is None else int(chunk.weights.sum())
        is_full = count > _GROUP_CHUNKS or buffer.footprint > _GROUP_BYTES
        if weight >= batch_size and (is_full or buffered >= min(sent, _GROUP_SAMPLES)):
            yield buffer
            sent += buffered
            buffer, count, buffered, weight = SpillBuffer(), 0, 0, 0
    yield buffer


@dataclass(frozen=True)
class Batcher:
    batch_size: int
    can_overfill: bool
    describe: Callable[[int], str]
    """Formats a sample's origin for an error message."""
    value_limit: int = 2**31
    """Kernels count a slot's values in a batch with 32 bits."""

    def batch_all(self, chunk: Chunk, keys: Keys | None = None) -> BatchGroup:
        """Batch an entire chunk, sorted by `keys` if given."""
        order = stable_argsort(keys(chunk)) if keys else np.arange(len(chunk))
        return self._make_group(chunk, order, *self.find_bounds(chunk, order, is_last=True))

    def batch_groups(
        self, buffers: Iterable[ChunkSource], keys: Keys | None = None
    ) -> Iterator[BatchGroup]:
        """The batches of `batch_all`, from buffers that come in the order of their keys."""
        leftover: list[Chunk] = []
        for buffer in buffers:
            if not buffer.footprint:
                continue
            # What is left over has the lowest keys, so it opens the next batch.
            chunk = buffer.read_all(leftover)
            order = stable_argsort(keys(chunk)) if keys else np.arange(len(chunk))
            bounds, sizes = self.find_bounds(chunk, order, is_last=False)
            leftover = [chunk.take(order[bounds[-1] :])]
            if len(sizes):
                yield self._make_group(chunk, order[: bounds[-1]], bounds, sizes)
        yield from (self.batch_all(chunk) for chunk in leftover if len(chunk))

    def find_bounds(
        self, chunk: Chunk, order: Positions, *, is_last: bool
    ) -> tuple[Positions, Positions]:
        """The bounds and sizes of the full batches, and with `is_last` of a short one too."""
        count = len(order)
        if chunk.weights is None:
            bounds = np.arange(0, count + 1, self.batch_size)
            if is_last and bounds[-1] < count:
                bounds = np.append(bounds, count)
            return bounds, np.diff(bounds)
        totals = np.append(0, chunk.weights[order].cumsum())
        full_at = np.searchsorted(totals, totals + self.batch_size)
        ends = [0]
        while (end := full_at.item(start := ends[-1])) <= count:
            overfilled = not self.can_overfill and totals[end] - totals[start] > self.batch_size
            ends.append(end - 1 if overfilled and end - start > 1 else end)
        if is_last and ends[-1] < count:
            ends.append(count)
        bounds = np.array(ends, np.int64)
        return bounds, np.diff(totals[bounds])

    def _make_group(
        self, chunk: Chunk, order: Positions, bounds: Positions, sizes: Positions
    ) -> BatchGroup:
        group = BatchGroup(chunk.samples(self.describe), order, bounds, sizes)
        for name, column in chunk.columns.items():
            if column.values.size >= self.value_limit:
                self._check_value_limit(group, name)
        return group

    def _check_value_limit(self, group: BatchGroup, name: str) -> None:
        column = group.samples.columns[name]
        starts = np.arange(group.samples.count + 1)
        for level in column.offsets:
            starts = level[starts]
        per_sample = np.diff(starts)[group.order] * column.values[0].size
        per_batch = np.add.reduceat(per_sample, group.bounds[:-1])
        largest = per_batch.argmax()
        if per_batch[largest] >= self.value_limit:
            origin = group.samples.origin(group.order[group.bounds[largest]])
            raise DataError(
                f"{origin}, slot {name!r}: the batch that starts here holds {per_batch[largest]} "
                f"values; the limit is {self.value_limit - 1}. Lower batch_size."
            )
