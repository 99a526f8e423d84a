"""Reads a user's file, detecting its format and its header."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from paddlish.errors import DataError
from paddlish.providers.columns import to_list
from paddlish.providers.formats.detect import open_table
from paddlish.providers.formats.files import open_data_file
from paddlish.providers.formats.jsonl import objects
from paddlish.providers.formats.table import Layout
from paddlish.providers.formats.text import LABEL_PREFIX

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
        layout = Layout("csv", self.encoding, self.has_header)

        def chunks() -> Iterator[Rows]:
            with open_table(self.path, layout) as table:
                for rows in table.rows(table.columns):
                    yield list(rows.lines), list(map(list, zip(*rows.cells.values(), strict=True)))

        with open_table(self.path, layout) as table:
            return table.columns, chunks()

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


def sentences(file: Any) -> Iterator[list[list[tuple[int, list[str]]]]]:
    with open_table(file, Layout("conll")) as table:
        for rows in table.rows(table.columns):
            groups = zip(rows.lines, *map(to_list, rows.cells.values()), strict=True)
            yield [[(at, list(row)) for row in zip(*each, strict=True)] for at, *each in groups]
