"""Writes to a path that the user names: atomically, and never over a file of another kind."""

import errno
import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from paddlish.errors import OptionError, PaddlishError

StrPath = str | os.PathLike[str]

HEAD_BYTES = 1 << 16
"""How much of a file is read to recognise it."""
_OPEN_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr)|/(dev|proc/self)/fd/\d+")


@dataclass(frozen=True)
class OutputKind:
    name: str
    """What a refusal calls it, such as "merged model"."""
    recognise: Callable[[BinaryIO], bool]
    """Whether a file is an earlier output of this kind, and not just in the same format."""
    needs_seek: bool = False


def starts_with(pattern: bytes) -> Callable[[BinaryIO], bool]:
    """Recognises a file by a regular expression."""
    return lambda file: bool(re.match(pattern, file.read(HEAD_BYTES)))


class OutputFile:
    """A hidden file that replaces `path` at the first `publish`. Later writes extend it.

    It refuses to replace any of `inputs`, or a file that is neither empty nor of this `kind`.
    A link is followed. A pipe, a device or an open descriptor is written to directly.
    """

    def __init__(self, path: StrPath, kind: OutputKind, inputs: Iterable[StrPath] = ()) -> None:
        self._path = Path(path)
        self._hidden: Path | None = None
        with _writing(path):
            if _is_stream(self._path):
                self.file: BinaryIO = self._path.open("ab")
                return
            self._target = Path(os.path.realpath(path))
            _require_replaceable(self._path, kind, inputs)
            self._hidden = self._target.with_name(f".unfinished-{os.urandom(4).hex()}")
            self.file = self._hidden.open("xb")

    def write(self, data: bytes) -> None:
        with _writing(self._path):
            self.file.write(data)
            self.file.flush()

    def publish(self) -> None:
        with _writing(self._path):
            self.file.flush()
            if self._hidden:
                with suppress(OSError):  # There may be no earlier file, or no modes.
                    shutil.copymode(self._target, self._hidden)
                sync(self._hidden)
                self._hidden.replace(self._target)
                self._hidden = None

    def close(self) -> None:
        """Discards the file, unless it was published."""
        if self._hidden:
            self._hidden.unlink(missing_ok=True)
        with suppress(OSError):  # Only a write that has already failed is left to flush.
            self.file.close()


@contextmanager
def open_output(
    output: StrPath | BinaryIO, kind: OutputKind, inputs: Iterable[StrPath] = ()
) -> Iterator[BinaryIO]:
    """An `OutputFile` that is published if the block succeeds; or else a stream that is open."""
    if not isinstance(output, str | os.PathLike):
        with _spooled(output, kind.needs_seek) as file:
            yield file
        return
    spool = kind.needs_seek and _is_stream(Path(output))
    with closing(OutputFile(output, kind, inputs)) as new:
        with _writing(output), _spooled(new.file, spool) as file:
            yield file
        new.publish()


@contextmanager
def _spooled(stream: BinaryIO, spool: bool) -> Iterator[BinaryIO]:
    """A pipe cannot seek, and a file that is open for appending only seems to."""
    if not spool:
        yield stream
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)


def _is_stream(path: Path) -> bool:
    is_special = os.path.exists(path) and not os.path.isfile(path)
    return is_special or bool(_OPEN_DESCRIPTOR.fullmatch(os.path.abspath(path)))


def _require_replaceable(path: Path, kind: OutputKind, inputs: Iterable[StrPath]) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        if any(os.path.exists(each) and path.samefile(each) for each in inputs):
            raise OptionError(f"{path} is an input, and this would overwrite it; name another file")
        if file.peek(1) and not kind.recognise(file):
            raise OptionError(
                f"{path} exists and is no {kind.name}, and this would overwrite it; "
                "name another file, or delete it first"
            )


@contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The reader has had enough, which is no error to report.
        raise
    except OSError as error:
        raise PaddlishError(f"cannot write {path}: {error.strerror}") from error


def sync(path: Path) -> None:
    """Wait until a file's contents, or a folder's entries, would outlast a power cut."""
    fsync(path)
    flush_drive(path)


def fsync(path: Path) -> None:
    """Like `sync`, but on macOS the data stays in the drive's cache until `flush_drive`."""
    with _syncing(path) as descriptor:
        os.fsync(descriptor)


def flush_drive(path: Path) -> None:
    """Empty the cache of the drive that holds `path`. It is slow, but serves every file there."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        with _syncing(path) as descriptor:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@contextmanager
def _syncing(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    except OSError as error:  # Some network mounts cannot sync.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):
            raise
    finally:
        os.close(descriptor)
