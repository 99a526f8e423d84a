"""Data parallel loading: a shuffled file list is sharded over ranks, which fill each batch.

The shards give samples round-robin, and an exhausted one is skipped. That stream is batched as a
single loader's would be, and each global batch then holds its samples in shard order. So the
batches depend on the number of shards, but not on which rank reads them, or in what lengths.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from paddlish.data.chunks import (
    BatchGroup,
    BatchGroups,
    Chunk,
    ChunkSamples,
    Column,
    Positions,
    Samples,
    concatenate,
)
from paddlish.data.loader.batching import Batcher
from paddlish.data.loader.data_loader import DataLoader
from paddlish.graph.slots import DataType, InputType

_MAX_SAMPLES = 1 << 18
"""Samples of all shards to batch at a time, unless one batch has more."""


class _Lookahead(NamedTuple):
    """Describes a shard's next samples. Unless they are its last, they would fill a batch."""

    length: int
    weights: Positions | None
    is_last: bool


class _Piece(NamedTuple):
    samples: ChunkSamples
    order: Positions


class _Shard:
    def __init__(self, groups: Iterator[BatchGroup]) -> None:
        self._groups = groups
        self._pieces: deque[_Piece] = deque()
        self._weight = 0
        self._has_ended = False

    def lookahead(self, batch_size: int, limit: int) -> _Lookahead:
        while self._weight < batch_size and not self._has_ended:
            if (group := next(self._groups, None)) is None:
                self._has_ended = True
            else:
                order = group.order[group.bounds[0] : group.bounds[-1]]
                self._pieces.append(_Piece(cast(ChunkSamples, group.samples), order))
                self._weight += int(group.sizes.sum())
        # Samples of two pieces must be copied together, so a later piece gives only a few.
        parts: list[Positions] = []
        weight = 0
        for samples, order in self._pieces:
            limit = batch_size if parts else max(limit, batch_size)
            for start in range(0, len(order), limit):
                if weight >= batch_size:
                    return self._lookahead(parts, is_last=False)
                parts.append(_weights(samples.chunk, order[start : start + limit]))
                weight += int(parts[-1].sum())
        return self._lookahead(parts, is_last=self._has_ended)

    def _lookahead(self, parts: list[Positions], *, is_last: bool) -> _Lookahead:
        is_weighted = bool(parts) and self._pieces[0].samples.chunk.weights is not None
        return _Lookahead(
            sum(map(len, parts)), np.concatenate(parts) if is_weighted else None, is_last
        )

    def take(self, count: int) -> list[_Piece]:
        taken = []
        while count:
            samples, order = self._pieces.popleft()
            taken.append(_Piece(samples, order[:count]))
            if count < len(order):
                self._pieces.appendleft(_Piece(samples, order[count:]))
            self._weight -= int(_weights(samples.chunk, order[:count]).sum())
            count -= len(order[:count])
        return taken


