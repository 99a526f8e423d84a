"""Target encoding with cross fitting: a category becomes its mean label in the other folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.features.derived import (
    DerivedEncoder,
    Folds,
    TrainingData,
    array_from_json,
    array_to_json,
    positions_in,
)

_MAX_SMALL_CATEGORY = 4
"""A model learns so few values well enough from their ids."""
_MAX_CLASSES = 8
"""Only the commonest classes get a mean."""


@dataclass(kw_only=True)
class TargetStatistics(DerivedEncoder):
    """For each large column of a category slot: the log of a value's count, and its mean target.

    The mean is given as its difference from that of all rows, so an unknown value has zeros.
    """

    input: str = ""
    smoothing: float = 10
    """A mean is shrunk as if by this many more rows of the average kind."""

    def __post_init__(self) -> None:
        if not self.smoothing > 0:
            raise ValueError(f"smoothing must be above 0, got {self.smoothing}")

    @property
    def sources(self) -> list[str]:
        return [self.input]

    @property
    def type(self) -> InputType:
        return declare(len(self.chosen) * self.table.shape[2], 0, DataType.Dense)

    def fit(self, data: TrainingData) -> dict[str, Any]:
        if self.input not in data.id_columns:
            raise ValueError(f"its input {self.input!r} is no slot of categories or ids")
        ids, (targets, _) = data.ids(self.input), data.targets()
        sizes = np.array([len(np.unique(column)) for column in ids.T])
        chosen = np.flatnonzero(sizes >= min(_MAX_SMALL_CATEGORY + 1, sizes.max()))
        commonest = np.sort(np.argsort(-targets.sum(0), kind="stable")[:_MAX_CLASSES])
        known, positions = np.unique(self._keys(ids, chosen), return_inverse=True)
        cells = (data.folds[:, None] * len(known) + positions.reshape(len(ids), -1)).ravel()
        weights = np.ones(len(ids)) if data.weights is None else data.weights[:, 0]
        sums = [
            np.bincount(cells, np.repeat(terms, len(chosen)), data.fold_count * len(known))
            for terms in (weights, *(weights * targets.T[commonest]))
        ]
        return {
            "columns": chosen.tolist(),
            "folds": data.fold_count,
            "keys": array_to_json(known, "<i8"),
            "sums": array_to_json(np.column_stack(sums), "<f4"),
        }

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.chosen, folds = np.array(state["columns"], np.int64), state["folds"]
        self.known = array_from_json(state["keys"], "<i8")
        sums = array_from_json(state["sums"], "<f4", folds, len(self.known), -1).astype(np.float64)
        # Row f of each has the folds other than f, and the last row has all.
        others = sums.sum(0) - np.append(sums, np.zeros_like(sums[:1]), 0)
        counts, totals = others[..., :1], others[..., 1:]
        prior = totals.sum(1, keepdims=True) / np.maximum(counts.sum(1, keepdims=True), 1)
        means = (totals - counts * prior) / (counts + self.smoothing)
        counts[-1] *= 1 - 1 / folds  # As large as those that training saw.
        table = np.concatenate([np.log1p(counts) / 4, means], 2, dtype=np.float32)
        self.table = np.pad(table, ((0, 0), (0, 1), (0, 0)))

    def derive(self, columns: Mapping[str, Column], folds: Folds) -> Column:
        keys = self._keys(columns[self.input].values.reshape(len(folds), -1), self.chosen)
        found = self.table[folds[:, None], positions_in(self.known, keys)]
        return Column(found.reshape(len(folds), -1))

    @staticmethod
    def _keys(ids: Any, chosen: Any) -> Any:
        """Hashed columns can share an id, so the column's number goes above it."""
        return ids[:, chosen] + (chosen << 32)
