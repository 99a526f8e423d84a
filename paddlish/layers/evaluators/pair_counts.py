"""A tally over pairs of rows, which stays cheap to add to and to report however long a pass is.

Rows wait until there are enough to be worth sorting. Then the pairs that they form are counted once
and for all, and they join a few sorted runs, each less than half as long as the one before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = tuple[NDArray[Any], ...]
"""Columns of equal length."""

MOST_WAITING = 256
"""Batches."""


class Run(Protocol):
    """Rows in an order in which their pairs with new rows are quick to count."""

    def __init__(self, *columns: NDArray[Any]) -> None: ...

    def __len__(self) -> int: ...

    def table(self) -> Table:
        """Columns that would make the same run."""

    def gain(self, earlier: Sequence[Self]) -> NDArray[np.float64]:
        """How the figures of the `earlier` rows change when these join them."""


def joined(tables: Sequence[Table]) -> Table:
    return tuple(map(np.concatenate, zip(*tables, strict=True)))


@dataclass(frozen=True, eq=False)
class Ledger:
    """It never changes, as the tallies of a pass and of its latest batches share their parts."""

    kind: type[Run]
    waiting: tuple[Table, ...]
    runs: tuple[Run, ...] = ()
    counted: NDArray[np.float64] | float = 0.0

    def __add__(self, other: Ledger) -> Ledger:
        waiting = (*self.waiting, *(run.table() for run in other.runs), *other.waiting)
        both = Ledger(self.kind, waiting, self.runs, self.counted)
        return both._settled() if other.runs or len(waiting) > MOST_WAITING else both

    def table(self) -> Table:
        """Columns that would give the same figures."""
        return joined([*(run.table() for run in self.runs), *self.waiting])

    def figures(self) -> NDArray[np.float64]:
        if not self.waiting:
            return np.asarray(self.counted)
        return self.counted + self.kind(*joined(self.waiting)).gain(self.runs)

    def _settled(self) -> Ledger:
        run, runs = self.kind(*joined(self.waiting)), list(self.runs)
        counted = self.counted + run.gain(runs)
        while runs and len(runs[-1]) <= 2 * len(run):
            run = self.kind(*joined([runs.pop().table(), run.table()]))
        return Ledger(self.kind, (), (*runs, run), counted)
