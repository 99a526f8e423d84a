"""An open input, whose rows hold either raw columns or the values of slots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from paddlish.data.chunks import Column, Samples
from paddlish.data.collate.blocks import Block, block_to_chunk
from paddlish.data.collate.collator import collate
from paddlish.errors import DataError
from paddlish.graph.slots import DataType, Slot
from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged, Rows, take, to_list, to_ragged
from paddlish.providers.features.feature_set import FeatureSet
from paddlish.providers.features.pretrained_text import CutCounter
from paddlish.providers.formats.table import Table

INPUT = "the input"

_T = TypeVar("_T")


class Input(ABC):
    def __init__(self, name: str, unit: str, batches: Iterable[Rows]) -> None:
        self.name, self.unit, self.batches = name, unit, batches

    @abstractmethod
    def keys(self, slots: Sequence[Slot]) -> list[Key]:
        """The columns that these slots read."""

    @abstractmethod
    def encode(self, rows: Rows, slots: Sequence[Slot]) -> Samples: ...

    @abstractmethod
    def sequences(self, rows: Rows, key: Key) -> Ragged | None:
        """The items of a column, if it holds sequences."""

    def values(self, rows: Rows, chosen: Sequence[int]) -> dict[Key, list[Any]]:
        """Some rows as Python values, by column."""
        return {key: to_list(take(cells, chosen)) for key, cells in rows.cells.items()}

    def origin(self, rows: Rows) -> Callable[[int], str]:
        return partial(_describe_line, self.name, self.unit, rows.lines)


def _describe_line(name: str, unit: str, lines: Sequence[int], position: int) -> str:
    return f"{name}, {unit} {lines[position]}"


class RawInput(Input):
    """A table, read by a built-in provider's encoders."""

    def __init__(self, table: Table, features: FeatureSet, batches: Iterable[Rows]) -> None:
        super().__init__(table.name, table.unit, batches)
        self.table, self.encoders, self._features = table, features.encoders, features
        self.cuts = CutCounter()

    def keys(self, slots: Sequence[Slot]) -> list[Key]:
        return self._features.keys(slot.name for slot in slots)

    def encode(self, rows: Rows, slots: Sequence[Slot]) -> Samples:
        block = self._features.encode(self.table, rows, [slot.name for slot in slots])
        self.cuts.add(block.columns, len(rows.lines))
        chunk = block_to_chunk(block, slots, self.name, int(rows.lines[0]) - 1)
        return Samples(len(chunk), chunk.columns, self.origin(rows))

    def apply(self, rows: Rows, slot: str, use: Callable[[list[Ragged]], _T]) -> _T:
        return self._features.apply(self.table, rows, slot, use)

    def sequences(self, rows: Rows, key: Key) -> Ragged | None:
        encoder = next(each for each in self.encoders.values() if key in each.keys)
        return encoder.split(rows.cells[key]) if encoder.type.seq_type else None

    def values(self, rows: Rows, chosen: Sequence[int]) -> dict[Key, list[Any]]:
        found = super().values(rows, chosen)
        for slot, matrix in rows.matrices.items():
            columns = map(to_list, take(matrix, chosen).T)
            found.update(zip(self.encoders[slot].keys, columns, strict=True))
        return found


class SlotInput(Input):
    """Values as a provider yields them, in a column for each slot."""

    def __init__(
        self, name: str, unit: str, batches: Iterable[Rows], slots: Sequence[Slot]
    ) -> None:
        super().__init__(name, unit, batches)
        self._sequences = {slot.name for slot in slots if slot.type.seq_type}

    @classmethod
    def of_samples(
        cls,
        name: str,
        unit: str,
        groups: Iterable[tuple[Sequence[int], list[Any]]],
        slots: Sequence[Slot],
    ) -> "SlotInput":
        """From groups of line numbers and samples. A sample is a dict, or a list in slot order."""
        names: list[Key] = [slot.name for slot in slots]
        batches = (
            Rows(_transposed(samples, names, partial(_describe_line, name, unit, lines)), lines)
            for lines, samples in groups
            if samples
        )
        return cls(name, unit, batches, slots)

    def keys(self, slots: Sequence[Slot]) -> list[Key]:
        return [slot.name for slot in slots]

    def encode(self, rows: Rows, slots: Sequence[Slot]) -> Samples:
        columns = {slot.name: _as_column(rows.cells[slot.name], slot) for slot in slots}
        if all(column is not None for column in columns.values()):
            chunk = block_to_chunk(Block(columns), slots, self.name, int(rows.lines[0]) - 1)
            return Samples(len(chunk), chunk.columns, self.origin(rows))
        values = (to_list(rows.cells[slot.name]) for slot in slots)
        return collate(list(zip(*values, strict=True)), slots, self.origin(rows))

    def sequences(self, rows: Rows, key: Key) -> Ragged | None:
        return to_ragged(rows.cells[key]) if key in self._sequences else None


def _as_column(cells: Any, slot: Slot) -> Column | None:
    """The cells in the engine's form, if they are arrays already."""
    if isinstance(cells, Ragged):
        has_weights = slot.type.type == DataType.SparseValue
        return Column(
            np.asarray(cells.items), (cells.offsets,), cells.weights if has_weights else None
        )
    if not isinstance(cells, np.ndarray) or slot.type.depth:
        return None
    is_dense = slot.type.type == DataType.Dense
    return Column(cells.reshape(len(cells), -1) if is_dense else cells)


def _transposed(
    samples: list[Any], slots: list[Key], origin: Callable[[int], str]
) -> dict[Key, list[Any]]:
    if set(map(type, samples)) == {dict}:
        with suppress(KeyError):
            return {slot: [sample[slot] for sample in samples] for slot in slots}
    rows = []
    for position, sample in enumerate(samples):
        if isinstance(sample, Mapping):
            if missing := [slot for slot in slots if slot not in sample]:
                raise DataError(f"{origin(position)}: it has no slot {missing[0]!r}")
            rows.append([sample[slot] for slot in slots])
        elif isinstance(sample, list | tuple | np.ndarray) and len(sample) == len(slots):
            rows.append(list(sample))
        else:
            problem = f"got {show(sample)}; expected a dict or a list of the slots {show(slots)}"
            raise DataError(f"{origin(position)}: {problem}")
    return dict(zip(slots, map(list, zip(*rows, strict=True)), strict=True))
