"""The data loader: reads, caches, shuffles and batches the training or the test data.

A pass is either loaded entirely and then sorted by random keys, or streamed through a shuffle pool.
Samples beyond the memory budget spill to disk.
"""

import logging
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from paddlish.data.chunks import BatchGroups, Chunk, concatenate, concatenate_if_fits, rechunk
from paddlish.data.collate.blocks import block_chunks, blocks_of
from paddlish.data.collate.collator import CollateOptions, Collator, limited_to_dim
from paddlish.data.collate.unknown_labels import UnknownLabels
from paddlish.data.global_state import RngState
from paddlish.data.loader.batching import Batcher, group_in_order
from paddlish.data.loader.prefetch import (
    Prefetcher,
    after_first_batch,
    prefetch_from_disk,
    single_result,
)
from paddlish.data.loader.sample_stream import Interleaving, SampleStream
from paddlish.data.provider import CacheType, find_entries, find_provider
from paddlish.data.shuffle.keys import (
    Partitioner,
    exit_time_keys,
    random_keys,
    shuffle_pool,
    spill_chunk_size,
)
from paddlish.data.shuffle.spill_buffer import ChunkSource, SpillBuffer
from paddlish.data.shuffle.spill_file import TempFile
from paddlish.errors import DataError
from paddlish.graph.settings import DataSource
from paddlish.graph.slots import InputType, Slot

if TYPE_CHECKING:
    from paddlish.data.loader.workers import WorkerPool

log = logging.getLogger("paddlish")

T = TypeVar("T")
_Loaded = Chunk | list[ChunkSource]
"""An entire pass: in memory, or partitioned into buckets on disk."""

_PREFETCH_GROUPS = 4
_BUDGET_FOR_LONG_CHUNKS = 1 << 26
_PASS_BUDGET_PARTS = 4
"""Parts of the budget: the bucket in training, the next one, and two for the next pass."""
_POOL_BUDGET_PARTS = _PREFETCH_GROUPS + 6
"""The prefetched groups, the pool before and after a draw, and what is on its way to training."""
_MIN_POOL_BATCHES = 16
"""In batches: the pool of a provider that sets only a small `min_pool_size`."""
_MAX_BURST = 16
_BURSTS_PER_POOL = 256


@dataclass(frozen=True)
class _PassSpec:
    """Everything but the data that decides what a pass holds."""

    slots: tuple[Slot, ...]
    seed: int
    number: int
    is_train: bool

    def seeds(self) -> list[int]:
        """Seeds for the provider's own RNG, for interleaving its entries, and for shuffling."""
        entropy = [self.seed % 2**64, self.number % 2**64, self.is_train]
        return list(map(int, np.random.SeedSequence(entropy).generate_state(3)))


