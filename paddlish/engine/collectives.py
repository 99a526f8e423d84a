"""What a program needs from the other ranks, when each has a part of every batch.

The parts follow one another in order of rank, and may be empty. Every exchange is a `tape.host`
call outside all loops and forks, so every rank makes the same ones in the same order. Such a call
reads and writes only the views that it is given.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Tape

if TYPE_CHECKING:
    from paddlish.engine.emitter import Store
    from paddlish.engine.program import Gradient

_T = TypeVar("_T")


class Ranks(Protocol):
    """Operations that all ranks make together."""

    rank: int

    def sum(self, array: NDArray[Any]) -> None:
        """Replace a contiguous array by its sum over the ranks."""

    def share(self, item: _T) -> list[_T]:
        """The item of each rank."""

    def collect(self, item: _T) -> list[_T]:
        """The same on rank 0, and nothing on the others."""


class Read(NamedTuple):
    """A batch's distinct rows of a sharded table, of which `store` has this rank's part."""

    store: Store
    out: View
    ids: View
    learns: bool
    """Whether the rows will get a gradient."""


class Peers(Protocol):
    """The exchanges of one program."""

    @property
    def ranks(self) -> Ranks: ...

    @property
    def sharded(self) -> Collection[str]:
        """The tables whose stores hold only this rank's rows."""

    @property
    def by_rows(self) -> Collection[str]:
        """Those, and other tables whose gradients are to travel as rows."""

    def record_reads(self, tape: Tape, reads: Mapping[str, Read]) -> None:
        """Fetch the rows from the ranks that hold them."""

    def record_finished(self, tape: Tape, name: str, gradient: View) -> None:
        """The backward pass has finished this dense gradient, so it can be on its way."""

    def record_sums(
        self, tape: Tape, stores: Mapping[str, Store], gradients: Mapping[str, Gradient]
    ) -> dict[str, Gradient]:
        """The gradients of the whole batch, in the form that each of `stores` takes."""
