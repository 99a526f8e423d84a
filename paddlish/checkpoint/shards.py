"""One rank's rows of a table, standing in for the whole table while that is filled or saved."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_CHUNK_NUMBERS = 1 << 18


@dataclass(frozen=True)
class Shard:
    """Row `i` is on rank `i % ranks`, so that the frequent ids, which are often low, spread out."""

    own: NDArray[Any]
    """A matrix, or several of the same shape."""
    height: int
    rank: int
    ranks: int

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.own.shape[:-2], self.height, self.own.shape[-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.own.dtype

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, row: Any, values: Any) -> None:
        """Set one row, or with `...` all of them."""
        if row is Ellipsis:
            self.own[...] = values[self.rank :: self.ranks]
        elif row % self.ranks == self.rank:
            self.own[row // self.ranks] = values

    def fill(self, value: Any) -> None:
        self.own.fill(value)

    def min(self, **options: Any) -> Any:
        return self.own.min(**options)

    def max(self, **options: Any) -> Any:
        return self.own.max(**options)

    def chunks(self) -> Iterator[tuple[int, NDArray[Any]]]:
        """The whole in order: the height of each chunk, and a view of this rank's rows in it."""
        step = max(1, _CHUNK_NUMBERS // self.own.shape[-1] // self.ranks)
        for matrix in self.own if self.own.ndim > 2 else [self.own]:
            for start in range(0, own_height(self.height, 0, self.ranks), step):
                height = min(step * self.ranks, self.height - start * self.ranks)
                yield height, matrix[start : start + step]


Whole: TypeAlias = NDArray[Any] | Shard


def own_rows(whole: Whole) -> NDArray[Any]:
    return whole.own if isinstance(whole, Shard) else whole


def own_height(height: int, rank: int, ranks: int) -> int:
    return len(range(rank, height, ranks))


def pieces_to_fill(whole: Whole) -> Iterator[NDArray[Any]]:
    """Contiguous arrays that cover it in order. The caller fills each before taking the next."""
    if not isinstance(whole, Shard):
        yield whole
        return
    for height, own in whole.chunks():
        piece = np.empty((height, own.shape[1]), own.dtype)
        yield piece
        own[:] = piece[whole.rank :: whole.ranks]
