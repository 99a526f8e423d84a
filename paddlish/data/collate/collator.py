"""The collation driver: turns a stream of samples into validated chunks.

It starts with `PythonCollator`, and switches to `NativeCollator` once a pass proves large.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Chunk, Column, Samples, concatenate
from paddlish.data.collate.errors import BadValueError, describe_error
from paddlish.data.collate.hints import layout_hint
from paddlish.data.collate.native import NativeCollator
from paddlish.data.collate.python import PythonCollator
from paddlish.data.collate.validation import to_column, to_integers
from paddlish.data.loader.sample_stream import SampleStream, describe_sample
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.messages import USER_ERRORS, user_error

log = logging.getLogger("paddlish")

# A chunk is long enough to hide NumPy's cost per call, and short enough to stay in the CPU's cache.
_FIRST_CHUNK = 8
_CHUNK_SAMPLES = 2048
_CHUNK_VALUES = 1 << 15
_NATIVE_CHUNK_SAMPLES = 8192
_NATIVE_CHUNK_VALUES = 1 << 16
_LONG_CHUNK_VALUES = 1 << 18
_NATIVE_THRESHOLD = 1 << 16
"""Python collates this many values of a pass first, so that a small job compiles nothing."""
_SLOT_OVERHEAD = 8
"""Python's overhead for one slot of one sample, counted in values."""
_MAX_DROPS_LOGGED = 10
_MAX_WEIGHT = 2**31 - 1


@dataclass(frozen=True)
class CollateOptions:
    """The provider's options that affect collation."""

    bare: bool = False
    """Whether a sample of a single slot is its value and not a list of one."""
    check: bool = False
    drop_invalid: bool = False
    calc_batch_size: Callable[[list[Any]], int] | None = None


def collate(
    samples: Iterable[Any], slots: Sequence[Slot], origin: str | Callable[[int], str]
) -> Samples:
    """Collate and validate samples, each a list in slot order (even for one slot) or a dict.

    For errors, `origin` names them all, or says where the one at a position came from.
    """
    describe = partial(describe_sample, origin) if isinstance(origin, str) else origin
    if type(samples) is list and len(samples) <= _FIRST_CHUNK and slots:
        # If this fails, the general path converts the unusual sample or explains the bad one.
        with suppress(BadValueError, KeyError, TypeError, ValueError):
            return Samples(len(samples), _collate_few(samples, slots), describe)
    stream = SampleStream([origin if isinstance(origin, str) else ""], lambda _: samples)
    stream.describe = describe
    return concatenate(Collator(slots, stream, CollateOptions()).chunks()).samples(stream.describe)


def _collate_few(samples: list[Any], slots: Sequence[Slot]) -> dict[str, Column]:
    """The fast path for a short list, whose samples need no defensive copies and no chunking."""
    names = [slot.name for slot in slots]
    rows = [[x[name] for name in names] if type(x) is dict else x for x in samples]
    if not set(map(type, rows)) <= {list, tuple}:
        raise TypeError("a sample needs the general path")
    by_slot = zip(slots, zip(*rows, strict=True), strict=True)
    return {slot.name: to_column(list(values), slot) for slot, values in by_slot}


