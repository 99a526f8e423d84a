"""The processes that run a job together. This one works alone; `cluster.team` has MPI's ranks.

Every member must call the methods in the same order, as most of them wait for the others.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # The command line imports this for --help.
    from numpy.typing import NDArray

    from paddlish.checkpoint.shards import Whole
    from paddlish.data.packed import Batches
    from paddlish.engine.collectives import Peers
    from paddlish.graph.model import Parameter
    from paddlish.training.jobs.context import Job
    from paddlish.training.metrics import Scores
    from paddlish.training.options import JobOptions

_T = TypeVar("_T")


class Team:
    rank, size = 0, 1
    neighbours = 1
    """How many members share this one's host, itself included."""
    sharded: Mapping[str, Parameter] = {}
    """The tables of which each member holds only some rows."""
    divides_batches = False
    reads_alone = False
    """Whether this member has begun to read files that no other does."""

    @property
    def leads(self) -> bool:
        """Whether this is the member that logs and saves."""
        return self.rank == 0

    # Agreeing

    def share(self, item: _T) -> list[_T]:
        """The item of each member."""
        return [item]

    def collect(self, item: _T) -> list[_T]:
        """The same for the leader, and nothing for the others."""
        return [item]

    def decide(self, item: _T) -> _T:
        """The leader's item."""
        return self.share(item if self.leads else None)[0]  # type: ignore[return-value]

    def least(self, number: int) -> int:
        return min(self.share(number))

    def interrupt(self, stop: KeyboardInterrupt) -> None:
        """Have the others raise `stop` too, from the `share` that they are to make next."""

    def regroup(self, error: Exception) -> bool:
        """Bring all members together after one has failed. Says whether they can go on."""
        return True

    # Setting up

    def fitted(self, options: JobOptions) -> JobOptions:
        """With the settings that depend on who shares the host."""
        return options

    def prepare(self, job: Job) -> None:
        """Check that all members mean the same job, and settle how they divide it."""

    def require_same(self, values: Mapping[str, NDArray[Any]]) -> None:
        """Check that the members' copies of each parameter are equal."""

    def own_shape(self, parameter: Parameter) -> tuple[int, int]:
        return parameter.shape

    def whole(self, name: str, own: NDArray[Any]) -> Whole:
        """Something in the full shape, for an array with a row for each of a parameter's own."""
        return own

    # Working

    def parts(self, runs: Iterable[Batches]) -> Iterable[Batches]:
        """This member's part of batches that all have read."""
        return runs

    def peers(self) -> Peers | None:
        """The exchanges for a new program."""
        return None

    def total(self, scores: Scores) -> Scores:
        """For the leader, the scores of all members. The others keep just the counts."""
        return scores

    def gathered(self, name: str, own: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """For the leader, a parameter in chunks, given each member's own rows in chunks."""
        return iter(own)

    def chunks(self, whole: Whole) -> Iterator[NDArray[Any]]:
        """For the leader, all of an array, in order."""
        return iter([whole])  # type: ignore[list-item]

    def traffic(self) -> Sequence[int]:
        """The bytes that this member has sent, and its operations with the others."""
        return 0, 0


ALONE = Team()
