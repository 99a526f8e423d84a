"""The collective communication that a data-parallel program needs.

Each rank has a slice of every batch. The slices are in order of rank, and may be empty. Every
collective is a host call on the tape, outside all loops and forks, so every rank makes the same
ones in the same order. Such a call reads and writes only the views that it is given.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Tape

_T = TypeVar("_T")


class Collectives(Protocol):
    """Operations that all ranks make together."""

    rank: int

    def all_reduce(self, array: NDArray[Any]) -> None:
        """Replace a contiguous array by its sum over the ranks."""

    def all_gather(self, item: _T) -> list[_T]:
        """The item of each rank."""

    def gather(self, item: _T) -> list[_T]:
        """The item of each rank on rank 0, and an empty list on the others."""


class ShardedRead(NamedTuple):
    """A read of a batch's unique rows of a sharded table. `store` has this rank's shard."""

    store: ParameterStore
    out: View
    ids: View
    requires_grad: bool
    """Whether the rows will get a gradient."""


class GradientSync(Protocol):
    """Records one program's communication: reads of sharded tables, and sums of gradients."""

    @property
    def collectives(self) -> Collectives: ...

    @property
    def sharded(self) -> Collection[str]:
        """The tables whose stores hold only this rank's rows."""

    @property
    def row_wise(self) -> Collection[str]:
        """The sharded tables, and any others whose gradients are sent as sparse rows."""

    def record_reads(self, tape: Tape, reads: Mapping[str, ShardedRead]) -> None:
        """Fetch the rows from the ranks that hold them."""

    def record_gradient_ready(self, tape: Tape, name: str, gradient: View) -> None:
        """The backward pass has finished this dense gradient, so its all-reduce may start."""

    def record_all_reduce(
        self, tape: Tape, stores: Mapping[str, ParameterStore], gradients: Mapping[str, Gradient]
    ) -> dict[str, Gradient]:
        """The gradients of the global batch, in the form that each of `stores` takes."""
