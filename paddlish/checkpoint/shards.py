"""A rank's shard of an embedding table, which acts as the full table when loaded or saved."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_CHUNK_ELEMENTS = 1 << 18


@dataclass(frozen=True)
class Shard:
    """Row `i` is on rank `i % ranks`, so that the frequent ids, which are often low, spread out."""

    local: NDArray[Any]
    """This rank's rows: a matrix, or a stack of matrices."""
    height: int
    rank: int
    world_size: int

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.local.shape[:-2], self.height, self.local.shape[-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.local.dtype

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, row: Any, values: Any) -> None:
        """Set one row, or with `...` all of them."""
        if row is Ellipsis:
            self.local[...] = values[self.rank :: self.world_size]
        elif row % self.world_size == self.rank:
            self.local[row // self.world_size] = values

    def fill(self, value: Any) -> None:
        self.local.fill(value)

    def min(self, **options: Any) -> Any:
        return self.local.min(**options)

    def max(self, **options: Any) -> Any:
        return self.local.max(**options)

    def chunks(self) -> Iterator[tuple[int, NDArray[Any]]]:
        """The full table in chunks: the height of each, and a view of this rank's rows in it."""
        step = max(1, _CHUNK_ELEMENTS // self.local.shape[-1] // self.world_size)
        for matrix in self.local if self.local.ndim > 2 else [self.local]:
            for start in range(0, local_height(self.height, 0, self.world_size), step):
                height = min(step * self.world_size, self.height - start * self.world_size)
                yield height, matrix[start : start + step]


GlobalArray: TypeAlias = NDArray[Any] | Shard
"""An array with its full shape, of which this rank may hold only a shard."""


def local_rows(array: GlobalArray) -> NDArray[Any]:
    return array.local if isinstance(array, Shard) else array


def local_height(height: int, rank: int, world_size: int) -> int:
    return len(range(rank, height, world_size))


def pieces_to_fill(array: GlobalArray) -> Iterator[NDArray[Any]]:
    """Contiguous arrays that cover it in order. The caller fills each before taking the next."""
    if not isinstance(array, Shard):
        yield array
        return
    for height, local in array.chunks():
        piece = np.empty((height, local.shape[1]), local.dtype)
        yield piece
        local[:] = piece[array.rank :: array.world_size]
