"""The reader for CSV, TSV and other delimited files, with typed columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.columns import Key, Rows
from paddlish.providers.formats.csv_dialect import CsvLayout, RecordParser, name_key, sniff_layout
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.reader import REST, Reader
from paddlish.providers.strings import is_worth_scanning


@dataclass(kw_only=True)
class CsvReader(Reader):
    header: bool = True
    delimiter: str | None = None
    """By default whichever of comma, semicolon, tab and bar fits the file."""
    decimal: str | None = None
    quotes: bool = True

    layout_options = ("encoding", "delimiter", "decimal", "quotes")

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, got {self.delimiter!r}")

    def described_slots(self) -> dict[str, Any]:
        specs = {name: x if isinstance(x, dict) else {"type": x} for name, x in self.slots.items()}
        defaults = {"decimal": self.decimal}
        return {
            x: defaults | y if y.get("type") in ("number", "target") else y
            for x, y in specs.items()
        }

    def infer_schema(self, file: DataFile) -> Any:
        given = [spec.get("column", name) for name, spec in self.described_slots().items()]
        keys = [key for each in given for key in (each if isinstance(each, list) else [each])]
        names = [key for key in keys if isinstance(key, str) and key != REST]
        if names and not self.header:
            raise file.error(None, f"with no header, give {names[0]!r} a column by its number")
        sniffed = sniff_layout(file, self.delimiter, names, self.header)
        if sniffed is None:
            raise file.error(None, "there are no samples to learn from")
        first = sniffed[0].first_row
        if not self.header:
            return {"columns": list(range(1, len(first) + 1))}
        as_configured = {name_key(name): name for name in names}
        return {"columns": [as_configured.get(name_key(name), name) for name in first]}

    def all_columns(self) -> list[Key]:
        is_rest = any(x.get("column") == REST for x in self.described_slots().values())
        return [key for key in self.inferred_schema["columns"] if key != "" or not is_rest]

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        names = list(map(str, columns)) if self.header else []
        if (sniffed := sniff_layout(file, self.delimiter, names, self.header)) is None:
            return
        layout, texts = replace(sniffed[0], has_quotes=self.quotes), sniffed[1]
        indices = self._column_indices(file, layout, columns)
        scanner, records = (
            _Scanner(layout, *self.matrix_columns(indices)),
            RecordParser(file, layout),
        )
        is_long = False
        for start, text in texts:
            is_long = is_worth_scanning(len(text)) or (is_long and not file.is_pipe)
            if is_long and not records.unfinished and (scanned := scanner.rows(start, text)):
                yield scanned
                continue
            line_numbers, rows = records.rows(start, text) if text else ([], [])
            if rows:
                by_index = list(map(list, zip(*rows, strict=True)))
                yield Rows({key: by_index[index] for key, index in indices.items()}, line_numbers)
        records.finish()

    def _column_indices(
        self, file: DataFile, layout: CsvLayout, columns: list[Key]
    ) -> dict[Key, int]:
        if self.header:
            keys = list(map(name_key, layout.first_row))
            counts, indices = Counter(keys), {key: index for index, key in enumerate(keys)}
            wanted = {key: name_key(str(key)) for key in columns}
            for key, name in wanted.items():
                if counts[name] > 1:
                    raise file.error(layout.start + 1, f"several columns are called {key!r}")
            return {key: indices[name] for key, name in wanted.items()}
        all_keys = self.inferred_schema["columns"]
        targets = {key for each in self.encoders.values() if each.is_target for key in each.keys}
        unlabelled = [key for key in all_keys if key in columns or key not in targets]
        for present in (all_keys, unlabelled):
            if len(present) == len(layout.first_row):
                return {key: present.index(key) for key in columns}
        problem = f"got {len(layout.first_row)} cell(s); the training data has {len(all_keys)}"
        raise file.error(layout.start + 1, problem)


@dataclass(frozen=True)
class _Scanner:
    """The native path: reads complete rows of equal width with no Python for each field."""

    layout: CsvLayout
    matrices: dict[str, NDArray[np.int64]]
    """The column indices of each slot that takes its numbers as a matrix."""
    indices: dict[Key, int]
    """The indices of the columns that other slots read."""

    def rows(self, start: int, text: str) -> Rows | None:
        """None for text that needs more care, or an explanation."""
        delimiter, width = self.layout.delimiter, len(self.layout.first_row)
        if delimiter in " \0" or delimiter.isdigit() or not delimiter.isascii():
            return None
        fields = ScannedFields(text, delimiter, has_quotes=self.layout.has_quotes)
        firsts = np.arange(0, len(fields.terminators), width)
        if not np.array_equal(np.flatnonzero(fields.terminators == NEWLINE), firsts + width - 1):
            return None
        lines: Sequence[int] = range(start, start + len(firsts))
        if '"' in text and len(breaks := np.flatnonzero(fields.bytes == NEWLINE)) > len(firsts):
            lines = (start + breaks.searchsorted(fields.starts[firsts])).tolist()
        if " " in text:
            fields.skip_spaces()
        if not fields.unquote() or self._has_blank_row(fields, firsts):
            return None
        matrices = {x: fields.at(np.add.outer(firsts, y)) for x, y in self.matrices.items()}
        return Rows(
            {x: fields.at(firsts + y) for x, y in self.indices.items()}, lines, matrices=matrices
        )

    def _has_blank_row(self, fields: ScannedFields, firsts: NDArray[np.int64]) -> bool:
        indices = range(len(self.layout.first_row))
        for index in indices:
            starts, stops = fields.starts[firsts + index], fields.stops[firsts + index]
            last = fields.bytes[stops - 1]
            # Some white space, such as the no-break space, lies beyond ASCII.
            firsts = firsts[(starts == stops) | (last <= ord(" ")) | (last > ord("~"))]
            if not len(firsts):
                return False
        names, codes = fields.at(np.add.outer(firsts, indices)).unique()
        is_blank = np.array([not name.strip() for name in names])[codes]
        return bool(is_blank.reshape(len(firsts), -1).all(axis=1).any())
