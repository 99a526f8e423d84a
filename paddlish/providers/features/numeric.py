"""How the cells of a file become the values of a slot. This file has the numeric kinds."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.data.faults import show
from paddlish.data.input_types import declare
from paddlish.data.packed import Column
from paddlish.graph.slots import DataType, InputType
from paddlish.kernels.io.limits import LARGEST
from paddlish.providers.formats.scanner import Strings
from paddlish.providers.options import require_positive

Key = str | int
"""A column's name, or its position: from 1, or from -1 at the end."""
Items = list[Any] | NDArray[Any] | Strings

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n"})
_AS_NAN = {case(name): "nan" for name in MISSING for case in (str.lower, str.upper, str.title)}
_LARGEST_ID = 2**31 - 2


class Lists(NamedTuple):
    """Cells that are lists, end to end."""

    items: Items
    offsets: NDArray[np.int64]
    weights: NDArray[np.float32] | None = None


class CellError(Exception):
    """The item at `position` cannot be read. The reader adds the file and the line."""

    def __init__(self, position: int, problem: str, column: int = 0) -> None:
        super().__init__(problem)
        self.position, self.problem, self.column = position, problem, column


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(np.fromiter(lengths, np.int64)))


def joined(lists: list[Any]) -> Lists:
    return Lists(list(chain.from_iterable(lists)), offsets_of(map(len, lists)))


@dataclass(kw_only=True)
class Field(ABC):
    """It `see`s the training data, says what it has `learnt` as JSON, and then `adopt`s that."""

    column: Key | list[Key] = ""
    sequence: bool = False
    separator: str | None = None
    """What parts the items of a sequence in a cell of text. None is any white space."""

    is_answer: ClassVar[bool] = False
    """Whether it is what the model learns to give, and so is absent in prediction."""
    takes_many: ClassVar[bool] = False
    """Whether it may read several columns."""

    @cached_property
    def keys(self) -> list[Key]:
        """Its columns. The reader replaces positions with names where it knows them."""
        return self.column if isinstance(self.column, list) else [self.column]

    @property
    def names(self) -> list[str] | None:
        """What each id stands for."""
        return None

    @property
    @abstractmethod
    def type(self) -> InputType: ...

    @abstractmethod
    def see(self, cells: list[Lists]) -> None: ...

    @abstractmethod
    def learnt(self) -> dict[str, Any]: ...

    @abstractmethod
    def adopt(self, learnt: dict[str, Any]) -> None: ...

    @abstractmethod
    def encode(self, cells: list[Lists]) -> Column: ...

    def encode_plain(self, cells: Mapping[Key, list[Any]]) -> Any:
        """`encode` with few calls to NumPy, for prediction: the slot's value for each sample.

        It raises ValueError, TypeError or CellError for whatever it leaves to `encode`.
        """
        raise ValueError("this kind of slot has no short cut")

    def split(self, cells: Items | Lists) -> Lists:
        """One column's items, with the offsets of each sample's."""
        if isinstance(cells, Lists):
            return cells
        if not self.sequence:
            return Lists(cells, np.arange(len(cells) + 1))
        if isinstance(cells, np.ndarray) and cells.ndim > 1:
            offsets = np.arange(len(cells) + 1) * cells.shape[1]
            return Lists(cells.reshape(-1, *cells.shape[2:]), offsets)
        return joined([self._items(cell) for cell in cells])

    def _items(self, cell: Any) -> list[Any]:
        if isinstance(cell, str):
            return cell.split(self.separator or None) if cell.strip() else []
        if isinstance(cell, list | tuple):
            return list(cell)
        return [] if cell is None else [cell]

    def _column(self, values: NDArray[Any], cells: Lists) -> Column:
        return Column(values, (cells.offsets,) if self.sequence else ())


