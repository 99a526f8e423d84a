"""Where batches end."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from paddlish.data.chunks import Positions, Table
from paddlish.data.packed import Batches
from paddlish.data.shuffle.keys import Keys, order_of
from paddlish.data.shuffle.spill_buffer import Pile, Waiting
from paddlish.errors import DataError

# Runs of a stream start short and double, until they have this many samples, chunks or bytes.
_RUN_SAMPLES = 1024
_RUN_CHUNKS = 8
_RUN_BYTES = 1 << 21


def in_turn(chunks: Iterable[Table], batch_size: int) -> Iterator[Pile]:
    """Chunks gathered for runs: short at first, so that training starts at once."""
    pile, count, waiting, weight, sent = Pile(), 0, 0, 0, 0
    for chunk in chunks:
        pile.add(chunk)
        count += 1
        waiting += len(chunk)
        weight += len(chunk) if chunk.weights is None else int(chunk.weights.sum())
        is_full = count > _RUN_CHUNKS or pile.footprint > _RUN_BYTES
        if weight >= batch_size and (is_full or waiting >= min(sent, _RUN_SAMPLES)):
            yield pile
            sent += waiting
            pile, count, waiting, weight = Pile(), 0, 0, 0
    yield pile


@dataclass(frozen=True)
class Batcher:
    batch_size: int
    can_overfill: bool
    describe: Callable[[int], str]
    """Puts an origin into words."""
    value_limit: int = 2**31
    """Kernels count a slot's values in a batch with 32 bits."""

    def whole(self, table: Table, keys: Keys | None = None) -> Batches:
        """All of a table, sorted by any `keys`."""
        order = order_of(keys(table)) if keys else np.arange(len(table))
        return self._batches(table, order, *self.cut(table, order, is_last=True))

    def runs(self, piles: Iterable[Waiting], keys: Keys | None = None) -> Iterator[Batches]:
        """The batches of `whole`, from piles that come in the order of their keys."""
        left: list[Table] = []
        for pile in piles:
            if not pile.footprint:
                continue
            # What is left over has the lowest keys, so it opens the next batch.
            table = pile.after(left)
            order = order_of(keys(table)) if keys else np.arange(len(table))
            bounds, sizes = self.cut(table, order, is_last=False)
            left = [table.take(order[bounds[-1] :])]
            if len(sizes):
                yield self._batches(table, order[: bounds[-1]], bounds, sizes)
        yield from (self.whole(table) for table in left if len(table))

    def cut(self, table: Table, order: Positions, *, is_last: bool) -> tuple[Positions, Positions]:
        """The bounds and sizes of the full batches, and with `is_last` of a short one too."""
        count = len(order)
        if table.weights is None:
            bounds = np.arange(0, count + 1, self.batch_size)
            if is_last and bounds[-1] < count:
                bounds = np.append(bounds, count)
            return bounds, np.diff(bounds)
        totals = np.append(0, table.weights[order].cumsum())
        full_at = np.searchsorted(totals, totals + self.batch_size)
        ends = [0]
        while (end := full_at.item(start := ends[-1])) <= count:
            overfilled = not self.can_overfill and totals[end] - totals[start] > self.batch_size
            ends.append(end - 1 if overfilled and end - start > 1 else end)
        if is_last and ends[-1] < count:
            ends.append(count)
        bounds = np.array(ends, np.int64)
        return bounds, np.diff(totals[bounds])

    def _batches(
        self, table: Table, order: Positions, bounds: Positions, sizes: Positions
    ) -> Batches:
        batches = Batches(table.samples(self.describe), order, bounds, sizes)
        for name, column in table.columns.items():
            if column.values.size >= self.value_limit:
                self._refuse_huge(batches, name)
        return batches

    def _refuse_huge(self, batches: Batches, name: str) -> None:
        column = batches.samples.columns[name]
        starts = np.arange(batches.samples.count + 1)
        for level in column.offsets:
            starts = level[starts]
        per_sample = np.diff(starts)[batches.order] * column.values[0].size
        per_batch = np.add.reduceat(per_sample, batches.bounds[:-1])
        largest = per_batch.argmax()
        if per_batch[largest] >= self.value_limit:
            origin = batches.samples.origin(batches.order[batches.bounds[largest]])
            raise DataError(
                f"{origin}, slot {name!r}: the batch that starts here holds {per_batch[largest]} "
                f"values; the limit is {self.value_limit - 1}. Lower batch_size."
            )
