"""Scaling by quantiles, which neither an outlier nor a long tail can upset."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from paddlish.providers.features.derived import array_from_json, array_to_json
from paddlish.providers.values.numbers import Floats

_MAX_ROWS, _MIN_ROWS, _MAX_VALUES = 30_000, 500, 4_000_000
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SCORES = np.linspace(-3, 3, 49)
_LEVELS = np.array([(1 + math.erf(score / math.sqrt(2))) / 2 for score in _SCORES])
_NORMAL_IQR = 1.349
LIMIT = 100.0
"""No value's asinh is taken to be larger."""


class RowSample:
    """An even sample of rows, of bounded size. It does not depend on how they were grouped."""

    def __init__(self) -> None:
        self._rate, self._seen = 1.0, Counter[int | None]()
        self._parts: list[tuple[int | None, Floats, Floats]] = []
        self._size = 0

    def add(self, rows: Floats, column: int | None = None) -> None:
        """With `column`, they are values of it that earlier rows had as NaN."""
        keys: Any = (self._seen[column] + np.arange(len(rows))) * _GOLDEN_RATIO % 1
        self._seen[column] += len(rows)
        self._parts.append((column, keys[is_kept := keys < self._rate], rows[is_kept]))
        if column is None:
            self._size += int(is_kept.sum())
            while self._size > min(max(_MAX_VALUES // rows.shape[1], _MIN_ROWS), _MAX_ROWS):
                self._halve()

    def _halve(self) -> None:
        self._rate /= 2
        self._parts = [
            (column, keys[keys < self._rate], rows[keys < self._rate])
            for column, keys, rows in self._parts
        ]
        self._size = sum(len(keys) for column, keys, _ in self._parts if column is None)

    def insert(self, at: int, width: int) -> None:
        """Adds features that have had no values."""
        self._parts = [
            (column, keys, np.insert(rows, [at] * width, np.nan, 1) if column is None else rows)
            for column, keys, rows in self._parts
        ]

    def features(self, starts: Sequence[int]) -> list[Floats]:
        """The sorted values of each feature. `starts` has each column's first feature."""
        features = list(np.vstack([rows for column, _, rows in self._parts if column is None]).T)
        for column, _, values in self._parts:
            if column is not None:
                features[starts[column]] = np.append(features[starts[column]], values)
        return [np.sort(values[~np.isnan(values)]) for values in features]


def fit_quantiles(features: Sequence[Floats], deviations: Sequence[float]) -> dict[str, str]:
    """The JSON state of a `QuantileScaler`. A deviation serves where the sample does not vary."""
    medians, spreads, knots, values = zip(*map(_fit, features, deviations), strict=True)
    return {
        "medians": array_to_json(np.array(medians), "<f8"),
        "spreads": array_to_json(np.array(spreads), "<f8"),
        "counts": array_to_json(np.array(list(map(len, knots))), "u1"),
        "knots": array_to_json(np.concatenate(knots), "<f4"),
        "values": array_to_json(np.concatenate(values), "<f4"),
    }


def _fit(ordered: Floats, deviation: float) -> tuple[float, float, Floats, Floats]:
    """The median, the spread, and the points of a rising curve over asinh of the z-score.

    The curve is the mean of two: the normal score of the value's rank, which spreads out crowded
    values, and its softly clipped z-score, which keeps gaps.
    """
    ordered = ordered if len(ordered) else np.zeros(1)
    low, median, high = ordered[np.arange(1, 4) * len(ordered) // 4]
    spread = (high - low) / _NORMAL_IQR
    if not spread:
        others = np.abs(ordered[ordered != median] - median)
        spread = np.sort(others)[len(others) // 2] if len(others) else deviation
    points = ordered[np.rint(np.r_[0, _LEVELS, 1] * (len(ordered) - 1)).astype(int)]
    knots = np.arcsinh((points - median) / spread).clip(2 - LIMIT, LIMIT - 2)
    knots, firsts = np.unique(knots.astype(np.float32), return_index=True)
    ranks = ordered.searchsorted(points[firsts]) + ordered.searchsorted(points[firsts], "right")
    z = np.sinh(knots, dtype=np.float64)
    values = (np.interp(ranks / 2 / len(ordered), _LEVELS, _SCORES) + z / np.hypot(1, z / 3)) / 2
    values -= np.interp(0, knots, values)
    # Beyond the sample it goes on rising, but not by much.
    knots = np.r_[-LIMIT, knots[0] - 1.5, knots, knots[-1] + 1.5, LIMIT]
    values = np.r_[values[0] - 1, values[0] - 0.75, values, values[-1] + 0.75, values[-1] + 1]
    return median, spread, knots, values


class QuantileScaler:
    """Keeps the order of each feature's values. The median, and so a missing value, gives 0."""

    def __init__(self, state: Mapping[str, str]) -> None:
        self.medians = array_from_json(state["medians"], "<f8")
        self.spreads = array_from_json(state["spreads"], "<f8")
        # The curves lie end to end, so that one interpolation serves all the features.
        self._shifts = 4 * LIMIT * np.arange(len(self.medians))
        self._counts = array_from_json(state["counts"], "u1").astype(np.int64)
        shifts = self._shifts.repeat(self._counts)
        self._knots = array_from_json(state["knots"], "<f4") + shifts
        self._values = array_from_json(state["values"], "<f4").astype(np.float64)

    def scaled(self, rows: Floats) -> Floats:
        places = np.arcsinh((rows - self.medians) / self.spreads)
        places[np.isnan(places)] = 0
        np.maximum(np.minimum(places, LIMIT, out=places), -LIMIT, out=places)
        places += self._shifts
        scaled: Floats = np.interp(places.T, self._knots, self._values).T
        return scaled

    def curves(self) -> tuple[Floats, Floats]:
        """The knots and the values, with a row for each feature. A short one repeats its last."""
        steps = np.minimum(np.arange(self._counts.max()), self._counts[:, None] - 1)
        at = steps + (self._counts.cumsum() - self._counts)[:, None]
        return self._knots[at] - self._shifts[:, None], self._values[at]
