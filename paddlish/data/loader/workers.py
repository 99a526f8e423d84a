"""`--data_workers`: worker processes that run a provider on several entries at once.

They only fetch samples, and send them as pickled messages. Collation, validation and shuffling stay
in the trainer, and get the samples in the same order, so the batches and the errors are those of a
run without workers.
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from paddlish.data.collate.blocks import blocks_of
from paddlish.data.collate.errors import BadValueError
from paddlish.data.collate.python import PythonCollator
from paddlish.data.collate.validation import to_column
from paddlish.data.global_state import RngState
from paddlish.data.loader.sample_stream import SampleStream
from paddlish.data.shuffle.spill_file import spill_folder
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.messages import LocatedError, show

MessageSource = Callable[[str], Iterator[bytes]]
"""Gives the items of an entry as messages, each a pickled list."""

_ENTRIES_AHEAD = 2
"""For each worker."""
_REQUESTS_AHEAD = 2
"""For each worker, so that it never waits for the next."""
_SPOOL_BYTES = 1 << 18
"""For each entry. Beyond this, buffered messages go to a temporary file."""
_MAX_BACKLOG_BYTES = 1 << 30
"""For each worker."""
_ORPHAN_CHECK_SECONDS = 0.2
_USED_GLOBAL_RNG = True
"""In place of a message: the provider has used the global RNGs."""

Process = Callable[[str], Iterable[Any]]

# Messages start with one sample, and double until they take this long or are this large.
_MESSAGE_SECONDS = 0.02
_MESSAGE_BYTES = 1 << 16


class _EntryQueue:
    """A queue of the messages received for one entry."""

    def __init__(self, key: tuple[int, int], name: str, seed: int) -> None:
        self.key, self.name, self.seed = key, name, seed
        self.is_open = self.has_ended = False
        self.sizes: deque[int] = deque()
        self.start = self.stop = self.requested = 0
        self.file = tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=spill_folder())  # noqa: SIM115

    def add(self, message: bytes) -> None:
        self.file.seek(self.stop)
        self.stop += self.file.write(message)
        self.sizes.append(len(message))

    def pop(self) -> Any:
        self.file.seek(self.start)
        message = self.file.read(self.sizes.popleft())
        self.start += len(message)
        if not self.sizes:
            self.start = self.stop = 0
        return pickle.loads(message)


class WorkerPool:
    """Forked at once, before there are threads or parameters for a child to inherit."""

    def __init__(self, count: int, messages: MessageSource) -> None:
        self._connections: list[Connection] = []
        self._requested: dict[Connection, deque[_EntryQueue]] = {}
        self._passes = 0
        self.open_passes: set[int] = set()
        """Several passes are open at once when one rank reads all the shards of a list."""
        self.uses_global_rng = False
        children: list[int] = []
        self.close = weakref.finalize(self, _kill_workers, children, os.getpid())
        for _ in range(count):
            parent_end, child_end = Pipe()
            _flush()
            parent = os.getpid()
            if not (child := os.fork()):
                _worker_main(parent, child_end, messages)
            children.append(child)
            child_end.close()
            self._connections.append(parent_end)
            self._requested[parent_end] = deque()

    def start(self, entries: Sequence[str], order: Sequence[int], seed: int) -> "WorkerPass":
        """A pass that will open the entries with the indices in `order`."""
        self._passes += 1
        self.open_passes.add(self._passes)
        return WorkerPass(self, self._passes, order, entries, seed)

    def __len__(self) -> int:
        return len(self._connections)

    def exchange(self, assignments: Sequence[list[_EntryQueue]]) -> None:
        """Keep each worker busy on its assigned entries, and receive whatever is ready first."""
        for connection, assigned in zip(self._connections, assignments, strict=True):
            requested = self._requested[connection]
            while len(requested) < _REQUESTS_AHEAD and (entry := _next_to_request(assigned)):
                with suppress(OSError):  # Its death is reported below.
                    connection.send((entry.key, entry.name, entry.seed, self.open_passes))
                entry.requested += 1
                requested.append(entry)
        ready: list[Any] = wait([each for each, requested in self._requested.items() if requested])
        for connection in ready:
            entry = self._requested[connection].popleft()
            entry.requested -= 1
            try:
                message = connection.recv_bytes()
            except (EOFError, OSError):
                problem = "its data worker died, from a crash or for want of memory"
                raise LocatedError(f"{entry.name}: {problem}") from None
            entry.has_ended |= not message
            if message and not entry.file.closed:
                entry.add(message)


def _next_to_request(assigned: list[_EntryQueue]) -> _EntryQueue | None:
    """The entry to request next: the open one with the least buffered, or else the next to open."""
    unfinished = [entry for entry in assigned if not entry.has_ended]
    if sum(entry.stop for entry in assigned) > _MAX_BACKLOG_BYTES:
        unfinished = [entry for entry in unfinished if entry.is_open and not entry.sizes]
    opened = [entry for entry in unfinished if entry.is_open]
    return min(
        opened, key=lambda x: len(x.sizes) + x.requested, default=next(iter(unfinished), None)
    )


class WorkerPass:
    """One pass. Entries are assigned to the workers round-robin."""

    def __init__(
        self,
        workers: WorkerPool,
        number: int,
        order: Sequence[int],
        names: Sequence[str],
        seed: int,
    ) -> None:
        self._workers, self._number = workers, number
        self._assignments: list[list[_EntryQueue]] = [[] for _ in range(len(workers))]
        self._upcoming = enumerate(_EntryQueue((number, x), names[x], seed) for x in order)
        self._ahead: deque[tuple[_EntryQueue, list[_EntryQueue]]] = deque()

    def next_entry(self) -> Iterator[Any]:
        while len(self._ahead) <= _ENTRIES_AHEAD * len(self._assignments):
            if (upcoming := next(self._upcoming, None)) is None:
                break
            assigned = self._assignments[upcoming[0] % len(self._assignments)]
            assigned.append(upcoming[1])
            self._ahead.append((upcoming[1], assigned))
        entry, assigned = self._ahead.popleft()
        entry.is_open = True
        return self._items(entry, assigned)

    def close(self) -> None:
        self._workers.open_passes.discard(self._number)
        for assigned in self._assignments:
            while assigned:
                assigned.pop().file.close()

    def _items(self, entry: _EntryQueue, assigned: list[_EntryQueue]) -> Iterator[Any]:
        while entry.sizes or not entry.has_ended:
            if not entry.sizes:
                self._workers.exchange(self._assignments)
            elif isinstance(message := entry.pop(), str):
                raise LocatedError(message)
            elif message is _USED_GLOBAL_RNG:
                self._workers.uses_global_rng = True
            else:
                yield from message
        assigned.remove(entry)
        entry.file.close()


def _worker_main(parent: int, connection: Connection, messages: MessageSource) -> None:
    try:
        # Signals to the whole group are the trainer's to handle. It ends its workers itself.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_exit_with_parent, args=[parent], daemon=True).start()
        _serve(connection, messages)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_ORPHAN_CHECK_SECONDS)
    os._exit(1)


def _serve(connection: Connection, messages: MessageSource) -> None:
    """Answer each request with an entry's next message, an error as text, or nothing at its end."""
    passes: dict[int, dict[int, Iterator[bytes]]] = {}
    while True:
        (number, index), name, seed, open_passes = connection.recv()
        passes = {each: passes.get(each, {}) for each in open_passes}
        if index not in (started := passes[number]):
            started[index] = _seeded(messages(name), seed, index)
        try:
            message = next(started[index], b"")
        except DataError as error:
            message = pickle.dumps(str(error))
        _flush()
        connection.send_bytes(message)


