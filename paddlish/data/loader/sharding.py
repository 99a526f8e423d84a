"""A shuffled list whose files are divided among several readers, which fill each batch together.

The shares take turns to give a sample, and one that has run out is passed over. That stream is cut
as one reader's would be, and each batch then holds its samples in order of share. So the batches
depend on the number of shares, but not on who reads them, or in what lengths.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from paddlish.data.chunks import Positions, Table, TableSamples, join
from paddlish.data.loader.batching import Batcher
from paddlish.data.loader.data_loader import Runs, Source
from paddlish.data.packed import Batches, Column, Samples
from paddlish.graph.slots import DataType, InputType

_MOST_SAMPLES = 1 << 18
"""Of all shares, to cut at a time, unless one batch has more."""


class _Offer(NamedTuple):
    """The next samples of a share. Unless they are its last, they would fill a batch."""

    length: int
    weights: Positions | None
    is_last: bool


class _Piece(NamedTuple):
    samples: TableSamples
    order: Positions


class _Share:
    def __init__(self, runs: Iterator[Batches]) -> None:
        self._runs = runs
        self._pieces: deque[_Piece] = deque()
        self._weight = 0
        self._has_ended = False

    def offer(self, batch_size: int, most: int) -> _Offer:
        while self._weight < batch_size and not self._has_ended:
            if (run := next(self._runs, None)) is None:
                self._has_ended = True
            else:
                order = run.order[run.bounds[0] : run.bounds[-1]]
                self._pieces.append(_Piece(cast(TableSamples, run.samples), order))
                self._weight += int(run.sizes.sum())
        # Samples of two pieces must be copied together, so a later piece gives only a few.
        parts: list[Positions] = []
        weight = 0
        for samples, order in self._pieces:
            most = batch_size if parts else max(most, batch_size)
            for start in range(0, len(order), most):
                if weight >= batch_size:
                    return self._offer(parts, is_last=False)
                parts.append(_weights(samples.table, order[start : start + most]))
                weight += int(parts[-1].sum())
        return self._offer(parts, is_last=self._has_ended)

    def _offer(self, parts: list[Positions], *, is_last: bool) -> _Offer:
        is_weighted = bool(parts) and self._pieces[0].samples.table.weights is not None
        return _Offer(sum(map(len, parts)), np.concatenate(parts) if is_weighted else None, is_last)

    def take(self, count: int) -> list[_Piece]:
        taken = []
        while count:
            samples, order = self._pieces.popleft()
            taken.append(_Piece(samples, order[:count]))
            if count < len(order):
                self._pieces.appendleft(_Piece(samples, order[count:]))
            self._weight -= int(_weights(samples.table, order[:count]).sum())
            count -= len(order[:count])
        return taken


def read_shares(
    source: Source,
    read: Callable[[Source, int], Runs],
    batch_size: int,
    seed: int,
    count: int,
    numbers: Sequence[int],
    tell: Callable[[list[_Offer]], list[list[_Offer]]],
) -> Runs:
    """What the shares with these `numbers` give to each batch, which may be nothing.

    `read` gives a pass of one share under a seed, and `tell` gives every reader's list in return
    for this one's. A batch's size is that of all `count` shares.
    """
    batcher, size, first = source.batcher(batch_size), 0, 0
    with ExitStack() as stack:
        shares = []
        for number in numbers:
            part = source.share(number, count, source.budget // len(numbers))
            runs = read(part, seed + (number << 32))
            shares.append(_Share(stack.enter_context(closing(runs))))
        while True:
            own = [share.offer(batch_size, _MOST_SAMPLES // count) for share in shares]
            offers = [offer for each in tell(own) for offer in each]
            if not any(offer.length for offer in offers):
                break
            counts, sizes, served = _cut(offers[first:] + offers[:first], batcher)
            counts, first = np.roll(counts, first, axis=1), (first + served) % count
            size += int(sizes.sum())
            yield _batches(shares, counts[:, list(numbers)], sizes, source.types)
    source.end_shared_pass(size)


def _weights(table: Table, order: Positions) -> Positions:
    return np.ones(len(order), np.int64) if table.weights is None else table.weights[order]


def _cut(offers: Sequence[_Offer], batcher: Batcher) -> tuple[Positions, Positions, int]:
    """What each share gives to each of the next batches; their sizes; and whose turn is next."""
    lengths = np.array([offer.length for offer in offers])
    turns = min((x.length for x in offers if not x.is_last), default=lengths.max())
    turn, giver = np.nonzero(np.arange(turns)[:, None] < lengths)
    weights = None
    if given := [offer.weights for offer in offers if offer.weights is not None]:
        weights = np.concatenate(given)[(lengths.cumsum() - lengths)[giver] + turn]
    is_last = all(offer.is_last for offer in offers)
    bounds, sizes = batcher.cut(Table({}, turn, weights), np.arange(len(turn)), is_last=is_last)
    batch = np.arange(len(sizes)).repeat(np.diff(bounds))
    cells = batch * len(offers) + giver[: len(batch)]
    counts = np.bincount(cells, minlength=len(sizes) * len(offers)).reshape(len(sizes), -1)
    return counts, sizes, int(giver[len(batch) - 1]) + 1


def _batches(
    shares: Sequence[_Share], counts: Positions, sizes: Positions, types: Mapping[str, InputType]
) -> Batches:
    totals = counts.sum(axis=0).tolist()
    pieces = [x for share, total in zip(shares, totals, strict=True) for x in share.take(total)]
    samples, order = _joined(pieces) if pieces else (_no_samples(types), np.empty(0, np.int64))
    if len(shares) > 1:
        batch = np.tile(np.arange(len(counts)), len(shares)).repeat(counts.T.ravel())
        order = order[batch.argsort(kind="stable")]
    return Batches(samples, order, np.append(0, counts.sum(axis=1).cumsum()), sizes)


def _joined(pieces: Sequence[_Piece]) -> tuple[Samples, Positions]:
    if all(piece.samples is pieces[0].samples for piece in pieces):
        return pieces[0].samples, np.concatenate([piece.order for piece in pieces])
    table = join(replace(x.table.take(order), departures=None) for x, order in pieces)
    ends = np.cumsum([len(piece.order) for piece in pieces])
    describers = [piece.samples.describe for piece in pieces]
    origin = partial(_origin, describers, ends, table.origins)
    return Samples(len(table), table.columns, origin), np.arange(len(table))


def _origin(
    describers: Sequence[Callable[[int], str]], ends: Positions, origins: Positions, position: int
) -> str:
    return describers[int(ends.searchsorted(position, "right"))](int(origins[position]))


def _no_samples(types: Mapping[str, InputType]) -> Samples:
    def column(kind: InputType) -> Column:
        offsets = (np.zeros(1, np.int64),) * kind.depth
        if kind.type == DataType.Dense:
            return Column(np.empty((0, kind.dim), np.float32), offsets)
        return Column(np.empty(0, np.int32), offsets, np.empty(0, np.float32))

    return Samples(0, {name: column(kind) for name, kind in types.items()}, str)
