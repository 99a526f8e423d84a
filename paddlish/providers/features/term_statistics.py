"""The slot types `naive_bayes` and `reweighted`: out-of-fold statistics of a sparse slot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.jit.call import BoundKernel
from paddlish.kernels import term_statistics as kernels
from paddlish.providers.features.derived import (
    DerivedEncoder,
    Floats,
    Folds,
    TrainingData,
    array_from_json,
    array_to_json,
)

_MAX_CELLS = 1 << 28
_QUARTILES = (0.25, 0.5, 0.75)
_PRIOR_SAMPLES = 2
"""An id's classes are shrunk as if by this many more samples of the average kind."""
_FLOOR = 0.5
"""Each id's divergence gains this share of the mean, so that none is weighted out."""


@dataclass(kw_only=True)
class _TermStatistics(DerivedEncoder):
    input: str = ""

    @property
    def sources(self) -> list[str]:
        return [self.input]

    def _sums(self, data: TrainingData, weighted: bool) -> Floats:
        """[folds, ids, classes]: the sum of the weights, or else the number of samples."""
        input_type = data.types[self.input]
        if not input_type.is_sparse or input_type.seq_type:
            raise ValueError(f"its input {self.input!r} is no sparse vector, as tfidf gives")
        labels, offsets, classes = _classes(data)
        if data.fold_count * input_type.dim * classes > _MAX_CELLS:
            raise ValueError(
                f"{input_type.dim} ids by {classes} classes in {data.fold_count} folds are too "
                f"many to count; give {self.input!r} a smaller max_size"
            )
        sums = np.zeros((data.fold_count * input_type.dim, classes), np.float32)
        rows = _sparse_rows(data.columns[self.input], weighted)
        BoundKernel(kernels.add_by_class, sums, input_type.dim, rows, data.folds, labels, offsets)()
        return sums.reshape(data.fold_count, -1, classes)


@dataclass(kw_only=True)
class NaiveBayes(_TermStatistics):
    """For each class, multinomial naive Bayes' log-likelihood, less that of all classes pooled."""

    smoothing: float = 0.02
    """Added to each id's sum in each class. The default suits rows of length 1."""

    def __post_init__(self) -> None:
        if not self.smoothing > 0:
            raise ValueError(f"smoothing must be above 0, got {self.smoothing}")

    @property
    def type(self) -> InputType:
        return declare(self._shape[1], 0, DataType.Dense)

    def fit(self, data: TrainingData) -> dict[str, Any]:
        if _is_regression(data):
            raise ValueError("naive Bayes needs classes, and the target is a number")
        sums = self._sums(data, weighted=True)
        if sums.min() < 0:
            raise ValueError(f"naive Bayes needs counts, and {self.input!r} has negative values")
        is_seen, largest = sums > 0, float(sums.max()) or 1.0
        return {
            "shape": sums.shape,
            "is_seen": array_to_json(np.packbits(is_seen), "u1"),
            "unit": (unit := largest / 2**15),
            "sums": array_to_json(sums[is_seen] / unit, "<f2"),
        }

    def load_state(self, state: Mapping[str, Any]) -> None:
        self._fold_count, *self._shape = state["shape"]
        cells = self._shape[0] * self._shape[1]
        bits = np.unpackbits(array_from_json(state["is_seen"], "u1"))[: self._fold_count * cells]
        positions = np.flatnonzero(bits.view(bool))
        self._folds, self._cells = np.divmod(positions, cells)
        self._values = array_from_json(state["sums"], "<f2", len(positions)) * np.float32(
            state["unit"]
        )
        self._tables: dict[int, Floats] = {}

    def derive(self, columns: Mapping[str, Column], folds: Folds) -> Column:
        rows = _sparse_rows(columns[self.input])
        scores = np.zeros((len(folds), self._shape[1]), np.float32)
        for fold in set(folds.tolist()):
            BoundKernel(kernels.add_products, scores, rows, self.table(fold), folds, fold)()
        return Column(scores)

    def table(self, fold: int | None = None) -> Floats:
        """[ids, classes], from the other folds. Prediction needs only the table of them all."""
        fold = self._fold_count if fold is None else fold
        if fold not in self._tables:
            table, others = np.zeros(self._shape, np.float32), self._folds != fold
            np.add.at(table.ravel(), self._cells[others], self._values[others])
            is_seen = table.any(1, keepdims=True)
            table += self.smoothing
            by_id, by_class = table.sum(1, keepdims=True), table.sum(0, np.float64)
            table /= by_id
            table *= (by_class.sum() / by_class).astype(np.float32)
            np.log(table, out=table)
            table *= is_seen
            self._tables[fold] = table
        return self._tables[fold]


