"""Native field splitting, with no Python for each field."""

import numpy as np

from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import scan as kernels
from paddlish.kernels.io.scan import PADDING
from paddlish.providers.strings import Index, Strings, padded

NEWLINE = ord("\n")

_NO_BYTE = 0xFF
"""UTF-8 never has it."""


class ScannedFields:
    """The fields of some complete lines, in order."""

    def __init__(self, text: str, separators: str, *, has_quotes: bool = False) -> None:
        """Up to three `separators` split the fields of a line."""
        self._has_quotes = has_quotes and '"' in text
        self.bytes = padded(text.encode())
        delimiters = np.frombuffer(separators.ljust(3, "\n").encode(), np.uint8)
        starts, stops = np.empty((2, len(text)), np.int64)
        quote = ord('"') if self._has_quotes else _NO_BYTE
        count = BoundKernel(kernels.find_fields, starts, stops, self.bytes, delimiters, quote)()
        self.starts, self.stops = starts[:count], stops[:count]
        self.terminators = self.bytes.take(self.stops)
        """The byte that ends each field."""

    def skip_spaces(self) -> None:
        BoundKernel(kernels.skip_spaces, self.starts, self.bytes)()

    def unquote(self) -> bool:
        """Drops the quotes around fields. False if there are others, or if one is left open."""
        if not self._has_quotes:
            return True
        if not len(self.stops) or self.stops[-1] != len(self.bytes) - PADDING - 1:
            return False
        return not BoundKernel(kernels.unquote, self.starts, self.stops, self.bytes)()

    def at(self, indices: Index) -> Strings:
        return Strings(self.bytes, self.starts, self.stops, indices)
