"""Text as cells, with no Python for each."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import Direct
from paddlish.kernels.io import scan as kernels
from paddlish.kernels.io.scan import PADDING, UNREAD, Known, Spans

NEWLINE = ord("\n")

_LEAST_SCANNED = 1 << 15
_NO_BYTE = 0xFF
"""UTF-8 never has it."""
_TENS = np.array([float(10**power) for power in range(100)])

Index = NDArray[np.int64]


def is_worth_scanning(letters: int) -> bool:
    """Python reads a short text sooner than a kernel is loaded."""
    return letters >= _LEAST_SCANNED


def utf_8(text: str) -> bytes:
    """JSON and Python can spell half of a surrogate pair."""
    return text.encode("utf-8", "surrogatepass")


def padded(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join([data, bytes(PADDING)]), np.uint8)


class Strings:
    """Stretches of one `padded` text, none of which holds a NUL. They read like a list of str."""

    def __init__(
        self, text: NDArray[np.uint8], starts: Index, stops: Index, picks: Any = None
    ) -> None:
        """`picks` chooses among the stretches. For `numbers` it may be a matrix."""
        self.text, self.starts, self.stops = text, starts, stops
        self.picks: Index = np.arange(len(starts)) if picks is None else picks

    @staticmethod
    def of(names: Sequence[str]) -> "Strings":
        text = padded(utf_8("\0".join(names)))
        stops = np.flatnonzero(text == 0)[: len(names)]
        return Strings(text, np.append(0, stops + 1)[:-1], stops)

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, position: int) -> str:
        return next(iter(self.at(self.picks[position, None])))

    def __iter__(self) -> Iterator[str]:
        names, codes = self.distinct()
        return map(names.__getitem__, codes.tolist())

    @property
    def spans(self) -> Spans:
        return Spans(self.text, self.starts, self.stops, self.picks.ravel())

    @property
    def T(self) -> list["Strings"]:
        """The columns of a matrix."""
        return list(map(self.at, self.picks.T))

    def at(self, picks: Index) -> "Strings":
        """Other stretches of the same text."""
        return Strings(self.text, self.starts, self.stops, picks)

    def distinct(self) -> tuple[list[str], Index]:
        """The texts in the order in which they appear, and the position of each cell among them."""
        codes = (lexicon := Lexicon(self)).add(self)
        return lexicon.names(), codes

    def numbers(self, decimal: str) -> tuple[NDArray[np.float64], Index]:
        """NaN for an empty cell. It also gives the flat positions of those that it cannot read."""
        values = np.empty(self.picks.shape)
        has_unread = Direct(kernels.read_numbers, values.ravel(), self.spans, ord(decimal), _TENS)()
        return values, np.flatnonzero(values == UNREAD) if has_unread else np.empty(0, np.int64)


class Cells:
    """The cells of some whole lines, in order."""

    def __init__(self, text: str, separators: str, *, has_quotes: bool = False) -> None:
        """Up to three `separators` part the cells of a line."""
        self._has_quotes = has_quotes and '"' in text
        self.bytes = padded(text.encode())
        marks = np.frombuffer(separators.ljust(3, "\n").encode(), np.uint8)
        starts, stops = np.empty((2, len(text)), np.int64)
        quote = ord('"') if self._has_quotes else _NO_BYTE
        count = Direct(kernels.find_cells, starts, stops, self.bytes, marks, quote)()
        self.starts, self.stops = starts[:count], stops[:count]
        self.closers = self.bytes.take(self.stops)
        """The byte that ends each cell."""

    def skip_spaces(self) -> None:
        Direct(kernels.skip_spaces, self.starts, self.bytes)()

    def unquote(self) -> bool:
        """Drops the quotes around cells. False if there are others, or if one is left open."""
        if not self._has_quotes:
            return True
        if not len(self.stops) or self.stops[-1] != len(self.bytes) - PADDING - 1:
            return False
        return not Direct(kernels.unquote, self.starts, self.stops, self.bytes)()

    def at(self, picks: Index) -> Strings:
        return Strings(self.bytes, self.starts, self.stops, picks)


class Lexicon:
    """Numbers distinct texts in the order in which they appear."""

    def __init__(self, room_for: Strings | None = None) -> None:
        picks = room_for.picks.ravel() if room_for else np.empty(0, np.int64)
        size = int((room_for.stops[picks] - room_for.starts[picks]).sum()) if room_for else 0
        self._known = _room(len(picks), size + len(picks))

    def __len__(self) -> int:
        return int(self._known.total[0])

    @property
    def size(self) -> int:
        """In bytes."""
        return int(self._known.starts[len(self)])

    def add(self, strings: Strings) -> Index:
        """Gives the number of each."""
        cells = strings.spans
        codes = left = np.empty(len(cells.picks), np.int64)
        while (done := Direct(kernels.number_distinct, left, self._known, cells)()) < len(left):
            left, cells = left[done:], cells._replace(picks=cells.picks[done:])
            self._grow(cells.stops[cells.picks[0]] - cells.starts[cells.picks[0]])
        return codes

    def names(self, first: int = 0) -> list[str]:
        data = self._known.text[self._known.starts[first] : self.size].data
        return str(data, "utf-8", "surrogatepass").split("\0")[:-1]

    def _grow(self, size_of_next: int) -> None:
        old, starts = self._known, self._known.starts[: len(self) + 1]
        if len(starts) < len(old.starts):
            self._known = old._replace(text=np.pad(old.text, (0, len(old.text) + size_of_next)))
        else:
            self._known = _room(2 * len(self) + 256, 2 * self.size + 4096)
            self.add(Strings(old.text, starts[:-1], starts[1:] - 1))


def _room(count: int, size: int) -> Known:
    """For at least so many texts and bytes. The table is never over half full."""
    rows = 2 << count.bit_length()
    text, starts = np.zeros(size + PADDING + 1, np.uint8), np.zeros(rows // 2, np.int64)
    return Known(np.zeros(1, np.int64), text, starts, np.zeros((rows, 2), np.int64))
