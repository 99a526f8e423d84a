"""Temporary files for the samples beyond the memory budget.

A file too large for the page cache uses direct I/O (O_DIRECT). In the cache it would only cost
copies, and evict what training does use. A small model trains 1.2 to 1.7 times as fast as through a
cache that keeps dropping the file, measured on two cores with 0.3 to 1.3 GB of images.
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
from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import files
from paddlish.kernels.io.files import DISK_BLOCK
from paddlish.resources import available_memory

Int64Array = NDArray[np.int64]

_BOUNCE_BUFFER_BYTES = HUGE_PAGE
_MAX_IOVECS = 1024
"""Buffers in one `pwritev` (IOV_MAX)."""
_MEMORY_CHECK_BYTES = 1 << 23
"""The bytes that a file grows by between checks of the available memory."""
_FILES_AT_ONCE = 3
"""A cache, the pass in training and the next."""


def spill_folder() -> str:
    """By default /var/tmp, since /tmp is often kept in memory."""
    default = "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    return os.environ.get("TMPDIR") or default


def allocate_bytes(size: int) -> NDArray[np.uint8]:
    """A buffer to read into. Large ones come from outside the heap, which they would fragment."""
    return np.empty(size, np.uint8) if size < HUGE_PAGE // 8 else _pages(size)


def _pages(size: int) -> NDArray[np.uint8]:
    padding = -size % HUGE_PAGE if size >= HUGE_PAGE else 0
    prefer_huge_pages(pages := mmap.mmap(-1, size + padding, flags=mmap.MAP_PRIVATE))
    return np.frombuffer(pages, np.uint8, size)


def _bounce_buffer(size: int) -> NDArray[np.uint8]:
    """A block-aligned buffer through which `size` bytes pass in direct I/O."""
    return _pages(_BOUNCE_BUFFER_BYTES if size > DISK_BLOCK else 2 * DISK_BLOCK)


class TempFile:
    """A file with no name, so the system frees it however the process ends."""

    def __init__(self) -> None:
        folder = spill_folder()
        with _as_resource_error(), tempfile.TemporaryFile(prefix="paddlish-", dir=folder) as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self.is_direct = False
        """Whether it uses direct I/O, and so takes only aligned blocks."""

    def bypass_cache(self, used: int) -> None:
        """Switch to direct I/O if a trial write to the block after the `used` bytes works."""
        with suppress(AttributeError, OSError):
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_DIRECT)
            # An overlay may accept the flag for a file system that refuses the writes.
            os.pwritev(self.descriptor, [_pages(DISK_BLOCK).data], used + -used % DISK_BLOCK)
            self.is_direct = True
        if not self.is_direct:
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, 0)


class SpillFile:
    def __init__(self, spare_files: list[TempFile] | None = None) -> None:
        """Takes a file from `spare_files` if it has any, and puts it there when released.

        Freeing a large file, and allocating the next, can take as long as writing it.
        """
        self.size = 0
        self._file = spare_files.pop() if spare_files else TempFile()
        self._descriptor = self._file.descriptor
        if spare_files is not None:
            weakref.finalize(self, spare_files.append, self._file)

    def append(self, parts: Iterable[memoryview]) -> None:
        filled = list(filter(None, parts))
        start, self.size = self.size, self.size + sum(map(len, filled))
        is_due = (
            start // _MEMORY_CHECK_BYTES < self.size // _MEMORY_CHECK_BYTES
            and not self._file.is_direct
        )
        if is_due and _FILES_AT_ONCE * self.size > available_memory():
            self._file.bypass_cache(start)
        if self._file.is_direct:
            self._write_blocks(filled, start, _bounce_buffer(self.size - start).data)
        else:
            self._write(filled, start)

    def _write(self, parts: list[memoryview], start: int) -> None:
        # Writing through a mapping would turn a full disk into SIGBUS.
        with _as_resource_error():
            while parts:
                written = os.pwritev(self._descriptor, parts[:_MAX_IOVECS], start)
                start += written
                while parts and written >= len(parts[0]):
                    written -= len(parts.pop(0))
                if written:
                    parts[0] = parts[0][written:]

    def _write_blocks(self, parts: list[memoryview], start: int, bounce: memoryview) -> None:
        """The last block may be part full, and is then written again with what follows."""
        used = start % DISK_BLOCK
        start -= used
        if used:
            with _as_resource_error():
                os.preadv(self._descriptor, [bounce[:DISK_BLOCK]], start)
        for part in parts:
            while part:
                count = min(len(part), len(bounce) - used)
                bounce[used : used + count] = part[:count]
                part, used = part[count:], (used + count) % len(bounce)
                if not used:
                    self._write([bounce], start)
                    start += len(bounce)
        if used:
            self._write([bounce[: used + -used % DISK_BLOCK]], start)

    def read_into(self, buffers: Sequence[NDArray[Any]], start: int) -> int:
        """Fill each of `buffers` in order, and return the file position after them."""
        sizes = np.array([[buffer.nbytes for buffer in buffers]])
        self.read(np.array([start]), sizes, buffers)
        return start + int(sizes.sum())

    def read(self, starts: Int64Array, sizes: Int64Array, buffers: Sequence[NDArray[Any]]) -> None:
        """A scatter read that fills the end of each of `buffers`.

        From `starts[i]` on, the file has `sizes[i, j]` bytes for each buffer `j` in order.
        """
        ends = np.array([buffer.ctypes.data + buffer.nbytes for buffer in buffers])
        addresses = ends - sizes[::-1].cumsum(axis=0)[::-1]
        ranges = np.column_stack([starts, sizes.sum(axis=1)])
        bounce = np.empty(0, np.uint8)
        if self._file.is_direct:
            bounce = _bounce_buffer(int(sizes.sum()))
        elif len(starts) > 1 and hasattr(os, "POSIX_FADV_WILLNEED"):  # Lets the disk queue reads.
            with suppress(OSError):  # It is only advice.
                for start, size in ranges.tolist():
                    os.posix_fadvise(self._descriptor, start, size, os.POSIX_FADV_WILLNEED)
        parts = np.ascontiguousarray(sizes), addresses, bounce.ctypes.data, len(bounce)
        with _as_resource_error():
            if status := BoundKernel(files.read_ranges, self._descriptor, ranges, *parts)():
                code = ctypes.get_errno() if status == files.FAILED else errno.EIO
                raise OSError(code, os.strerror(code))

    def mapped(self) -> mmap.mmap:
        with _as_resource_error():
            return mmap.mmap(self._descriptor, self.size, access=mmap.ACCESS_READ)


@contextmanager
def _as_resource_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResourceError(
            f"cannot keep the samples beyond the memory budget in {spill_folder()}: "
            f"{error.strerror}. Set TMPDIR to a folder on a disk with room for them, "
            "or raise --memory_budget."
        ) from None
