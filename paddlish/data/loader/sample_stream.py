"""One pass over a file list: calls the provider, interleaves entries and tracks sample origins."""

import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import DataError
from paddlish.messages import USER_ERRORS, show, user_code, user_error

_POSITION_BITS = 36
"""An origin is the entry's index, followed by this many bits of the sample's position in it."""
_MAX_OPEN_ENTRIES = 128
"""Each may hold a file open, and a process can hold only so many."""


@dataclass(frozen=True)
class Interleaving:
    """How to interleave entries: `burst` samples at a time from one picked at random."""

    seed: int
    burst: int


@dataclass(eq=False)
class _OpenEntry:
    samples: Iterator[Any]
    origin: int
    """The origin of its next sample."""


class _Collator(Protocol):
    def __len__(self) -> int: ...

    def take(self, samples: Iterator[Any], limit: int) -> None: ...


def first_origin(index: int) -> int:
    return index << _POSITION_BITS


def describe_origin(entries: Sequence[str], origin: int) -> str:
    return describe_sample(entries[origin >> _POSITION_BITS], origin)


def describe_sample(entry: str, origin: int) -> str:
    return f"{entry}, sample {origin % (1 << _POSITION_BITS) + 1}"


class SampleStream:
    """The samples of all entries, in list order or interleaved."""

    def __init__(
        self,
        entries: Sequence[str],
        process: Callable[[str], Iterable[Any]],
        interleaving: Interleaving | None = None,
    ) -> None:
        self.describe: Callable[[int], str] = partial(describe_origin, entries)
        self._entries = entries
        self.process = process
        self._unopened = deque(range(len(entries)))
        self._open: list[_OpenEntry] = []
        self._interleaving = interleaving
        self._random = random.Random(interleaving.seed if interleaving else 0)
        if interleaving:
            self._unopened = deque(self._random.sample(range(len(entries)), len(entries)))

    @property
    def order(self) -> list[int]:
        """The indices of the entries that are yet to be opened."""
        return list(self._unopened)

    @property
    def is_interleaved(self) -> bool:
        """Whether the order of its samples depends on how many are asked for at a time."""
        return self._interleaving is not None and len(self._entries) > 1

    def fill(self, collator: _Collator, limit: int) -> NDArray[np.int64]:
        """Give an empty collator `limit` samples, or all that are left. Return their origins."""
        shifts: list[int] = []
        counts: list[int] = []
        taken = 0
        while taken < limit and (entry := self._pick()):
            wanted = limit - taken
            if self._interleaving and len(self._open) > 1:
                wanted = min(wanted, self._interleaving.burst)
            try:
                collator.take(entry.samples, wanted)
            except USER_ERRORS as error:
                origin = self.describe(entry.origin + len(collator) - taken)
                raise user_error(f"{origin}: the provider", error) from error
            count = len(collator) - taken
            shifts.append(entry.origin - taken)
            counts.append(count)
            entry.origin += count
            taken += count
            if count < wanted:
                self._open.remove(entry)
        return np.repeat(np.array(shifts, np.int64), counts) + np.arange(taken)

    def close(self) -> None:
        """Let unfinished generators release what they hold."""
        while self._open:
            entry = self._open.pop()
            if isinstance(entry.samples, Generator):
                with user_code(f"{self.describe(entry.origin)}: closing the provider"):
                    entry.samples.close()

    def _pick(self) -> _OpenEntry | None:
        while self._unopened and len(self._open) < (_MAX_OPEN_ENTRIES if self._interleaving else 1):
            self._open.append(self._start(self._unopened.popleft()))
        if len(self._open) > 1:
            return self._random.choice(self._open)
        return self._open[0] if self._open else None

    def _start(self, index: int) -> _OpenEntry:
        entry = self._entries[index]
        try:
            result: object = self.process(entry)
            if isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping):
                return _OpenEntry(iter(result), first_origin(index))
        except USER_ERRORS as error:
            raise user_error(f"{entry}: the provider", error) from error
        raise DataError(
            f"{entry}: got {show(result)} in place of samples. "
            "A provider must yield its samples, or return a list of them."
        )
