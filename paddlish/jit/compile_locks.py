"""Processes that share a cache, as the ranks of a host do, divide the compiling among them."""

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

_PATIENCE = 20.0
"""Seconds. Another process may have been suspended in the middle of its work."""


class Turns:
    """Locks on names. They end with the process, however it ends."""

    def __init__(self, folder: Path) -> None:
        self._locks: BinaryIO | None = None
        with suppress(OSError):  # Without a cache there is nothing to share.
            folder.mkdir(parents=True, exist_ok=True)
            self._locks = (folder / ".lock").open("ab")

    def take(self, names: Mapping[_T, str]) -> Iterator[_T]:
        """Each key once, at a time when no other process holds its name. One may just have."""
        waiting, deadline = deque(names), time.monotonic() + _PATIENCE
        while waiting:
            key = waiting.popleft()
            if self._lock(names[key], fcntl.LOCK_EX | fcntl.LOCK_NB) or time.monotonic() > deadline:
                yield key
                deadline = time.monotonic() + _PATIENCE
            else:
                waiting.append(key)
                time.sleep(0.02)

    def release(self, name: str) -> None:
        self._lock(name, fcntl.LOCK_UN)

    def close(self) -> None:
        if self._locks:
            self._locks.close()

    def _lock(self, name: str, flags: int) -> bool:
        """False only if another process holds it. Each name has a byte of the file."""
        if self._locks is None:
            return True
        try:
            fcntl.lockf(self._locks, flags, 1, zlib.crc32(name.encode()) >> 1)
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True
