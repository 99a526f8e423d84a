"""An accumulator of pair counts, for AUC and pairwise ranking, that stays cheap in a long pass.

It is a log-structured merge (LSM) tree. Rows are buffered until there are enough to be worth
sorting. Then the pairs that they form are counted once, and they join a few sorted blocks, each
less than half as long as the one before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Columns: TypeAlias = tuple[NDArray[Any], ...]
"""Columns of equal length."""

MAX_PENDING = 256
"""How many batches may stay unsorted."""


class SortedRows(Protocol):
    """A block of rows, sorted so that their pairs with new rows are quick to count."""

    def __init__(self, *columns: NDArray[Any]) -> None: ...

    def __len__(self) -> int: ...

    def columns(self) -> Columns:
        """The columns that would construct an equal block."""

    def added_counts(self, earlier: Sequence[Self]) -> NDArray[np.float64]:
        """What these rows add to the counts: pairs among them, and with the `earlier` blocks."""


def concatenate(parts: Sequence[Columns]) -> Columns:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class PairCounter:
    """Immutable, as the accumulators of a pass and of its latest batches share their blocks."""

    block_type: type[SortedRows]
    pending: tuple[Columns, ...]
    blocks: tuple[SortedRows, ...] = ()
    block_counts: NDArray[np.float64] | float = 0.0

    def __add__(self, other: PairCounter) -> PairCounter:
        pending = (*self.pending, *(block.columns() for block in other.blocks), *other.pending)
        merged = PairCounter(self.block_type, pending, self.blocks, self.block_counts)
        return merged._compacted() if other.blocks or len(pending) > MAX_PENDING else merged

    def columns(self) -> Columns:
        """Columns from which an accumulator with the same counts can be rebuilt."""
        return concatenate([*(block.columns() for block in self.blocks), *self.pending])

    def counts(self) -> NDArray[np.float64]:
        if not self.pending:
            return np.asarray(self.block_counts)
        block = self.block_type(*concatenate(self.pending))
        return self.block_counts + block.added_counts(self.blocks)

    def _compacted(self) -> PairCounter:
        block, blocks = self.block_type(*concatenate(self.pending)), list(self.blocks)
        block_counts = self.block_counts + block.added_counts(blocks)
        while blocks and len(blocks[-1]) <= 2 * len(block):
            block = self.block_type(*concatenate([blocks.pop().columns(), block.columns()]))
        return PairCounter(self.block_type, (), (*blocks, block), block_counts)
