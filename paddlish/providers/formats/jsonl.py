"""JSON Lines: an object on each line, whose keys are the columns."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count, repeat
from typing import Any

from paddlish.messages import choices, show
from paddlish.providers.columns import Key, Rows
from paddlish.providers.formats.files import DataFile
from paddlish.providers.reader import Reader

_LINE_END = 730_914_268
"""A sentinel between lines that are parsed together, which shows that each held one value."""


def objects(file: DataFile) -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
    """Groups of objects, with their line numbers."""
    decode = json.JSONDecoder().decode
    for start, lines in file.runs():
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


@dataclass(kw_only=True)
class JsonLinesReader(Reader):
    """A key that a line lacks is a missing value, but some line of a file must have it."""

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        unseen, keys = list(map(str, columns)), dict[str, Any]()
        for line_numbers, records in objects(file):
            for record in records if unseen else ():
                keys |= record
            unseen = [key for key in unseen if key not in keys]
            fields = {key: list(map(dict.get, records, repeat(str(key)))) for key in columns}
            yield Rows(fields, line_numbers)
        if unseen and keys:
            raise file.error(None, f"no line has the key {unseen[0]!r}; {choices(unseen[0], keys)}")