def read_shards(
    loader: DataLoader,
    read: Callable[[DataLoader, int], BatchGroups],
    batch_size: int,
    seed: int,
    count: int,
    numbers: Sequence[int],
    all_gather: Callable[[list[_Lookahead]], list[list[_Lookahead]]],
) -> BatchGroups:
    """The part, perhaps empty, that the shards with these `numbers` give to each global batch.

    `read` gives a pass of one shard under a seed, and `all_gather` returns every rank's list given
    this one's. A batch's size is that of all `count` shards.
    """
    batcher, size, first = loader.batcher(batch_size), 0, 0
    with ExitStack() as stack:
        shards = []
        for number in numbers:
            shard_loader = loader.shard(number, count, loader.budget // len(numbers))
            groups = read(shard_loader, seed + (number << 32))
            shards.append(_Shard(stack.enter_context(closing(groups))))
        while True:
            local = [shard.lookahead(batch_size, _MAX_SAMPLES // count) for shard in shards]
            lookaheads = [lookahead for each in all_gather(local) for lookahead in each]
            if not any(lookahead.length for lookahead in lookaheads):
                break
            counts, sizes, advance = _round_robin(lookaheads[first:] + lookaheads[:first], batcher)
            counts, first = np.roll(counts, first, axis=1), (first + advance) % count
            size += int(sizes.sum())
            yield _make_group(shards, counts[:, list(numbers)], sizes, loader.types)
    loader.end_sharded_pass(size)


def _weights(chunk: Chunk, order: Positions) -> Positions:
    return np.ones(len(order), np.int64) if chunk.weights is None else chunk.weights[order]


def _round_robin(
    lookaheads: Sequence[_Lookahead], batcher: Batcher
) -> tuple[Positions, Positions, int]:
    """Sample counts [batch, shard] of the next batches, their sizes, and the next shard."""
    lengths = np.array([lookahead.length for lookahead in lookaheads])
    rounds = min((x.length for x in lookaheads if not x.is_last), default=lengths.max())
    round_index, shard_index = np.nonzero(np.arange(rounds)[:, None] < lengths)
    weights = None
    if given := [lookahead.weights for lookahead in lookaheads if lookahead.weights is not None]:
        weights = np.concatenate(given)[(lengths.cumsum() - lengths)[shard_index] + round_index]
    is_last = all(lookahead.is_last for lookahead in lookaheads)
    bounds, sizes = batcher.find_bounds(
        Chunk({}, round_index, weights), np.arange(len(round_index)), is_last=is_last
    )
    batch = np.arange(len(sizes)).repeat(np.diff(bounds))
    bins = batch * len(lookaheads) + shard_index[: len(batch)]
    counts = np.bincount(bins, minlength=len(sizes) * len(lookaheads)).reshape(len(sizes), -1)
    return counts, sizes, int(shard_index[len(batch) - 1]) + 1


def _make_group(
    shards: Sequence[_Shard], counts: Positions, sizes: Positions, types: Mapping[str, InputType]
) -> BatchGroup:
    totals = counts.sum(axis=0).tolist()
    pieces = [x for shard, total in zip(shards, totals, strict=True) for x in shard.take(total)]
    samples, order = (
        _concatenate_pieces(pieces) if pieces else (_no_samples(types), np.empty(0, np.int64))
    )
    if len(shards) > 1:
        batch = np.tile(np.arange(len(counts)), len(shards)).repeat(counts.T.ravel())
        order = order[batch.argsort(kind="stable")]
    return BatchGroup(samples, order, np.append(0, counts.sum(axis=1).cumsum()), sizes)


def _concatenate_pieces(pieces: Sequence[_Piece]) -> tuple[Samples, Positions]:
    if all(piece.samples is pieces[0].samples for piece in pieces):
        return pieces[0].samples, np.concatenate([piece.order for piece in pieces])
    chunk = concatenate(replace(x.chunk.take(order), exit_times=None) for x, order in pieces)
    ends = np.cumsum([len(piece.order) for piece in pieces])
    describers = [piece.samples.describe for piece in pieces]
    origin = partial(_origin, describers, ends, chunk.origins)
    return Samples(len(chunk), chunk.columns, origin), np.arange(len(chunk))


def _origin(
    describers: Sequence[Callable[[int], str]], ends: Positions, origins: Positions, position: int
) -> str:
    return describers[int(ends.searchsorted(position, "right"))](int(origins[position]))


def _no_samples(types: Mapping[str, InputType]) -> Samples:
    def column(input_type: InputType) -> Column:
        offsets = (np.zeros(1, np.int64),) * input_type.depth
        if input_type.type == DataType.Dense:
            return Column(np.empty((0, input_type.dim), np.float32), offsets)
        return Column(np.empty(0, np.int32), offsets, np.empty(0, np.float32))

    return Samples(0, {name: column(input_type) for name, input_type in types.items()}, str)
