"""The encoders of a provider's slots: fitted to tables, and then turning rows into blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from paddlish.data.collate.blocks import Block
from paddlish.data.collate.unknown_labels import MarkedLabels
from paddlish.errors import ConfigError
from paddlish.messages import LocatedError, choices, show
from paddlish.providers.columns import AmbiguousValue, FieldError, Key, Ragged, Rows, take
from paddlish.providers.features.category import Category
from paddlish.providers.features.dates import Date
from paddlish.providers.features.derived_slots import DERIVED, DerivedSlots
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.ids import Id, Sparse
from paddlish.providers.features.label import Label
from paddlish.providers.features.numeric import Number, Target, Weight
from paddlish.providers.features.pretrained_text import PretrainedText
from paddlish.providers.features.subwords import Subwords
from paddlish.providers.features.text import Text
from paddlish.providers.features.tfidf import Tfidf
from paddlish.providers.formats.table import Table, column_choices, name_key
from paddlish.providers.options import from_options

T = TypeVar("T")

ENCODERS: dict[str, type[FeatureEncoder]] = {
    "number": Number,
    "date": Date,
    "category": Category,
    "text": Text,
    "subwords": Subwords,
    "tfidf": Tfidf,
    "id": Id,
    "sparse": Sparse,
    "label": Label,
    "target": Target,
    "weight": Weight,
}
REST = "*"
"""As a slot's column: all those that no other slot reads."""


class FeatureSet:
    def __init__(self, slots: Mapping[str, Any]) -> None:
        types = {x: y.get("type") if isinstance(y, dict) else y for x, y in slots.items()}
        derived = {x: y for x, y in slots.items() if str(types[x]) in DERIVED}
        self.encoders = {x: _make_encoder(x, y) for x, y in slots.items() if x not in derived}
        self.derived = DerivedSlots(derived, self.encoders)

    def resolve(
        self,
        columns: Sequence[Key],
        aliases: Mapping[str, Key],
        skip: Sequence[Key] = (),
        unnamed: Sequence[Key] = (),
    ) -> None:
        """Puts the columns of the training data, if they are known, for positions and `REST`."""
        if not self.encoders:
            raise ConfigError('the provider needs slots, as in {"slots": {"city": "category"}}')
        for name, encoder in self.encoders.items() if columns else ():
            encoder.keys = [
                _resolved(key, columns, aliases, f"slot {name!r}") for key in encoder.keys
            ]
        skipped = [_resolved(key, columns, aliases, "skip") for key in skip] if columns else []
        names = {name_key(str(key)) for key in columns} if skipped else set()
        for key in skipped:
            if name_key(str(key)) not in names:
                hint = column_choices(key, list(map(str, columns)))
                raise ConfigError(f"skip has {key!r}, which is not a column; {hint}")
        taken = {*self.keys(self.encoders), *unnamed, ""}
        left_out = {name_key(str(key)) for key in skipped}
        for name, encoder in self.encoders.items():
            if encoder.keys == [REST] and columns:
                rest = [key for key in columns if key not in taken]
                encoder.keys = [
                    key for key in rest if not left_out or name_key(str(key)) not in left_out
                ]
            if not encoder.keys or (
                len(encoder.keys) > 1 and (encoder.sequence or not encoder.multi_column)
            ):
                raise ConfigError(f"slot {name!r} reads one column, but got {show(encoder.keys)}")

    def keys(self, slots: Iterable[str]) -> list[Key]:
        """The columns that these slots read."""
        return list(dict.fromkeys(key for name in slots for key in self.encoders[name].keys))

    def partial_fit(self, table: Table) -> int:
        """Shows the encoders a whole table, and returns its number of rows."""
        count = 0
        for rows in self.rows(table, list(self.encoders)):
            for name, encoder in self.encoders.items():
                self.apply(table, rows, name, encoder.partial_fit)
            count += len(rows.lines)
        return count

    def fitted_state(self, origin: str) -> dict[str, Any]:
        state = {}
        for name, encoder in self.encoders.items():
            try:
                state[name] = encoder.fitted_state()
            except (ValueError, AmbiguousValue) as error:
                raise LocatedError(f"{origin}, slot {name!r}: {str(error).rstrip('.')}.") from None
        return state

    def load_state(self, state: Mapping[str, Any]) -> None:
        for name, encoder in self.encoders.items():
            encoder.load_state(state[name])

    def rows(self, table: Table, slots: Sequence[str]) -> Iterator[Rows]:
        """What these slots read. A slot of many numbers may get them as one matrix."""
        encoders = {name: self.encoders[name] for name in slots}
        matrices = {
            x: y.keys
            for x, y in encoders.items()
            if y.takes_matrix and len({*y.keys}) == len(y.keys) > 1
        }
        return table.rows(self.keys(x for x in slots if x not in matrices), matrices)

    def encode(self, table: Table, rows: Rows, slots: Sequence[str]) -> Block:
        columns = {x: self.apply(table, rows, x, self.encoders[x].encode) for x in slots}
        for slot, column in columns.items():
            if isinstance(column, MarkedLabels):
                key = self.encoders[slot].keys[0]
                items = self.encoders[slot].split(rows.cells[key])
                columns[slot] = replace(
                    column, location=_locate(table, rows, key, items, column.position)
                )
        return Block(columns, rows.lines if table.unit == "line" else None)

    def apply(self, table: Table, rows: Rows, slot: str, use: Callable[[list[Ragged]], T]) -> T:
        """Calls `use` with a slot's columns, and gives any `FieldError` its place in the table."""
        encoder = self.encoders[slot]
        if (matrix := rows.matrices.get(slot)) is not None:
            with suppress(FieldError):  # Retry column by column, to locate the error.
                return use([encoder.split(matrix)])
            columns = list(map(encoder.split, matrix.T))
        else:
            columns = [_split(encoder, table, rows, key) for key in encoder.keys]
        try:
            return use(columns)
        except FieldError as error:
            key, items = encoder.keys[error.column], columns[error.column]
            location = _locate(table, rows, key, items, error.position)
            raise LocatedError(f"{location}: {error.problem}") from None


