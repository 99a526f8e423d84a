"""Finds the delimiter, the title and the header of a delimited file, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from paddlish.providers.columns import Key
from paddlish.providers.formats.files import TextFile
from paddlish.providers.formats.table import (
    Expected,
    Layout,
    column_choices,
    name_key,
    unique_names,
)

_DELIMITERS = "\t;|,"
"""A comma loses ties, as fields hold commas."""
_LINES_SEARCHED = 100
_CELLS_SEARCHED = 1000
_TITLE_LINES = 10
_MAX_NAME_LENGTH = 60
_MAX_NAME_WORDS = 5
_MAX_FIELD_SIZE = 1 << 24
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\t,;]*')
_NUMERAL = re.compile(r"[-+($€£]*[.,]?\d[\d.,:/ T-]*(e[-+]?\d+)?[%)Z]?", re.IGNORECASE)
"""A number or a date, loosely."""
_NO_VALUE = re.compile(r"\W*|n/?a|nan|null|none", re.IGNORECASE)


@dataclass(frozen=True)
class Record:
    cells: list[str]
    start: int
    stop: int
    """It takes the lines from `start` up to `stop`, counted from 0."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    first: Record
    """The header if there is one, and otherwise the first row."""
    has_header: bool
    body: Sequence[Record] = ()
    """Some of the rows after `first`."""

    @property
    def is_even(self) -> bool:
        """Whether the rows have the width of the first, but for blank cells at their ends."""
        width = len(self.first.cells)
        return all(len(x.cells) >= width and not any(x.cells[width:]) for x in self.body)


def sniff(text: TextFile, layout: Layout, expected: Expected) -> Dialect | None:
    """None for a blank file. The header is the first row that has the columns that are needed."""
    names = [key for key in expected.inputs or expected.needed if isinstance(key, str) and key]
    if layout.header is False or expected.is_numbered or not names:
        while not text.filled and text.extend_head():
            pass
        return by_widths(text, layout, False if expected.is_numbered else layout.header)
    while not (found := find_header(text, layout, expected)):
        if len(text.head) >= _LINES_SEARCHED or not text.extend_head():
            break
    if found or not (guess := by_widths(text, layout, True)):
        return found
    keys = set(map(name_key, guess.first.cells))
    missing = next((name for name in names if name_key(name) not in keys), names[0])
    hint = column_choices(missing, guess.first.cells)
    problem = f"expected a header with the column {missing!r}; {hint}"
    raise text.file.error(guess.first.start + 1, problem)


