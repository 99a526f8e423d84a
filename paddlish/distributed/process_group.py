"""The ranks of an MPI job as a `Team`."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.shards import Shard, Whole, own_height
from paddlish.data.packed import Batches
from paddlish.distributed.affinity import Seat
from paddlish.distributed.batch_split import parts_of
from paddlish.distributed.communicator import PeerFailure, World
from paddlish.distributed.consistency import (
    require_same_job,
    require_same_values,
    require_same_version,
    require_shared_folder,
)
from paddlish.distributed.gradient_sync import Exchange
from paddlish.distributed.progress_threads import Pump
from paddlish.distributed.sharding_plan import Layout, lay_out
from paddlish.graph.lowering import COST
from paddlish.graph.model import Parameter
from paddlish.training.metrics import Scores
from paddlish.training.options import AllCores, JobOptions
from paddlish.training.process_group import Team

if TYPE_CHECKING:
    from paddlish.training.jobs.context import Job

logger = logging.getLogger("paddlish")

_T = TypeVar("_T")


class ClusterTeam(Team):
    def __init__(self, world: World) -> None:
        self._world, self._pump = world, Pump(world)
        self.rank, self.size = world.rank, world.size
        self._layout = Layout()

    def close(self) -> None:
        self._pump.close()

    def share(self, item: _T) -> list[_T]:
        items = self._world.share(item)
        if stop := next((x for x in items if isinstance(x, KeyboardInterrupt)), None):
            raise stop
        return items

    def interrupt(self, stop: KeyboardInterrupt) -> None:
        self.share(stop)

    def collect(self, item: _T) -> list[_T]:
        return self._world.collect(item)

    def regroup(self, error: Exception) -> bool:
        if self.size == 1:
            return True
        if not isinstance(error, PeerFailure):
            self._world.announce_failure()
        return self._world.regroup()

    def fitted(self, options: JobOptions) -> JobOptions:
        require_same_version(self)
        own = Seat.of_this_process(self._world.host)
        seats = self.share(own)
        self.neighbours = sum(seat.host == own.host for seat in seats)
        threads = own.cores_among(seats)
        self._world.is_crowded = threads == 0
        if isinstance(options.trainer_count, AllCores):
            options = replace(options, trainer_count=max(1, threads))
        logger.info(
            "Running as %d rank(s) on %d host(s); rank 0 has %d thread(s)",
            *(self.size, len({seat.host for seat in seats}), options.trainer_count),
        )
        return replace(options, gpu_id=options.gpu_id + own.gpus_taken_by(seats[: self.rank]))

    def prepare(self, job: Job) -> None:
        require_same_job(self, job)
        if job.options.job == "train":
            require_shared_folder(self, job.options.save_dir)
        if self.size > 1:
            self._layout = lay_out(job, self.size)
            self.sharded, self.divides_batches = self._layout.sharded, self._layout.divides_batches

    def require_same(self, values: Mapping[str, NDArray[Any]]) -> None:
        require_same_values(self, {x: own for x, own in values.items() if x not in self.sharded})

    def own_shape(self, parameter: Parameter) -> tuple[int, int]:
        height, width = parameter.shape
        if parameter.name in self.sharded:
            height = own_height(height, self.rank, self.size)
        return height, width

    def whole(self, name: str, own: NDArray[Any]) -> Whole:
        if name not in self.sharded:
            return own
        return Shard(own, self.sharded[name].shape[0], self.rank, self.size)

    def parts(self, runs: Iterable[Batches]) -> Iterable[Batches]:
        return parts_of(runs, self, self._layout.sequences)

    def peers(self) -> Exchange | None:
        return Exchange(self._world, self._pump, self._layout) if self.size > 1 else None

    def total(self, scores: Scores) -> Scores:
        keys = [COST, *scores.measures]
        if not (each := self.collect([scores.tallies.get(key) for key in keys])):
            return Scores(scores.size, scores.batches)
        parts = ([x for x in column if x is not None] for column in zip(*each, strict=True))
        tallies = {key: sum(x[1:], x[0]) for key, x in zip(keys, parts, strict=True) if x}
        return replace(scores, tallies=tallies)

    def gathered(self, name: str, own: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        if name not in self.sharded:
            yield from own if self.leads else ()
            return
        height, width = (table := self.sharded[name]).shape
        pending, held = iter(own), np.empty((0, width), np.float32)
        outline = Shard(np.broadcast_to(0, self.own_shape(table)), height, self.rank, self.size)
        for count, mine in outline.chunks():
            while len(held) < len(mine):
                held = np.concatenate([held, next(pending)])
            yield from self._interleaved(count, held[: len(mine)])
            held = held[len(mine) :]

    def chunks(self, whole: Whole) -> Iterator[NDArray[Any]]:
        if isinstance(whole, Shard):
            for count, mine in whole.chunks():
                yield from self._interleaved(count, mine)
        elif self.leads:
            yield whole

    def _interleaved(self, height: int, mine: NDArray[Any]) -> Iterator[NDArray[Any]]:
        self.share(None)  # Ranks nap in this wait while the leader writes.
        counts = np.array([own_height(height, rank, self.size) for rank in range(self.size)])
        rows = self._world.gather(np.ascontiguousarray(mine), counts)
        if self.leads:
            chunk = np.empty_like(rows)
            for rank, theirs in enumerate(np.split(rows, counts.cumsum()[:-1])):
                chunk[rank :: self.size] = theirs
            yield chunk

    def traffic(self) -> Sequence[int]:
        return self._world.sent, self._world.operations
