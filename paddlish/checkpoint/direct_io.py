"""Writes large files past the page cache (O_DIRECT), while the caller makes the next bytes.

A checkpoint must reach the disk anyway. Filling the cache with it first can take many times as
long as the disk does, and evicts the training data.
"""

import errno
import fcntl
import mmap
import os
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Executor, Future, wait
from contextlib import suppress

BLOCK_BYTES = 4 << 20
_BLOCKS = 4
_O_DIRECT = getattr(os, "O_DIRECT", 0)


class BlockWriter:
    """Page-aligned blocks, which take turns to be filled and to be written by `pool`."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._blocks = deque(memoryview(mmap.mmap(-1, BLOCK_BYTES)) for _ in range(_BLOCKS))

    def write(self, descriptor: int, pieces: Iterable[bytes | memoryview]) -> None:
        """Fill an empty file. What is left after the last whole block goes through the cache."""
        writes: deque[Future[None]] = deque()
        offset = filled = 0
        try:
            for piece in filter(len, pieces):
                rest = memoryview(piece).cast("B")
                while rest:
                    count = min(len(rest), BLOCK_BYTES - filled)
                    self._blocks[0][filled : filled + count] = rest[:count]
                    rest, filled = rest[count:], filled + count
                    if filled < BLOCK_BYTES:
                        break
                    if offset == 0:
                        _set_direct(descriptor, True)
                    writes.append(
                        self._pool.submit(_write_all, descriptor, self._blocks[0], offset)
                    )
                    self._blocks.rotate(-1)
                    offset, filled = offset + BLOCK_BYTES, 0
                    if len(writes) == _BLOCKS:
                        writes.popleft().result()
        finally:
            wait(writes)  # The caller will close the file.
        for write in writes:
            write.result()
        if offset:
            _set_direct(descriptor, False)
        _write_all(descriptor, self._blocks[0][:filled], offset)


def _set_direct(descriptor: int, is_direct: bool) -> None:
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~_O_DIRECT
    with suppress(OSError):  # Not every file system has it.
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | _O_DIRECT * is_direct)


def _write_all(descriptor: int, data: memoryview, offset: int) -> None:
    while data:
        try:
            count = os.pwrite(descriptor, data, offset)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            # A short write has left the rest unaligned, or the file system took only the flag.
            _set_direct(descriptor, False)
            count = os.pwrite(descriptor, data, offset)
        data, offset = data[count:], offset + count
