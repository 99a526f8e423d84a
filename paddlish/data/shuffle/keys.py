"""Shuffling as sorting: each sample has a random key, and goes out in the order of the keys.

Samples that do not fit in memory are dealt into hands by ranges of keys, and each hand is sorted
in its turn. The order is the same either way.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Positions, Table, grouped
from paddlish.data.shuffle.buckets import Deal
from paddlish.data.shuffle.spill_buffer import Pile, Waiting
from paddlish.data.shuffle.spill_file import Space

Keys = Callable[[Table], NDArray[Any]]

_KEY_BITS = 28
"""They leave room in a word for a position."""
_POSITION_BITS = 64 - _KEY_BITS
_GOLDEN = 0x9E3779B97F4A7C15
_MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_CACHED_KEYS = 1 << 14

_MOST_HANDS = 64
"""Of one deal. With more, each would be read from the disk in smaller stretches."""
_HAND_SHARE = 0.7
"""Of the room. The rest allows for hands that come out uneven."""
_LARGEST_PIECE = 1 << 24


def random_keys(seed: int, table: Table) -> NDArray[np.uint32]:
    """The high bits of SplitMix64's number for each sample's origin."""
    keys = np.empty(len(table), np.uint32)
    for start in range(0, len(table), _CACHED_KEYS):
        part = slice(start, start + _CACHED_KEYS)
        words = table.origins[part].view(np.uint64) * np.uint64(_GOLDEN) + np.uint64(seed)
        for shift, factor in _MIXING:
            words ^= words >> np.uint64(shift)
            words *= np.uint64(factor)
        keys[part] = words >> np.uint64(_POSITION_BITS)
    return keys


def departure_keys(table: Table) -> NDArray[np.float64]:
    return np.asarray(table.departures)


def order_of(keys: NDArray[Any]) -> Positions:
    """A stable sort. NumPy sorts plain words many times faster than it sorts positions by them."""
    if keys.dtype != np.uint32:
        return np.argsort(keys, kind="stable")
    words = keys.astype(np.uint64)
    words <<= np.uint64(_POSITION_BITS)
    words |= np.arange(len(keys), dtype=np.uint64)
    words.sort()
    words &= np.uint64((1 << _POSITION_BITS) - 1)
    return words.view(np.int64)


def piece_size(room: int) -> int:
    """How much to deal at a time: enough to hide the cost of calls, and little enough to cache."""
    return min(room, _LARGEST_PIECE)


@dataclass(frozen=True)
class Dealer:
    keys: Keys
    room: int
    """The largest footprint that may be sorted in memory."""

    def deal(
        self,
        tables: Iterable[Table],
        footprint: float = math.inf,
        low: float = 0,
        high: float = 1 << _KEY_BITS,
        spares: list[Space] | None = None,
    ) -> list[Waiting]:
        """Hands for equal ranges of the keys from `low` to `high`, the lowest first."""
        count = math.ceil(min(footprint / (_HAND_SHARE * self.room + 1) + 1, _MOST_HANDS))
        deal = None
        for table in grouped(tables, piece_size(self.room)):
            shares = (self.keys(table) - low) * (count / (high - low))
            chosen = shares.clip(max=count - 1).astype(np.uint8)
            bounds = np.append(0, np.bincount(chosen, minlength=count).cumsum())
            deal = deal or Deal(table, count, spares)
            deal.add(table, order_of(chosen), bounds)
            del table  # Or it would be held while the next is gathered.
        return list(deal.hands()) if deal else []

    def fitting(self, piles: list[Waiting]) -> Iterator[Waiting]:
        """Use up `piles` in turn, dealing again any that are too large to sort."""
        while piles:
            if piles[0].footprint > self.room:
                low, high = self._range(piles[0])
                if low < high:
                    piles[:1] = self.deal(piles[0], piles[0].footprint, low, high)
                    continue
            yield piles.pop(0)

    def _range(self, pile: Waiting) -> tuple[float, float]:
        low, high = math.inf, -math.inf
        for keys in map(self.keys, pile):
            low, high = min(low, keys.min().item()), max(high, keys.max().item())
        return low, high


def draws(
    chunks: Iterable[Table], pool: int, batch_size: int, room: int, rng: np.random.Generator
) -> Iterator[Pile]:
    """The samples that leave a pool of about the weight `pool`, a pile at a time.

    In a full pool every waiting sample is equally likely to go next, so a sample's stay is
    exponential, with a mean of `pool`. Drawing each stay on arrival turns the pool into a sort by
    departure, and makes the order independent of where chunks end. Time is the weight read.
    """
    waiting, now, next_draw = Pile(limit=room), 0, pool + batch_size
    for chunk in chunks:
        weights = np.ones(len(chunk), np.int64) if chunk.weights is None else chunk.weights
        arrivals = np.maximum(now + weights.cumsum(), pool)
        now += int(weights.sum())
        waiting.add(replace(chunk, departures=arrivals + rng.exponential(pool, len(chunk))))
        if now >= next_draw:
            leaving, waiting = _parted(waiting, now, room)
            yield leaving
            # A draw copies the pool, so it waits for a fair share of new samples.
            next_draw = now + max(pool // 4, batch_size)
    yield waiting


def _parted(waiting: Pile, now: int, room: int) -> tuple[Pile, Pile]:
    leaving, staying = Pile(limit=room), Pile(limit=room)
    for table in grouped(waiting, piece_size(room // 2)):
        is_due = departure_keys(table) <= now
        leaving.add(table.take(np.flatnonzero(is_due)))
        staying.add(table.take(np.flatnonzero(~is_due)))
    return leaving, staying