def find_header(text: TextFile, layout: Layout, expected: Expected) -> Dialect | None:
    """The earliest row that names the needed inputs."""
    keys = [key for key in expected.inputs or expected.needed if key != ""]
    wanted = [key for key in keys if isinstance(key, str) or expected.aliases.get(key)]
    lines, found = text.head[:_LINES_SEARCHED], None
    delimiters = _delimiters(text, layout) if wanted else []
    for delimiter in delimiters:
        records = _records(lines[: found.first.start] if found else lines, delimiter)
        # A header of one name is a whole row under any delimiter, and then that is a comma.
        least = 1 if delimiter == "," or len(delimiters) == 1 else 2
        header = next(
            (x for x in records if len(x.cells) >= least and _names(x, wanted, expected)), None
        )
        if header:
            body = _records(lines[header.stop :], delimiter)
            dialect = _with_row_names(
                Dialect(
                    delimiter,
                    header,
                    True,
                    [*islice(body, min(_TITLE_LINES, 2 + _CELLS_SEARCHED // len(header.cells)))],
                )
            )
            is_sure = delimiter != " " or len(delimiters) == 1 or len(wanted) > 1
            found = dialect if is_sure or _is_spaced_table(lines, dialect) else found
    return found


def _names(record: Record, wanted: list[Key], expected: Expected) -> bool:
    if set(record.cells).issuperset(wanted):
        return True
    cells = set(map(name_key, record.cells))
    if len(cells) < len(record.cells):
        cells.update(name_key(str(name)) for name in unique_names(record.cells))
    return all(not cells.isdisjoint(map(name_key, expected.names_of(key))) for key in wanted)


def by_widths(text: TextFile, layout: Layout, has_header: bool | None) -> Dialect | None:
    """Takes the delimiter that gives most rows one width."""
    best, best_score = None, (False, 0.0)
    for delimiter in _delimiters(text, layout):
        lines = text.head if has_header is None else text.head[:_LINES_SEARCHED]
        if delimiter == " " and best_score[0]:
            break
        if not (records := list(_records(lines, delimiter))):
            continue
        width, count = Counter(len(x.cells) for x in records).most_common(1)[0]
        score = (width > 1, count / len(records))
        if delimiter == " " and not layout.delimiter:
            spaced = _with_row_names(Dialect(delimiter, records[0], True, records[1:]))
            if not _is_spaced_table(lines, spaced):
                continue
        if score > best_score:
            best, best_score = (delimiter if width > 1 else layout.delimiter or ",", records), score
    if best is None:
        return None
    delimiter, records = best
    first = 0 if has_header is False else _after_title(records)
    width = Counter(len(x.cells) for x in records).most_common(1)[0][0]
    dialect = _with_row_names(Dialect(delimiter, records[first], True, records[first + 1 :]))
    above = [x for x in records[:first] if len(x.cells) == width and _is_row(x, records[first:])]
    if has_header or (has_header is None and _is_header(dialect, bool(above))):
        return dialect
    row = next((x for x in [*above, *records[first:]] if len(x.cells) == width), records[first])
    return Dialect(delimiter, row, False, [x for x in records if x.start > row.start])


def _delimiters(text: TextFile, layout: Layout) -> Sequence[str]:
    if layout.delimiter:
        return [layout.delimiter]
    if text.head and (declared := _SEPARATOR_LINE.fullmatch(text.head[0])):
        return [declared[1]]
    lines = text.head[:_LINES_SEARCHED]
    return [x for x in _DELIMITERS + " " if x == "," or any(x in line for line in lines)]


def _records(lines: Sequence[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not blank."""
    allow_long_fields()
    start = skipped = int(bool(lines and _SEPARATOR_LINE.fullmatch(lines[0])))
    ended = (line + "\n" for line in lines[skipped:])
    if delimiter == "\t" and all(
        "\t" in x for x in filter(str.strip, lines[_TITLE_LINES:] or lines)
    ):
        # No cell spans lines, so a stray quote must not swallow those after it.
        ended = (line.replace('"', "") if line.count('"') % 2 else line for line in ended)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Record(cells, start, skipped + reader.line_num)
            start = skipped + reader.line_num


def allow_long_fields() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD_SIZE))


def _is_spaced_table(lines: Sequence[str], dialect: Dialect) -> bool:
    """Spaces part the words of sentences too, so they need even rows, and quotes or numbers."""
    rows = dialect.body[:_TITLE_LINES]
    has_numbers = bool(rows) and all(any(map(_NUMERAL.fullmatch, x.cells)) for x in rows)
    return dialect.is_even and (has_numbers or '" "' in lines[dialect.first.start])


def _with_row_names(dialect: Dialect) -> Dialect:
    """R's write.table starts each row with a name, for which its header has no cell."""
    header, rows = dialect.first, [x.cells for x in dialect.body]
    is_wider = rows and all(len(row) == len(header.cells) + 1 for row in rows)
    if not is_wider or len({row[0] for row in rows}) < len(rows) or not any(x[-1] for x in rows):
        return dialect
    if dialect.delimiter != " " and not all(row[0].isdigit() for row in rows):
        return dialect
    return replace(dialect, first=replace(header, cells=["", *header.cells]))


def _after_title(records: list[Record]) -> int:
    """The index of the first row that is about as full as most. A title may be padded."""
    width = Counter(len(x.cells) for x in records).most_common(1)[0][0]
    usual = sorted(x.filled for x in records)[len(records) // 2]
    for at, (record, following) in enumerate(pairwise(records)):
        if len(record.cells) < width:  # Only blank cells, or the rows' names, may be left out.
            rest = Dialect(" ", record, True, records[at + 1 :])
            is_wide = rest.is_even or (_with_row_names(rest) is not rest and record.filled > 1)
        else:
            is_wide = not any(record.cells[width:])
        is_full = 2 * record.filled > usual or (not record.cells[0] and width == 2)
        is_set_apart = following.start > record.stop and following.filled > record.filled
        if is_wide and is_full and not (is_set_apart and record.cells[0]):
            return at
    return 0


def _is_row(record: Record, rows: list[Record]) -> bool:
    """Whether what might be a title is a row that lacks most of its values."""
    index, cell = next((at, cell) for at, cell in enumerate(record.cells) if cell)
    below = [x.cells[index] for x in rows if len(x.cells) > index]
    return cell in below or (not _is_word(cell) and _are_numerals(below)) or index > 0


def _is_header(dialect: Dialect, follows_rows: bool) -> bool:
    """A header has words above numbers, or short names that are not among their columns' values."""
    names = dialect.first.cells
    rows = [x.cells for x in dialect.body if len(x.cells) >= len(names) and x.cells != names]
    columns = list(zip(names, *rows, strict=False))
    repeats = sum(x.cells == names for x in dialect.body)  # Or else files were joined.
    if repeats > 2 and 3 * repeats > len(dialect.body):  # Too often for a header of joined files.
        return False
    numbered = [int(name) for name in names if name.isdecimal() and len(name) < 5]
    if any(_is_word(name) and _are_numerals(rest) for name, *rest in columns):
        return True
    if len(numbered) > 1 and all(b == a + 1 for a, b in pairwise(numbered)):
        # pandas' default names, or years. Rows of small integers can count up by chance.
        are_new = (name not in rest for name, *rest in columns if name.isdecimal())
        if numbered[0] in (0, *range(1900, 2100)) and (len(numbered) > 5 or all(are_new)):
            return True
    return (
        not follows_rows
        and not repeats
        and not any(
            name and (name in rest or _NUMERAL.fullmatch(name) or _is_sentence(name, rest))
            for name, *rest in columns
        )
    )


def _is_sentence(cell: str, below: Sequence[str]) -> bool:
    """Whether it reads like the texts below it. A survey has questions for names."""
    is_wordy = cell.count(" ") >= _MAX_NAME_WORDS or (" " in cell and cell[-1] in ".!")
    is_like_the_rest = 2 * sum(" " in each for each in below) > len(below) and cell[-1] != "?"
    return len(cell) > _MAX_NAME_LENGTH or (is_wordy and is_like_the_rest)


def _is_word(cell: str) -> bool:
    return not _NUMERAL.fullmatch(cell) and not _NO_VALUE.fullmatch(cell)


def _are_numerals(cells: Sequence[str]) -> bool:
    return not any(map(_is_word, cells)) and any(map(_NUMERAL.fullmatch, cells))
