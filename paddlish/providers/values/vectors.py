"""Columns whose cells are lists of numbers, all equally long."""

from typing import Any

import numpy as np

from paddlish.providers.columns import Cells, FieldError, Items, Ragged
from paddlish.providers.strings import Strings
from paddlish.providers.values.lists import bracketed_items, parse_lists
from paddlish.providers.values.missing import is_missing
from paddlish.providers.values.numbers import Floats, NumberFormat, parse_numbers


def has_lists(items: Items, separator: str | None) -> bool:
    """By the first item that is not missing."""
    if isinstance(items, np.ndarray) and (items.ndim > 1 or items.dtype.kind not in "OUT"):
        return items.ndim > 1
    if isinstance(items, Strings) and not separator:
        last = items.text.take(items.stops.take(items.indices) - 1)
        if not ((last == ord("]")) | (last == ord("}")) | (last == ord(")"))).any():
            return False
    for item in items:
        if isinstance(item, str):
            if not is_missing(item):
                return bool(separator) or bracketed_items(item) is not None
        elif item is not None and not (isinstance(item, float) and item != item):
            return isinstance(item, list | tuple | np.ndarray)
    return False


def parse_vectors(cells: Cells, format: NumberFormat, separator: str | None, width: int) -> Floats:
    """A row for each cell, of NaN if it is missing. With `width` 0, the first list's length is it.

    A FieldError has the position of the cell, or in a `Ragged` that of its first item.
    """
    lists = parse_lists(_without_markers(cells), separator)
    lengths = np.diff(lists.offsets)
    try:
        values, lengths = _flattened(lists, format, lengths)
        width = width or int(lengths[lengths.astype(bool).argmax()])
        if (is_odd := (lengths != width) & (lengths > 0)).any():
            row = int(is_odd.argmax())
            raise FieldError(lists.offsets[row], f"got {lengths[row]} numbers; expected {width}")
    except FieldError as error:
        if not isinstance(cells, Ragged):
            error.position = int(np.searchsorted(lists.offsets, error.position, "right")) - 1
        raise
    if lengths.all():
        return values.reshape(len(lengths), width)
    rows = np.full((len(lengths), width), np.nan)
    rows[lengths > 0] = values.reshape(np.count_nonzero(lengths), width)
    return rows


def _without_markers(cells: Cells) -> Any:
    if isinstance(cells, Ragged) or (isinstance(cells, np.ndarray) and cells.ndim > 1):
        return cells
    for position, cell in enumerate(cells := list(cells)):
        if isinstance(cell, str) and is_missing(cell):
            cells[position] = None
        elif isinstance(cell, str) and "..." in cell:
            raise FieldError(position, "the list was shortened to '...' when it was saved")
    return cells


def _flattened(lists: Ragged, format: NumberFormat, lengths: Any) -> tuple[Floats, Any]:
    """The numbers, and how many each row has. Lists may be nested, as an image's are."""
    if not len(lists.items) or not isinstance(lists.items[0], list | tuple | np.ndarray):
        return parse_numbers(lists.items, format), lengths
    inner = parse_lists(lists.items)
    try:
        values, sizes = _flattened(inner, format, np.diff(inner.offsets))
    except FieldError as error:
        error.position = int(np.searchsorted(inner.offsets, error.position, "right")) - 1
        raise
    return values, np.diff(np.append(0, np.cumsum(sizes))[lists.offsets])