class Collator:
    """Collates one pass of a sample stream."""

    def __init__(
        self,
        slots: Sequence[Slot],
        stream: SampleStream,
        options: CollateOptions,
        *,
        long_chunks: bool = True,
    ) -> None:
        if not slots:
            raise DataError("the model has no data layer to feed")
        self._slots = [limited_to_dim(slot) for slot in slots] if options.check else slots
        self._stream = stream
        self._options = options
        self._native_values = _LONG_CHUNK_VALUES if long_chunks else _NATIVE_CHUNK_VALUES
        self._python = PythonCollator(slots, bare=options.bare)
        self.kept = 0
        self.dropped = 0

    def chunks(self) -> Iterator[Chunk]:
        """Yield one or more chunks, perhaps empty. Their boundaries do not affect sample order."""
        limit, work = _FIRST_CHUNK, 0
        max_samples, max_values = _CHUNK_SAMPLES, _CHUNK_VALUES
        native = None
        while True:
            origins = self._stream.fill(self._python if native is None else native, limit)
            chunk = self._drain(native, origins)
            self.kept += len(chunk)
            yield chunk
            if len(origins) < limit:
                break
            values = sum(column.values.size for column in chunk.columns.values())
            work += values + _SLOT_OVERHEAD * len(chunk) * len(self._slots)
            if native is None and work > _NATIVE_THRESHOLD and self._can_use_native():
                native = NativeCollator(self._slots, self._python)
                if not self._stream.is_interleaved:
                    max_samples, max_values = _NATIVE_CHUNK_SAMPLES, self._native_values
            limit = min(2 * limit, max_samples, limit * max_values // (values + 1) + 1)
        if self.dropped:
            total = self.kept + self.dropped
            log.warning("Dropped %d of %d samples, which failed the check", self.dropped, total)

    def _can_use_native(self) -> bool:
        """The kernel keeps no values for `calc_batch_size`, and does not detect repeated ids."""
        rejects_repeats = self._options.check and any(slot.type.is_sparse for slot in self._slots)
        return self._options.calc_batch_size is None and not rejects_repeats

    def _drain(self, native: NativeCollator | None, origins: NDArray[np.int64]) -> Chunk:
        if native is None:
            return self._collate(self._python.drain(), origins)
        count, columns = native.drain()
        chunk = Chunk(columns, origins[:count])
        if count == len(origins):
            return chunk
        return concatenate([chunk, self._collate(self._python.drain(), origins[count:])])

    def _collate(self, by_slot: list[list[Any]], origins: NDArray[np.int64]) -> Chunk:
        """Convert all at once if that works; otherwise bisect to isolate the bad samples."""
        try:
            chunk = self._convert(by_slot, origins)
        except BadValueError as error:
            if len(origins) == 1:
                self._reject(error, [values[0] for values in by_slot], int(origins[0]))
                return self._collate([[] for _ in by_slot], origins[:0])
        else:
            return self._with_weights(chunk, by_slot)
        middle = len(origins) // 2
        halves = (slice(middle), slice(middle, None))
        return concatenate(
            self._collate([each[half] for each in by_slot], origins[half]) for half in halves
        )

    def _convert(self, by_slot: list[list[Any]], origins: NDArray[np.int64]) -> Chunk:
        columns = {}
        for slot, values in zip(self._slots, by_slot, strict=True):
            try:
                columns[slot.name] = to_column(values, slot, unique=self._options.check)
            except BadValueError as error:
                error.slot = slot.name
                raise
        return Chunk(columns, origins)

    def _reject(self, error: BadValueError, values: list[Any], origin: int) -> None:
        if isinstance(values[0], BadValueError):
            error = values[0]
        message = describe_error(error, self._stream.describe(origin), self._slots)
        if self._options.drop_invalid:
            self.dropped += 1
            if self.dropped <= _MAX_DROPS_LOGGED:
                log.warning("Dropping %s", message)
            return
        hint = ""
        if not self._python.saw_dicts:
            hint = layout_hint(error, values, self._slots, bare=self._python.bare)
        raise DataError(f"{message}. {hint or error.hint}".rstrip()) from None

    def _with_weights(self, chunk: Chunk, by_slot: list[list[Any]]) -> Chunk:
        calc_batch_size = self._options.calc_batch_size
        if calc_batch_size is None:
            return chunk

        def activity(position: int) -> str:
            return f"{self._stream.describe(int(chunk.origins[position]))}: calc_batch_size"

        results: list[Any] = []
        try:
            results.extend(map(calc_batch_size, map(list, zip(*by_slot, strict=True))))
        except USER_ERRORS as error:
            raise user_error(activity(len(results)), error) from error
        return replace(chunk, weights=_as_weights(results, activity))


def _as_weights(results: list[Any], activity: Callable[[int], str]) -> NDArray[np.int64]:
    try:
        return _weights(results)
    except BadValueError:
        for position, result in enumerate(results):
            try:
                _weights([result])
            except BadValueError as error:
                raise DataError(f"{activity(position)}: {error.problem}.") from None
        raise


def _weights(results: list[Any]) -> NDArray[np.int64]:
    weights = to_integers(results, "a weight").astype(np.int64)
    invalid = weights[(weights < 0) | (weights > _MAX_WEIGHT)]
    if len(invalid):
        raise BadValueError(f"got {invalid[0]}; expected a weight of 0 to {_MAX_WEIGHT}")
    return weights


def limited_to_dim(slot: Slot) -> Slot:
    """A copy of the slot that also rejects ids from its declared `dim` up."""
    limited = replace(slot)
    limited.narrow(slot.type.dim, "the dim of its type and check=True", may_skip=True)
    return limited
