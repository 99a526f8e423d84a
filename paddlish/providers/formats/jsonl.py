"""JSON Lines: an object on each line, whose keys are the columns."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count, repeat
from typing import Any

from paddlish.data.faults import show
from paddlish.providers.features.numeric import Key
from paddlish.providers.formats.files import DataFile
from paddlish.providers.options import choices
from paddlish.providers.reader import Reader, Rows

_LINE_END = 730_914_268
"""Between the lines of a run, it shows that each held just one value."""


def objects(file: DataFile) -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
    """Runs of objects, with their lines."""
    decode = json.JSONDecoder().decode
    for start, lines in file.runs():
        numbers = list(compress(count(start), map(str.strip, lines)))
        records = _all_at_once(list(filter(str.strip, lines)))
        for number in () if records else numbers:
            try:
                record = decode(lines[number - start])
            except (ValueError, RecursionError) as error:
                got, reason = show(lines[number - start]), getattr(error, "msg", error)
                problem = f"got {got}; expected a whole JSON object on each line ({reason})"
                raise file.error(number, problem) from None
            if not isinstance(record, dict):
                raise file.error(number, f"got {show(record)}; expected an object on each line")
            records.append(record)
        yield numbers, records


def _all_at_once(lines: list[str]) -> list[dict[str, Any]]:
    """One call shares the keys among the objects. It gives nothing if any line is not one."""
    with suppress(ValueError, RecursionError):
        values = json.loads("[" + f",{_LINE_END},\n".join(lines) + "]")
        records: list[Any] = values[::2]
        if values[1::2] == [_LINE_END] * (len(lines) - 1) and len(records) == len(lines):
            return records if set(map(type, records)) == {dict} else []
    return []


def opens_with_key(file: DataFile, keys: Iterable[Key]) -> bool:
    """Whether the first line is an object with one of `keys`. It need not have arrived whole."""
    spellings = (json.dumps(key, ensure_ascii=x) for key in keys for x in (True, False))
    pattern = rf"\{{(.*,)?\s*({'|'.join(map(re.escape, spellings))})\s*:"
    return any(re.match(pattern, line) for line in file.opening()[:1])


@dataclass(kw_only=True)
class JsonLinesReader(Reader):
    """A key that a line lacks is a missing value, but some line of a file must have it."""

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        unseen, keys = list(map(str, columns)), dict[str, Any]()
        for numbers, records in objects(file):
            for record in records if unseen else ():
                keys |= record
            unseen = [key for key in unseen if key not in keys]
            cells = {key: list(map(dict.get, records, repeat(str(key)))) for key in columns}
            yield Rows(cells, numbers)
        if unseen and keys:
            raise file.error(None, f"no line has the key {unseen[0]!r}; {choices(unseen[0], keys)}")
