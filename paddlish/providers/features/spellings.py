"""Counting strings and looking them up, so that Python sees each spelling only once."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.formats.scanner import Lexicon, Strings

_MOST_OTHERS = 1 << 16
_MOST_OTHER_BYTES = 1 << 21

Ids = NDArray[np.int32]


class Tally:
    """How often each string has come, in the order of their first appearance."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lexicon, self._scanned = Lexicon(), np.zeros(0, np.int64)

    def add(self, items: list[str] | Strings) -> None:
        if not isinstance(items, Strings):
            self.counts().update(items)
            return
        codes = self._lexicon.add(items)
        if len(self._lexicon) > len(self._scanned):
            self._scanned = np.pad(self._scanned, (0, len(self._lexicon)))
        np.add.at(self._scanned, codes, 1)

    def counts(self) -> Counter[str]:
        if len(self._lexicon):
            names = self._lexicon.names()
            self._counts.update(dict(zip(names, self._scanned.tolist(), strict=False)))
            self._lexicon, self._scanned = Lexicon(), np.zeros(0, np.int64)
        return self._counts


class Spellings:
    """The ids of a vocabulary's own names, and of the others that have come since."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        if "\0" in "".join(ids):
            ids = {name: number for name, number in ids.items() if "\0" not in name}
        names = Strings.of(list(ids))
        self._lexicon = Lexicon(names)
        self._lexicon.add(names)
        self._ids: Ids = np.fromiter(ids.values(), np.int32, len(ids))
        self._most = 2 * len(ids) + _MOST_OTHERS
        self._most_bytes = 2 * self._lexicon.size + _MOST_OTHER_BYTES

    @property
    def is_full(self) -> bool:
        return len(self._lexicon) > self._most or self._lexicon.size > self._most_bytes

    def ids(self, items: Strings, other: Callable[[str], int]) -> Ids:
        """`other` gives the id of a spelling that is new."""
        codes = self._lexicon.add(items)
        if new := self._lexicon.names(len(self._ids)):
            self._ids = np.append(self._ids, np.fromiter(map(other, new), np.int32, len(new)))
        return self._ids.take(codes)
