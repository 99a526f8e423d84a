"""What the built-in providers share. A format only has to cut a file into cells."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlish.data.collate.blocks import Block
from paddlish.data.faults import PlacedError, show
from paddlish.errors import ConfigError
from paddlish.graph.slots import InputType
from paddlish.providers.features.numeric import (
    CellError,
    Field,
    Id,
    Key,
    Lists,
    Number,
    Sparse,
    Target,
)
from paddlish.providers.features.vocabulary import Category, Label, Text
from paddlish.providers.formats.files import DataFile, opened
from paddlish.providers.formats.scanner import Index, Strings
from paddlish.providers.options import choices, configured

T = TypeVar("T")

KINDS: dict[str, type[Field]] = {
    "number": Number,
    "category": Category,
    "text": Text,
    "id": Id,
    "sparse": Sparse,
    "label": Label,
    "target": Target,
}
REST = "*"
"""As a slot's column: all those that no other slot reads."""


@dataclass(frozen=True)
class Rows:
    """A run of samples, as a list or an array of cells for each column."""

    cells: Mapping[Key, Any]
    lines: Sequence[int]
    """The line on which each sample starts."""
    item_lines: Sequence[int] | None = None
    """The line of each item, if the items of a sequence have lines of their own."""
    grids: Mapping[str, Strings | NDArray[Any]] = field(default_factory=dict)
    """For any slot of numbers: all of its columns as one matrix, in place of their `cells`."""


@dataclass(kw_only=True)
class Reader(ABC):
    """A provider for a format. Its dataclass fields are the options that a config may give."""

    slots: dict[str, Any] = field(default_factory=dict)
    encoding: str = "utf-8"

    layout_options: ClassVar[tuple[str, ...]] = ("encoding",)
    """The options that say how a file is written, and so may differ from those of training."""
    unit: ClassVar[str] = "line"

    @abstractmethod
    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        """The cells of `columns`. In prediction these leave out the labels."""

    def described_slots(self) -> dict[str, Any]:
        """The option `slots`, with whatever the format adds."""
        return self.slots

    def survey(self, file: DataFile) -> Any:
        """Plain facts from the first training file, such as its columns. They become `facts`."""
        return None

    def all_columns(self) -> list[Key]:
        """Every column of the training data, for a format that knows them."""
        return []

    def learn(self, paths: Sequence[str]) -> dict[str, Any]:
        """Read the training files, and give what `adopt` takes. It is plain JSON."""
        with opened(paths[0], self._encoding()) as file:
            self.facts = self.survey(file)
        self.fields = self._make_fields()
        count = 0
        for path in paths:
            with opened(path, self.encoding) as file:
                for rows in self.rows_for(file, self.fields):
                    for name, each in self.fields.items():
                        self._apply(file, rows, name, each.see)
                    count += len(rows.lines)
        if not count:
            raise PlacedError(f"{', '.join(paths)}: there are no samples to learn from")
        learnt = {}
        for name, each in self.fields.items():
            try:
                learnt[name] = each.learnt()
            except ValueError as error:
                raise PlacedError(f"{paths[0]}, slot {name!r}: {error}.") from None
        return {"samples": count, "facts": self.facts, "slots": learnt}

    def adopt(self, learnt: Mapping[str, Any]) -> None:
        self._encoding()
        self.facts = learnt["facts"]
        self.fields = self._make_fields()
        for name, each in self.fields.items():
            each.adopt(learnt["slots"][name])
        self.types: dict[str, InputType] = {name: x.type for name, x in self.fields.items()}

    def is_answer(self, slot: str) -> bool:
        return self.fields[slot].is_answer

    def label_names(self, slot: str) -> list[str] | None:
        """The label, category or word that each id of a slot stands for, if there are any."""
        return self.fields[slot].names if slot in self.fields else None

    def blocks(self, file: DataFile, slots: Sequence[str]) -> Iterator[Block]:
        return (self.block_of(file, rows, slots) for rows in self.rows_for(file, slots))

    def rows_for(self, file: DataFile, slots: Iterable[str]) -> Iterator[Rows]:
        """The cells that these slots read. No run is empty."""
        columns = list(dict.fromkeys(key for name in slots for key in self.fields[name].keys))
        return (rows for rows in self.rows(file, columns) if len(rows.lines))

    def block_of(self, file: DataFile, rows: Rows, slots: Sequence[str]) -> Block:
        columns = {name: self._apply(file, rows, name, self.fields[name].encode) for name in slots}
        return Block(columns, rows.lines if self.unit == "line" else None)

    def gridded(self, places: dict[Key, int]) -> tuple[dict[str, Index], dict[Key, int]]:
        """The places of each slot that can take `grids`, and of the columns that others read."""
        grids, alone = {}, set[Key]()
        for name, each in self.fields.items():
            if len(each.keys) > 1 and places.keys() >= {*each.keys}:
                grids[name] = np.array([places[key] for key in each.keys])
            else:
                alone.update(each.keys)
        in_grids = {key for name in grids for key in self.fields[name].keys} - alone
        return grids, {key: place for key, place in places.items() if key not in in_grids}

    def _encoding(self) -> str:
        try:
            return codecs.lookup(self.encoding).name
        except LookupError:
            raise ConfigError(f"there is no encoding called {self.encoding!r}") from None

    def _make_fields(self) -> dict[str, Field]:
        fields = {name: _field(name, spec) for name, spec in self.described_slots().items()}
        if not fields:
            raise ConfigError('the provider needs slots, as in {"slots": {"city": "category"}}')
        every = self.all_columns()
        for name, each in fields.items():
            if every:
                each.keys = [_resolved(key, every, name) for key in each.keys]
        taken = {key for each in fields.values() for key in each.keys}
        for name, each in fields.items():
            if each.keys == [REST] and every:
                each.keys = [key for key in every if key not in taken]
            if not each.keys or (len(each.keys) > 1 and (each.sequence or not each.takes_many)):
                raise ConfigError(f"slot {name!r} reads one column, but got {show(each.keys)}")
        return fields

    def _apply(self, file: DataFile, rows: Rows, slot: str, use: Callable[[list[Lists]], T]) -> T:
        each = self.fields[slot]
        if (grid := rows.grids.get(slot)) is not None:
            with suppress(CellError):  # Column by column, the error has a place.
                return use([each.split(grid)])
            cells = list(map(each.split, grid.T))
        else:
            cells = [each.split(rows.cells[key]) for key in each.keys]
        try:
            return use(cells)
        except CellError as error:
            row = int(np.searchsorted(cells[0].offsets, error.position, "right")) - 1
            line = rows.item_lines[error.position] if rows.item_lines else rows.lines[row]
            place = f"{file.name}, {self.unit} {line}, column {each.keys[error.column]!r}"
            raise PlacedError(f"{place}: {error.problem}") from None


def _field(name: str, spec: Any) -> Field:
    options = {"column": name, **(spec if isinstance(spec, dict) else {"type": spec})}
    kind = options.pop("type", None)
    if not isinstance(kind, str) or kind not in KINDS:
        raise ConfigError(f"slot {name!r} cannot have the type {kind!r}; {choices(kind, KINDS)}")
    return configured(KINDS[kind], options, f"the {kind} slot {name!r}")


def _resolved(key: Key, every: list[Key], slot: str) -> Key:
    if not isinstance(key, int):
        return key
    if not 0 < abs(key) <= len(every):
        raise ConfigError(f"slot {slot!r} reads column {key}, but they are 1 to {len(every)}")
    return every[key - (key > 0)]