@dataclass(kw_only=True)
class Reweighted(_TermStatistics):
    """Supervised term weighting: NBSVM's idea, with one weight for an id however many classes.

    The weight is the root of the Kullback-Leibler divergence of the id's classes from all classes.
    """

    @property
    def type(self) -> InputType:
        return declare(self.scales.shape[1], 0, DataType.SparseValue)

    def fit(self, data: TrainingData) -> dict[str, Any]:
        counts = self._sums(data, weighted=False)
        total = counts.sum(0)
        scales = [*(_scales(total - own) for own in counts), _scales(total)]
        return {"folds": data.fold_count, "scales": array_to_json(np.array(scales), "<f2")}

    def load_state(self, state: Mapping[str, Any]) -> None:
        scales = array_from_json(state["scales"], "<f2", state["folds"] + 1, -1)
        self.scales = scales.astype(np.float32)

    def derive(self, columns: Mapping[str, Column], folds: Folds) -> Column:
        rows = _sparse_rows(column := columns[self.input])
        weights = np.empty_like(rows.weights)
        BoundKernel(kernels.rescale, weights, rows, self.scales, folds)()
        return Column(column.values, column.offsets, weights)


def _scales(counts: Floats) -> NDArray[Any]:
    """For counts by id and class. An id's classes that never occur with it need no logarithm."""
    by_id, by_class = counts.sum(1, np.float64), counts.sum(0, np.float64) + 1
    ids, classes = np.divmod(np.flatnonzero(counts), counts.shape[1])
    prior, smoothed = (by_class / by_class.sum())[classes], by_id + _PRIOR_SAMPLES
    shares = (counts[ids, classes] + _PRIOR_SAMPLES * prior) / smoothed[ids]
    present = np.bincount(ids, shares * np.log(shares / prior), len(by_id))
    absent = 1 - np.bincount(ids, shares, len(by_id))
    divergences = (present + absent * np.log(_PRIOR_SAMPLES / smoothed)).clip(0)
    mean = (divergences * by_id).sum() / max(by_id.sum(), 1)
    return np.asarray(np.sqrt(divergences + _FLOOR * mean + 1e-3))


def _sparse_rows(column: Column, weighted: bool = True) -> kernels.SparseRows:
    weights = column.weights
    if weights is None or not weighted:
        weights = np.ones(len(column.values), np.float32)
    return kernels.SparseRows(column.values, weights, column.offsets[0])


def _is_regression(data: TrainingData) -> bool:
    """A vector of zeros and ones stands for several labels."""
    values = data.columns[data.target].values
    return values.ndim == 2 and not (values.shape[1] > 1 and np.isin(values, (0, 1)).all())


def _classes(data: TrainingData) -> tuple[NDArray[np.int32], NDArray[np.int64], int]:
    """Each row's classes, their offsets, and how many there are. A number's are its quartiles."""
    column, count, rows = data.columns[data.target], data.types[data.target].dim, len(data.folds)
    values: NDArray[Any] = column.values
    if _is_regression(data):
        edges = np.quantile(values, _QUARTILES, axis=0)
        quartiles = (values[:, None] > edges).sum(1) + (len(edges) + 1) * np.arange(count)
        offsets = np.arange(rows + 1) * count
        return quartiles.ravel().astype(np.int32), offsets, (len(edges) + 1) * count
    if values.ndim == 2:
        offsets = np.append(0, np.count_nonzero(values, axis=1).cumsum())
        return values.nonzero()[1].astype(np.int32), offsets, count
    return values, column.offsets[0] if column.offsets else np.arange(rows + 1), count
