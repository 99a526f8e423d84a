"""Counting strings and mapping them to ids, with no Python for each scanned string."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.columns import Items, offsets_of
from paddlish.providers.strings import Strings, StringTable
from paddlish.providers.values.categories import as_strings

_MAX_CACHED_EXTRAS = 1 << 16
_MAX_CACHED_EXTRA_BYTES = 1 << 21

Ids = NDArray[np.int32]


class TokenCounter:
    """Counts strings, in order of first appearance. Python sees each scanned string only once."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._table, self._scanned = StringTable(), np.zeros(0, np.int64)

    def add(self, items: Items) -> None:
        if not isinstance(items, Strings):
            self.counts().update(as_strings(items))
            return
        codes = self._table.add(items)
        if len(self._table) > len(self._scanned):
            self._scanned = np.pad(self._scanned, (0, len(self._table)))
        np.add.at(self._scanned, codes, 1)

    def counts(self) -> Counter[str]:
        if len(self._table):
            names = self._table.names()
            self._counts.update(dict(zip(names, self._scanned.tolist(), strict=False)))
            self._table, self._scanned = StringTable(), np.zeros(0, np.int64)
        return self._counts


class TokenIdCache:
    """Maps scanned strings to ids: the vocabulary's own, and a bounded cache of the others seen."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        if "\0" in "".join(ids):
            ids = {name: number for name, number in ids.items() if "\0" not in name}
        names = Strings.of(list(ids))
        self._table = StringTable(names)
        self._table.add(names)
        self._ids: Ids = np.fromiter(ids.values(), np.int32, len(ids))
        self._max_count = 2 * len(ids) + _MAX_CACHED_EXTRAS
        self._max_bytes = 2 * self._table.size + _MAX_CACHED_EXTRA_BYTES

    @property
    def is_full(self) -> bool:
        return len(self._table) > self._max_count or self._table.size > self._max_bytes

    def ids(self, items: Strings, on_miss: Callable[[str], int]) -> Ids:
        """`on_miss` gives the id of a string that is not cached yet."""
        codes = self._table.add(items)
        if new := self._table.names(len(self._ids)):
            self._ids = np.append(self._ids, np.fromiter(map(on_miss, new), np.int32, len(new)))
        return self._ids.take(codes)


class Vocabulary:
    """The id of each name is its position. `on_miss` gives that of any other string, or -1."""

    def __init__(self, names: Sequence[str], on_miss: Callable[[str], int]) -> None:
        self.names, self._on_miss = names, on_miss
        self.ids = {name: number for number, name in enumerate(names)}
        self._free_caches: list[TokenIdCache] = []
        """Each thread that reads takes one of its own."""

    def look_up(self, items: Items) -> Ids:
        if isinstance(items, Strings):
            return self._look_up_scanned(items)
        if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "biufM":
            unique, codes = np.unique(items, return_inverse=True)
            return self.look_up(as_strings(unique)).take(codes)
        names = as_strings(items)
        ids = np.fromiter(map(self.ids.get, names, repeat(-1)), np.int32, len(names))
        if missed := np.flatnonzero(ids < 0).tolist():
            ids[missed] = list(map(cache(self._on_miss), map(names.__getitem__, missed)))
        return ids

    def look_up_few(self, items: list[Any]) -> list[Any]:
        """Without NumPy, and with 0 in place of -1."""
        ids = list(map(self.ids.get, items))
        if None in ids:
            pairs = zip(ids, as_strings(items), strict=True)
            return [max(self._id_of(name), 0) if id is None else id for id, name in pairs]
        return ids

    def _id_of(self, name: str) -> int:
        return self.ids[name] if name in self.ids else self._on_miss(name)

    def _look_up_scanned(self, items: Strings) -> Ids:
        try:
            id_cache = self._free_caches.pop()
        except IndexError:
            id_cache = TokenIdCache(self.ids)
        ids = id_cache.ids(items, self._on_miss)
        if not id_cache.is_full:
            self._free_caches.append(id_cache)
        return ids


def segment_ids_of(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def unique_per_sample(
    ids: NDArray[Any], segment_ids: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The unique ids of each of `count` samples, and their offsets."""
    keys = np.sort(segment_ids << 32 | ids.astype(np.int64))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys.astype(np.int32), offsets_of(np.bincount(keys >> 32, minlength=count))
