"""CSV and its kin, with typed columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.features.numeric import Key
from paddlish.providers.formats.csv_dialect import Layout, Records, find_table, name_key
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.scanner import NEWLINE, Cells, is_worth_scanning
from paddlish.providers.reader import REST, Reader, Rows


@dataclass(kw_only=True)
class CsvReader(Reader):
    header: bool = True
    delimiter: str | None = None
    """By default whichever of comma, semicolon, tab and bar fits the file."""
    decimal: str = "."
    quotes: bool = True

    layout_options = ("encoding", "delimiter", "decimal", "quotes")

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, got {self.delimiter!r}")

    def described_slots(self) -> dict[str, Any]:
        specs = {name: x if isinstance(x, dict) else {"type": x} for name, x in self.slots.items()}
        mark = {"decimal": self.decimal}
        return {
            x: mark | y if y.get("type") in ("number", "target") else y for x, y in specs.items()
        }

    def survey(self, file: DataFile) -> Any:
        given = [spec.get("column", name) for name, spec in self.described_slots().items()]
        keys = [key for each in given for key in (each if isinstance(each, list) else [each])]
        names = [key for key in keys if isinstance(key, str) and key != REST]
        if names and not self.header:
            raise file.error(None, f"with no header, give {names[0]!r} a column by its number")
        table = find_table(file, self.delimiter, names, self.header)
        if table is None:
            raise file.error(None, "there are no samples to learn from")
        first = table[0].first
        if not self.header:
            return {"columns": list(range(1, len(first) + 1))}
        spelt = {name_key(name): name for name in names}
        return {"columns": [spelt.get(name_key(name), name) for name in first]}

    def all_columns(self) -> list[Key]:
        is_rest = any(x.get("column") == REST for x in self.described_slots().values())
        return [key for key in self.facts["columns"] if key != "" or not is_rest]

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        names = list(map(str, columns)) if self.header else []
        if (table := find_table(file, self.delimiter, names, self.header)) is None:
            return
        layout, texts = replace(table[0], has_quotes=self.quotes), table[1]
        places = self._places(file, layout, columns)
        scanner, records = _Scanner(layout, *self.gridded(places)), Records(file, layout)
        is_long = False
        for start, text in texts:
            is_long = is_worth_scanning(len(text)) or (is_long and not file.is_pipe)
            if is_long and not records.unfinished and (scanned := scanner.rows(start, text)):
                yield scanned
                continue
            numbers, rows = records.rows(start, text) if text else ([], [])
            if rows:
                by_place = list(map(list, zip(*rows, strict=True)))
                yield Rows({key: by_place[place] for key, place in places.items()}, numbers)
        records.finish()

    def _places(self, file: DataFile, layout: Layout, columns: list[Key]) -> dict[Key, int]:
        if self.header:
            keys = list(map(name_key, layout.first))
            counts, places = Counter(keys), {key: place for place, key in enumerate(keys)}
            wanted = {key: name_key(str(key)) for key in columns}
            for key, name in wanted.items():
                if counts[name] > 1:
                    raise file.error(layout.start + 1, f"several columns are called {key!r}")
            return {key: places[name] for key, name in wanted.items()}
        every = self.facts["columns"]
        answers = {key for each in self.fields.values() if each.is_answer for key in each.keys}
        for present in (every, [key for key in every if key in columns or key not in answers]):
            if len(present) == len(layout.first):
                return {key: present.index(key) for key in columns}
        problem = f"got {len(layout.first)} cell(s); the training data has {len(every)}"
        raise file.error(layout.start + 1, problem)


@dataclass(frozen=True)
class _Scanner:
    """Reads whole, even rows with no Python for each cell."""

    layout: Layout
    grids: dict[str, NDArray[np.int64]]
    """The places of each slot that takes its numbers as a matrix."""
    places: dict[Key, int]
    """Those of the columns that other slots read."""

    def rows(self, start: int, text: str) -> Rows | None:
        """None for text that needs more care, or an explanation."""
        mark, width = self.layout.delimiter, len(self.layout.first)
        if mark in " \0" or mark.isdigit() or not mark.isascii():
            return None
        cells = Cells(text, mark, has_quotes=self.layout.has_quotes)
        firsts = np.arange(0, len(cells.closers), width)
        if not np.array_equal(np.flatnonzero(cells.closers == NEWLINE), firsts + width - 1):
            return None
        lines: Sequence[int] = range(start, start + len(firsts))
        if '"' in text and len(breaks := np.flatnonzero(cells.bytes == NEWLINE)) > len(firsts):
            lines = (start + breaks.searchsorted(cells.starts[firsts])).tolist()
        if " " in text:
            cells.skip_spaces()
        if not cells.unquote() or self._has_blank_row(cells, firsts):
            return None
        grids = {x: cells.at(np.add.outer(firsts, y)) for x, y in self.grids.items()}
        return Rows({x: cells.at(firsts + y) for x, y in self.places.items()}, lines, grids=grids)

    def _has_blank_row(self, cells: Cells, firsts: NDArray[np.int64]) -> bool:
        places = range(len(self.layout.first))
        for place in places:
            starts, stops = cells.starts[firsts + place], cells.stops[firsts + place]
            last = cells.bytes[stops - 1]
            # Some white space, such as the no-break space, lies beyond ASCII.
            firsts = firsts[(starts == stops) | (last <= ord(" ")) | (last > ord("~"))]
            if not len(firsts):
                return False
        names, codes = cells.at(np.add.outer(firsts, places)).distinct()
        is_blank = np.array([not name.strip() for name in names])[codes]
        return bool(is_blank.reshape(len(firsts), -1).all(axis=1).any())
