"""Feature encoders for numbers: standardized dense vectors, targets, ids and sparse vectors."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.kernels.io.limits import FLOAT32_MAX
from paddlish.messages import show
from paddlish.providers.columns import FieldError, Items, Key, Ragged, offsets_of
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.options import require_positive
from paddlish.providers.strings import Strings

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n"})
_AS_NAN = {case(name): "nan" for name in MISSING for case in (str.lower, str.upper, str.title)}
_MAX_ID = 2**31 - 2


def parse_numbers(items: Items, decimal: str = ".") -> NDArray[np.float64]:
    """The items as numbers or rows of them, with NaN for any that is missing."""
    if isinstance(items, Strings):
        return _scanned_numbers(items, decimal)
    values = _parse_in_bulk(items, decimal)
    if values is None:
        rows = [_number(position, item, decimal) for position, item in enumerate(items)]
        for position, row in enumerate(rows):
            if np.shape(row) != np.shape(rows[0]):
                raise FieldError(position, f"got {np.size(row)} numbers after {np.size(rows[0])}")
        values = np.array(rows, np.float64)
    if (huge := np.abs(values) > FLOAT32_MAX).any():
        position = int(np.argwhere(huge)[0, 0])
        raise FieldError(position, f"got {show(items[position])}; expected a finite 32-bit number.")
    return values


def _scanned_numbers(items: Strings, decimal: str) -> NDArray[np.float64]:
    values, unparsed = items.to_floats(decimal)
    if len(unparsed):
        names, codes = items.at(items.indices.take(unparsed)).unique()
        try:
            values.put(unparsed, parse_numbers(names, decimal)[codes])
        except FieldError as error:
            error.position = int(unparsed[codes == error.position][0])
            raise
    return values


def _parse_in_bulk(items: Items, decimal: str) -> NDArray[np.float64] | None:
    with suppress(ValueError, TypeError, OverflowError):
        fields: Any = items
        if isinstance(items, list) and items and isinstance(items[0], str):
            fields = map(_AS_NAN.get, items, items)
            if decimal == ",":
                fields = "\0".join(fields).replace(".", "?").replace(",", ".").split("\0")
            return np.fromiter(map(float, fields), np.float64, len(items))
        if decimal == "." or isinstance(items, np.ndarray):
            return np.asarray(fields, np.float64)
    return None


def _number(position: int, item: Any, decimal: str) -> Any:
    text = item
    if isinstance(item, str):
        text = item.replace("\u2212", "-")
        if decimal == ",":
            text = text.replace(".", "?").replace(",", ".")
    with suppress(ValueError, TypeError, OverflowError):
        return np.array(text, np.float64) if isinstance(item, list) else float(text)
    if item is None or (isinstance(item, str) and item.strip().lower() in MISSING):
        return np.nan
    hint = ""
    if isinstance(item, str) and re.search(r"\d", item):
        hint = " Write numbers with no units and no grouping of thousands."
        if decimal == "." and re.fullmatch(r"\s*[-+]?\d*,\d+\s*", item):
            hint += " If the comma is a decimal mark, set the option decimal to ','."
    raise FieldError(position, f"got {show(item)} in place of a number.{hint}")


@dataclass(kw_only=True)
class Number(FeatureEncoder):
    """A dense vector of all its columns. A missing number is its column's mean."""

    scale: bool = True
    decimal: str = "."

    multi_column = takes_matrix = True

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal is '.' or ',', got {self.decimal!r}")
        self._mean: Any = None
        self._count: Any = 0
        self._squares: Any = 0

    @property
    def type(self) -> InputType:
        return declare(len(self._mean), self.sequence, DataType.Dense)

    def partial_fit(self, columns: list[Ragged]) -> None:
        if not len(rows := self._rows(columns)):
            return
        if self._mean is None:
            self._mean = np.zeros(rows.shape[1])
        # Squares are summed around the running mean, so that large offsets lose no precision.
        deltas = rows - self._mean
        missing = np.isnan(deltas)
        deltas[missing] = 0
        self._count += len(rows) - missing.sum(0)
        shift = deltas.sum(0) / np.maximum(self._count, 1)
        self._squares += np.einsum("ij,ij->j", deltas, deltas) - self._count * shift**2
        self._mean += shift

    def fitted_state(self) -> dict[str, Any]:
        if self._mean is None:
            raise ValueError("it has no numbers")
        deviation = np.sqrt(np.maximum(self._squares, 0) / np.maximum(self._count, 1))
        deviation[deviation <= 1e-7 * np.abs(self._mean)] = 1
        statistics = {"mean": self._mean, "deviation": deviation}
        return {key: [float(f"{x:.10g}") for x in row] for key, row in statistics.items()}

    def load_state(self, state: dict[str, Any]) -> None:
        self._mean, self._deviation = np.array([state["mean"], state["deviation"]], np.float64)

    def encode(self, columns: list[Ragged]) -> Column:
        items: Any = columns[0].items
        if len(columns) == 1 and not self.scale and _needs_only_cast(items, len(self._mean)):
            return self._column(items.astype(np.float32, "C").reshape(len(items), -1), columns[0])
        rows = self._rows(columns)
        if (missing := np.isnan(rows)).any():
            rows = np.where(missing, self._mean, rows)
        if self.scale:
            rows = rows - self._mean
            rows /= self._deviation
        with np.errstate(over="ignore"):
            return self._column(rows.astype(np.float32, order="C"), columns[0])

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        columns = list(map(by_key.__getitem__, self.keys))
        if self.sequence or self.decimal != ".":
            raise ValueError("the fields are not plain numbers")
        if len(columns) == 1 and not self.scale and type(columns[0][0]) is np.ndarray:
            return columns[0]
        rows = np.array(columns, np.float64)
        rows = rows.T if rows.ndim == 2 else rows.squeeze(0)
        if rows.shape[1:] != self._mean.shape or not _all_finite(rows):
            raise ValueError("a number is missing, spare or huge")
        if not self.scale:
            return np.ascontiguousarray(rows)
        return np.divide(rows - self._mean, self._deviation, order="C")

    def _rows(self, columns: list[Ragged]) -> NDArray[np.float64]:
        if not len(columns[0].items):
            return np.empty((0, 0 if self._mean is None else len(self._mean)))
        parts = []
        for column, each in enumerate(columns):
            try:
                values = parse_numbers(each.items, self.decimal).reshape(len(each.items), -1)
                if self.is_target and np.isnan(values).any():
                    raise FieldError(int(np.isnan(values).any(1).argmax()), "the number is missing")
            except FieldError as error:
                error.column = column
                raise
            parts.append(values)
        rows = np.concatenate([part.T for part in parts]).T if len(parts) > 1 else parts[0]
        if self._mean is not None and rows.shape[1] != len(self._mean):
            raise FieldError(0, f"got {rows.shape[1]} numbers; expected {len(self._mean)}")
        return rows


def _needs_only_cast(items: Items, width: int) -> bool:
    """Whether they are an array of rows that needs no more than a cast."""
    if not isinstance(items, np.ndarray) or not 0 < items.size == len(items) * width:
        return False
    return items.dtype.kind in "biu" or (items.dtype.kind == "f" and _all_finite(items))


def _all_finite(values: NDArray[Any]) -> bool:
    """None is missing or huge."""
    return float(np.maximum.reduce(np.abs(values), None)) <= FLOAT32_MAX


@dataclass(kw_only=True)
class Target(Number):
    """The numbers that a regression should give."""

    scale: bool = False

    is_target = True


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

    @property
    def type(self) -> InputType:
        return declare(self._size, 0, DataType.SparseValue)

    def encode(self, columns: list[Ragged]) -> Column:
        ids, offsets, weights = self._ids(columns[0]), columns[0].offsets, columns[0].weights
        if weights is None:
            weights = np.ones(len(ids), np.float32)
        if not (known := ids < self._size).all():
            if self.size:
                position = int(known.argmin())
                raise FieldError(position, f"got id {ids[position]}, but the size is {self.size}")
            ids, weights, offsets = ids[known], weights[known], offsets_of(known)[offsets]
        return Column(ids, (offsets,), weights)
