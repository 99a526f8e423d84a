"""Slots that are computed from other slots, and the folds that keep a row's label out of them."""

import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType

Floats = NDArray[np.float32]
Folds = NDArray[np.int32]
Loss = Literal["squared", "logistic", "softmax"]

_MAX_FOLDS = 32


@dataclass(frozen=True)
class TrainingData:
    """The encoded training rows, or an even sample of them."""

    columns: Mapping[str, Column]
    types: Mapping[str, InputType]
    id_columns: Mapping[str, int]
    """For a slot of categories or ids: how many columns it reads, each of which gives one id."""
    target: str
    folds: Folds
    fold_count: int
    weights: Floats | None = None
    """[rows, 1], if a slot gives them."""

    def targets(self) -> tuple[Floats, Loss]:
        """Standardized numbers, or 0 and 1 for each class. Two classes make one column."""
        column, input_type = self.columns[self.target], self.types[self.target]
        if input_type.type == DataType.Dense:
            centred = column.values - column.values.mean(0, np.float64)
            deviation = centred.std(0)
            return (centred / np.where(deviation > 0, deviation, 1)).astype(np.float32), "squared"
        if input_type.is_sparse:
            return dense_columns(column, np.arange(input_type.dim)), "logistic"
        if input_type.dim == 2:
            return column.values[:, None].astype(np.float32), "logistic"
        return (column.values[:, None] == np.arange(input_type.dim)).astype(np.float32), "softmax"

    def ids(self, slot: str) -> NDArray[Any]:
        """[rows, columns]"""
        return self.columns[slot].values.reshape(len(self.folds), self.id_columns[slot])


def dense_columns(sparse: Column, ids: NDArray[Any]) -> Floats:
    """The columns `ids` of a sparse matrix. They are sorted."""
    lengths = np.diff(sparse.offsets[0])
    dense = np.zeros((len(lengths), len(ids) + 1), np.float32)
    places = np.repeat(np.arange(len(lengths)) * dense.shape[1], lengths)
    weights = np.float32(1) if sparse.weights is None else sparse.weights
    np.add.at(dense.ravel(), places + positions_in(ids, sparse.values), weights)
    return dense[:, :-1]


def positions_in(known: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.intp]:
    """Where each id is among the sorted `known`, or else their count."""
    positions = known.searchsorted(ids)
    is_known = known.take(positions, mode="clip") == ids if len(known) else False
    return np.where(is_known, positions, len(known))


def array_to_json(array: NDArray[Any], dtype: str) -> str:
    """Base64 is a third of the size of decimals, and is read fifty times as fast."""
    return base64.b64encode(np.ascontiguousarray(array, dtype).data).decode()


def array_from_json(text: str, dtype: str, *shape: int) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape or -1)


@dataclass(kw_only=True)
class DerivedEncoder(ABC):
    """Computes a slot from the encoded values of earlier ones. It is fitted after they are."""

    uses_target: ClassVar[bool] = True

    @property
    @abstractmethod
    def sources(self) -> list[str]:
        """The slots that it reads."""

    @property
    @abstractmethod
    def type(self) -> InputType: ...

    @abstractmethod
    def fit(self, data: TrainingData) -> dict[str, Any]:
        """The JSON state for `load_state`."""

    @abstractmethod
    def load_state(self, state: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def derive(self, columns: Mapping[str, Column], folds: Folds) -> Column:
        """`folds` has each row's fold, or the number of folds if it is no training row."""


@dataclass(kw_only=True)
class Fold(DerivedEncoder):
    """The fold of a training row, and `count` for any other row."""

    count: int = 5
    group: str | None = None
    """A category slot. Rows with the same known value of it are in the same fold."""
    same: list[str] = field(default_factory=list)
    """Slots. Rows that are equal in all of them are in the same fold."""

    uses_target = False

    def __post_init__(self) -> None:
        if not 2 <= self.count <= _MAX_FOLDS:
            raise ValueError(f"count must be from 2 to {_MAX_FOLDS}, got {self.count}")
        if self.group and self.same:
            raise ValueError("it takes group or same, but not both")

    @property
    def keys(self) -> list[str]:
        """The slots that decide a training row's fold."""
        return [self.group] if self.group else self.same

    @property
    def sources(self) -> list[str]:
        return []  # Only training rows need the group.

    @property
    def type(self) -> InputType:
        return declare(self.count + 1, 0, DataType.Index)

    def fit(self, data: TrainingData) -> dict[str, Any]:
        return {}

    def load_state(self, state: Mapping[str, Any]) -> None:
        pass

    def derive(self, columns: Mapping[str, Column], folds: Folds) -> Column:
        return Column(folds)

    def assign(self, positions: NDArray[np.int64], columns: Mapping[str, Column]) -> Folds:
        """For the rows at these positions of a training file.

        Each run of `count` rows has every fold, so a sorted file is split evenly. Runs start at
        scattered folds, so a periodic file is too.
        """
        runs = (positions // self.count + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        runs = (runs ^ runs >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
        keys = positions + (runs >> np.uint64(40)).astype(np.int64)
        if self.same:
            hashes = sum(_row_hashes(columns[x], i) for i, x in enumerate(self.same))
            keys = (hashes >> np.uint64(32)).astype(np.int64)
        if self.group:
            keys = np.where((groups := columns[self.group].values) > 0, groups, keys)
        return np.asarray(keys % self.count, np.int32)


def _row_hashes(column: Column, seed: int) -> Any:
    """The sum of a hash of each of the row's values, with its column if the row is dense."""
    values = column.values.reshape(len(column.values), math.prod(column.values.shape[1:]))
    mixed = values.view(np.uint32).astype(np.uint64)
    salts = np.arange(1, values.shape[1] + 1, dtype=np.uint64) + np.uint64(seed << 16)
    mixed += salts << np.uint64(32)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(factor)
    hashes = mixed.sum(1, np.uint64)
    for offsets in reversed(column.offsets):
        hashes = np.diff(np.append(np.uint64(0), hashes.cumsum())[offsets])
    return hashes
