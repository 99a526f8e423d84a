"""The samples to predict from: raw, as a built-in provider reads them, or as values of slots."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from paddlish.data.collate.blocks import Block, block_table
from paddlish.data.collate.collator import pack
from paddlish.data.collate.native import Tray
from paddlish.data.faults import show
from paddlish.data.loader.sample_stream import describe_sample
from paddlish.data.packed import Column, Samples
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.providers.features.numeric import CellError, Field, Key
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.jsonl import JsonLinesReader, objects, opens_with_key
from paddlish.providers.reader import Reader
from paddlish.training.options import OptionError

INPUT = "the input"
_STRING_FORMATS = ("text", "conll")
"""The providers whose raw sample is a string, and so cannot be mistaken for slots."""
_NOT_MAPPINGS = {str, list, np.ndarray}
_FEW_LINES = 16
_MOST_KEPT = 4096
"""A tray that has held more samples gives its memory back."""
_REFUSALS = (CellError, LookupError, TypeError, ValueError, OverflowError)
"""What a short cut raises for anything out of the ordinary."""

_T = TypeVar("_T")
Origin = Callable[[int], str]
_describe = partial(describe_sample, INPUT)


def columns_of(reader: Reader, slots: Sequence[str]) -> list[Key]:
    """Those that the slots are made from, in the order of the training data if that is known."""
    keys = dict.fromkeys(key for slot in slots for key in reader.fields[slot].keys)
    return list(dict.fromkeys([*(key for key in reader.all_columns() if key in keys), *keys]))


def _is_text(sample: object) -> bool:
    """A string, or a list of tokens."""
    if isinstance(sample, list | tuple) and sample:
        return isinstance(sample[0], str)
    return isinstance(sample, str)


class Intake:
    """Packs the samples that a caller holds. Several threads may use it, each with its own tray."""

    def __init__(self, slots: Sequence[Slot], reader: Reader | None, provider: str | None) -> None:
        """`reader`, if there is one, fills every slot."""
        self._slots, self._reader, self._provider = slots, reader, provider
        self._fields = [reader.fields[slot.name] for slot in slots] if reader else []
        self._keys = columns_of(reader, [slot.name for slot in slots]) if reader else []
        self._idle: list[Tray] = []

    def reader(self, raw: bool | None) -> Reader | None:
        if raw and self._reader is None:
            raise OptionError(
                "raw input needs a model that was trained with a built-in provider; this one "
                f"takes the slots {[slot.name for slot in self._slots]}"
            )
        return None if raw is False else self._reader

    def answer(self, samples: Iterable[Any], raw: bool | None, use: Callable[[Samples], _T]) -> _T:
        """What `use` makes of the packed samples, which it must not keep."""
        if type(samples) is not list:
            if isinstance(samples, str | bytes | Mapping) or not isinstance(samples, Iterable):
                raise DataError(f"got {show(samples)} in place of a list of samples")
            if self.reader(raw) is None:  # A generator may refill what it yields.
                return use(pack(samples, self._slots, INPUT))
            samples = list(samples)
        try:
            tray = self._idle.pop()
        except IndexError:
            tray = Tray(self._slots)
        if self._are_raw(samples, raw):
            packed = self._raw(samples, tray)
        else:
            packed = _slotted(samples, self._slots, tray, _describe)
        result = use(packed)
        if len(samples) <= _MOST_KEPT:
            self._idle.append(tray)
        return result

    def _are_raw(self, samples: list[Any], raw: bool | None) -> bool:
        if not self.reader(raw) or not samples or self._provider == "libsvm":
            return False
        return raw or self._provider not in _STRING_FORMATS or any(map(_is_text, samples))

    def _raw(self, samples: list[Any], tray: Tray) -> Samples:
        by_key = _by_key(samples, self._keys)
        if packed := _plainly(self._fields, by_key, tray, len(samples), _describe):
            return packed
        columns = {
            x.name: _encoded(field, by_key)
            for x, field in zip(self._slots, self._fields, strict=True)
        }
        return block_table(Block(columns), self._slots, INPUT).samples(_describe)


def _by_key(samples: list[Any], keys: list[Key]) -> dict[Key, list[Any]]:
    """A sample is a dict by column, or a list in the order of `keys`, or its only cell."""
    forms = set(map(type, samples))
    if len(keys) == 1 and forms <= _NOT_MAPPINGS:
        return {keys[0]: samples}
    if forms == {dict}:
        with suppress(KeyError):
            return {key: [sample[key] for sample in samples] for key in keys}
    rows = [_row(sample, keys, number) for number, sample in enumerate(samples, 1)]
    return dict(zip(keys, map(list, zip(*rows, strict=True)), strict=True))


def _encoded(field: Field, by_key: dict[Key, list[Any]]) -> Column:
    cells = [field.split(by_key[key]) for key in field.keys]
    try:
        return field.encode(cells)
    except CellError as error:
        number = np.searchsorted(cells[0].offsets, error.position, "right")
        place = f"{INPUT}, sample {number}, column {field.keys[error.column]!r}"
        raise DataError(f"{place}: {error.problem}") from None


def _row(sample: Any, keys: list[Key], number: int) -> Sequence[Any]:
    if isinstance(sample, Mapping):
        if lacking := [key for key in keys if key not in sample]:
            raise DataError(
                f"{INPUT}, sample {number}: it has no column {lacking[0]!r}; give None for a "
                "missing value. For samples that are values of slots, pass raw=False."
            )
        return [sample[key] for key in keys]
    if len(keys) == 1:
        return [sample]
    if not isinstance(sample, list | tuple | np.ndarray) or len(sample) != len(keys):
        problem = f"got {show(sample)}; expected a dict or a list of the columns {show(keys)}"
        raise DataError(f"{INPUT}, sample {number}: {problem}")
    return list(sample)


def raw_runs(file: DataFile, reader: Reader, slots: Sequence[Slot]) -> Iterator[Samples]:
    """As many samples at a time as have arrived. Each run is valid until the next."""
    names, done = [slot.name for slot in slots], 0
    fields = [reader.fields[name] for name in names]
    tray = cache(partial(Tray, slots))  # Input that arrives at once has no kernel to compile.
    for rows in reader.rows_for(file, names):
        count, packed = len(rows.lines), None
        origin = partial(_numbered, file.name, done)
        are_lists = not rows.grids and set(map(type, rows.cells.values())) == {list}
        if done and count <= _FEW_LINES and are_lists:
            packed = _plainly(fields, rows.cells, tray(), count, origin)
        if packed is None:
            table = block_table(reader.block_of(file, rows, names), slots, file.name, done)
            packed = Samples(count, table.columns, origin)
        yield packed
        done += count


def _plainly(
    fields: list[Field], cells: Mapping[Key, Any], tray: Tray, count: int, origin: Origin
) -> Samples | None:
    try:
        by_slot = [field.encode_plain(cells) for field in fields]
    except _REFUSALS:
        return None
    columns = tray.fill(zip(*by_slot, strict=True), count)
    return Samples(count, columns, origin) if columns else None


def _slotted(samples: list[Any], slots: Sequence[Slot], tray: Tray, origin: Origin) -> Samples:
    columns = tray.fill(samples, len(samples))
    return Samples(len(samples), columns, origin) if columns else pack(samples, slots, origin)


def slot_runs(file: DataFile, slots: Sequence[Slot]) -> Iterator[Samples]:
    """The same from JSON Lines, with an object of slots on each."""
    tray = cache(partial(Tray, slots))
    for number, (lines, samples) in enumerate(objects(file)):
        origin = partial(_line, file.name, lines)
        yield _slotted(samples, slots, tray(), origin) if number else pack(samples, slots, origin)


def _numbered(name: str, first: int, position: int) -> str:
    return describe_sample(name, first + position)


def _line(name: str, lines: list[int], position: int) -> str:
    return f"{name}, line {lines[position]}"


def opens_with_slots(file: DataFile, reader: Reader, slots: Sequence[str], encoding: str) -> bool:
    """Raw JSON Lines have keys too, and win if the first line has any of their columns."""
    is_raw = isinstance(reader, JsonLinesReader) and opens_with_key(file, columns_of(reader, slots))
    return not is_raw and opens_with_key(replace(file, encoding=encoding), slots)
