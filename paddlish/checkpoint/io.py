"""Durable file I/O: checksums, and folders that are synced to the disk."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from paddlish.checkpoint.checksums import crc32_of_bytes, crc32_of_file
from paddlish.checkpoint.direct_io import BlockWriter
from paddlish.errors import ModelFileError
from paddlish.outputs import flush_drive, fsync

Bytes = bytes | memoryview

PIECE_BYTES = 1 << 20
"""Small enough to be validated, checksummed and written while still in cache."""
_SYNC_THREADS = 8


@dataclass(frozen=True)
class Checksum:
    size: int = 0
    crc32: int = 0

    def extended(self, piece: Bytes) -> "Checksum":
        return Checksum(self.size + memoryview(piece).nbytes, crc32_of_bytes(piece, self.crc32))

    def require(self, path: Path, found: "Checksum") -> None:
        if found.size != self.size:
            raise DamageError(f"{path} is damaged: it has {found.size} bytes, not {self.size}")
        if found.crc32 != self.crc32:
            raise DamageError(f"{path} is damaged or from another model: its checksum is wrong")


class DamageError(ModelFileError):
    """A file that is not the one that was saved."""


class SyncedFolder:
    """A new folder, all of which is on the disk once the `with` block ends.

    Writes and fsync run on a thread pool, so the disk takes one piece while the next is made.
    """

    def __init__(self, path: Path) -> None:
        path.mkdir()
        self._path = path
        self._pool = ThreadPoolExecutor(_SYNC_THREADS, "paddlish sync")
        self._writer = BlockWriter(self._pool)
        self._syncs: list[Future[None]] = []

    def __enter__(self) -> "SyncedFolder":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._pool:
            if failure is None:
                self._start_sync(self._path)
                for pending in self._syncs:
                    pending.result()
                flush_drive(self._path)

    def write(self, name: str, pieces: Iterable[Bytes]) -> Checksum:
        checksum = Checksum()

        def summed() -> Iterator[Bytes]:
            nonlocal checksum
            for piece in pieces:
                checksum = checksum.extended(piece)
                yield piece

        with (self._path / name).open("xb", buffering=0) as file:
            self._writer.write(file.fileno(), summed())
        self._start_sync(self._path / name)
        return checksum

    def _start_sync(self, path: Path) -> None:
        self._syncs.append(self._pool.submit(fsync, path))


def verify(path: Path, expected: Checksum) -> None:
    with wrap_os_errors(f"cannot read {path}"), path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        found = Checksum(size, crc32_of_file(file.fileno(), size))
    expected.require(path, found)


@contextmanager
def wrap_os_errors(what: str) -> Iterator[None]:
    """Turn an `OSError` into a `ModelFileError` whose message starts with `what`."""
    try:
        yield
    except OSError as error:
        raise ModelFileError(f"{what}: {error.strerror}") from error
