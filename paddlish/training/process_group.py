"""The process group of a job. This is the single-process form; `distributed` has the MPI one.

Most methods are collectives, so every rank must call them in the same order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # The command line imports this for --help.
    from numpy.typing import NDArray

    from paddlish.checkpoint.shards import GlobalArray
    from paddlish.config.loading import Config
    from paddlish.data.chunks import BatchGroup
    from paddlish.data.loader.data_loader import DataLoader
    from paddlish.engine.collectives import GradientSync
    from paddlish.graph.lowering import Network
    from paddlish.graph.model import Parameter
    from paddlish.training.metrics import Metrics
    from paddlish.training.options import JobOptions

_T = TypeVar("_T")


class ProcessGroup:
    rank, size = 0, 1
    local_world_size = 1
    """How many ranks are on this host, this one included."""
    sharded: Mapping[str, Parameter] = {}
    """The tables of which each rank holds only some rows."""
    splits_batches = False
    reads_own_files = False
    """Whether this rank has begun to read files that no other does."""

    @property
    def is_root(self) -> bool:
        """Whether this is rank 0, which logs and saves."""
        return self.rank == 0

    # Collectives

    def all_gather(self, item: _T) -> list[_T]:
        """The item of each rank."""
        return [item]

    def gather(self, item: _T) -> list[_T]:
        """The item of each rank on the root, and an empty list on the others."""
        return [item]

    def broadcast(self, item: _T) -> _T:
        """The root's item."""
        return self.all_gather(item if self.is_root else None)[0]  # type: ignore[return-value]

    def all_reduce_min(self, number: int) -> int:
        return min(self.all_gather(number))

    def barrier(self) -> None:
        self.all_gather(None)

    def interrupt(self, stop: KeyboardInterrupt) -> None:
        """Make the other ranks raise `stop` too, from their next `all_gather`."""

    def regroup(self, error: Exception) -> bool:
        """Synchronise all ranks after one has failed. Returns whether they can go on."""
        return True

    # Setup

    def adjust_options(self, options: JobOptions) -> JobOptions:
        """`options` with this rank's thread count and GPU, given the other ranks on its host."""
        return options

    def prepare(
        self,
        options: JobOptions,
        config: Config,
        loaders: Sequence[DataLoader],
        networks: Sequence[Network],
    ) -> None:
        """Check that all ranks have the same job, and make the sharding plan.

        There is a loader and a network for the job's own data, and then for any test data.
        """

    def require_same(self, values: Mapping[str, NDArray[Any]]) -> None:
        """Check that the ranks' replicas of each parameter are equal."""

    def local_shape(self, parameter: Parameter) -> tuple[int, int]:
        return parameter.shape

    def as_global(self, name: str, local: NDArray[Any]) -> GlobalArray:
        """`local` with its global shape. It has a row for each local row of parameter `name`."""
        return local

    # Training and evaluation

    def split_batches(self, batch_groups: Iterable[BatchGroup]) -> Iterable[BatchGroup]:
        """This rank's part of global batches that every rank has read."""
        return batch_groups

    def gradient_sync(self) -> GradientSync | None:
        """The gradient synchronisation for a new program, or None on a single rank."""
        return None

    def reduce_metrics(self, metrics: Metrics) -> Metrics:
        """On the root, the metrics summed over all ranks. The others keep just the counts."""
        return metrics

    def gather_parameter(self, name: str, local: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """On the root, a parameter in chunks, given each rank's local rows in chunks."""
        return iter(local)

    def gather_array(self, array: GlobalArray) -> Iterator[NDArray[Any]]:
        """On the root, all of an array, in consecutive chunks."""
        return iter([array])  # type: ignore[list-item]

    def traffic(self) -> Sequence[int]:
        """The bytes that this rank has sent, and its number of collectives."""
        return 0, 0


SINGLE_PROCESS = ProcessGroup()
