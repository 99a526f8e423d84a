"""Columns, as formats yield them and encoders take them.

A column is text that is not yet parsed (`Strings`, or a list of str), a list of Python values
with None for a missing one, an array with NaN or NaT for a missing one, or a `Ragged` of lists.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.strings import Strings

Key = str | int
"""A column's name, or its position: from 1, or from -1 at the end."""
Items = list[Any] | NDArray[Any] | Strings


class Ragged(NamedTuple):
    """Fields that are lists: their items concatenated, with offsets."""

    items: Items
    offsets: NDArray[np.int64]
    weights: NDArray[np.float32] | None = None


Cells = Items | Ragged
"""One column of some rows."""


@dataclass(frozen=True)
class Rows:
    """Consecutive samples, as a list or an array of fields for each column."""

    cells: Mapping[Key, Any]
    lines: Sequence[int]
    """The line on which each sample starts."""
    item_lines: Sequence[int] | None = None
    """The line of each item, if the items of a sequence have lines of their own."""
    matrices: Mapping[str, Strings | NDArray[Any]] = field(default_factory=dict)
    """For any slot of numbers: all of its columns as one matrix, in place of their `cells`."""


class FieldError(Exception):
    """The item at `position` cannot be read. The reader adds the file and the line."""

    def __init__(self, position: int, problem: str, column: int = 0) -> None:
        super().__init__(problem)
        self.position, self.problem, self.column = position, problem, column


class AmbiguousValue(Exception):
    """`value` can be read in several ways. Whoever catches it adds the column and the remedy.

    `options` has each option of a slot that settles it, with the values that it could take.
    """

    def __init__(self, value: str, problem: str, options: Mapping[str, list[str]]) -> None:
        super().__init__(problem)
        self.value, self.problem, self.options = value, problem, options


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(np.fromiter(lengths, np.int64)))


def to_ragged(lists: list[Any]) -> Ragged:
    return Ragged(list(chain.from_iterable(lists)), offsets_of(map(len, lists)))


def row_count(cells: Cells) -> int:
    return len(cells.offsets) - 1 if isinstance(cells, Ragged) else len(cells)


def take(cells: Cells, indices: Any) -> Any:
    """The rows at `indices`, as the same kind of column."""
    indices = np.asarray(indices, np.int64)
    if isinstance(cells, Ragged):
        starts, lengths = cells.offsets[indices], np.diff(cells.offsets)[indices]
        offsets = np.append(0, np.cumsum(lengths))
        at = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        weights = None if cells.weights is None else cells.weights[at]
        return Ragged(take(cells.items, at), offsets, weights)
    if isinstance(cells, Strings):
        return cells.at(cells.indices[indices])
    if isinstance(cells, np.ndarray):
        return cells[indices]
    return list(map(cells.__getitem__, indices.tolist()))


def take_rows(rows: Rows, indices: Any) -> Rows:
    """The rows at `indices`. Items lose their own lines."""
    indices = np.asarray(indices, np.int64)
    cells = {key: take(column, indices) for key, column in rows.cells.items()}
    matrices = {name: take(matrix, indices) for name, matrix in rows.matrices.items()}
    return Rows(cells, np.asarray(rows.lines)[indices].tolist(), matrices=matrices)


def concatenate(parts: Sequence[Any]) -> Any:
    """One column from its parts. Parts of unlike kinds give a list of Python values."""
    if len(parts) == 1:
        return parts[0]
    if parts and all(isinstance(part, Ragged) for part in parts):
        offsets = np.append(0, np.cumsum(np.concatenate([np.diff(x.offsets) for x in parts])))
        weights = None if parts[0].weights is None else np.concatenate([x.weights for x in parts])
        return Ragged(concatenate([part.items for part in parts]), offsets, weights)
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        kinds = {("f" if x.dtype.kind in "iu" else x.dtype.kind, x.shape[1:]) for x in parts}
        if len(kinds) == 1:
            return np.concatenate(parts)
    return list(chain.from_iterable(map(to_list, parts)))


def to_list(cells: Cells) -> list[Any]:
    """A Python value for each row, with None for a missing one. A sparse row is a dict."""
    if isinstance(cells, Ragged):
        items, spans = to_list(cells.items), pairwise(cells.offsets.tolist())
        if cells.weights is None:
            return [items[start:stop] for start, stop in spans]
        pairs = list(zip(map(int, items), to_list(cells.weights), strict=True))
        return [dict(pairs[start:stop]) for start, stop in spans]
    if not isinstance(cells, np.ndarray):
        return list(cells)
    if cells.dtype.kind == "M":  # A finer unit would give integers.
        cells = cells.astype("M8[us]")
    elif cells.dtype.kind == "f" and np.isnan(cells).any():
        cells = np.where(np.isnan(cells), np.array(None), cells)
    return list(cells.tolist())