def _split(encoder: FeatureEncoder, table: Table, rows: Rows, key: Key) -> Ragged:
    try:
        return encoder.split(rows.cells[key])
    except FieldError:
        for row, line in enumerate(rows.lines):  # There are no offsets yet to tell which it was.
            try:
                encoder.split(take(rows.cells[key], [row]))
            except FieldError as error:
                location = f"{table.name}, {table.unit} {line}, column {key!r}"
                raise LocatedError(f"{location}: {error.problem}") from None
        raise


def _locate(table: Table, rows: Rows, key: Key, column: Ragged, position: int) -> str:
    row = int(np.searchsorted(column.offsets, position, "right")) - 1
    line = rows.item_lines[position] if rows.item_lines else rows.lines[row]
    return f"{table.name}, {table.unit} {line}, column {key!r}"


def _make_encoder(name: str, spec: Any) -> FeatureEncoder:
    options = {"column": name, **(spec if isinstance(spec, dict) else {"type": spec})}
    slot_type = options.pop("type", None)
    if not isinstance(slot_type, str) or slot_type not in ENCODERS:
        known = choices(slot_type, [*ENCODERS, *DERIVED])
        raise ConfigError(f"slot {name!r} cannot have the type {slot_type!r}; {known}")
    cls = PretrainedText if slot_type == "text" and "tokenizer" in options else ENCODERS[slot_type]
    return from_options(cls, options, f"the {slot_type} slot {name!r}")


def _resolved(key: Key, columns: Sequence[Key], aliases: Mapping[str, Key], owner: str) -> Key:
    if not isinstance(key, int):
        return aliases.get(name_key(key), key) if aliases else key
    if not 0 < abs(key) <= len(columns):
        raise ConfigError(f"{owner} reads column {key}, but they are 1 to {len(columns)}")
    return columns[key - (key > 0)]
