"""Reads a user's file, detecting its format and its header."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from paddlish.errors import DataError
from paddlish.providers.columns import FieldError
from paddlish.providers.formats.csv_dialect import RecordParser, sniff_layout
from paddlish.providers.formats.files import lines_of, open_data_file
from paddlish.providers.formats.jsonl import objects
from paddlish.providers.formats.text import LABEL_PREFIX, unquoted
from paddlish.providers.values.numbers import parse_numbers

Format = Literal["fasttext", "jsonl", "libsvm", "conll", "csv"]
Rows = tuple[list[int], list[list[str]]]
"""The line number of each row, and the rows."""

_SNIFF_LINES = 500
_LIBSVM = re.compile(r"[-+\d.eE,]+(\s+(qid|\d+):\S+)+\s*(#.*)?")
_MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class UserFile:
    path: str
    encoding: str = "utf-8"
    has_header: bool | None = None

    def lines(self) -> Iterator[tuple[int, str]]:
        with open_data_file(self.path, self.encoding) as file:
            for start, lines in file.runs():
                yield from enumerate(lines, start)

    def format(self) -> Format:
        suffixes = set(Path(self.path.lower()).suffixes)
        if unsupported := suffixes & {".npy", ".npz", ".xls", ".xlsx", ".parquet", ".zip"}:
            raise DataError(
                f"{self.path}: init reads text, not {unsupported.pop()}; save it as CSV"
            )
        head = [line.strip() for _, line in islice(self.lines(), _SNIFF_LINES)]
        nonblank = [line for line in head if line and not line.startswith("#")]
        if not nonblank:
            raise DataError(f"{self.path}: there are no samples to learn from")
        if LABEL_PREFIX in nonblank[0]:
            return "fasttext"
        if nonblank[0].startswith("{") or suffixes & {".jsonl", ".json"}:
            return "jsonl"
        if 2 * sum(bool(_LIBSVM.fullmatch(line)) for line in nonblank) > len(nonblank):
            return "libsvm"
        # Sentences are groups of short lines, and the columns have no spaces inside them.
        breaks = len(re.findall(r"\S\n\n+\S", "\n".join(head)))
        widths = {len(line.split()) for line in nonblank}
        has_sentences = 2 <= breaks < len(nonblank) / 2 and len(widths) == 1 and 1 not in widths
        is_named = suffixes & {".conll", ".conllu", ".iob", ".bio"}
        return "conll" if is_named or (has_sentences and ".csv" not in suffixes) else "csv"

    def table(self) -> tuple[list[str | int], Iterator[Rows]]:
        """The columns' names, or their numbers if there is no header, and the rows."""
        if self.format() == "jsonl":
            return self._objects()
        chunks = self._delimited()
        lines, rows = next(chunks)
        while len(rows) < _SNIFF_LINES and (more := next(chunks, None)):
            lines, rows = lines + more[0], rows + more[1]
        # A spreadsheet pads a title with empty fields.
        start = next((at for at, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
        lines, rows = lines[start:], rows[start:]
        if not (_is_header(rows) if self.has_header is None else self.has_header):
            return list(range(1, len(rows[0]) + 1)), chain([(lines, rows)], chunks)
        return [name.strip() for name in rows[0]], chain([(lines[1:], rows[1:])], chunks)

    def _delimited(self) -> Iterator[Rows]:
        with open_data_file(self.path, self.encoding) as file:
            sniffed = sniff_layout(file, None, [], has_header=False)
            if sniffed is None or len(sniffed[0].first_row) < 2:
                problem = "expected two or more columns, with tabs, commas or semicolons between"
                raise file.error(None, problem)
            dialect, texts = sniffed
            # In plain TSV a quote is only a character. In a spreadsheet's, quotes may span lines.
            tabs = len(dialect.first_row) - 1
            body = (
                line for number, line in self.lines() if number > dialect.start and line.strip()
            )
            if dialect.delimiter == "\t" and all(line.count("\t") >= tabs for line in body):
                yield from (_plain_rows(start, lines_of(text), tabs) for start, text in texts)
                return
            records = RecordParser(file, dialect)
            yield from (records.rows(start, text) for start, text in texts)
            records.finish()

    def _objects(self) -> tuple[list[str | int], Iterator[Rows]]:
        def chunks() -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
            with open_data_file(self.path, self.encoding) as file:
                yield from objects(file)

        keys = list(dict.fromkeys(key for _, records in chunks() for x in records for key in x))
        rows = (
            (at, [[_field_text(x.get(key)) for key in keys] for x in chunk])
            for at, chunk in chunks()
        )
        return list(keys), rows


def _field_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_field_text, value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _plain_rows(start: int, lines: list[str], tabs: int) -> Rows:
    kept = [(number, line) for number, line in enumerate(lines, start) if line.strip(' \t"')]
    rows = []
    for _, line in kept:
        fields = line.split("\t")
        while len(fields) > tabs + 1 and not fields[-1].strip():
            fields.pop()
        # Any other tab is part of the text, which is the longest field.
        at, extra = min(fields.index(max(fields, key=len)), tabs), len(fields) - tabs
        fields[at : at + extra] = [" ".join(fields[at : at + extra])]
        rows.append(list(map(unquoted, fields)))
    return [number for number, _ in kept], rows


def _are_numbers(fields: list[str]) -> bool:
    try:
        parse_numbers([field.replace(",", ".") for field in fields])
    except FieldError:
        return False
    return True


def _is_header(rows: list[list[str]]) -> bool:
    """A header has words above numbers, or short names that are not among their columns' values."""
    columns = [[field.strip() for field in column] for column in zip(*rows, strict=True)]
    if any(not _are_numbers(x[:1]) and any(x[1:]) and _are_numbers(x[1:]) for x in columns):
        return True
    return not any(
        name and (name in rest or _are_numbers([name]) or len(name) > _MAX_NAME_LENGTH)
        for name, *rest in columns
    )
