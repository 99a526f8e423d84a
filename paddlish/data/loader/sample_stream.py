"""One pass over the entries of a file list: calls the provider, and notes each sample's origin."""

import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from paddlish.data.faults import USER_ERRORS, show, user_code, user_error
from paddlish.errors import DataError

_POSITION_BITS = 36
"""An origin is the entry's index, followed by this many bits of the sample's position in it."""
_MOST_OPEN_ENTRIES = 128
"""Each may hold a file open, and a process can hold only so many."""


@dataclass(frozen=True)
class Mixing:
    """How to read entries side by side: `burst` samples at a time from one picked at random."""

    seed: int
    burst: int


@dataclass(eq=False)
class _OpenEntry:
    samples: Iterator[Any]
    origin: int
    """That of its next sample."""


class _Stage(Protocol):
    def __len__(self) -> int: ...

    def take(self, samples: Iterator[Any], limit: int) -> None: ...


def first_origin(index: int) -> int:
    return index << _POSITION_BITS


def describe_origin(entries: Sequence[str], origin: int) -> str:
    return describe_sample(entries[origin >> _POSITION_BITS], origin)


def describe_sample(entry: str, origin: int) -> str:
    return f"{entry}, sample {origin % (1 << _POSITION_BITS) + 1}"


class Feed:
    def __init__(
        self,
        entries: Sequence[str],
        process: Callable[[str], Iterable[Any]],
        mixing: Mixing | None = None,
    ) -> None:
        self.describe: Callable[[int], str] = partial(describe_origin, entries)
        self._entries = entries
        self.process = process
        self._waiting = deque(range(len(entries)))
        self._open: list[_OpenEntry] = []
        self._mixing = mixing
        self._random = random.Random(mixing.seed if mixing else 0)
        if mixing:
            self._waiting = deque(self._random.sample(range(len(entries)), len(entries)))

    @property
    def order(self) -> list[int]:
        """The indices of the entries that are yet to be opened."""
        return list(self._waiting)

    @property
    def is_mixed(self) -> bool:
        """Whether the order of its samples depends on how many are asked for at a time."""
        return self._mixing is not None and len(self._entries) > 1

    def fill(self, stage: _Stage, limit: int) -> NDArray[np.int64]:
        """Put `limit` samples on an empty stage, or all that are left. Give their origins."""
        shifts: list[int] = []
        counts: list[int] = []
        staged = 0
        while staged < limit and (entry := self._pick()):
            wanted = limit - staged
            if self._mixing and len(self._open) > 1:
                wanted = min(wanted, self._mixing.burst)
            try:
                stage.take(entry.samples, wanted)
            except USER_ERRORS as error:
                origin = self.describe(entry.origin + len(stage) - staged)
                raise user_error(f"{origin}: the provider", error) from error
            count = len(stage) - staged
            shifts.append(entry.origin - staged)
            counts.append(count)
            entry.origin += count
            staged += count
            if count < wanted:
                self._open.remove(entry)
        return np.repeat(np.array(shifts, np.int64), counts) + np.arange(staged)

    def close(self) -> None:
        """Let unfinished generators release what they hold."""
        while self._open:
            entry = self._open.pop()
            if isinstance(entry.samples, Generator):
                with user_code(f"{self.describe(entry.origin)}: closing the provider"):
                    entry.samples.close()

    def _pick(self) -> _OpenEntry | None:
        while self._waiting and len(self._open) < (_MOST_OPEN_ENTRIES if self._mixing else 1):
            self._open.append(self._start(self._waiting.popleft()))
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
