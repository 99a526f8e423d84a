"""Samples in, checked arrays out, a chunk at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Table, join
from paddlish.data.collate import errors
from paddlish.data.collate.native import NativeStage
from paddlish.data.collate.python import Stage
from paddlish.data.collate.validation import to_column, whole_numbers
from paddlish.data.faults import USER_ERRORS, BadValueError, user_error
from paddlish.data.loader.sample_stream import Feed, describe_sample
from paddlish.data.packed import Column, Samples
from paddlish.errors import DataError
from paddlish.graph.slots import Slot

log = logging.getLogger("paddlish")

# A chunk is long enough to hide NumPy's cost per call, and short enough to stay in the CPU's cache.
_FIRST_CHUNK = 8
_CHUNK_SAMPLES = 2048
_CHUNK_VALUES = 1 << 15
_NATIVE_CHUNK_SAMPLES = 8192
_NATIVE_CHUNK_VALUES = 1 << 16
_LONG_CHUNK_VALUES = 1 << 18
_WORTH_A_KERNEL = 1 << 16
"""Values in a pass. Python packs these first ones, so that a small job has nothing to compile."""
_VALUES_A_CELL = 8
"""What Python's work on a slot of a sample counts as."""
_DROPS_SHOWN = 10
_HEAVIEST_SAMPLE = 2**31 - 1


@dataclass(frozen=True)
class Rules:
    """What a provider asks of packing."""

    bare: bool = False
    """Whether a sample of a single slot is its value and not a list of one."""
    check: bool = False
    drop_bad: bool = False
    weigh: Callable[[list[Any]], int] | None = None


def pack(
    samples: Iterable[Any], slots: Sequence[Slot], origin: str | Callable[[int], str]
) -> Samples:
    """Pack and check samples, each a list in slot order (even for one slot) or a dict.

    For errors, `origin` names them all, or says where the one at a position came from.
    """
    describe = partial(describe_sample, origin) if isinstance(origin, str) else origin
    if type(samples) is list and len(samples) <= _FIRST_CHUNK and slots:
        # If this fails, the long way converts the odd sample or explains the bad one.
        with suppress(BadValueError, KeyError, TypeError, ValueError):
            return Samples(len(samples), _few(samples, slots), describe)
    feed = Feed([origin if isinstance(origin, str) else ""], lambda _: samples)
    feed.describe = describe
    return join(Packer(slots, feed, Rules()).chunks()).samples(feed.describe)


def _few(samples: list[Any], slots: Sequence[Slot]) -> dict[str, Column]:
    """Samples that lie still in a list need no copies, and a few need no chunks."""
    names = [slot.name for slot in slots]
    rows = [[x[name] for name in names] if type(x) is dict else x for x in samples]
    if not set(map(type, rows)) <= {list, tuple}:
        raise TypeError("a sample needs staging")
    by_slot = zip(slots, zip(*rows, strict=True), strict=True)
    return {slot.name: to_column(list(cells), slot) for slot, cells in by_slot}


