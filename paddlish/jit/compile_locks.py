"""File locks by which processes with one cache, such as a host's ranks, divide the compiling."""

import errno
import fcntl
import time
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

_T = TypeVar("_T")

_TIMEOUT_SECONDS = 20.0
"""After this a lock is ignored, as the process that holds it may have been suspended."""


class CompileLocks:
    """Inter-process locks on names. They are released when the process ends, however it ends."""

    def __init__(self, folder: Path) -> None:
        self._file: BinaryIO | None = None
        with suppress(OSError):  # Without a cache there is nothing to lock.
            folder.mkdir(parents=True, exist_ok=True)
            self._file = (folder / ".lock").open("ab")

    def acquire_each(self, names: Mapping[_T, str]) -> Iterator[_T]:
        """Yield each key once its name is locked. Names that another process holds come last.

        That process may have done the work by then, so the caller should check the cache again.
        """
        waiting, deadline = deque(names), time.monotonic() + _TIMEOUT_SECONDS
        while waiting:
            key = waiting.popleft()
            if self._lock(names[key], fcntl.LOCK_EX | fcntl.LOCK_NB) or time.monotonic() > deadline:
                yield key
                deadline = time.monotonic() + _TIMEOUT_SECONDS
            else:
                waiting.append(key)
                time.sleep(0.02)

    def release(self, name: str) -> None:
        self._lock(name, fcntl.LOCK_UN)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _lock(self, name: str, flags: int) -> bool:
        """False only if another process holds the lock. A name hashes to one byte of the file."""
        if self._file is None:
            return True
        try:
            fcntl.lockf(self._file, flags, 1, zlib.crc32(name.encode()) >> 1)
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True
