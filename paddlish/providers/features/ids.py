"""Feature encoders for data that has its own ids: single ids, and sparse vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.messages import show
from paddlish.providers.columns import Cells, FieldError, Key, Ragged, offsets_of, to_ragged
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.options import require_positive
from paddlish.providers.values.lists import split_pairs
from paddlish.providers.values.numbers import parse_numbers

_MAX_ID = 2**31 - 2


@dataclass(kw_only=True)
class Id(FeatureEncoder):
    """An integer that is an id already."""

    size: int | None = None

    def __post_init__(self) -> None:
        require_positive(self, "size")
        self._size = 1

    @property
    def type(self) -> InputType:
        return declare(self._size, self.sequence, DataType.Index)

    def partial_fit(self, columns: list[Ragged]) -> None:
        self._size = max(self._size, int(self._ids(columns[0]).max(initial=0)) + 1)

    def fitted_state(self) -> dict[str, Any]:
        return {"size": self.size or self._size}

    def load_state(self, state: dict[str, Any]) -> None:
        self._size = state["size"]

    def encode(self, columns: list[Ragged]) -> Column:
        return self._column(self._ids(columns[0]), columns[0])

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        column = by_key[self.keys[0]]
        if self.type.depth or not set(map(type, column)) <= {int, str}:
            raise ValueError("the fields are not plain ids")
        return list(map(int, column))

    def _ids(self, column: Ragged) -> NDArray[np.int32]:
        values = parse_numbers(column.items)
        good = (values >= -1) & (values <= _MAX_ID) & (values == np.floor(values))
        if values.ndim > 1 or not good.all():
            position = int(good.argmin()) if values.ndim == 1 else 0
            raise FieldError(position, f"got {show(column.items[position])} in place of an id")
        return values.astype(np.int32)


@dataclass(kw_only=True)
class Sparse(Id):
    """Ids with weights. An id above all those of the training data is left out."""

    scale: bool = False
    """Whether to divide each id's weights by the largest magnitude that training had for it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._magnitudes = np.zeros(0, np.float32)
        self.has_id_zero = False
        """Whether the training data had it, which shows how a matrix's columns are numbered."""

    @property
    def type(self) -> InputType:
        return declare(self._size, 0, DataType.SparseValue)

    def split(self, fields: Cells) -> Ragged:
        if isinstance(fields, Ragged):
            return fields
        if isinstance(fields, np.ndarray) and fields.ndim > 1:
            return to_ragged(fields.tolist())
        return to_ragged([split_pairs(cell, self.separator) for cell in fields])

    def partial_fit(self, columns: list[Ragged]) -> None:
        ids = self._ids(column := _unpaired(columns[0]))
        self._size = max(self._size, int(ids.max(initial=0)) + 1)
        self.has_id_zero = self.has_id_zero or not ids.all()
        if self.scale:
            ids, _, weights = self._entries(column)
            if (lacking := self._size - len(self._magnitudes)) > 0:
                self._magnitudes = np.pad(self._magnitudes, (0, lacking + self._size // 4))
            np.maximum.at(self._magnitudes, ids[ids >= 0], np.abs(weights[ids >= 0]))

    def fitted_state(self) -> dict[str, Any]:
        state = super().fitted_state() | {"has_id_zero": self.has_id_zero}
        if not self.scale:
            return state
        ids = np.flatnonzero(self._magnitudes)
        magnitudes = [float(f"{x:.9g}") for x in self._magnitudes[ids].tolist()]
        return state | {"ids": ids.tolist(), "magnitudes": magnitudes}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.has_id_zero = state.get("has_id_zero", True)
        if self.scale:  # An id that training never used gets the weight 0.
            self._magnitudes = np.full(
                max([self._size, *state["ids"][-1:]]) + 1, np.inf, np.float32
            )
            self._magnitudes[state["ids"]] = state["magnitudes"]

    def encode(self, columns: list[Ragged]) -> Column:
        ids, offsets, weights = self._entries(columns[0])
        if not (known := ids < self._size).all():
            if self.size:
                largest = int(ids.max())
                position = int((self._ids(_unpaired(columns[0])) == largest).argmax())
                raise FieldError(position, f"got id {largest}, but the size is {self.size}")
            ids, weights, offsets = ids[known], weights[known], offsets_of(known)[offsets]
        return Column(ids, (offsets,), weights / self._magnitudes[ids] if self.scale else weights)

    def _entries(self, column: Ragged) -> tuple[NDArray[np.int32], Any, NDArray[np.float32]]:
        """The ids, offsets and weights. A row's ids ascend, and a repeated one's weights add up."""
        column = _unpaired(column)
        ids, offsets, weights = self._ids(column), column.offsets, column.weights
        if weights is None:
            weights = np.ones(len(ids), np.float32)
        is_in_order = np.concatenate([[True], ids[1:] > ids[:-1], [True]])
        is_in_order[offsets] = True
        if is_in_order.all():
            return ids, offsets, weights
        rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        keys, at = np.unique(rows << 32 | (ids + 1), return_inverse=True)
        offsets = np.searchsorted(keys >> 32, np.arange(len(offsets)))
        ids = ((keys & 0xFFFFFFFF) - 1).astype(np.int32)
        return ids, offsets, np.bincount(at, weights).astype(np.float32)


def _unpaired(column: Ragged) -> Ragged:
    """Takes the weights out of any items that are pairs of an id and a weight."""
    items = column.items
    if not isinstance(items, list) or not {list, tuple} & set(map(type, items)):
        return column
    pairs = [item if isinstance(item, list | tuple) else (item, 1) for item in items]
    for position, pair in enumerate(pairs):
        if len(pair) != 2:
            raise FieldError(position, f"got {show(pair)}; expected an id and its weight")
    ids, weights = map(list, zip(*pairs, strict=True))
    values = parse_numbers(weights)
    if (missing := np.isnan(values)).any():
        raise FieldError(int(missing.argmax()), "the weight is missing")
    return Ragged(ids, column.offsets, values.astype(np.float32))
