"""CSV, TSV and other delimited files."""

from collections.abc import Iterator, Sequence

import numpy as np

from paddlish.providers.columns import Key, Rows
from paddlish.providers.formats.csv_dialect import Dialect
from paddlish.providers.formats.csv_records import RecordParser, Row
from paddlish.providers.formats.files import TextFile, Texts
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.formats.table import (
    MIN_BATCH_ROWS,
    Expected,
    Table,
    matrix_indices,
    merged,
    name_key,
    unique_names,
)
from paddlish.providers.strings import Index, is_worth_scanning

_MANY_COLUMNS = 100
_MAX_BATCH_CHARACTERS = 1 << 25


class CsvTable(Table):
    format = "csv"

    def __init__(
        self, text: TextFile, dialect: Dialect | None, quotes: bool | None, expected: Expected
    ) -> None:
        """A blank file has no `dialect`."""
        super().__init__(text.file.name, expected)
        self._text, self._quotes, self.columns = text, quotes, []
        if dialect is None:
            return
        self._dialect, first = dialect, dialect.first.cells
        self.header_line = dialect.first.start + 1
        self.columns = list(range(1, len(first) + 1))
        if dialect.has_header:
            self.columns = unique_names(first)
            self.unnamed = [key for key, cell in zip(self.columns, first, strict=True) if not cell]
            if self.columns != first:
                self._refuse_repeated_names(first)

    def _refuse_repeated_names(self, header: list[str]) -> None:
        """Unless the model knows of the second column, either might be the one that it wants."""
        needed = {name_key(str(key)) for key in self.expected.needed}
        known = {*self.expected.columns, *self.expected.needed}
        for key, cell in zip(self.columns, header, strict=True):
            if cell and key != cell and key not in known and name_key(cell) in needed:
                raise self.error(self.header_line, f"several columns are called {cell!r}")

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        dialect, file = self._dialect, self._text.file
        texts = self._text.texts(dialect.first.stop if dialect.has_header else dialect.first.start)
        if len(indices) > _MANY_COLUMNS and not file.is_pipe:
            texts = _joined(texts)
        records, is_long = RecordParser(file, dialect, self._quotes), False
        by_slot, every = matrix_indices(matrices), merged(indices, matrices)
        self._held: list[Row] = []
        for start, text in texts:
            is_long = is_worth_scanning(len(text)) or (is_long and not file.is_pipe)
            may_scan = is_long and not records.unfinished and not self._held
            stray = records.allows_stray_quotes
            scanned = self._scan(start, text, indices, by_slot, stray) if may_scan else None
            yield scanned or _to_rows(self._samples(records.rows(start, text)), every)
        yield _to_rows(self._samples(records.finish()), every)

    def _samples(self, rows: list[Row]) -> list[Row]:
        """In prediction a row with no values is a sample, unless it only trails the file."""
        width, is_prediction = len(self.columns), self.expected.is_prediction
        header = self._dialect.first.cells if self._dialect.has_header and width > 1 else None
        # Whoever sends one row down a pipe waits for its answer.
        is_awaited = self._text.file.is_pipe and len(rows) == 1 and not self._held
        kept: list[Row] = []
        for number, row in rows:
            if row == header:  # Files that were joined repeat it.
                continue
            is_empty_text = width == 1 and row == [""] and self.expected.sole_input
            if "".join(row).strip() or (is_prediction and is_empty_text):
                if self._held:
                    kept += self._held
                    self._held = []
                kept.append((number, row))
            elif is_prediction and (row or width == 1):
                (kept if is_awaited else self._held).append((number, [""] * width))
        return kept

    def _scan(
        self,
        start: int,
        text: str,
        indices: dict[Key, int],
        matrices: dict[str, Index],
        allows_stray_quotes: bool,
    ) -> Rows | None:
        """The native path, with no Python for each cell. None for text that needs more care."""
        delimiter, width = self._dialect.delimiter, len(self.columns)
        if delimiter in " \0" or delimiter.isdigit() or not delimiter.isascii():
            return None
        fields = ScannedFields(text, delimiter, has_quotes=self._quotes is not False)
        firsts = np.arange(0, len(fields.terminators), width)
        if not np.array_equal(np.flatnonzero(fields.terminators == NEWLINE), firsts + width - 1):
            return None
        lines: Sequence[int] = range(start, start + len(firsts))
        if '"' in text and len(breaks := np.flatnonzero(fields.bytes == NEWLINE)) > len(firsts):
            if allows_stray_quotes:
                return None
            lines = (start + breaks.searchsorted(fields.starts[firsts])).tolist()
        if " " in text:
            fields.skip_spaces()
        if not fields.unquote() or _has_blank_row(fields, firsts, width):
            return None
        if (
            self._dialect.has_header
            and width > 1
            and _has_row(fields, firsts, self._dialect.first.cells)
        ):
            return None
        cells = {key: fields.at(firsts + index) for key, index in indices.items()}
        by_slot = {name: fields.at(np.add.outer(firsts, each)) for name, each in matrices.items()}
        return Rows(cells, lines, matrices=by_slot)


def _to_rows(rows: list[Row], indices: dict[Key, int]) -> Rows:
    if not rows:
        return Rows({}, [])
    numbers, cells = zip(*rows, strict=True)
    by_index = list(zip(*cells, strict=True))
    return Rows({key: list(by_index[index]) for key, index in indices.items()}, list(numbers))


def _joined(texts: Texts) -> Texts:
    """Longer texts, with enough rows for a wide table."""
    parts: list[str] = []
    first = size = 0
    for start, text in texts:
        if parts and (start - first >= MIN_BATCH_ROWS or size > _MAX_BATCH_CHARACTERS):
            yield first, "".join(parts)
            parts, size = [], 0
        first, size = first if parts else start, size + len(text)
        parts.append(text)
    if parts:
        yield first, "".join(parts)


def _has_row(fields: ScannedFields, firsts: Index, row: list[str]) -> bool:
    """Whether any row may be this one, by the first byte of each of its cells."""
    for index, cell in enumerate(row):
        if cell:
            firsts = firsts[fields.bytes[fields.starts[firsts + index]] == cell.encode()[0]]
        if not len(firsts):
            return False
    return all(cell in fields.at(firsts + index).unique()[0] for index, cell in enumerate(row))


def _has_blank_row(fields: ScannedFields, firsts: Index, width: int) -> bool:
    for index in range(width):
        starts, stops = fields.starts[firsts + index], fields.stops[firsts + index]
        last = fields.bytes[stops - 1]
        # Some white space, such as the no-break space, lies beyond ASCII.
        firsts = firsts[(starts == stops) | (last <= ord(" ")) | (last > ord("~"))]
        if not len(firsts):
            return False
    names, codes = fields.at(np.add.outer(firsts, range(width))).unique()
    is_blank = np.array([not name.strip() for name in names])[codes]
    return bool(is_blank.reshape(len(firsts), -1).all(axis=1).any())
