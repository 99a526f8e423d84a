"""Many strings in one buffer, parsed and interned natively, with no Python for each of them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import scan as kernels
from paddlish.kernels.io.scan import PADDING, UNPARSED, FieldRanges, StringTableArrays

_MIN_SCAN_LENGTH = 1 << 15
_TENS = np.array([float(10**power) for power in range(100)])

Index = NDArray[np.int64]


def is_worth_scanning(characters: int) -> bool:
    """Python reads a short text sooner than a kernel is loaded."""
    return characters >= _MIN_SCAN_LENGTH


def utf_8(text: str) -> bytes:
    """JSON and Python can spell half of a surrogate pair."""
    return text.encode("utf-8", "surrogatepass")


def padded(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join([data, bytes(PADDING)]), np.uint8)


class Strings:
    """Byte ranges of one `padded` text, none of which holds a NUL. They read like a list of str."""

    def __init__(
        self, text: NDArray[np.uint8], starts: Index, stops: Index, indices: Any = None
    ) -> None:
        """`indices` selects among the ranges. For `to_floats` it may be a matrix."""
        self.text, self.starts, self.stops = text, starts, stops
        self.indices: Index = np.arange(len(starts)) if indices is None else indices

    @staticmethod
    def of(names: Sequence[str]) -> "Strings":
        text = padded(utf_8("\0".join(names)))
        stops = np.flatnonzero(text == 0)[: len(names)]
        return Strings(text, np.append(0, stops + 1)[:-1], stops)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> str:
        return next(iter(self.at(self.indices[position, None])))

    def __iter__(self) -> Iterator[str]:
        names, codes = self.unique()
        return map(names.__getitem__, codes.tolist())

    @property
    def ranges(self) -> FieldRanges:
        return FieldRanges(self.text, self.starts, self.stops, self.indices.ravel())

    @property
    def T(self) -> list["Strings"]:
        """The columns of a matrix."""
        return list(map(self.at, self.indices.T))

    def at(self, indices: Index) -> "Strings":
        """Other ranges of the same text."""
        return Strings(self.text, self.starts, self.stops, indices)

    def unique(self) -> tuple[list[str], Index]:
        """The unique strings in order of appearance, and each field's index among them."""
        codes = (string_table := StringTable(self)).add(self)
        return string_table.names(), codes

    def to_floats(self, decimal: str) -> tuple[NDArray[np.float64], Index]:
        """The values, NaN for an empty field, and the flat positions of those it cannot parse."""
        values = np.empty(self.indices.shape)
        has_unparsed = BoundKernel(
            kernels.parse_floats, values.ravel(), self.ranges, ord(decimal), _TENS
        )()
        return values, np.flatnonzero(values == UNPARSED) if has_unparsed else np.empty(0, np.int64)


class StringTable:
    """String interning: numbers unique strings in order of first appearance."""

    def __init__(self, sized_for: Strings | None = None) -> None:
        indices = sized_for.indices.ravel() if sized_for else np.empty(0, np.int64)
        size = int((sized_for.stops[indices] - sized_for.starts[indices]).sum()) if sized_for else 0
        self._arrays = _allocate(len(indices), size + len(indices))

    def __len__(self) -> int:
        return int(self._arrays.total[0])

    @property
    def size(self) -> int:
        """In bytes."""
        return int(self._arrays.starts[len(self)])

    def add(self, strings: Strings) -> Index:
        """Intern the strings, and return the id of each."""
        fields = strings.ranges
        codes = left = np.empty(len(fields.indices), np.int64)
        while (done := BoundKernel(kernels.intern_strings, left, self._arrays, fields)()) < len(
            left
        ):
            left, fields = left[done:], fields._replace(indices=fields.indices[done:])
            self._grow(fields.stops[fields.indices[0]] - fields.starts[fields.indices[0]])
        return codes

    def names(self, first: int = 0) -> list[str]:
        data = self._arrays.text[self._arrays.starts[first] : self.size].data
        return str(data, "utf-8", "surrogatepass").split("\0")[:-1]

    def _grow(self, size_of_next: int) -> None:
        old, starts = self._arrays, self._arrays.starts[: len(self) + 1]
        if len(starts) < len(old.starts):
            self._arrays = old._replace(text=np.pad(old.text, (0, len(old.text) + size_of_next)))
        else:
            self._arrays = _allocate(2 * len(self) + 256, 2 * self.size + 4096)
            self.add(Strings(old.text, starts[:-1], starts[1:] - 1))


def _allocate(count: int, size: int) -> StringTableArrays:
    """For at least `count` strings and `size` bytes. The load factor never exceeds one half."""
    rows = 2 << count.bit_length()
    text, starts = np.zeros(size + PADDING + 1, np.uint8), np.zeros(rows // 2, np.int64)
    return StringTableArrays(np.zeros(1, np.int64), text, starts, np.zeros((rows, 2), np.int64))
