"""The ranks of an MPI job as a `ProcessGroup`."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.shards import GlobalArray, Shard, local_height
from paddlish.config.loading import Config
from paddlish.data.chunks import BatchGroup
from paddlish.data.loader.data_loader import DataLoader
from paddlish.distributed.affinity import Affinity
from paddlish.distributed.batch_split import local_batches
from paddlish.distributed.communicator import Communicator, PeerFailure
from paddlish.distributed.consistency import (
    require_same_job,
    require_same_values,
    require_same_version,
    require_shared_folder,
)
from paddlish.distributed.gradient_sync import MpiGradientSync
from paddlish.distributed.progress_threads import ProgressThread
from paddlish.distributed.sharding_plan import ShardingPlan, plan_sharding
from paddlish.graph.lowering import COST, UNSCORED, Network
from paddlish.graph.model import Parameter
from paddlish.training.metrics import Metrics
from paddlish.training.options import AllCores, JobOptions
from paddlish.training.process_group import ProcessGroup

logger = logging.getLogger("paddlish")

_T = TypeVar("_T")


class MpiProcessGroup(ProcessGroup):
    def __init__(self, comm: Communicator) -> None:
        self._comm, self._progress_thread = comm, ProgressThread(comm)
        self.rank, self.size = comm.rank, comm.size
        self._plan = ShardingPlan()

    def close(self) -> None:
        self._progress_thread.close()

    def all_gather(self, item: _T) -> list[_T]:
        items = self._comm.all_gather(item)
        if stop := next((x for x in items if isinstance(x, KeyboardInterrupt)), None):
            raise stop
        return items

    def interrupt(self, stop: KeyboardInterrupt) -> None:
        self.all_gather(stop)

    def gather(self, item: _T) -> list[_T]:
        return self._comm.gather(item)

    def regroup(self, error: Exception) -> bool:
        if self.size == 1:
            return True
        if not isinstance(error, PeerFailure):
            self._comm.announce_failure()
        return self._comm.regroup()

    def adjust_options(self, options: JobOptions) -> JobOptions:
        require_same_version(self)
        local = Affinity.of_this_process(self._comm.host)
        affinities = self.all_gather(local)
        self.local_world_size = sum(affinity.host == local.host for affinity in affinities)
        threads = local.cores_among(affinities)
        self._comm.is_oversubscribed = threads == 0
        if isinstance(options.trainer_count, AllCores):
            options = replace(options, trainer_count=max(1, threads))
        logger.info(
            "Running as %d rank(s) on %d host(s); rank 0 has %d thread(s)",
            *(self.size, len({affinity.host for affinity in affinities}), options.trainer_count),
        )
        return replace(
            options, gpu_id=options.gpu_id + local.gpus_taken_by(affinities[: self.rank])
        )

    def prepare(
        self,
        options: JobOptions,
        config: Config,
        loaders: Sequence[DataLoader],
        networks: Sequence[Network],
    ) -> None:
        require_same_job(self, options, config, loaders, networks[0])
        if options.job == "train":
            require_shared_folder(self, options.save_dir)
        if self.size > 1:
            self._plan = plan_sharding(options, networks, self.size)
            self.sharded, self.splits_batches = self._plan.sharded, self._plan.splits_batches

    def require_same(self, values: Mapping[str, NDArray[Any]]) -> None:
        require_same_values(
            self, {x: local for x, local in values.items() if x not in self.sharded}
        )

    def local_shape(self, parameter: Parameter) -> tuple[int, int]:
        height, width = parameter.shape
        if parameter.name in self.sharded:
            height = local_height(height, self.rank, self.size)
        return height, width

    def as_global(self, name: str, local: NDArray[Any]) -> GlobalArray:
        if name not in self.sharded:
            return local
        return Shard(local, self.sharded[name].shape[0], self.rank, self.size)

    def split_batches(self, batch_groups: Iterable[BatchGroup]) -> Iterable[BatchGroup]:
        return local_batches(batch_groups, self, self._plan.sequences)

    def gradient_sync(self) -> MpiGradientSync | None:
        return (
            MpiGradientSync(self._comm, self._progress_thread, self._plan)
            if self.size > 1
            else None
        )

    def reduce_metrics(self, metrics: Metrics) -> Metrics:
        keys = [COST, UNSCORED, *metrics.measures]
        if not (each := self.gather([metrics.accumulators.get(key) for key in keys])):
            return Metrics(metrics.size, metrics.batches)
        parts = ([x for x in column if x is not None] for column in zip(*each, strict=True))
        accumulators = {key: sum(x[1:], x[0]) for key, x in zip(keys, parts, strict=True) if x}
        return replace(metrics, accumulators=accumulators)

    def gather_parameter(self, name: str, local: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        if name not in self.sharded:
            yield from local if self.is_root else ()
            return
        height, width = (table := self.sharded[name]).shape
        pending, held = iter(local), np.empty((0, width), np.float32)
        placeholder = Shard(
            np.broadcast_to(0, self.local_shape(table)), height, self.rank, self.size
        )
        for count, local_chunk in placeholder.chunks():
            while len(held) < len(local_chunk):
                held = np.concatenate([held, next(pending)])
            yield from self._gather_interleaved(count, held[: len(local_chunk)])
            held = held[len(local_chunk) :]

    def gather_array(self, array: GlobalArray) -> Iterator[NDArray[Any]]:
        if isinstance(array, Shard):
            for count, local_chunk in array.chunks():
                yield from self._gather_interleaved(count, local_chunk)
        elif self.is_root:
            yield array

    def _gather_interleaved(self, height: int, local_chunk: NDArray[Any]) -> Iterator[NDArray[Any]]:
        self.barrier()  # Ranks sleep in this barrier while the root writes.
        counts = np.array([local_height(height, rank, self.size) for rank in range(self.size)])
        rows = self._comm.gather_rows(np.ascontiguousarray(local_chunk), counts)
        if self.is_root:
            chunk = np.empty_like(rows)
            for rank, theirs in enumerate(np.split(rows, counts.cumsum()[:-1])):
                chunk[rank :: self.size] = theirs
            yield chunk

    def traffic(self) -> Sequence[int]:
        return self._comm.sent, self._comm.operations
