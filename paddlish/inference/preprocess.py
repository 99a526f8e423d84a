"""Encodes and collates samples for inference: raw, as a built-in provider reads them, or slots."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from paddlish.data.chunks import Chunk, Samples, concatenate
from paddlish.data.collate.collator import collate
from paddlish.data.collate.native import ReusableCollator
from paddlish.data.loader.sample_stream import describe_sample
from paddlish.graph.slots import Slot
from paddlish.inference.inputs import INPUT, Input, RawInput
from paddlish.inference.opener import InputOpener, require_samples
from paddlish.inference.tagging import Sentence, SentenceReader, SentenceSamples
from paddlish.inference.unknown_values import MIN_ROWS, UnknownValues
from paddlish.providers.columns import FieldError, Key, Rows
from paddlish.providers.formats.files import DataFile
from paddlish.providers.reader import Reader

_MAX_FAST_PATH_LINES = 16
_MAX_POOLED_SAMPLES = 4096
"""A collator that has held more samples than this is dropped, to free its memory."""
_FAST_PATH_ERRORS = (FieldError, LookupError, TypeError, ValueError, OverflowError)
"""What the fast path raises for any input that needs the general one."""
_LARGE_CALL, _CHECK_PERIOD = 2048, 64
"""Of smaller calls, only the first so many and then one in so many look for unknown values."""

_T = TypeVar("_T")
Origin = Callable[[int], str]
_describe = partial(describe_sample, INPUT)


class Preprocessor:
    """Collates samples. Thread-safe: each concurrent call has its own collator."""

    def __init__(self, slots: Sequence[Slot], reader: Reader | None, provider: str | None) -> None:
        """`reader`, if there is one, fills every slot."""
        self.opener, self._slots = InputOpener(slots, reader, provider), slots
        self._encoders = [reader.encoders[slot.name] for slot in slots] if reader else []
        self._sentences = SentenceReader(self._encoders, reader.encoders.values() if reader else ())
        self._idle: list[ReusableCollator] = []
        self._reported: set[Key] = set()
        self._calls = 0

    def apply(
        self,
        samples: Iterable[Any],
        raw: bool | None,
        consume: Callable[[Samples], _T],
        keep_text: bool = False,
    ) -> _T:
        """Returns `consume(collated)`. The buffers are reused, so `consume` must not keep them.

        With `keep_text`, a tagger's raw samples are collated as `SentenceSamples`.
        """
        if type(samples) is not list:
            require_samples(samples)
            if self.opener.reader(raw) is None:  # A generator may refill what it yields.
                return consume(collate(samples, self._slots, INPUT))
            samples = list(samples)
        try:
            collator = self._idle.pop()
        except IndexError:
            collator = ReusableCollator(self._slots)
        if self.opener.is_raw(samples, raw):
            collated = self._collate_raw(samples, collator, keep_text)
        elif columns := collator.fill(samples, len(samples)):
            collated = Samples(len(samples), columns, _describe)
        else:
            collated = collate(samples, self._slots, _describe)
        result = consume(collated)
        if len(samples) <= _MAX_POOLED_SAMPLES:
            self._idle.append(collator)
        return result

    def chunks(
        self, data: Any, raw: bool | None, encoding: str | None = None, keep_text: bool = False
    ) -> Iterator[Samples]:
        """Reads a table or a file, and yields as many samples at a time as have arrived.

        Each chunk of an open file is valid until the next.
        """
        is_stream = isinstance(data, DataFile)
        collator = cache(partial(ReusableCollator, self._slots))  # One chunk compiles no kernel.
        with self.opener.open(data, raw, encoding) as source:
            if not isinstance(source, RawInput):
                for number, rows in enumerate(source.batches):
                    yield self._collate_rows(
                        source, rows, collator() if number and is_stream else None
                    )
                return
            monitor = self.monitor(source, is_stream and data.is_pipe)
            is_split = self._sentences.has_tags(source.table)
            for number, given in enumerate(source.batches):
                cells, sentences = self._sentences.read(given.cells, keep_text, is_split)
                rows = given if cells is given.cells else replace(given, cells=cells)
                is_few = number and is_stream and len(rows.lines) <= _MAX_FAST_PATH_LINES
                collated = self._collate_rows(source, rows, collator() if is_few else None)
                monitor.observe(rows)
                yield _with_text(collated, sentences)
            monitor.finish()
            source.cuts.report(source.name)

    def whole(self, data: Any, raw: bool | None) -> Samples:
        """All the `chunks` as one."""
        chunks = [Chunk(x.columns, np.arange(x.count)) for x in self.chunks(data, raw)]
        if not chunks:
            return collate([], self._slots, INPUT)
        return Samples(sum(map(len, chunks)), concatenate(chunks).columns, _describe)

    def monitor(self, source: RawInput, is_pipe: bool = False) -> UnknownValues:
        """It warns of each column only once in the life of the model."""
        return UnknownValues(source, self._encoders, self._reported, is_pipe)

    def _collate_rows(
        self, source: Input, rows: Rows, collator: ReusableCollator | None
    ) -> Samples:
        if collator and not rows.matrices and set(map(type, rows.cells.values())) == {list}:
            count, origin = len(rows.lines), source.origin(rows)
            if isinstance(source, RawInput):
                if collated := self._encode_fast(rows.cells, collator, count, origin):
                    return collated
            elif columns := collator.fill(zip(*rows.cells.values(), strict=True), count):
                return Samples(count, columns, origin)
        return source.encode(rows, self._slots)

    def _collate_raw(
        self, samples: list[Any], collator: ReusableCollator, keep_text: bool
    ) -> Samples:
        cells, sentences = self._sentences.read(self.opener.by_key(samples), keep_text)
        count = len(samples)
        collated = self._encode_fast(cells, collator, count, _describe)
        if collated is None:
            source = self.opener.raw_input(cells)
            collated = source.encode(next(iter(source.batches)), self._slots)
            source.cuts.report(source.name)
        if count >= MIN_ROWS:
            self._calls += 1
            is_due = self._calls <= _CHECK_PERIOD or not self._calls % _CHECK_PERIOD
            if is_due or count >= _LARGE_CALL:
                monitor = self.monitor(self.opener.raw_input(cells))
                monitor.observe(Rows(cells, range(count)))
                monitor.finish()
        return _with_text(collated, sentences) if sentences else collated

    def _encode_fast(
        self, cells: Mapping[Key, Any], collator: ReusableCollator, count: int, origin: Origin
    ) -> Samples | None:
        try:
            by_slot = [encoder.encode_fast(cells) for encoder in self._encoders]
        except _FAST_PATH_ERRORS:
            return None
        columns = collator.fill(zip(*by_slot, strict=True), count)
        return Samples(count, columns, origin) if columns else None


def _with_text(samples: Samples, sentences: list[Sentence]) -> Samples:
    if not sentences:
        return samples
    return SentenceSamples(samples.count, samples.columns, samples.origin, sentences)
