"""CSV dialect and header sniffing, and record parsing with Python's `csv` module."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from paddlish.messages import choices, show
from paddlish.providers.formats.files import DataFile

Texts = Iterator[tuple[int, str]]

_DELIMITERS = "\t,;|"
_LINES_SEARCHED = 100
_TITLE_LINES = 5
_MAX_FIELD_SIZE = 1 << 24
_QUOTING_HINT = (
    "A cell that starts with a quote must end with one, and double those inside it. "
    "If quotes are just text in this file, set the option quotes to false."
)


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    first_row: list[str]
    """The fields of the first row, which may be the header."""
    start: int
    stop: int
    """That row takes the lines from `start` up to `stop`, counted from 0."""
    has_quotes: bool = True


def name_key(name: str) -> str:
    """Column names that differ only in case or spacing are the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def sniff_layout(
    file: DataFile, delimiter: str | None, names: Sequence[str], has_header: bool
) -> tuple[CsvLayout, Texts] | None:
    """The layout and the lines after any header, or None for a blank file.

    The header is the first row that has all of `names`. Without any, the rows' widths decide.
    """
    texts, peeked, head, layout = file.texts(), "", list[str](), None
    for _, text in texts:
        peeked += text
        head = peeked.split("\n", _LINES_SEARCHED)[:-1]
        layout = _sniff_by_names(head, delimiter, names) if names else None
        if layout or len(head) >= _LINES_SEARCHED or not (has_header or file.stream.seekable()):
            break
    sniffed = layout or _sniff_by_widths(head, delimiter, has_header)
    if sniffed is None:
        return None
    if names and not layout:
        keys = set(map(name_key, sniffed.first_row))
        missing = next((name for name in names if name_key(name) not in keys), names[0])
        problem = f"expected a header with the column {missing!r}"
        raise file.error(
            sniffed.start + 1, f"{problem}; {choices(missing, sniffed.first_row[:30])}"
        )
    skipped = sniffed.stop if has_header else sniffed.start
    return sniffed, chain([(skipped + 1, peeked.split("\n", skipped)[-1])], texts)


def peek_header(file: DataFile, name: str) -> CsvLayout | None:
    """The header, if a file that might also be plain lines starts as CSV with this column."""
    lines = file.peek_lines()[:_TITLE_LINES]
    layout = _sniff_by_names(lines, None, [name])
    if layout and len(layout.first_row) == 1 and (layout.start or len(lines) == 1):
        return None  # Just a line that equals the name.
    return layout


def _candidates(lines: list[str], delimiter: str) -> Iterator[CsvLayout]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    start = 0
    with suppress(csv.Error):
        for row in reader:
            if any(fields := [field.strip() for field in row]):
                yield CsvLayout(delimiter, fields, start, reader.line_num)
            start = reader.line_num


def _sniff_by_names(
    lines: list[str], delimiter: str | None, names: Sequence[str]
) -> CsvLayout | None:
    wanted = set(map(name_key, names))
    delimiters = [
        x for x in delimiter or _DELIMITERS if len(wanted) == 1 or any(x in y for y in lines)
    ]
    rows = chain.from_iterable(_candidates(lines, each) for each in delimiters)
    return next((row for row in rows if wanted <= set(map(name_key, row.first_row))), None)


def _sniff_by_widths(lines: list[str], delimiter: str | None, has_header: bool) -> CsvLayout | None:
    """The delimiter that gives most rows one width. A comma loses ties, as fields hold commas."""
    best, best_score = None, (False, 0.0)
    for each in delimiter or "\t;|,":
        if not (rows := list(_candidates(lines, each))):
            continue
        width, count = Counter(len(row.first_row) for row in rows).most_common(1)[0]
        if (score := (width > 1, count / len(rows))) > best_score:
            # A spreadsheet pads a title to the full width, with empty fields.
            min_filled = width // 2 + 1 if has_header and width > 2 else min(width, 1 + has_header)
            full = (
                x
                for x in rows
                if len(x.first_row) == width and sum(map(bool, x.first_row)) >= min_filled
            )
            best, best_score = next(full, rows[0]), score
    return best


class RecordParser:
    """Parses texts into rows, holding back a quoted field that continues in the next text."""

    def __init__(self, file: DataFile, layout: CsvLayout) -> None:
        self._file, self._layout = file, layout
        self.unfinished: list[str] = []
        self._unfinished_at = 0
        quoting: Any = csv.QUOTE_MINIMAL if layout.has_quotes else csv.QUOTE_NONE
        self._dialect = csv.reader(
            (), delimiter=layout.delimiter, quoting=quoting, skipinitialspace=True, strict=True
        ).dialect
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD_SIZE))

    def rows(self, start: int, text: str) -> tuple[list[int], list[list[str]]]:
        """The line numbers and the rows that are not blank, each of the full width."""
        start, lines = start - len(self.unfinished), [*self.unfinished, *io.StringIO(text)]
        reader = csv.reader(lines, self._dialect)
        width, line_numbers, rows, done = len(self._layout.first_row), [], [], 0
        try:
            for row in reader:
                if "".join(row).strip():
                    line_numbers.append(start + done)
                    rows.append(row if len(row) == width else self._pad_or_trim(row, start + done))
                done = reader.line_num
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self._file.error(start + done, f"{error}. {_QUOTING_HINT}") from None
        self.unfinished, self._unfinished_at = lines[done:], start + done
        return line_numbers, rows

    def finish(self) -> None:
        if self.unfinished:
            raise self._file.error(
                self._unfinished_at, f"a quote opens and never closes. {_QUOTING_HINT}"
            )

    def _pad_or_trim(self, row: list[str], number: int) -> list[str]:
        """Pad or trim a row. Only trailing fields that are empty or unnamed may come and go."""
        first = self._layout.first_row
        if not "".join(row[len(first) :] + first[len(row) :]).strip():
            return (row + [""] * len(first))[: len(first)]
        hint = f" Quote a cell that holds {self._layout.delimiter!r}." * (len(row) > len(first))
        problem = f"got {len(row)} cell(s), {show(row)}; the table has {len(first)} columns.{hint}"
        raise self._file.error(number, problem)
