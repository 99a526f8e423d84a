"""`--data_workers`: processes that run a provider on several entries at once.

They only fetch samples. Packing, checking and shuffling stay where they were, and get the samples
in the same order, so the batches and the errors are those of a run without workers.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from paddlish.data.faults import PlacedError
from paddlish.data.loader.prefetch import Generators
from paddlish.data.shuffle.spill_file import spill_folder
from paddlish.errors import DataError

Parcels = Callable[[str], Iterator[bytes]]
"""Gives the items of an entry, as pickled lists."""

_ENTRIES_AHEAD = 2
"""For each worker."""
_REQUESTS_AHEAD = 2
"""For each worker, so that it never waits for the next."""
_HELD_BYTES = 1 << 18
"""For each entry. Beyond this, what waits for its turn goes to a temporary file."""
_WAITING_BYTES = 1 << 30
"""For each worker."""
_ORPHAN_CHECK_SECONDS = 0.2
_HAS_DRAWN = True
"""In place of a parcel: the provider has used the global random generators."""


class _Entry:
    """What has arrived of one entry, and is yet to be used."""

    def __init__(self, key: tuple[int, int], name: str, seed: int) -> None:
        self.key, self.name, self.seed = key, name, seed
        self.is_open = self.has_ended = False
        self.sizes: deque[int] = deque()
        self.start = self.stop = self.asked = 0
        self.file = tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=spill_folder())  # noqa: SIM115

    def add(self, parcel: bytes) -> None:
        self.file.seek(self.stop)
        self.stop += self.file.write(parcel)
        self.sizes.append(len(parcel))

    def pop(self) -> Any:
        self.file.seek(self.start)
        parcel = self.file.read(self.sizes.popleft())
        self.start += len(parcel)
        if not self.sizes:
            self.start = self.stop = 0
        return pickle.loads(parcel)


class Workers:
    """Forked at once, before there are threads or parameters for a child to inherit."""

    def __init__(self, count: int, parcels: Parcels) -> None:
        self._connections: list[Connection] = []
        self._asked: dict[Connection, deque[_Entry]] = {}
        self._passes = 0
        self.open_passes: set[int] = set()
        """Several are read in turns when one reader takes all the shares of a list."""
        self.have_drawn = False
        children: list[int] = []
        self.close = weakref.finalize(self, _end, children, os.getpid())
        for _ in range(count):
            ours, theirs = Pipe()
            _flush()
            parent = os.getpid()
            if not (child := os.fork()):
                _live(parent, theirs, parcels)
            children.append(child)
            theirs.close()
            self._connections.append(ours)
            self._asked[ours] = deque()

    def start(self, entries: Sequence[str], order: Sequence[int], seed: int) -> "Fetching":
        """A pass that will open the entries with the indices in `order`."""
        self._passes += 1
        self.open_passes.add(self._passes)
        return Fetching(self, self._passes, order, entries, seed)

    def __len__(self) -> int:
        return len(self._connections)

    def exchange(self, shares: Sequence[list[_Entry]]) -> None:
        """Keep each worker busy on its share, and take in whatever is ready first."""
        for connection, share in zip(self._connections, shares, strict=True):
            asked = self._asked[connection]
            while len(asked) < _REQUESTS_AHEAD and (entry := _neediest(share)):
                with suppress(OSError):  # Its death is reported below.
                    connection.send((entry.key, entry.name, entry.seed, self.open_passes))
                entry.asked += 1
                asked.append(entry)
        ready: list[Any] = wait([each for each, asked in self._asked.items() if asked])
        for connection in ready:
            entry = self._asked[connection].popleft()
            entry.asked -= 1
            try:
                parcel = connection.recv_bytes()
            except (EOFError, OSError):
                problem = "its data worker died, from a crash or for want of memory"
                raise PlacedError(f"{entry.name}: {problem}") from None
            entry.has_ended |= not parcel
            if parcel and not entry.file.closed:
                entry.add(parcel)


def _neediest(share: list[_Entry]) -> _Entry | None:
    unfinished = [entry for entry in share if not entry.has_ended]
    if sum(entry.stop for entry in share) > _WAITING_BYTES:
        unfinished = [entry for entry in unfinished if entry.is_open and not entry.sizes]
    opened = [entry for entry in unfinished if entry.is_open]
    return min(opened, key=lambda x: len(x.sizes) + x.asked, default=next(iter(unfinished), None))


class Fetching:
    """One pass. The workers take the entries in rotation."""

    def __init__(
        self, workers: Workers, number: int, order: Sequence[int], names: Sequence[str], seed: int
    ) -> None:
        self._workers, self._number = workers, number
        self._shares: list[list[_Entry]] = [[] for _ in range(len(workers))]
        self._coming = enumerate(_Entry((number, x), names[x], seed) for x in order)
        self._ahead: deque[tuple[_Entry, list[_Entry]]] = deque()

    def next_entry(self) -> Iterator[Any]:
        while len(self._ahead) <= _ENTRIES_AHEAD * len(self._shares):
            if (coming := next(self._coming, None)) is None:
                break
            share = self._shares[coming[0] % len(self._shares)]
            share.append(coming[1])
            self._ahead.append((coming[1], share))
        entry, share = self._ahead.popleft()
        entry.is_open = True
        return self._items(entry, share)

    def close(self) -> None:
        self._workers.open_passes.discard(self._number)
        for share in self._shares:
            while share:
                share.pop().file.close()

    def _items(self, entry: _Entry, share: list[_Entry]) -> Iterator[Any]:
        while entry.sizes or not entry.has_ended:
            if not entry.sizes:
                self._workers.exchange(self._shares)
            elif isinstance(parcel := entry.pop(), str):
                raise PlacedError(parcel)
            elif parcel is _HAS_DRAWN:
                self._workers.have_drawn = True
            else:
                yield from parcel
        share.remove(entry)
        entry.file.close()


def _live(parent: int, connection: Connection, parcels: Parcels) -> None:
    try:
        # Signals to the whole group are the trainer's to handle. It ends its workers itself.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_die_with, args=[parent], daemon=True).start()
        _serve(connection, parcels)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_ORPHAN_CHECK_SECONDS)
    os._exit(1)


def _serve(connection: Connection, parcels: Parcels) -> None:
    """Answer each request with an entry's next parcel, an error as text, or nothing at its end."""
    passes: dict[int, dict[int, Iterator[bytes]]] = {}
    while True:
        (number, index), name, seed, open_passes = connection.recv()
        passes = {each: passes.get(each, {}) for each in open_passes}
        if index not in (started := passes[number]):
            started[index] = _seeded(parcels(name), seed, index)
        try:
            parcel = next(started[index], b"")
        except DataError as error:
            parcel = pickle.dumps(str(error))
        _flush()
        connection.send_bytes(parcel)


def _seeded(parcels: Iterator[bytes], seed: int, index: int) -> Iterator[bytes]:
    """An entry has the global generators to itself, however it is interleaved with others."""
    generators, has_told = Generators(seed << 32 | index, [seed, index]), False
    while True:
        with generators:
            parcel = next(parcels, b"")
        if not has_told and generators.are_used:
            has_told = True
            yield pickle.dumps(_HAS_DRAWN)
        if not parcel:
            return
        yield parcel


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()


def _end(children: list[int], parent: int) -> None:
    if os.getpid() == parent:
        for child in children:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
