"""Parses the lines of a delimited file into rows of one width, with Python's `csv` module."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from paddlish.messages import show
from paddlish.providers.formats.csv_dialect import Dialect, allow_long_fields
from paddlish.providers.formats.files import DataFile

Row = tuple[int, list[str]]
"""The number of its first line, and its cells. A blank line has none."""

_QUOTED = re.compile(r' *"((?:[^"]|"")*)" *')
_QUOTING_HINT = (
    "A cell that starts with a quote must end with one, and double those inside it. "
    "If quotes are just text in this file, set the option quotes to false."
)


def unquoted(cell: str) -> str:
    """Without the quotes that a spreadsheet puts around it. Any others are text."""
    quoted = '"' in cell and _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


class RecordParser:
    """Parses texts into rows, holding back a quoted cell that continues in the next text."""

    def __init__(self, file: DataFile, dialect: Dialect, quotes: bool | None) -> None:
        self._file, self._delimiter, self._first = file, dialect.delimiter, dialect.first.cells
        self._has_header = dialect.has_header
        self.allows_stray_quotes = quotes is None and dialect.delimiter == "\t"
        """Plain TSV has no quoting, but a spreadsheet's has."""
        self.unfinished: list[str] = []
        self._unfinished_at = 0
        quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
        self._dialect = csv.reader(
            (), delimiter=dialect.delimiter, quoting=quoting, skipinitialspace=True, strict=True
        ).dialect
        allow_long_fields()

    def rows(self, start: int, text: str) -> list[Row]:
        start, lines = start - len(self.unfinished), [*self.unfinished, *io.StringIO(text)]
        is_careful = self.allows_stray_quotes and ('"' in text or self.unfinished)
        parse = self._tab_separated if is_careful else self._strict
        rows, done, width = [], 0, len(self._first)
        for stop, row in parse(start, lines):
            is_whole = len(row) == width or not row
            rows.append((start + done, row if is_whole else self._fit(row, start + done)))
            done = stop
        self.unfinished, self._unfinished_at = lines[done:], start + done
        return rows

    def finish(self) -> list[Row]:
        """The row that was held back, at the end of the file."""
        if not self.unfinished:
            return []
        if self.allows_stray_quotes and not "".join(self.unfinished[1:]).strip():
            return [
                (self._unfinished_at, self._fit(_plain(self.unfinished[0]), self._unfinished_at))
            ]
        problem = f"a quote opens and never closes. {_QUOTING_HINT}"
        raise self._file.error(self._unfinished_at, problem)

    def _strict(self, start: int, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the number of lines that are done with."""
        reader, done = csv.reader(lines, self._dialect), 0
        try:
            for row in reader:
                yield (done := reader.line_num), row
        except csv.Error as error:
            if "end of data" in str(error):
                return
            if len(self._first) > 1:
                raise self._file.error(start + done, f"{error}. {_QUOTING_HINT}") from None
        else:
            return
        # One column of texts, saved by no CSV writer.
        yield from (
            (at, [unquoted(x[:-1])] * (x != "\n")) for at, x in enumerate(lines[done:], done + 1)
        )

    def _tab_separated(self, start: int, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """A quote spans lines only if they are not whole rows by themselves."""
        at, tabs = 0, max(1, len(self._first) - 1)
        while at < len(lines):
            row, count = _plain(lines[at]), 1
            if '"' in lines[at]:
                following = next(
                    (x for x in map(lines.__getitem__, range(at + 1, len(lines))) if x.strip()),
                    None,
                )
                is_whole = lines[at].count("\t") >= tabs
                is_alone = is_whole and following is not None and following.count("\t") >= tabs
                reader = csv.reader(
                    map(lines.__getitem__, range(at, at + 1 if is_alone else len(lines))),
                    self._dialect,
                )
                try:
                    row, count = next(reader), reader.line_num
                except csv.Error as error:
                    if "end of data" in str(error) and not is_alone:
                        return
            at += count
            yield at, row

    def _fit(self, row: list[str], number: int) -> list[str]:
        """Pad or trim a row. Only trailing cells that are empty or unnamed may come and go."""
        first, width = self._first, len(self._first)
        if not "".join(row).strip():
            return [""] * width if len(row) > 1 else []
        if not "".join(row[width:] + first[len(row) :]).strip():
            return (row + [""] * width)[:width]
        if width == 1 and self._has_header and any(cell[:1].isalpha() for cell in row):
            return [f"{self._delimiter} ".join(row)]
        at = row.index(max(row, key=len))
        if self.allows_stray_quotes and len(row) > width == 2 and " " in row[at]:
            at = min(at, 1)  # The other tabs are part of the text.
            return [*row[:at], " ".join(row[at : at + len(row) - 1]), *row[at + len(row) - 1 :]]
        hint = f" Quote a cell that holds {self._delimiter!r}." * (len(row) > width)
        problem = f"got {len(row)} cell(s), {show(row)}; the table has {width} columns.{hint}"
        raise self._file.error(number, problem)


def _plain(line: str) -> list[str]:
    cells = line[:-1].split("\t") if line != "\n" else []
    return [unquoted(cell.lstrip(" ")) for cell in cells]
