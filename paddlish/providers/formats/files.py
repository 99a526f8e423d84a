"""A data file or a stream, decompressed, decoded and read many lines at a time."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.caching import cached_property
from paddlish.messages import LocatedError

_READ_BYTES = 1 << 19
_PEEK_BYTES = 1 << 12
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class DataFile:
    name: str
    stream: Any
    """Binary, and already decompressed."""
    encoding: str = "utf-8"

    def error(self, line: int | None, problem: str) -> LocatedError:
        return LocatedError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def peek_lines(self) -> list[str]:
        """The first lines that have arrived, which stay unread. The last may be cut short."""
        data = self._read_checked(self.stream.peek, _PEEK_BYTES)[:_PEEK_BYTES]
        return list(data.decode(self._codec, "replace").strip().splitlines())

    @cached_property
    def is_pipe(self) -> bool:
        return not getattr(self.stream, "fileobj", self.stream).seekable()

    @property
    def _codec(self) -> str:
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding

    def runs(self) -> Iterator[tuple[int, list[str]]]:
        """Groups of lines without their ends, each with its first line's number.

        A pipe yields what has arrived, and does not wait for more.
        """
        return ((number, lines_of(text)) for number, text in self.texts())

    def texts(self) -> Iterator[tuple[int, str]]:
        """The same groups unsplit, with a line feed at the end of every line."""
        decoder = codecs.getincrementaldecoder(self._codec)()
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        read = self.stream.read1 if self.is_pipe else self.stream.read
        number, unfinished, at_end = 1, [""], False
        while not at_end:
            data = self._read_checked(read, _READ_BYTES)
            at_end = not data
            try:
                text = newlines.decode(data, at_end)
            except UnicodeError as error:
                before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
                raise self._encoding_error(number + before.count(b"\n")) from None
            if "\0" in text:
                raise self._encoding_error(number + text.count("\n", 0, text.index("\0")), "NUL")
            if "\ufeff" in text:  # Concatenated files have a byte order mark at each seam.
                text = text.replace("\ufeff", "")
            if at_end and "".join([*unfinished, text])[-1:] not in "\n":
                text += "\n"
            complete = text.rfind("\n") + 1
            if complete:
                yield number, "".join([*unfinished, text[:complete]])
                number, unfinished = number + _line_count(text), []
            unfinished.append(text[complete:])

    def _read_checked(self, read: Callable[[int], bytes], size: int) -> bytes:
        try:
            return read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(None, f"the gzip data is damaged: {error}") from None

    def _encoding_error(self, line: int, sign: str = "bad") -> LocatedError:
        return self.error(
            line,
            f"a {sign} byte shows that this is not {self.encoding} text. Save the file as UTF-8, "
            "or name its encoding: Windows writes 'cp1252', and 'utf-16' for Unicode text.",
        )


def _line_count(text: str) -> int:
    if len(text) < _PEEK_BYTES:  # On more, NumPy is several times as fast.
        return text.count("\n")
    units = np.frombuffer(text.encode("utf-16-le", "ignore"), "<u2")  # Next to no work to encode.
    return int(np.count_nonzero(units == ord("\n")))


def lines_of(text: str) -> list[str]:
    return text.split("\n")[:-1]


def from_stream(stream: Any, name: str, encoding: str = "utf-8") -> DataFile:
    buffered = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    is_gzip = buffered.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
    return DataFile(name, gzip.GzipFile(fileobj=buffered) if is_gzip else buffered, encoding)


@contextmanager
def open_data_file(path: str, encoding: str = "utf-8") -> Iterator[DataFile]:
    try:
        with open(path, "rb") as stream:
            yield from_stream(stream, path, encoding)
    except OSError as error:
        raise LocatedError(f"cannot read {path}: {error.strerror or error}") from None
