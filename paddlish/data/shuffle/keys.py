"""Shuffling as sorting: each sample has a random key, and samples go out in key order.

Samples that do not fit in memory are range-partitioned by key into buckets on disk, and the buckets
are sorted one at a time. The order is the same either way.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Chunk, Positions, rechunk
from paddlish.data.shuffle.buckets import BucketFile
from paddlish.data.shuffle.spill_buffer import ChunkSource, SpillBuffer
from paddlish.data.shuffle.spill_file import TempFile

Keys = Callable[[Chunk], NDArray[Any]]

_KEY_BITS = 28
"""The rest of a uint64 holds a position."""
_POSITION_BITS = 64 - _KEY_BITS
_SPLITMIX_GAMMA = 0x9E3779B97F4A7C15
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_KEYS_PER_STEP = 1 << 14

_MAX_BUCKETS = 64
"""Per partitioning. With more, each would be read from disk in smaller ranges."""
_BUCKET_FILL = 0.7
"""The fraction of the budget that a bucket aims for. The rest allows for uneven buckets."""
_MAX_SPILL_CHUNK = 1 << 24


def random_keys(seed: int, chunk: Chunk) -> NDArray[np.uint32]:
    """The high bits of SplitMix64's number for each sample's origin."""
    keys = np.empty(len(chunk), np.uint32)
    for start in range(0, len(chunk), _KEYS_PER_STEP):
        part = slice(start, start + _KEYS_PER_STEP)
        bits = chunk.origins[part].view(np.uint64) * np.uint64(_SPLITMIX_GAMMA) + np.uint64(seed)
        for shift, multiplier in _SPLITMIX_ROUNDS:
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(multiplier)
        keys[part] = bits >> np.uint64(_POSITION_BITS)
    return keys


def exit_time_keys(chunk: Chunk) -> NDArray[np.float64]:
    return np.asarray(chunk.exit_times)


def stable_argsort(keys: NDArray[Any]) -> Positions:
    """NumPy sorts packed (key, position) integers many times faster than it does an argsort."""
    if keys.dtype != np.uint32:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.uint64)
    packed <<= np.uint64(_POSITION_BITS)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64((1 << _POSITION_BITS) - 1)
    return packed.view(np.int64)


def spill_chunk_size(budget: int) -> int:
    """Bytes to partition at a time: enough to hide call overhead, and few enough to cache."""
    return min(budget, _MAX_SPILL_CHUNK)


@dataclass(frozen=True)
class Partitioner:
    keys: Keys
    budget: int
    """The largest footprint that may be sorted in memory."""

    def partition(
        self,
        chunks: Iterable[Chunk],
        footprint: float = math.inf,
        low: float = 0,
        high: float = 1 << _KEY_BITS,
        spare_files: list[TempFile] | None = None,
    ) -> list[ChunkSource]:
        """Buckets for equal ranges of the keys from `low` to `high`, the lowest first."""
        count = math.ceil(min(footprint / (_BUCKET_FILL * self.budget + 1) + 1, _MAX_BUCKETS))
        bucket_file = None
        for chunk in rechunk(chunks, spill_chunk_size(self.budget)):
            scaled = (self.keys(chunk) - low) * (count / (high - low))
            bucket_ids = scaled.clip(max=count - 1).astype(np.uint8)
            bounds = np.append(0, np.bincount(bucket_ids, minlength=count).cumsum())
            bucket_file = bucket_file or BucketFile(chunk, count, spare_files)
            bucket_file.add(chunk, stable_argsort(bucket_ids), bounds)
            del chunk  # Or it would stay alive while the next is built.
        return list(bucket_file.buckets()) if bucket_file else []

    def split_to_fit(self, sources: list[ChunkSource]) -> Iterator[ChunkSource]:
        """Consume `sources` in order, partitioning again any that are too large to sort."""
        while sources:
            if sources[0].footprint > self.budget:
                low, high = self._key_range(sources[0])
                if low < high:
                    sources[:1] = self.partition(sources[0], sources[0].footprint, low, high)
                    continue
            yield sources.pop(0)

    def _key_range(self, source: ChunkSource) -> tuple[float, float]:
        low, high = math.inf, -math.inf
        for keys in map(self.keys, source):
            low, high = min(low, keys.min().item()), max(high, keys.max().item())
        return low, high


def shuffle_pool(
    chunks: Iterable[Chunk], pool: int, batch_size: int, budget: int, rng: np.random.Generator
) -> Iterator[SpillBuffer]:
    """A shuffle buffer of about the weight `pool`. Yields the samples that leave at each draw.

    In a full pool every sample is equally likely to go next, so a sample's stay is exponential,
    with a mean of `pool`. Drawing each stay on arrival turns the pool into a sort by exit time, and
    makes the order independent of chunk boundaries. Time is the weight read.
    """
    pooled, now, next_draw = SpillBuffer(limit=budget), 0, pool + batch_size
    for chunk in chunks:
        weights = np.ones(len(chunk), np.int64) if chunk.weights is None else chunk.weights
        arrivals = np.maximum(now + weights.cumsum(), pool)
        now += int(weights.sum())
        pooled.add(replace(chunk, exit_times=arrivals + rng.exponential(pool, len(chunk))))
        if now >= next_draw:
            leaving, pooled = _split_by_exit_time(pooled, now, budget)
            yield leaving
            # A draw copies the pool, so it waits for enough new samples to repay that.
            next_draw = now + max(pool // 4, batch_size)
    yield pooled


def _split_by_exit_time(
    pooled: SpillBuffer, now: int, budget: int
) -> tuple[SpillBuffer, SpillBuffer]:
    leaving, staying = SpillBuffer(limit=budget), SpillBuffer(limit=budget)
    for chunk in rechunk(pooled, spill_chunk_size(budget // 2)):
        is_due = exit_time_keys(chunk) <= now
        leaving.add(chunk.take(np.flatnonzero(is_due)))
        staying.add(chunk.take(np.flatnonzero(~is_due)))
    return leaving, staying
