"""Running means and deviations that keep a tiny spread about a huge mean."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Moments:
    """Those of each column of some rows, leaving out NaN."""

    def __init__(self, width: int) -> None:
        self.count, self.mean, self._squares = np.zeros((3, width))
        self.bounds = np.full((2, width), np.nan)
        """The least values, and the greatest."""

    def add(self, rows: NDArray[np.float64], at: slice = slice(None)) -> None:
        """`at` says which columns the rows have."""
        count, mean, squares = self.count[at], self.mean[at], self._squares[at]
        low, high = self.bounds[:, at]
        np.fmin(low, np.fmin.reduce(rows, 0, initial=np.nan), out=low)
        np.fmax(high, np.fmax.reduce(rows, 0, initial=np.nan), out=high)
        np.copyto(mean, high, where=(count == 0) & ~np.isnan(high))
        # Squares are summed around the running mean, so that large offsets lose no precision.
        deltas = rows - mean
        missing = np.isnan(deltas)
        deltas[missing] = 0
        count += len(rows) - missing.sum(0)
        shift = deltas.sum(0) / np.maximum(count, 1)
        squares += np.einsum("ij,ij->j", deltas, deltas) - count * shift**2
        mean += shift

    def insert(self, at: int, width: int) -> None:
        """Adds columns that have had no values."""
        arrays = np.insert([self.count, self.mean, self._squares], [at] * width, 0, axis=1)
        self.count, self.mean, self._squares = arrays
        self.bounds = np.insert(self.bounds, [at] * width, np.nan, axis=1)

    def to_json(self) -> dict[str, Any]:
        """A constant column has the deviation 1.

        Digits far below the deviation are dropped, as they depend on how the rows were grouped.
        """
        deviation = np.sqrt(np.maximum(self._squares, 0) / np.maximum(self.count, 1))
        is_constant = deviation <= 4 * np.spacing(np.abs(self.mean))
        deviation[is_constant] = 1
        digits = np.where(is_constant, math.inf, 10 - np.floor(np.log10(deviation)))
        pairs = zip(self.mean.tolist(), digits.tolist(), strict=True)
        return {
            "mean": [x if n == math.inf else round(x, int(n)) + 0.0 for x, n in pairs],
            "deviation": [float(f"{x:.10g}") for x in deviation],
            "constant": np.flatnonzero(is_constant).tolist(),
        }
