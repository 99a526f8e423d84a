"""The base class of the built-in providers. A format only has to split a file into fields."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from paddlish.data.collate.blocks import Block
from paddlish.errors import ConfigError
from paddlish.graph.slots import InputType
from paddlish.messages import LocatedError, choices, show
from paddlish.providers.columns import FieldError, Key, Ragged, Rows
from paddlish.providers.features.category import Category
from paddlish.providers.features.dates import Date
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.ids import Id, Sparse
from paddlish.providers.features.label import Label
from paddlish.providers.features.numeric import Number, Target
from paddlish.providers.features.text import Text
from paddlish.providers.formats.files import DataFile, open_data_file
from paddlish.providers.options import from_options
from paddlish.providers.strings import Index

T = TypeVar("T")

ENCODERS: dict[str, type[FeatureEncoder]] = {
    "number": Number,
    "date": Date,
    "category": Category,
    "text": Text,
    "id": Id,
    "sparse": Sparse,
    "label": Label,
    "target": Target,
}
REST = "*"
"""As a slot's column: all those that no other slot reads."""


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
        """The fields of `columns`. In prediction these leave out the labels."""

    def described_slots(self) -> dict[str, Any]:
        """The option `slots`, with whatever the format adds."""
        return self.slots

    def infer_schema(self, file: DataFile) -> Any:
        """JSON about the first training file, such as its columns. Kept as `inferred_schema`."""
        return None

    def all_columns(self) -> list[Key]:
        """Every column of the training data, for a format that knows them."""
        return []

    def fit(self, paths: Sequence[str]) -> dict[str, Any]:
        """Fit the encoders to the training files. Returns the JSON state for `load_state`."""
        with open_data_file(paths[0], self._encoding()) as file:
            self.inferred_schema = self.infer_schema(file)
        self.encoders = self._make_encoders()
        count = 0
        for path in paths:
            with open_data_file(path, self.encoding) as file:
                for rows in self.rows_for(file, self.encoders):
                    for name, encoder in self.encoders.items():
                        self._apply(file, rows, name, encoder.partial_fit)
                    count += len(rows.lines)
        if not count:
            raise LocatedError(f"{', '.join(paths)}: there are no samples to learn from")
        state = {}
        for name, encoder in self.encoders.items():
            try:
                state[name] = encoder.fitted_state()
            except ValueError as error:
                raise LocatedError(f"{paths[0]}, slot {name!r}: {error}.") from None
        return {"samples": count, "facts": self.inferred_schema, "slots": state}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self._encoding()
        self.inferred_schema = state["facts"]
        self.encoders = self._make_encoders()
        for name, encoder in self.encoders.items():
            encoder.load_state(state["slots"][name])
        self.types: dict[str, InputType] = {name: x.type for name, x in self.encoders.items()}

    def is_target(self, slot: str) -> bool:
        return self.encoders[slot].is_target

    def label_names(self, slot: str) -> list[str] | None:
        """The label, category or token that each id of a slot stands for, if there are any."""
        return self.encoders[slot].names if slot in self.encoders else None

    def blocks(self, file: DataFile, slots: Sequence[str]) -> Iterator[Block]:
        return (self.block_of(file, rows, slots) for rows in self.rows_for(file, slots))

    def rows_for(self, file: DataFile, slots: Iterable[str]) -> Iterator[Rows]:
        """The fields that these slots read. No `Rows` is empty."""
        columns = list(dict.fromkeys(key for name in slots for key in self.encoders[name].keys))
        return (rows for rows in self.rows(file, columns) if len(rows.lines))

    def block_of(self, file: DataFile, rows: Rows, slots: Sequence[str]) -> Block:
        columns = {
            name: self._apply(file, rows, name, self.encoders[name].encode) for name in slots
        }
        return Block(columns, rows.lines if self.unit == "line" else None)

    def matrix_columns(self, indices: dict[Key, int]) -> tuple[dict[str, Index], dict[Key, int]]:
        """The column indices of each slot that can take a matrix, and those that others read."""
        matrices, separate = {}, set[Key]()
        for name, encoder in self.encoders.items():
            if encoder.takes_matrix and len(encoder.keys) > 1 and indices.keys() >= {*encoder.keys}:
                matrices[name] = np.array([indices[key] for key in encoder.keys])
            else:
                separate.update(encoder.keys)
        in_matrices = {key for name in matrices for key in self.encoders[name].keys} - separate
        return matrices, {key: index for key, index in indices.items() if key not in in_matrices}

    def _encoding(self) -> str:
        try:
            return codecs.lookup(self.encoding).name
        except LookupError:
            raise ConfigError(f"there is no encoding called {self.encoding!r}") from None

    def _make_encoders(self) -> dict[str, FeatureEncoder]:
        encoders = {
            name: _make_encoder(name, spec) for name, spec in self.described_slots().items()
        }
        if not encoders:
            raise ConfigError('the provider needs slots, as in {"slots": {"city": "category"}}')
        all_keys = self.all_columns()
        for name, encoder in encoders.items():
            if all_keys:
                encoder.keys = [_resolved(key, all_keys, name) for key in encoder.keys]
        taken = {key for encoder in encoders.values() for key in encoder.keys}
        for name, encoder in encoders.items():
            if encoder.keys == [REST] and all_keys:
                encoder.keys = [key for key in all_keys if key not in taken]
            if not encoder.keys or (
                len(encoder.keys) > 1 and (encoder.sequence or not encoder.multi_column)
            ):
                raise ConfigError(f"slot {name!r} reads one column, but got {show(encoder.keys)}")
        return encoders

    def _apply(self, file: DataFile, rows: Rows, slot: str, use: Callable[[list[Ragged]], T]) -> T:
        encoder = self.encoders[slot]
        if (matrix := rows.matrices.get(slot)) is not None:
            with suppress(FieldError):  # Retry column by column, to locate the error.
                return use([encoder.split(matrix)])
            columns = list(map(encoder.split, matrix.T))
        else:
            columns = [encoder.split(rows.cells[key]) for key in encoder.keys]
        try:
            return use(columns)
        except FieldError as error:
            row = int(np.searchsorted(columns[0].offsets, error.position, "right")) - 1
            line = rows.item_lines[error.position] if rows.item_lines else rows.lines[row]
            location = f"{file.name}, {self.unit} {line}, column {encoder.keys[error.column]!r}"
            raise LocatedError(f"{location}: {error.problem}") from None


def _make_encoder(name: str, spec: Any) -> FeatureEncoder:
    options = {"column": name, **(spec if isinstance(spec, dict) else {"type": spec})}
    slot_type = options.pop("type", None)
    if not isinstance(slot_type, str) or slot_type not in ENCODERS:
        raise ConfigError(
            f"slot {name!r} cannot have the type {slot_type!r}; {choices(slot_type, ENCODERS)}"
        )
    return from_options(ENCODERS[slot_type], options, f"the {slot_type} slot {name!r}")


def _resolved(key: Key, all_keys: list[Key], slot: str) -> Key:
    if not isinstance(key, int):
        return key
    if not 0 < abs(key) <= len(all_keys):
        raise ConfigError(f"slot {slot!r} reads column {key}, but they are 1 to {len(all_keys)}")
    return all_keys[key - (key > 0)]
