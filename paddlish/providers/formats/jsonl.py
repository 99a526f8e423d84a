"""JSON Lines, or one JSON array. Each object is a row, and its keys are the columns."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count, repeat
from typing import Any

from paddlish.caching import cached_property
from paddlish.messages import show
from paddlish.providers.columns import Key, Rows
from paddlish.providers.formats.files import DataFile, TextFile, Texts, lines_of
from paddlish.providers.formats.memory import flatten, keys_of
from paddlish.providers.formats.table import Expected, Table, name_key

Objects = Iterator[tuple[Sequence[int], list[dict[str, Any]]]]
"""Groups of objects, with their line numbers."""

_LINE_END = 730_914_268
"""A sentinel between lines that are parsed together, which shows that each held one value."""
_ARRAY_ROWS = 4096
_OPENS_ARRAY = re.compile(r'\s*\[\s*(\{\s*["}]|\]\s*$)')


def objects(file: DataFile, texts: Texts | None = None) -> Objects:
    decode = json.JSONDecoder().decode
    for start, text in texts or file.texts():
        lines = lines_of(text)
        line_numbers = list(compress(count(start), map(str.strip, lines)))
        records = _parse_in_bulk(list(filter(str.strip, lines)))
        for number in () if records else line_numbers:
            try:
                record = decode(lines[number - start])
            except (ValueError, RecursionError) as error:
                got, reason = show(lines[number - start]), getattr(error, "msg", error)
                problem = f"got {got}; expected a whole JSON object on each line ({reason})"
                raise file.error(number, problem) from None
            if not isinstance(record, dict):
                raise file.error(number, f"got {show(record)}; expected an object on each line")
            records.append(record)
        yield line_numbers, records


def _parse_in_bulk(lines: list[str]) -> list[dict[str, Any]]:
    """One call shares the keys among the objects. It gives nothing if any line is not one."""
    with suppress(ValueError, RecursionError):
        values = json.loads("[" + f",{_LINE_END},\n".join(lines) + "]")
        records: list[Any] = values[::2]
        if values[1::2] == [_LINE_END] * (len(lines) - 1) and len(records) == len(lines):
            return records if set(map(type, records)) == {dict} else []
    return []


def opens_with_key(file: DataFile, keys: Iterable[Key]) -> bool:
    """Whether the first line is an object with one of `keys`. The line may be incomplete."""
    encoded_keys = (json.dumps(key, ensure_ascii=x) for key in keys for x in (True, False))
    pattern = rf"\{{(.*,)?\s*({'|'.join(map(re.escape, encoded_keys))})\s*:"
    return any(re.match(pattern, line) for line in file.peek_lines()[:1])


def is_array(text: TextFile) -> bool:
    return bool(_OPENS_ARRAY.match("".join(text.filled[:3])))


class JsonTable(Table):
    """A key that an object lacks is a missing value, but some object must have it."""

    format = "jsonl"

    def __init__(self, text: TextFile, expected: Expected) -> None:
        super().__init__(text.file.name, expected)
        self._text, self._array = text, None
        if is_array(text):
            self.unit = "row"
            self._array = self._load_array()

    @cached_property
    def columns(self) -> list[Key]:
        if self._array is None and self._text.file.is_pipe:
            return self.first_columns
        return _keys_of(self._objects(self._text.reread()))

    @property
    def first_columns(self) -> list[Key]:
        return _keys_of(self._objects(iter([(1, "\n".join(self._text.head) + "\n")])))

    def rows(self, columns: Sequence[Key], matrices: Any = None) -> Iterator[Rows]:
        keys = list(dict.fromkeys(chain(columns, *(matrices or {}).values())))
        return (rows for rows in self._read(dict.fromkeys(keys, 0), {}) if len(rows.lines))

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        found: dict[Key, str] = {}
        seen: dict[str, Any] = {}
        names = [str(name) for key in indices for name in (key, *self.expected.names_of(key))]
        may_nest = any("." in name for name in names)
        for line_numbers, records in self._objects(self._text.texts(), may_nest):
            if len(found) < len(indices):
                for record in records:
                    seen |= record
                found = self._match(indices, seen) | found
            cells = {x: list(map(dict.get, records, repeat(found.get(x, "\0")))) for x in indices}
            if seen and not found and self.expected.is_prediction:  # Each answer would be wrong.
                break
            yield Rows(cells, line_numbers)
        if seen and (unseen := [key for key in indices if key not in found]):
            raise self.error(None, self._lacks(unseen[0], seen))

    def _match(self, keys: Iterable[Key], seen: dict[str, Any]) -> dict[Key, str]:
        by_name_key, found = {name_key(name): name for name in seen}, {}
        for key in keys:
            names = [*self.expected.names_of(key), str(key)]
            matches = (x if x in seen else by_name_key.get(name_key(x)) for x in names)
            if (name := next((x for x in matches if x is not None), None)) is not None:
                found[key] = name
            elif self.expected.sole_input and len(seen) == 1 and key in self.expected.inputs:
                found[key] = next(iter(seen))
        return found

    def _objects(self, texts: Texts, may_nest: bool = True) -> Objects:
        groups: Objects = objects(self._text.file, texts)
        if self._array is not None:
            rows, starts = self._array, range(0, len(self._array), _ARRAY_ROWS)
            numbers = range(1, len(rows) + 1)
            groups = (
                (numbers[at : at + _ARRAY_ROWS], rows[at : at + _ARRAY_ROWS]) for at in starts
            )
        for line_numbers, records in groups:
            is_nested = may_nest and dict in map(
                type, chain.from_iterable(map(dict.values, records))
            )
            yield line_numbers, list(map(flatten, records)) if is_nested else records

    def _load_array(self) -> list[dict[str, Any]]:
        try:
            rows: list[Any] = json.loads("".join(text for _, text in self._text.texts()))
        except (ValueError, RecursionError) as error:
            problem = f"it is not a whole JSON array ({getattr(error, 'msg', error)})"
            raise self._text.file.error(getattr(error, "lineno", None), problem) from None
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                raise self.error(number, f"got {show(row)}; expected an object")
        return rows


def _keys_of(groups: Objects) -> list[Key]:
    return keys_of(record for _, records in groups for record in records)
