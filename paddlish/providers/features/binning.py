"""Turns encoded slots into the one-byte bins that trees split on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.jit.call import BoundKernel
from paddlish.kernels import trees as kernels
from paddlish.kernels.trees import MAX_BIN
from paddlish.providers.features.derived import (
    TrainingData,
    array_from_json,
    array_to_json,
    dense_columns,
    positions_in,
)

_ROWS_PER_BIN, _MIN_BINS = 12, 48
_MAX_CATEGORY_BINS = 64
_MAX_SPARSE_COLUMNS = 256
_MIN_COUNT = 5
"""A rarer category or sparse id has no bin or column of its own."""


def fit_bins(data: TrainingData, slots: Sequence[str]) -> dict[str, Any]:
    """The JSON state of a `Binner`: quantiles of numbers, and the commonest categories."""
    state: dict[str, Any] = {"dense": [], "sparse": {}, "categories": {}}
    for slot in slots:
        if slot in data.id_columns:
            state["categories"][slot] = [
                _commonest(x, _MAX_CATEGORY_BINS) for x in data.ids(slot).T
            ]
        elif data.types[slot].seq_type:
            raise ValueError(f"its input {slot!r} is a sequence; for a text, set the option bag")
        elif data.types[slot].is_sparse:
            state["sparse"][slot] = _commonest(data.columns[slot].values, _MAX_SPARSE_COLUMNS)
        else:
            state["dense"].append(slot)
    numbers = _numbers(data.columns, state["dense"], _as_arrays(state["sparse"]), len(data.folds))
    count = bin_count(len(numbers))
    edges = [_edges(column, count) for column in numbers.T]
    state["edge_counts"] = list(map(len, edges))
    state["edges"] = array_to_json(np.concatenate([[], *edges]), "<f4")
    return state


def bin_count(rows: int) -> int:
    """For each number. In a small table, searching the bins takes longer than filling them."""
    return min(max(rows // _ROWS_PER_BIN, _MIN_BINS), MAX_BIN)


def _commonest(ids: NDArray[Any], limit: int) -> list[int]:
    known, counts = np.unique(ids[ids >= 0], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:limit]
    return sorted(known[top[counts[top] >= _MIN_COUNT]].tolist())


def _edges(column: NDArray[Any], count: int) -> NDArray[Any]:
    """Midpoints between the distinct values, or between quantiles if there are too many."""
    values = np.sort(column[~np.isnan(column)])
    if len(points := np.unique(values)) > count:
        points = np.unique(values[np.linspace(0, len(values) - 1, count).astype(int)])
    middles = points[:-1] / 2 + points[1:] / 2
    return np.where(middles < points[1:], middles, points[:-1])


def _as_arrays(sparse: Mapping[str, list[int]]) -> dict[str, NDArray[Any]]:
    return {slot: np.array(ids, np.int32) for slot, ids in sparse.items()}


def _numbers(
    columns: Mapping[str, Column], dense: list[str], sparse: Mapping[str, Any], rows: int
) -> NDArray[np.float32]:
    parts = [columns[slot].values for slot in dense]
    parts += [dense_columns(columns[slot], ids) for slot, ids in sparse.items()]
    return np.concatenate([np.empty((rows, 0), np.float32), *parts], 1)


class Binner:
    """The features are the numbers, and then the categories."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self.dense, self.sparse = state["dense"], _as_arrays(state["sparse"])
        counts = np.array(state["edge_counts"], np.int64)
        self.edges = np.full((len(counts), MAX_BIN), np.inf, np.float32)
        is_edge = np.arange(MAX_BIN - 1) < counts[:, None]
        self.edges[:, :-1][is_edge] = array_from_json(state["edges"], "<f4")
        self.category_slots = list(state["categories"])
        categories = [ids for slot in state["categories"].values() for ids in slot]
        # One sorted list serves all columns, with the column's number above each id.
        self._columns = np.arange(len(categories), dtype=np.int64) << 32
        self._keys = np.array(
            [x + (j << 32) for j, ids in enumerate(categories) for x in ids], np.int64
        )
        self._key_bins = np.array(
            [x + 1 for ids in categories for x in range(len(ids))] + [0], np.uint8
        )
        self.is_category = np.arange(len(counts) + len(categories)) >= len(counts)

    def bounds(self) -> NDArray[np.float32]:
        """[features, MAX_BIN]: for each bin from 1, its largest number or its category's id."""
        ids = np.zeros((len(self._columns), MAX_BIN), np.float32)
        ids[self._keys >> 32, self._key_bins[:-1] - 1] = self._keys & 0xFFFFFFFF
        return np.vstack([self.edges, ids])

    def bins(self, columns: Mapping[str, Column], rows: int) -> NDArray[np.uint8]:
        bins = np.empty((rows, len(self.is_category)), np.uint8)
        numbers = _numbers(columns, self.dense, self.sparse, rows)
        if numbers.shape[1] != len(self.edges):
            raise ValueError(f"the trees take {len(self.edges)} numbers, not {numbers.shape[1]}")
        BoundKernel(kernels.bin_numbers, bins, numbers, self.edges)()
        if self.category_slots:
            ids = np.hstack([columns[x].values.reshape(rows, -1) for x in self.category_slots])
            positions = positions_in(self._keys, ids + self._columns)
            bins[:, len(self.edges) :] = self._key_bins[positions]
        return bins
