"""Collation for bulk providers, which yield entire columns: validated with no per-sample work."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.data.chunks import Chunk, Column
from paddlish.data.collate.errors import BadValueError, describe_error
from paddlish.data.collate.unknown_labels import MarkedLabels, UnknownLabels, accepting_marks
from paddlish.data.collate.validation import (
    checked_ids,
    dense_rows,
    finite_numbers,
    to_column,
    to_integers,
)
from paddlish.data.loader.sample_stream import describe_sample, first_origin
from paddlish.graph.slots import DataType, Slot
from paddlish.messages import LocatedError, show, user_code


@dataclass(frozen=True)
class Block:
    """Many samples. Each slot has an array with a row for each, or a `Column` if it is ragged."""

    columns: Mapping[str, Any]
    lines: Sequence[int] | None = None
    """The line of the file on which each sample starts, for errors."""


def blocks_of(process: Callable[[str], Iterable[Any]], entry: str) -> Generator[Block, None, None]:
    with user_code(f"{entry}: the provider"):
        for block in process(entry):
            if not isinstance(block, Block):
                raise LocatedError(
                    f"{entry}: a bulk provider yields Blocks, but got {show(block)}."
                )
            yield block


def block_chunks(
    entries: Sequence[str],
    order: Iterable[int],
    read: Callable[[str], Iterable[Block]],
    slots: Sequence[Slot],
    unknown_labels: dict[str, UnknownLabels] | None = None,
) -> Generator[Chunk, None, None]:
    """One or more chunks, from the entries with the indices in `order`.

    Marked labels are refused, unless there is `unknown_labels` to count them in.
    """
    yield Chunk({slot.name: to_column([], slot) for slot in slots}, np.empty(0, np.int64))
    for index in order:
        entry, origin = entries[index], first_origin(index)
        for block in read(entry):
            accepted = slots
            if unknown_labels is not None:
                accepted = [_count_marks(block, x, unknown_labels) for x in slots]
            chunk = block_to_chunk(block, accepted, entry, origin)
            yield chunk
            origin += len(chunk)


def _count_marks(block: Block, slot: Slot, counted: dict[str, UnknownLabels]) -> Slot:
    """Returns the slot to check the block against."""
    if not isinstance(column := block.columns.get(slot.name), MarkedLabels):
        return slot
    counted.setdefault(slot.name, UnknownLabels(column.location)).counts.update(column.unknown)
    return accepting_marks(slot)


def block_to_chunk(block: Block, slots: Sequence[Slot], entry: str, origin: int = 0) -> Chunk:
    """Validate a block and convert it to a chunk. `origin` is that of its first sample."""
    for slot in slots:
        column = block.columns.get(slot.name)
        if isinstance(column, MarkedLabels) and not slot.unknown_labels:
            raise column.error()
    try:
        chunk = _check_shapes(block, slots, origin)
    except BadValueError as error:
        raise LocatedError(f"{describe_error(error, entry, slots)}.") from None
    try:
        return _check_values(chunk, slots)
    except BadValueError:
        row, found = _first_error(chunk, slots)
        location = describe_sample(entry, origin + row)
        if block.lines is not None:
            location = f"{entry}, line {block.lines[row]}"
        message = f"{describe_error(found, location, slots)}. {found.hint}"
        raise LocatedError(message.rstrip()) from None


def _check_shapes(block: Block, slots: Sequence[Slot], origin: int) -> Chunk:
    columns, counts = {}, {}
    for slot in slots:
        if slot.name not in block.columns:
            raise BadValueError(f"a block lacks {slot.name!r}; it has {list(block.columns)}")
        try:
            columns[slot.name] = column = _column(block.columns[slot.name], slot)
        except BadValueError as error:
            error.slot = slot.name
            raise
        counts[slot.name] = len(column.offsets[0]) - 1 if column.offsets else len(column.values)
    if len(set(counts.values())) > 1:
        raise BadValueError(f"the slots of a block differ in their number of samples: {counts}")
    return Chunk(columns, origin + np.arange(counts[slots[0].name]))


def _column(given: Any, slot: Slot) -> Column:
    """Kernels do not bounds-check offsets, so these must be consistent."""
    column = given if isinstance(given, Column) else Column(given)
    try:
        values: Any = np.atleast_1d(column.values)
        weights = None if column.weights is None else np.asarray(column.weights)
        offsets = tuple(np.asarray(x).astype(np.int64, casting="same_kind") for x in column.offsets)
    except (TypeError, ValueError):
        raise BadValueError("got no array, nor a Column of arrays with whole offsets") from None
    if len(offsets) != slot.type.depth:
        raise BadValueError(f"got {len(offsets)} arrays of offsets; expected {slot.type.depth}")
    if slot.type.type != DataType.Dense and values.ndim != 1:
        raise BadValueError(f"got {show(values)} in place of a flat array of ids")
    if (weights is not None) != (slot.type.type == DataType.SparseValue):
        raise BadValueError("a sparse_vector needs weights, and no other type takes them")
    if weights is not None and weights.shape != values.shape:
        raise BadValueError(f"got {weights.size} weights for {len(values)} ids")
    count = len(values)
    for bounds in reversed(offsets):
        has_ends = bounds.ndim == 1 and len(bounds) and bounds[0] == 0 and bounds[-1] == count
        if not has_ends or (bounds[1:] < bounds[:-1]).any():
            raise BadValueError(f"got offsets that do not rise from 0 to {count}")
        count = len(bounds) - 1
    return Column(values, offsets, weights)


def _check_values(chunk: Chunk, slots: Sequence[Slot]) -> Chunk:
    """Validate the values. Returns a copy, since the provider may reuse its arrays."""
    columns = {}
    for slot in slots:
        column = chunk.columns[slot.name]
        try:
            if slot.type.type == DataType.Dense:
                values: Any = dense_rows(column.values, slot.type.dim).copy()
            else:
                values = checked_ids(to_integers(column.values, "an id"), slot)
            weights = None if column.weights is None else finite_numbers(column.weights).copy()
        except BadValueError as error:
            error.slot = slot.name
            raise
        columns[slot.name] = Column(values, column.offsets, weights)
    return Chunk(columns, chunk.origins)


def _first_error(chunk: Chunk, slots: Sequence[Slot]) -> tuple[int, BadValueError]:
    """Bisect for the first invalid sample. Returns its position and its error."""
    good, bad = 0, len(chunk)
    while True:
        middle = (good + bad + 1) // 2
        try:
            _check_values(chunk.take(slice(good, middle)), slots)
            good = middle
        except BadValueError as error:
            if middle - good == 1:
                return good, error
            bad = middle