class Packer:
    """Packs one pass of a feed."""

    def __init__(
        self, slots: Sequence[Slot], feed: Feed, rules: Rules, *, long_chunks: bool = True
    ) -> None:
        if not slots:
            raise DataError("the model has no data layer to feed")
        self._slots = [held_to_dim(slot) for slot in slots] if rules.check else slots
        self._feed = feed
        self._rules = rules
        self._native_values = _LONG_CHUNK_VALUES if long_chunks else _NATIVE_CHUNK_VALUES
        self._stage = Stage(slots, bare=rules.bare)
        self.kept = 0
        self.dropped = 0

    def chunks(self) -> Iterator[Table]:
        """Yield one or more tables, perhaps empty. Where they end has no effect on their order."""
        limit, work = _FIRST_CHUNK, 0
        most_samples, most_values = _CHUNK_SAMPLES, _CHUNK_VALUES
        native = None
        while True:
            origins = self._feed.fill(self._stage if native is None else native, limit)
            table = self._table(native, origins)
            self.kept += len(table)
            yield table
            if len(origins) < limit:
                break
            values = sum(column.values.size for column in table.columns.values())
            work += values + _VALUES_A_CELL * len(table) * len(self._slots)
            if native is None and work > _WORTH_A_KERNEL and self._suits_kernel():
                native = NativeStage(self._slots, self._stage)
                if not self._feed.is_mixed:
                    most_samples, most_values = _NATIVE_CHUNK_SAMPLES, self._native_values
            limit = min(2 * limit, most_samples, limit * most_values // (values + 1) + 1)
        if self.dropped:
            total = self.kept + self.dropped
            log.warning("Dropped %d of %d samples, which failed the check", self.dropped, total)

    def _suits_kernel(self) -> bool:
        """It keeps no values for `weigh` to see, and looks for no repeated ids."""
        refuses_repeats = self._rules.check and any(slot.type.is_sparse for slot in self._slots)
        return self._rules.weigh is None and not refuses_repeats

    def _table(self, native: NativeStage | None, origins: NDArray[np.int64]) -> Table:
        if native is None:
            return self._pack(self._stage.drain(), origins)
        count, columns = native.drain()
        table = Table(columns, origins[:count])
        if count == len(origins):
            return table
        return join([table, self._pack(self._stage.drain(), origins[count:])])

    def _pack(self, cells: list[list[Any]], origins: NDArray[np.int64]) -> Table:
        """Pack all at once if that works; otherwise halve until the bad samples stand alone."""
        try:
            table = self._convert(cells, origins)
        except BadValueError as fault:
            if len(origins) == 1:
                self._refuse(fault, [values[0] for values in cells], int(origins[0]))
                return self._pack([[] for _ in cells], origins[:0])
        else:
            return self._weighed(table, cells)
        middle = len(origins) // 2
        halves = (slice(middle), slice(middle, None))
        return join(self._pack([each[half] for each in cells], origins[half]) for half in halves)

    def _convert(self, cells: list[list[Any]], origins: NDArray[np.int64]) -> Table:
        columns = {}
        for slot, values in zip(self._slots, cells, strict=True):
            try:
                columns[slot.name] = to_column(values, slot, distinct=self._rules.check)
            except BadValueError as fault:
                fault.slot = slot.name
                raise
        return Table(columns, origins)

    def _refuse(self, fault: BadValueError, values: list[Any], origin: int) -> None:
        if isinstance(values[0], BadValueError):
            fault = values[0]
        message = errors.state(fault, self._feed.describe(origin), self._slots)
        if self._rules.drop_bad:
            self.dropped += 1
            if self.dropped <= _DROPS_SHOWN:
                log.warning("Dropping %s", message)
            return
        hint = ""
        if not self._stage.saw_dicts:
            hint = errors.layout_hint(fault, values, self._slots, bare=self._stage.bare)
        raise DataError(f"{message}. {hint or fault.hint}".rstrip()) from None

    def _weighed(self, table: Table, cells: list[list[Any]]) -> Table:
        weigh = self._rules.weigh
        if weigh is None:
            return table

        def activity(position: int) -> str:
            return f"{self._feed.describe(int(table.origins[position]))}: calc_batch_size"

        results: list[Any] = []
        try:
            results.extend(map(weigh, map(list, zip(*cells, strict=True))))
        except USER_ERRORS as error:
            raise user_error(activity(len(results)), error) from error
        return replace(table, weights=_as_weights(results, activity))


def _as_weights(results: list[Any], activity: Callable[[int], str]) -> NDArray[np.int64]:
    try:
        return _weights(results)
    except BadValueError:
        for position, result in enumerate(results):
            try:
                _weights([result])
            except BadValueError as fault:
                raise DataError(f"{activity(position)}: {fault.problem}.") from None
        raise


def _weights(results: list[Any]) -> NDArray[np.int64]:
    weights = whole_numbers(results, "a weight").astype(np.int64)
    misfits = weights[(weights < 0) | (weights > _HEAVIEST_SAMPLE)]
    if len(misfits):
        raise BadValueError(f"got {misfits[0]}; expected a weight of 0 to {_HEAVIEST_SAMPLE}")
    return weights


def held_to_dim(slot: Slot) -> Slot:
    held = replace(slot)
    held.narrow(slot.type.dim, "the dim of its type and check=True", may_skip=True)
    return held