def numbers(items: Items, decimal: str = ".") -> NDArray[np.float64]:
    """The items as numbers or rows of them, with NaN for any that is missing."""
    if isinstance(items, Strings):
        return _scanned_numbers(items, decimal)
    values = _all_at_once(items, decimal)
    if values is None:
        rows = [_number(position, item, decimal) for position, item in enumerate(items)]
        for position, row in enumerate(rows):
            if np.shape(row) != np.shape(rows[0]):
                raise CellError(position, f"got {np.size(row)} numbers after {np.size(rows[0])}")
        values = np.array(rows, np.float64)
    if (huge := np.abs(values) > LARGEST).any():
        position = int(np.argwhere(huge)[0, 0])
        raise CellError(position, f"got {show(items[position])}; expected a finite 32-bit number.")
    return values


def _scanned_numbers(items: Strings, decimal: str) -> NDArray[np.float64]:
    values, unread = items.numbers(decimal)
    if len(unread):
        names, codes = items.at(items.picks.take(unread)).distinct()
        try:
            values.put(unread, numbers(names, decimal)[codes])
        except CellError as error:
            error.position = int(unread[codes == error.position][0])
            raise
    return values


def _all_at_once(items: Items, decimal: str) -> NDArray[np.float64] | None:
    with suppress(ValueError, TypeError, OverflowError):
        cells: Any = items
        if isinstance(items, list) and items and isinstance(items[0], str):
            cells = map(_AS_NAN.get, items, items)
            if decimal == ",":
                cells = "\0".join(cells).replace(".", "?").replace(",", ".").split("\0")
            return np.fromiter(map(float, cells), np.float64, len(items))
        if decimal == "." or isinstance(items, np.ndarray):
            return np.asarray(cells, np.float64)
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
    raise CellError(position, f"got {show(item)} in place of a number.{hint}")


@dataclass(kw_only=True)
class Number(Field):
    """A dense vector of all its columns. A missing number is its column's mean."""

    scale: bool = True
    decimal: str = "."

    takes_many = True

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal is '.' or ',', got {self.decimal!r}")
        self._mean: Any = None
        self._count: Any = 0
        self._squares: Any = 0

    @property
    def type(self) -> InputType:
        return declare(len(self._mean), self.sequence, DataType.Dense)

    def see(self, cells: list[Lists]) -> None:
        if not len(rows := self._rows(cells)):
            return
        if self._mean is None:
            self._mean = np.zeros(rows.shape[1])
        # Squares are summed around the running mean, so that large offsets lose no precision.
        gaps = rows - self._mean
        absent = np.isnan(gaps)
        gaps[absent] = 0
        self._count += len(rows) - absent.sum(0)
        shift = gaps.sum(0) / np.maximum(self._count, 1)
        self._squares += np.einsum("ij,ij->j", gaps, gaps) - self._count * shift**2
        self._mean += shift

    def learnt(self) -> dict[str, Any]:
        if self._mean is None:
            raise ValueError("it has no numbers")
        spread = np.sqrt(np.maximum(self._squares, 0) / np.maximum(self._count, 1))
        spread[spread <= 1e-7 * np.abs(self._mean)] = 1
        figures = {"mean": self._mean, "deviation": spread}
        return {key: [float(f"{x:.10g}") for x in row] for key, row in figures.items()}

    def adopt(self, learnt: dict[str, Any]) -> None:
        self._mean, self._deviation = np.array([learnt["mean"], learnt["deviation"]], np.float64)

    def encode(self, cells: list[Lists]) -> Column:
        items: Any = cells[0].items
        if len(cells) == 1 and not self.scale and _are_ready(items, len(self._mean)):
            return self._column(items.astype(np.float32, "C").reshape(len(items), -1), cells[0])
        rows = self._rows(cells)
        if (absent := np.isnan(rows)).any():
            rows = np.where(absent, self._mean, rows)
        if self.scale:
            rows = rows - self._mean
            rows /= self._deviation
        with np.errstate(over="ignore"):
            return self._column(rows.astype(np.float32, order="C"), cells[0])

    def encode_plain(self, cells: Mapping[Key, list[Any]]) -> Any:
        columns = list(map(cells.__getitem__, self.keys))
        if self.sequence or self.decimal != ".":
            raise ValueError("the cells are not plain numbers")
        if len(columns) == 1 and not self.scale and type(columns[0][0]) is np.ndarray:
            return columns[0]
        rows = np.array(columns, np.float64)
        rows = rows.T if rows.ndim == 2 else rows.squeeze(0)
        if rows.shape[1:] != self._mean.shape or not _are_ordinary(rows):
            raise ValueError("a number is missing, spare or huge")
        if not self.scale:
            return np.ascontiguousarray(rows)
        return np.divide(rows - self._mean, self._deviation, order="C")

    def _rows(self, cells: list[Lists]) -> NDArray[np.float64]:
        if not len(cells[0].items):
            return np.empty((0, 0 if self._mean is None else len(self._mean)))
        parts = []
        for column, each in enumerate(cells):
            try:
                values = numbers(each.items, self.decimal).reshape(len(each.items), -1)
                if self.is_answer and np.isnan(values).any():
                    raise CellError(int(np.isnan(values).any(1).argmax()), "the number is missing")
            except CellError as error:
                error.column = column
                raise
            parts.append(values)
        rows = np.concatenate([part.T for part in parts]).T if len(parts) > 1 else parts[0]
        if self._mean is not None and rows.shape[1] != len(self._mean):
            raise CellError(0, f"got {rows.shape[1]} numbers; expected {len(self._mean)}")
        return rows


