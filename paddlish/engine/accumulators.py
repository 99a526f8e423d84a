"""The accumulators that costs and metrics add to while a tape runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Accumulators:
    def __init__(self) -> None:
        self._sums: dict[object, list[NDArray[np.float64]]] = {}
        self._results: dict[object, Any] = {}

    def new_sums(self, key: object, count: int) -> NDArray[np.float64]:
        """A new array for a kernel to add to. The arrays of one key are reported concatenated."""
        self._sums.setdefault(key, []).append(np.zeros(count))
        return self._sums[key][-1]

    def sums(self, key: object) -> list[NDArray[np.float64]]:
        """The live sums of one key."""
        return self._sums.get(key, [])

    def add(self, key: object, result: Any) -> None:
        if result is None:
            return
        if key in self._results:
            self._results[key] += result
        else:
            self._results[key] = result

    def drain(self) -> dict[object, Any]:
        """Return everything accumulated since the last call, and reset to zero."""
        taken, self._results = self._results, {}
        for key, parts in self._sums.items():
            taken[key] = np.concatenate(parts)
            for part in parts:
                part[:] = 0
        return taken
