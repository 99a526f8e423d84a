"""Reads a user's file without being told its format."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from paddlish.errors import DataError
from paddlish.providers.features.numeric import CellError, numbers
from paddlish.providers.formats.csv_dialect import Records, find_table
from paddlish.providers.formats.files import lines_of, opened
from paddlish.providers.formats.jsonl import objects
from paddlish.providers.formats.text import MARK, unquoted

Format = Literal["fasttext", "jsonl", "libsvm", "conll", "csv"]
Run = tuple[list[int], list[list[str]]]
"""Rows, after the line of each."""

_LINES_JUDGED = 500
_LIBSVM = re.compile(r"[-+\d.eE,]+(\s+(qid|\d+):\S+)+\s*(#.*)?")
_LONGEST_NAME = 60


@dataclass(frozen=True)
class UserFile:
    path: str
    encoding: str = "utf-8"
    has_header: bool | None = None

    def lines(self) -> Iterator[tuple[int, str]]:
        with opened(self.path, self.encoding) as file:
            for start, lines in file.runs():
                yield from enumerate(lines, start)

    def format(self) -> Format:
        suffixes = set(Path(self.path.lower()).suffixes)
        if unread := suffixes & {".npy", ".npz", ".xls", ".xlsx", ".parquet", ".zip"}:
            raise DataError(f"{self.path}: init reads text, not {unread.pop()}; save it as CSV")
        head = [line.strip() for _, line in islice(self.lines(), _LINES_JUDGED)]
        full = [line for line in head if line and not line.startswith("#")]
        if not full:
            raise DataError(f"{self.path}: there are no samples to learn from")
        if MARK in full[0]:
            return "fasttext"
        if full[0].startswith("{") or suffixes & {".jsonl", ".json"}:
            return "jsonl"
        if 2 * sum(bool(_LIBSVM.fullmatch(line)) for line in full) > len(full):
            return "libsvm"
        # Sentences are runs of short lines, and the columns have no spaces inside them.
        breaks = len(re.findall(r"\S\n\n+\S", "\n".join(head)))
        widths = {len(line.split()) for line in full}
        has_sentences = 2 <= breaks < len(full) / 2 and len(widths) == 1 and 1 not in widths
        is_named = suffixes & {".conll", ".conllu", ".iob", ".bio"}
        return "conll" if is_named or (has_sentences and ".csv" not in suffixes) else "csv"

    def table(self) -> tuple[list[str | int], Iterator[Run]]:
        """The columns' names, or their numbers if there is no header, and the rows."""
        if self.format() == "jsonl":
            return self._objects()
        runs = self._delimited()
        lines, rows = next(runs)
        while len(rows) < _LINES_JUDGED and (more := next(runs, None)):
            lines, rows = lines + more[0], rows + more[1]
        # A spreadsheet pads a title with empty cells.
        start = next((at for at, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
        lines, rows = lines[start:], rows[start:]
        if not (_is_header(rows) if self.has_header is None else self.has_header):
            return list(range(1, len(rows[0]) + 1)), chain([(lines, rows)], runs)
        return [name.strip() for name in rows[0]], chain([(lines[1:], rows[1:])], runs)

    def _delimited(self) -> Iterator[Run]:
        with opened(self.path, self.encoding) as file:
            table = find_table(file, None, [], has_header=False)
            if table is None or len(table[0].first) < 2:
                problem = "expected two or more columns, with tabs, commas or semicolons between"
                raise file.error(None, problem)
            layout, texts = table
            # In plain TSV a quote is only a character. A spreadsheet's may hold a line break.
            tabs = len(layout.first) - 1
            body = (line for number, line in self.lines() if number > layout.start and line.strip())
            if layout.delimiter == "\t" and all(line.count("\t") >= tabs for line in body):
                yield from (_plain_rows(start, lines_of(text), tabs) for start, text in texts)
                return
            records = Records(file, layout)
            yield from (records.rows(start, text) for start, text in texts)
            records.finish()

    def _objects(self) -> tuple[list[str | int], Iterator[Run]]:
        def runs() -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
            with opened(self.path, self.encoding) as file:
                yield from objects(file)

        keys = list(dict.fromkeys(key for _, records in runs() for x in records for key in x))
        rows = ((at, [[_cell(x.get(key)) for key in keys] for x in run]) for at, run in runs())
        return list(keys), rows


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _plain_rows(start: int, lines: list[str], tabs: int) -> Run:
    kept = [(number, line) for number, line in enumerate(lines, start) if line.strip(' \t"')]
    rows = []
    for _, line in kept:
        cells = line.split("\t")
        while len(cells) > tabs + 1 and not cells[-1].strip():
            cells.pop()
        # Any other tab is part of the text, which is the longest cell.
        at, extra = min(cells.index(max(cells, key=len)), tabs), len(cells) - tabs
        cells[at : at + extra] = [" ".join(cells[at : at + extra])]
        rows.append(list(map(unquoted, cells)))
    return [number for number, _ in kept], rows


def _are_numbers(cells: list[str]) -> bool:
    try:
        numbers([cell.replace(",", ".") for cell in cells])
    except CellError:
        return False
    return True


def _is_header(rows: list[list[str]]) -> bool:
    """A header has words above numbers, or short names that are not among their columns' values."""
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    if any(not _are_numbers(x[:1]) and any(x[1:]) and _are_numbers(x[1:]) for x in columns):
        return True
    return not any(
        name and (name in rest or _are_numbers([name]) or len(name) > _LONGEST_NAME)
        for name, *rest in columns
    )