def _are_ready(items: Items, width: int) -> bool:
    """Whether they are an array of rows that needs no more than a cast."""
    if not isinstance(items, np.ndarray) or not 0 < items.size == len(items) * width:
        return False
    return items.dtype.kind in "biu" or (items.dtype.kind == "f" and _are_ordinary(items))


def _are_ordinary(values: NDArray[Any]) -> bool:
    """None is missing or huge."""
    return float(np.maximum.reduce(np.abs(values), None)) <= LARGEST


@dataclass(kw_only=True)
class Target(Number):
    """The numbers that a regression should give."""

    scale: bool = False

    is_answer = True


@dataclass(kw_only=True)
class Id(Field):
    """A whole number that is an id already."""

    size: int | None = None

    def __post_init__(self) -> None:
        require_positive(self, "size")
        self._size = 1

    @property
    def type(self) -> InputType:
        return declare(self._size, self.sequence, DataType.Index)

    def see(self, cells: list[Lists]) -> None:
        self._size = max(self._size, int(self._ids(cells[0]).max(initial=0)) + 1)

    def learnt(self) -> dict[str, Any]:
        return {"size": self.size or self._size}

    def adopt(self, learnt: dict[str, Any]) -> None:
        self._size = learnt["size"]

    def encode(self, cells: list[Lists]) -> Column:
        return self._column(self._ids(cells[0]), cells[0])

    def encode_plain(self, cells: Mapping[Key, list[Any]]) -> Any:
        column = cells[self.keys[0]]
        if self.type.depth or not set(map(type, column)) <= {int, str}:
            raise ValueError("the cells are not plain ids")
        return list(map(int, column))

    def _ids(self, cells: Lists) -> NDArray[np.int32]:
        values = numbers(cells.items)
        good = (values >= -1) & (values <= _LARGEST_ID) & (values == np.floor(values))
        if values.ndim > 1 or not good.all():
            position = int(good.argmin()) if values.ndim == 1 else 0
            raise CellError(position, f"got {show(cells.items[position])} in place of an id")
        return values.astype(np.int32)


@dataclass(kw_only=True)
class Sparse(Id):
    """Ids with weights. An id above all those of the training data is left out."""

    @property
    def type(self) -> InputType:
        return declare(self._size, 0, DataType.SparseValue)

    def encode(self, cells: list[Lists]) -> Column:
        ids, offsets, weights = self._ids(cells[0]), cells[0].offsets, cells[0].weights
        if weights is None:
            weights = np.ones(len(ids), np.float32)
        if not (known := ids < self._size).all():
            if self.size:
                position = int(known.argmin())
                raise CellError(position, f"got id {ids[position]}, but the size is {self.size}")
            ids, weights, offsets = ids[known], weights[known], offsets_of(known)[offsets]
        return Column(ids, (offsets,), weights)