class DataLoader:
    """A provider that has been found and started, with its file list."""

    def __init__(
        self,
        spec: DataSource,
        slot_names: Sequence[str],
        *,
        is_train: bool,
        folders: Sequence[Path],
        never_shuffle: bool = False,
        workers: int = 0,
    ) -> None:
        """`folders` are searched for the list. `never_shuffle` is for a job that only tests."""
        self._provider = find_provider(spec, folders)
        self._entries = find_entries(spec, folders)
        self._settings = self._provider.start(self._entries, slot_names, spec.args, is_train)
        self._list_name = repr(spec.files) if isinstance(spec.files, str) else "its file list"
        self._is_train = is_train
        self._may_be_empty = not is_train and not never_shuffle
        self._shuffles = bool(self._settings.should_shuffle) and not never_shuffle
        self._caches = self._settings.cache == CacheType.CACHE_PASS_IN_MEM
        self._cache: tuple[_PassSpec, Chunk | SpillBuffer] | None = None
        self._prefetched: tuple[_PassSpec, Prefetcher[_Loaded]] | None = None
        self._rng_states: list[RngState] = []
        self._spare_files: list[TempFile] = []
        self.budget = sys.maxsize
        """The bytes of samples to hold in memory. It has no effect on the batches."""
        self.types: dict[str, InputType] = self._provider.types(self._settings, slot_names)
        self.known_size: int | None = None
        """The total size of the batches of the last pass that was read to its end."""
        self.unknown_labels: dict[str, UnknownLabels] = {}
        """By slot, the test labels that the training data lacks."""
        self._shards: dict[tuple[int, int], DataLoader] = {}
        self._is_shard = False
        self._process = partial(self._provider.process, self._settings)
        self._workers = self._fork(min(workers, len(self._entries))) if workers else None

    def read(
        self,
        slots: Mapping[str, Slot],
        batch_size: int,
        seed: int,
        pass_id: int,
        prefetch_next: bool = False,
    ) -> BatchGroups:
        """One pass, in batch groups of at least one batch.

        `prefetch_next` promises a read of the next pass with the same seed, which may then start
        early. A test between passes may have no samples; any other empty pass is an error.
        """
        bound = (
            replace(slots.get(name, Slot(name, input_type)))
            for name, input_type in self.types.items()
        )
        current = _PassSpec(tuple(bound), seed, pass_id, self._is_train)
        batcher = self.batcher(batch_size)
        pool = self._pool(batch_size)
        if self._caches or pool is None:
            groups = self._full_pass(current, batcher, prefetch_next)
        else:
            groups = self._streamed_pass(current, batcher, pool)
        size = 0
        with closing(groups):
            for batches in groups:
                size += int(batches.sizes.sum())
                yield batches
        self.known_size = size

    def head(self, slots: Mapping[str, Slot], seed: int, count: int) -> Chunk:
        """The first `count` samples, as the provider gives them."""

        def collect(chunks: Iterator[Chunk]) -> Chunk:
            taken, left = [], count
            while left and (chunk := next(chunks, None)) is not None:
                taken.append(chunk.take(slice(0, min(left, len(chunk)))))
                left -= len(taken[-1])
            return concatenate(taken)

        current = _PassSpec(tuple(slots.values()), seed, 0, self._is_train)
        return single_result(self._start(current, None, collect))

    @property
    def holds_samples(self) -> bool:
        """Whether it has any use for a `budget`."""
        return self._caches or self._shuffles

    @property
    def uses_global_rng(self) -> bool:
        """Whether the provider has been seen to use `random` or `numpy.random`."""
        if self._workers is not None:
            return self._workers.uses_global_rng
        loaders = self, *self._shards.values()
        return any(rng_state.is_used for each in loaders for rng_state in each._rng_states)

    @property
    def shuffles(self) -> bool:
        return self._shuffles

    @property
    def entries(self) -> Sequence[str]:
        return self._entries

    def batcher(self, batch_size: int) -> Batcher:
        return Batcher(
            batch_size, self._settings.can_over_batch_size, self._sample_stream().describe
        )

    def shard(self, number: int, count: int, budget: int) -> "DataLoader":
        """A loader of the same provider on every `count`th entry. It may have no samples."""
        if (number, count) not in self._shards:
            self._shards[number, count] = shard = copy(self)
            shard._entries = self._entries[number::count]
            shard._is_shard, shard.budget = True, budget
            shard._cache, shard._prefetched, shard._shards = None, None, {}
            shard._rng_states, shard._spare_files = [], []
        return self._shards[number, count]

    def end_sharded_pass(self, size: int) -> None:
        """Record the total size of the batches that all ranks' shards gave."""
        if not size:
            self._report_empty(f"no entry of {self._list_name} has any, or all failed the check")
        self.known_size = size

    def clear_cache(self) -> None:
        """Release the samples that are cached or prefetched for later passes."""
        for shard in self._shards.values():
            shard.clear_cache()
        self._cancel_prefetch()
        self._cache, self._shards = None, {}
        self._spare_files.clear()

    def close(self) -> None:
        self.clear_cache()
        if self._workers is not None:
            self._workers.close()

    def _fork(self, count: int) -> "WorkerPool":
        from paddlish.data.loader import workers  # Lazily: multiprocessing is slow to import.

        if self._settings.bulk:
            return workers.WorkerPool(count, partial(workers.block_messages, self._process))
        slots = [Slot(name, input_type) for name, input_type in self.types.items()]
        return workers.WorkerPool(count, partial(workers.sample_messages, self._process, slots))

    def _cancel_prefetch(self) -> None:
        if self._prefetched:
            self._prefetched[1].close()
            self._prefetched = None

    def _pool(self, batch_size: int) -> int | None:
        """The pool size, in sample weight: 0 keeps the order, and None is the entire pass."""
        if not self._shuffles:
            return 0
        if self._settings.pool_size >= 0:
            return max(self._settings.pool_size, batch_size)
        if self._settings.min_pool_size >= 0:
            return max(self._settings.min_pool_size, _MIN_POOL_BATCHES * batch_size)
        return None

    def _full_pass(self, current: _PassSpec, batcher: Batcher, prefetch_next: bool) -> BatchGroups:
        cache = self._cached(current) if self._caches else None
        if isinstance(cache, SpillBuffer) and not self._shuffles:
            yield from prefetch_from_disk(batcher.batch_groups(map(SpillBuffer, cache)))
            return
        if isinstance(cache, Chunk):
            yield from self._batch_groups(cache, current, batcher)
            return
        groups = self._batch_groups(self._load(current, cache), current, batcher)
        if prefetch_next:
            following = replace(current, number=current.number + 1)
            # The engine holds the pass before this one until it is given a batch of this one.
            yield from after_first_batch(groups, partial(self._prefetch, following, cache))
        yield from groups

    def _batch_groups(self, samples: _Loaded, current: _PassSpec, batcher: Batcher) -> BatchGroups:
        partitioner = self._partitioner(current)
        if isinstance(samples, list):
            yield from prefetch_from_disk(
                batcher.batch_groups(partitioner.split_to_fit(samples), partitioner.keys)
            )
        elif len(samples):
            yield batcher.batch_all(samples, partitioner.keys if self._shuffles else None)

    def _partitioner(self, current: _PassSpec) -> Partitioner:
        return Partitioner(
            partial(random_keys, current.seeds()[2]), self.budget // _PASS_BUDGET_PARTS
        )

    def _cached(self, current: _PassSpec) -> Chunk | SpillBuffer:
        # A run that starts at a later pass must cache the same samples as one that starts at 0.
        first = replace(current, number=0)
        if self._cache is None or self._cache[0].slots != first.slots:
            self._cache = None
            self._cache = first, single_result(self._start(first, None, self._fill_cache))
        return self._cache[1]

    def _fill_cache(self, chunks: Iterator[Chunk]) -> Chunk | SpillBuffer:
        chunk_size = spill_chunk_size(self.budget // _PASS_BUDGET_PARTS)
        held = concatenate_if_fits(chunks, self.budget, chunk_size)
        if isinstance(held, Chunk):
            return held
        buffer = SpillBuffer(limit=0)
        for chunk in rechunk(held, chunk_size):
            buffer.add(chunk)
            del chunk  # Or it would stay alive while the next is built.
        return buffer

    def _load(self, current: _PassSpec, cache: SpillBuffer | None) -> _Loaded:
        if self._prefetched and self._prefetched[0] == current:
            prefetcher = self._prefetched[1]
            self._prefetched = None
        else:
            self._cancel_prefetch()
            prefetcher = self._start_loading(current, cache)
        return single_result(prefetcher)

    def _prefetch(self, following: _PassSpec, cache: SpillBuffer | None) -> None:
        self._prefetched = following, self._start_loading(following, cache)

    def _start_loading(self, current: _PassSpec, cache: SpillBuffer | None) -> Prefetcher[_Loaded]:
        partitioner = self._partitioner(current)

        def load(chunks: Iterator[Chunk]) -> _Loaded:
            if cache:
                return partitioner.partition(chunks, cache.footprint, spare_files=self._spare_files)
            # The other half of the budget belongs to the pass that is training.
            held = concatenate_if_fits(
                chunks, self.budget // 2, spill_chunk_size(partitioner.budget)
            )
            if isinstance(held, Chunk):
                return held
            return partitioner.partition(held, spare_files=self._spare_files)

        return self._start(current, cache, load)

    def _start(
        self, current: _PassSpec, cache: SpillBuffer | None, collect: Callable[[Iterator[Chunk]], T]
    ) -> Prefetcher[T]:
        """Collect a pass, from the cache or else the provider, in one background step."""

        def produce(prefetcher: Prefetcher[T]) -> Generator[T, None, None]:
            is_large_budget = self.budget >= _BUDGET_FOR_LONG_CHUNKS
            fresh = self._chunks(current, self._sample_stream(), long_chunks=is_large_budget)
            with closing(fresh):
                collected = collect(prefetcher.while_open(cache or fresh))
            yield collected

        # Two steps ahead: the result, and the end.
        return self._track_rng(Prefetcher(produce, current.seeds()[0], ahead=2))

    def _track_rng(self, prefetcher: Prefetcher[T]) -> Prefetcher[T]:
        """Track the RNG states of this pass and the next, or one that has been used."""
        used = [each for each in self._rng_states if each.is_used]
        self._rng_states = used[:1] or [*self._rng_states[-1:], prefetcher.rng_state]
        return prefetcher

    def _streamed_pass(self, current: _PassSpec, batcher: Batcher, pool: int) -> BatchGroups:
        provider_seed, interleave_seed, shuffle_seed = current.seeds()
        burst = min(pool // _BURSTS_PER_POOL + 1, _MAX_BURST)
        stream = self._sample_stream(Interleaving(interleave_seed, burst) if pool else None)
        partitioner = Partitioner(exit_time_keys, self.budget // _POOL_BUDGET_PARTS)

        def produce(prefetcher: Prefetcher[SpillBuffer]) -> Generator[SpillBuffer, None, None]:
            # Other providers run between chunks, so the budget must not move chunk boundaries.
            with closing(self._chunks(current, stream, long_chunks=not pool)) as collated:
                chunks = prefetcher.while_open(collated)
                if pool:
                    rng = np.random.default_rng(shuffle_seed)
                    yield from shuffle_pool(
                        chunks, pool, batcher.batch_size, partitioner.budget, rng
                    )
                else:
                    yield from group_in_order(chunks, batcher.batch_size)

        buffers = self._track_rng(Prefetcher(produce, provider_seed, _PREFETCH_GROUPS))
        with closing(buffers):
            if pool:
                parts = (part for buffer in buffers for part in partitioner.split_to_fit([buffer]))
                yield from batcher.batch_groups(parts, partitioner.keys)
            else:
                yield from batcher.batch_groups(buffers)

    def _sample_stream(self, interleaving: Interleaving | None = None) -> SampleStream:
        return SampleStream(self._entries, self._process, interleaving)

    def _chunks(
        self, current: _PassSpec, stream: SampleStream, *, long_chunks: bool
    ) -> Generator[Chunk, None, None]:
        settings = self._settings
        drop_invalid = settings.check and settings.check_fail_continue
        options = CollateOptions(True, settings.check, drop_invalid, settings.calc_batch_size)
        collator = Collator(current.slots, stream, options, long_chunks=long_chunks)
        with ExitStack() as stack:
            if self._workers is not None:
                worker_pass = self._workers.start(self._entries, stream.order, current.seeds()[0])
                stack.callback(worker_pass.close)
                stream.process = lambda _: worker_pass.next_entry()
            stack.callback(stream.close)
            if not settings.bulk:
                yield from collator.chunks()
            else:
                slots = (
                    list(map(limited_to_dim, current.slots)) if settings.check else current.slots
                )
                read = partial(blocks_of, stream.process)
                unknown = None if self._is_train else self.unknown_labels
                for chunk in block_chunks(self._entries, stream.order, read, slots, unknown):
                    collator.kept += len(chunk)
                    yield chunk
        if not collator.kept and not self._is_shard:
            self._report_empty(self._why_empty(collator))

    def _report_empty(self, reason: str) -> None:
        problem = f"provider {self._provider.name!r} gave no samples: {reason}"
        if not self._may_be_empty:
            raise DataError(problem)
        log.warning("There is nothing to test, as %s", problem)

    def _why_empty(self, collator: Collator) -> str:
        if collator.dropped:
            return f"all {collator.dropped} failed the check"
        if not self._entries:
            return f"{self._list_name} has no entries"
        return (
            f"it yielded nothing for any entry of {self._list_name}, such as {self._entries[0]!r}. "
            "Look for an empty file, a test that skips every line, or a file or iterator that "
            "an earlier pass used up."
        )
