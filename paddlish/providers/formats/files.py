"""A data file or a stream, decompressed, decoded and read many lines at a time."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.caching import cached_property
from paddlish.messages import LocatedError

Texts = Iterator[tuple[int, str]]
"""Groups of whole lines, each with the number of its first."""

_HEAD_LINES = 500
_MIN_HEAD_LINES = 20
_HEAD_CHARACTERS = 1 << 16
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

    def peek(self) -> bytes:
        """The first bytes that have arrived, which stay unread."""
        return self._read_checked(self.stream.peek, _PEEK_BYTES)[:_PEEK_BYTES]

    def peek_lines(self) -> list[str]:
        """The first lines that have arrived, which stay unread. The last may be cut short."""
        return self.peek().decode(self._codec, "replace").strip().splitlines()

    def seekable_stream(self) -> Any:
        """For a binary format. A pipe or gzip is read into memory."""
        if isinstance(self.stream, io.BufferedReader) and self.stream.seekable():
            return self.stream
        return io.BytesIO(self._read_checked(self.stream.read, -1))

    def has_suffix(self, *suffixes: str) -> bool:
        return self.name.lower().removesuffix(".gz").endswith(suffixes)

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

    def texts(self) -> Texts:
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
        except OSError as error:
            raise LocatedError(f"cannot read {self.name}: {error.strerror or error}") from None

    def _encoding_error(self, line: int, sign: str = "bad") -> LocatedError:
        return self.error(
            line,
            f"a {sign} byte shows that this is not {self.encoding} text. Save the file as UTF-8, "
            "or name its encoding, as with --encoding: "
            "Windows writes 'cp1252', and 'utf-16' for Unicode text.",
        )


class TextFile:
    """A file whose first lines can be looked at before it is read."""

    def __init__(self, file: DataFile) -> None:
        self.file, self._rest, self._peeked = file, file.texts(), ""
        self.head: list[str] = []
        """The first lines. Of a pipe they are those that have arrived, and at least one."""
        while self._wants_more() and self.extend_head():
            pass

    @property
    def filled(self) -> list[str]:
        """The lines of `head` that are not blank."""
        return list(filter(str.strip, self.head))

    def extend_head(self) -> bool:
        """Waits for more lines. False at the end of the file, or if `head` is full."""
        if len(self.head) >= _HEAD_LINES or not (text := next(self._rest, (0, ""))[1]):
            return False
        self._peeked += text
        self.head = self._peeked.split("\n", _HEAD_LINES)[:-1]
        return True

    def texts(self, skip: int = 0) -> Texts:
        """As `DataFile.texts`, without the first `skip` lines. It can be called once."""
        if text := self._peeked.split("\n", skip)[-1]:
            yield skip + 1, text
        yield from self._rest

    def reread(self) -> Texts:
        """The whole of a file that is no pipe, which leaves `texts` unread."""
        self.file.stream.seek(0)
        yield from self.file.texts()
        self.file.stream.seek(0)
        self._rest, self._peeked = self.file.texts(), ""

    def _wants_more(self) -> bool:
        if self.file.is_pipe:
            return not self.head
        return len(self._peeked) < _HEAD_CHARACTERS or len(self.head) < _MIN_HEAD_LINES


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
    with ExitStack() as stack:
        try:
            file = from_stream(stack.enter_context(open(path, "rb")), path, encoding)
        except OSError as error:
            raise LocatedError(f"cannot read {path}: {error.strerror or error}") from None
        yield file
