"""What a data worker sends: the samples of an entry, copied as they are yielded and pickled."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from paddlish.data.collate.blocks import blocks_of
from paddlish.data.collate.python import Stage
from paddlish.data.collate.validation import to_column
from paddlish.data.faults import BadValueError, show
from paddlish.data.loader.sample_stream import Feed
from paddlish.errors import DataError
from paddlish.graph.slots import Slot

Process = Callable[[str], Iterable[Any]]

# Parcels start with one sample, and double until they take this long or are this large.
_SECONDS = 0.02
_BYTES = 1 << 16


def block_parcels(process: Process, entry: str) -> Iterator[bytes]:
    return (pickle.dumps([block]) for block in blocks_of(process, entry))


def sample_parcels(process: Process, slots: Sequence[Slot], entry: str) -> Iterator[bytes]:
    feed, stage = Feed([entry], process), Stage(slots, bare=True)
    limit = 1
    while True:
        began = time.monotonic()
        try:
            count = len(feed.fill(stage, limit))
        except DataError:
            yield _parcel(stage, slots)  # A bad sample among these is the earlier fault.
            raise
        parcel = _parcel(stage, slots)
        is_small = time.monotonic() - began < _SECONDS and len(parcel) < _BYTES
        yield parcel
        if count < limit:
            return
        limit *= 2 if is_small else 1


def _parcel(stage: Stage, slots: Sequence[Slot]) -> bytes:
    def dumps(rows: Iterable[Sequence[Any]]) -> bytes:
        if stage.saw_dicts:
            return pickle.dumps([dict(zip(stage.names, row, strict=True)) for row in rows])
        return pickle.dumps([row[0] for row in rows] if stage.bare else list(rows))

    rows = list(zip(*stage.drain(), strict=True))
    try:
        return dumps(rows)
    except Exception:  # An object may refuse in any way.
        return dumps(_portable(row, slots) for row in rows)


def _portable(row: Sequence[Any], slots: Sequence[Slot]) -> Sequence[Any]:
    """A sample that cannot be pickled, say for a generator in it, goes as its fault."""
    for value, slot in zip(row, slots, strict=True):
        try:
            pickle.dumps(value)
        except Exception:
            fault = BadValueError(f"got {show(value)}, which a data worker cannot send")
            try:
                to_column([value], slot)
            except BadValueError as plainer:
                fault = plainer
            fault.slot = slot.name
            return [fault] * len(row)
    return row
