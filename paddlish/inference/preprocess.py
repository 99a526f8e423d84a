"""Encodes and collates samples for inference: raw, as a built-in provider reads them, or slots."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from paddlish.data.chunks import Column, Samples
from paddlish.data.collate.blocks import Block, block_to_chunk
from paddlish.data.collate.collator import collate
from paddlish.data.collate.native import ReusableCollator
from paddlish.data.loader.sample_stream import describe_sample
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.messages import show
from paddlish.providers.columns import FieldError, Key
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.jsonl import objects, opens_with_key
from paddlish.providers.reader import Reader
from paddlish.training.options import OptionError

INPUT = "the input"
_STRING_FORMATS = ("text", "conll")
"""The providers whose raw sample is a string, and so cannot be mistaken for slots."""
_NOT_MAPPINGS = {str, list, np.ndarray}
_MAX_FAST_PATH_LINES = 16
_MAX_POOLED_SAMPLES = 4096
"""A collator that has held more samples than this is dropped, to free its memory."""
_FAST_PATH_ERRORS = (FieldError, LookupError, TypeError, ValueError, OverflowError)
"""What the fast path raises for any input that needs the general one."""

_T = TypeVar("_T")
Origin = Callable[[int], str]
_describe = partial(describe_sample, INPUT)


def columns_of(reader: Reader, slots: Sequence[str]) -> list[Key]:
    """The source columns of `slots`, in the order of the training data if that is known."""
    keys = dict.fromkeys(key for slot in slots for key in reader.encoders[slot].keys)
    return list(dict.fromkeys([*(key for key in reader.all_columns() if key in keys), *keys]))


def _is_text(sample: object) -> bool:
    """A string, or a list of tokens."""
    if isinstance(sample, list | tuple) and sample:
        return isinstance(sample[0], str)
    return isinstance(sample, str)


class Preprocessor:
    """Collates samples in memory. Thread-safe: each concurrent call has its own collator."""

    def __init__(self, slots: Sequence[Slot], reader: Reader | None, provider: str | None) -> None:
        """`reader`, if there is one, fills every slot."""
        self._slots, self._reader, self._provider = slots, reader, provider
        self._encoders = [reader.encoders[slot.name] for slot in slots] if reader else []
        self._keys = columns_of(reader, [slot.name for slot in slots]) if reader else []
        self._idle: list[ReusableCollator] = []

    def reader(self, raw: bool | None) -> Reader | None:
        if raw and self._reader is None:
            raise OptionError(
                "raw input needs a model that was trained with a built-in provider; this one "
                f"takes the slots {[slot.name for slot in self._slots]}"
            )
        return None if raw is False else self._reader

    def apply(
        self, samples: Iterable[Any], raw: bool | None, consume: Callable[[Samples], _T]
    ) -> _T:
        """Returns `consume(collated)`. The buffers are reused, so `consume` must not keep them."""
        if type(samples) is not list:
            if isinstance(samples, str | bytes | Mapping) or not isinstance(samples, Iterable):
                raise DataError(f"got {show(samples)} in place of a list of samples")
            if self.reader(raw) is None:  # A generator may refill what it yields.
                return consume(collate(samples, self._slots, INPUT))
            samples = list(samples)
        try:
            collator = self._idle.pop()
        except IndexError:
            collator = ReusableCollator(self._slots)
        if self._is_raw(samples, raw):
            collated = self._collate_raw(samples, collator)
        else:
            collated = _collate_slots(samples, self._slots, collator, _describe)
        result = consume(collated)
        if len(samples) <= _MAX_POOLED_SAMPLES:
            self._idle.append(collator)
        return result

    def _is_raw(self, samples: list[Any], raw: bool | None) -> bool:
        if not self.reader(raw) or not samples or self._provider == "libsvm":
            return False
        return raw or self._provider not in _STRING_FORMATS or any(map(_is_text, samples))

    def _collate_raw(self, samples: list[Any], collator: ReusableCollator) -> Samples:
        by_key = _by_key(samples, self._keys)
        if collated := _encode_fast(self._encoders, by_key, collator, len(samples), _describe):
            return collated
        columns = {
            x.name: _encode_column(encoder, by_key)
            for x, encoder in zip(self._slots, self._encoders, strict=True)
        }
        return block_to_chunk(Block(columns), self._slots, INPUT).samples(_describe)


def _by_key(samples: list[Any], keys: list[Key]) -> dict[Key, list[Any]]:
    """Transposes samples to columns.

    A sample is a dict by column, a list in the order of `keys`, or a bare value if there is one
    key.
    """
    types = set(map(type, samples))
    if len(keys) == 1 and types <= _NOT_MAPPINGS:
        return {keys[0]: samples}
    if types == {dict}:
        with suppress(KeyError):
            return {key: [sample[key] for sample in samples] for key in keys}
    rows = [_row(sample, keys, number) for number, sample in enumerate(samples, 1)]
    return dict(zip(keys, map(list, zip(*rows, strict=True)), strict=True))


def _encode_column(encoder: FeatureEncoder, by_key: dict[Key, list[Any]]) -> Column:
    values = [encoder.split(by_key[key]) for key in encoder.keys]
    try:
        return encoder.encode(values)
    except FieldError as error:
        number = np.searchsorted(values[0].offsets, error.position, "right")
        place = f"{INPUT}, sample {number}, column {encoder.keys[error.column]!r}"
        raise DataError(f"{place}: {error.problem}") from None


def _row(sample: Any, keys: list[Key], number: int) -> Sequence[Any]:
    if isinstance(sample, Mapping):
        if missing := [key for key in keys if key not in sample]:
            raise DataError(
                f"{INPUT}, sample {number}: it has no column {missing[0]!r}; give None for a "
                "missing value. For samples that are values of slots, pass raw=False."
            )
        return [sample[key] for key in keys]
    if len(keys) == 1:
        return [sample]
    if not isinstance(sample, list | tuple | np.ndarray) or len(sample) != len(keys):
        problem = f"got {show(sample)}; expected a dict or a list of the columns {show(keys)}"
        raise DataError(f"{INPUT}, sample {number}: {problem}")
    return list(sample)


def raw_chunks(file: DataFile, reader: Reader, slots: Sequence[Slot]) -> Iterator[Samples]:
    """Yields as many samples at a time as have arrived. Each chunk is valid until the next."""
    names, done = [slot.name for slot in slots], 0
    encoders = [reader.encoders[name] for name in names]
    collator = cache(
        partial(ReusableCollator, slots)
    )  # Lazy: input in one chunk compiles no kernel.
    with reader.open(file, names) as table:
        for rows in reader.feature_set.rows(table, names):
            count, collated = len(rows.lines), None
            origin = partial(_describe_offset_sample, file.name, done)
            are_lists = not rows.matrices and set(map(type, rows.cells.values())) == {list}
            if done and count <= _MAX_FAST_PATH_LINES and are_lists:
                collated = _encode_fast(encoders, rows.cells, collator(), count, origin)
            if collated is None:
                chunk = block_to_chunk(
                    reader.feature_set.encode(table, rows, names), slots, file.name, done
                )
                collated = Samples(count, chunk.columns, origin)
            yield collated
            done += count


def _encode_fast(
    encoders: list[FeatureEncoder],
    values: Mapping[Key, Any],
    collator: ReusableCollator,
    count: int,
    origin: Origin,
) -> Samples | None:
    try:
        by_slot = [encoder.encode_fast(values) for encoder in encoders]
    except _FAST_PATH_ERRORS:
        return None
    columns = collator.fill(zip(*by_slot, strict=True), count)
    return Samples(count, columns, origin) if columns else None


def _collate_slots(
    samples: list[Any], slots: Sequence[Slot], collator: ReusableCollator, origin: Origin
) -> Samples:
    columns = collator.fill(samples, len(samples))
    return Samples(len(samples), columns, origin) if columns else collate(samples, slots, origin)


def slot_chunks(file: DataFile, slots: Sequence[Slot]) -> Iterator[Samples]:
    """As `raw_chunks`, from JSON Lines with an object of slots on each line."""
    collator = cache(partial(ReusableCollator, slots))
    for number, (lines, samples) in enumerate(objects(file)):
        origin = partial(_describe_line, file.name, lines)
        yield (
            _collate_slots(samples, slots, collator(), origin)
            if number
            else collate(samples, slots, origin)
        )


def _describe_offset_sample(name: str, first: int, position: int) -> str:
    return describe_sample(name, first + position)


def _describe_line(name: str, lines: list[int], position: int) -> str:
    return f"{name}, line {lines[position]}"


def starts_with_slots(file: DataFile, reader: Reader, slots: Sequence[str], encoding: str) -> bool:
    """Whether the file is JSON Lines of slots.

    Raw JSON Lines have keys too, and take precedence if the first line has any of their columns.
    """
    is_raw = reader.expected(slots).format == "jsonl" and opens_with_key(
        file, columns_of(reader, slots)
    )
    return not is_raw and opens_with_key(replace(file, encoding=encoding), slots)
