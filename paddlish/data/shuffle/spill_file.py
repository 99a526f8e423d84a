"""Temporary files for the samples beyond the memory budget.

A file that the system's cache cannot hold goes around it. There it would only cost copies, and push
out what training does use.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import HUGE_PAGE, prefer_huge_pages
from paddlish.errors import ResourceError
from paddlish.jit.call import Direct
from paddlish.kernels.io import files
from paddlish.kernels.io.files import BLOCK
from paddlish.resources import available_memory

Words = NDArray[np.int64]

_WINDOW_BYTES = HUGE_PAGE
_MOST_PARTS = 1024
"""Of one write."""
_LOOK_PERIOD = 1 << 23
"""The bytes that a file grows by between looks at the available memory."""
_FILES_AT_ONCE = 3
"""A cache, the pass in training and the next."""


def spill_folder() -> str:
    """By default /var/tmp, since /tmp is often kept in memory."""
    usual = "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    return os.environ.get("TMPDIR") or usual


def room_for(size: int) -> NDArray[np.uint8]:
    """Bytes to read into. Large ones come from outside the heap, where they would leave holes."""
    return np.empty(size, np.uint8) if size < HUGE_PAGE // 8 else _pages(size)


def _pages(size: int) -> NDArray[np.uint8]:
    slack = -size % HUGE_PAGE if size >= HUGE_PAGE else 0
    prefer_huge_pages(pages := mmap.mmap(-1, size + slack, flags=mmap.MAP_PRIVATE))
    return np.frombuffer(pages, np.uint8, size)


def _window(size: int) -> NDArray[np.uint8]:
    """Whole blocks for `size` bytes to pass through, on their way around the cache."""
    return _pages(_WINDOW_BYTES if size > BLOCK else 2 * BLOCK)


class Space:
    """A file with no name, so the system frees it however the process ends."""

    def __init__(self) -> None:
        folder = spill_folder()
        with _explaining_failure(), tempfile.TemporaryFile(prefix="paddlish-", dir=folder) as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self.is_direct = False
        """Whether it goes around the cache, and so takes only whole blocks."""

    def bypass_cache(self, used: int) -> None:
        """If the system can. It tries that on the block after the `used` bytes."""
        with suppress(AttributeError, OSError):
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_DIRECT)
            # An overlay may accept the flag for a file system that refuses the writes.
            os.pwritev(self.descriptor, [_pages(BLOCK).data], used + -used % BLOCK)
            self.is_direct = True
        if not self.is_direct:
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, 0)


class SpillFile:
    def __init__(self, spares: list[Space] | None = None) -> None:
        """It writes over one of any `spares`, and leaves its own there when it is let go.

        Freeing a large file, and finding room for the next, can take as long as writing it.
        """
        self.size = 0
        self._space = spares.pop() if spares else Space()
        self._descriptor = self._space.descriptor
        if spares is not None:
            weakref.finalize(self, spares.append, self._space)

    def append(self, parts: Iterable[memoryview]) -> None:
        filled = list(filter(None, parts))
        start, self.size = self.size, self.size + sum(map(len, filled))
        is_due = start // _LOOK_PERIOD < self.size // _LOOK_PERIOD and not self._space.is_direct
        if is_due and _FILES_AT_ONCE * self.size > available_memory():
            self._space.bypass_cache(start)
        if self._space.is_direct:
            self._write_blocks(filled, start, _window(self.size - start).data)
        else:
            self._write(filled, start)

    def _write(self, parts: list[memoryview], start: int) -> None:
        # Writing through a mapping would turn a full disk into SIGBUS.
        with _explaining_failure():
            while parts:
                written = os.pwritev(self._descriptor, parts[:_MOST_PARTS], start)
                start += written
                while parts and written >= len(parts[0]):
                    written -= len(parts.pop(0))
                if written:
                    parts[0] = parts[0][written:]

    def _write_blocks(self, parts: list[memoryview], start: int, window: memoryview) -> None:
        """The last block may be part full, and is then written again with what follows."""
        used = start % BLOCK
        start -= used
        if used:
            with _explaining_failure():
                os.preadv(self._descriptor, [window[:BLOCK]], start)
        for part in parts:
            while part:
                count = min(len(part), len(window) - used)
                window[used : used + count] = part[:count]
                part, used = part[count:], (used + count) % len(window)
                if not used:
                    self._write([window], start)
                    start += len(window)
        if used:
            self._write([window[: used + -used % BLOCK]], start)

    def fill(self, places: Sequence[NDArray[Any]], start: int) -> int:
        """Fill each of `places` in turn, and give the position after them."""
        sizes = np.array([[place.nbytes for place in places]])
        self.read(np.array([start]), sizes, places)
        return start + int(sizes.sum())

    def read(self, starts: Words, sizes: Words, places: Sequence[NDArray[Any]]) -> None:
        """Fill the end of each of `places`.

        From each of `starts` on, the file has a part of each place in turn, of a row of `sizes`.
        """
        ends = np.array([place.ctypes.data + place.nbytes for place in places])
        addresses = ends - sizes[::-1].cumsum(axis=0)[::-1]
        stretches = np.column_stack([starts, sizes.sum(axis=1)])
        window = np.empty(0, np.uint8)
        if self._space.is_direct:
            window = _window(int(sizes.sum()))
        elif len(starts) > 1 and hasattr(os, "POSIX_FADV_WILLNEED"):  # It gives the disk a queue.
            Direct(files.advise, self._descriptor, os.POSIX_FADV_WILLNEED, stretches)()
        parts = np.ascontiguousarray(sizes), addresses, window.ctypes.data, len(window)
        with _explaining_failure():
            if status := Direct(files.read_stretches, self._descriptor, stretches, *parts)():
                code = ctypes.get_errno() if status == files.FAILED else errno.EIO
                raise OSError(code, os.strerror(code))

    def mapped(self) -> mmap.mmap:
        with _explaining_failure():
            return mmap.mmap(self._descriptor, self.size, access=mmap.ACCESS_READ)


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResourceError(
            f"cannot keep the samples beyond the memory budget in {spill_folder()}: "
            f"{error.strerror}. Set TMPDIR to a folder on a disk with room for them, "
            "or raise --memory_budget."
        ) from None