def _seeded(messages: Iterator[bytes], seed: int, index: int) -> Iterator[bytes]:
    """An entry has the global RNGs to itself, however it is interleaved with others."""
    rng_state, has_reported = RngState(seed << 32 | index, [seed, index]), False
    while True:
        with rng_state:
            message = next(messages, b"")
        if not has_reported and rng_state.is_used:
            has_reported = True
            yield pickle.dumps(_USED_GLOBAL_RNG)
        if not message:
            return
        yield message


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()


def _kill_workers(children: list[int], parent: int) -> None:
    if os.getpid() == parent:
        for child in children:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def block_messages(process: Process, entry: str) -> Iterator[bytes]:
    return (pickle.dumps([block]) for block in blocks_of(process, entry))


def sample_messages(process: Process, slots: Sequence[Slot], entry: str) -> Iterator[bytes]:
    """The samples of an entry, copied as they are yielded and pickled."""
    stream, collator = SampleStream([entry], process), PythonCollator(slots, bare=True)
    limit = 1
    while True:
        began = time.monotonic()
        try:
            count = len(stream.fill(collator, limit))
        except DataError:
            yield _message(collator, slots)  # A bad sample among these is the earlier error.
            raise
        message = _message(collator, slots)
        is_small = time.monotonic() - began < _MESSAGE_SECONDS and len(message) < _MESSAGE_BYTES
        yield message
        if count < limit:
            return
        limit *= 2 if is_small else 1


def _message(collator: PythonCollator, slots: Sequence[Slot]) -> bytes:
    def dumps(rows: Iterable[Sequence[Any]]) -> bytes:
        if collator.saw_dicts:
            return pickle.dumps([dict(zip(collator.names, row, strict=True)) for row in rows])
        return pickle.dumps([row[0] for row in rows] if collator.bare else list(rows))

    rows = list(zip(*collator.drain(), strict=True))
    try:
        return dumps(rows)
    except Exception:  # Pickling may raise anything.
        return dumps(_picklable(row, slots) for row in rows)


def _picklable(row: Sequence[Any], slots: Sequence[Slot]) -> Sequence[Any]:
    """A sample that cannot be pickled, say for a generator in it, is replaced by its error."""
    for value, slot in zip(row, slots, strict=True):
        try:
            pickle.dumps(value)
        except Exception:
            error = BadValueError(f"got {show(value)}, which a data worker cannot send")
            try:
                to_column([value], slot)
            except BadValueError as specific:
                error = specific
            error.slot = slot.name
            return [error] * len(row)
    return row
