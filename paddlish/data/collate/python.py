"""Collation in Python: copies samples as they are yielded, since a provider may reuse them.

This is the only work done once per sample. Conversion and validation follow in bulk.
"""

import array
import operator
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.collate.errors import BadValueError
from paddlish.graph.slots import DataType, InputType, Slot
from paddlish.messages import nearest, show

_SCALAR_TYPES = frozenset({int, float, str})
_TEXT = (str, bytes, bytearray)
# Beside sequences, the results that were lists in Python 2.
_LIST_LIKE = (Sequence, map, filter, zip, KeysView, ValuesView, ItemsView)


def nesting(input_type: InputType) -> int:
    """How many lists deep the numbers of a slot's value lie."""
    return input_type.depth + (input_type.type in (DataType.Dense, DataType.SparseValue))


def as_ndarray(value: Any) -> NDArray[Any]:
    """A base-class ndarray. A masked number is a missing one, so it becomes NaN."""
    if hasattr(value, "filled") and value.mask.any():
        return np.where(value.mask, np.nan, value.data)
    return np.asarray(value)


def snapshot(depth: int, value: Any) -> Any:
    """Copy `depth` levels of containers as lists and arrays. Anything else stays as it is."""
    py_type = type(value)
    if py_type in _SCALAR_TYPES:
        return value
    if py_type is not list and py_type is not tuple:
        if isinstance(value, np.generic):
            return value
        if isinstance(value, array.array) or hasattr(value, "__array__"):
            copied = as_ndarray(value).copy()
            if copied.ndim and copied.dtype != object:
                return copied
            value = copied.tolist()
        if not isinstance(value, _LIST_LIKE) or isinstance(value, _TEXT):
            return value
    items = list(value)
    if depth <= 1:
        return items
    if depth == 2 and set(map(type, items)) <= {list, tuple}:
        return list(map(list, items))
    return [snapshot(depth - 1, item) for item in items]


def _default_copier(depth: int) -> Callable[[Any], Any]:
    """A built-in for the commonest type, where there is one. It raises TypeError for any other."""
    if depth == 0:
        return operator.index
    return list.copy if depth == 1 else partial(snapshot, depth)


class PythonCollator:
    """Holds copied samples as one flat list, with a value for each slot of each sample."""

    def __init__(self, slots: Sequence[Slot], *, bare: bool) -> None:
        """With `bare`, a sample of a single slot is its value and not a list of one."""
        self.names = [slot.name for slot in slots]
        self.bare = bare and len(slots) == 1
        self.saw_dicts = False
        self._depths = [nesting(slot.type) for slot in slots]
        self._copiers = list(map(_default_copier, self._depths))
        self._by_name = operator.itemgetter(*self.names)
        self._copies: list[Any] = []

    def __len__(self) -> int:
        return len(self._copies) // len(self.names)

    def take(self, samples: Iterator[Any], limit: int) -> None:
        """Copy up to `limit` samples. Only the user's own code can raise here."""
        extend = self._copies.extend
        copiers = self._copiers
        width = len(copiers)
        values: Sequence[Any]
        for sample in islice(samples, limit):
            py_type = type(sample)
            if py_type is dict:
                self.saw_dicts = True
                try:
                    values = self._by_name(sample) if width > 1 else (self._by_name(sample),)
                except KeyError:
                    values = self._values_or_error(sample)
            elif py_type is not tuple and py_type is not list:
                values = self._values_or_error(sample)
            elif self.bare:
                values = (sample,)
            else:
                values = sample if len(sample) == width else self._values_or_error(sample)
            try:
                extend(map(operator.call, copiers, values))
            except TypeError:
                position = len(self._copies) % width
                if isinstance(copiers[position], partial):
                    raise
                self._change_copier(position, values[position])
                extend(map(snapshot, self._depths[position:], values[position:]))

    def drain(self) -> list[list[Any]]:
        """Remove and return the values by slot. A malformed sample has its error in every slot."""
        width = len(self.names)
        by_slot = [self._copies[position::width] for position in range(width)]
        self._copies.clear()
        return by_slot

    def _change_copier(self, position: int, rejected: object) -> None:
        """Expect arrays after lists, and anything at all after that."""
        if self._copiers[position] is list.copy and type(rejected) is np.ndarray:
            self._copiers[position] = np.ndarray.copy
        elif not isinstance(rejected, BadValueError):
            self._copiers[position] = partial(snapshot, self._depths[position])

    def _values_or_error(self, sample: Any) -> Sequence[Any]:
        try:
            return self._values(sample)
        except BadValueError as error:
            return [error.with_traceback(None)] * len(self.names)

    def _values(self, sample: Any) -> Sequence[Any]:
        """The values of a sample of any form, in slot order."""
        if isinstance(sample, Mapping):
            self.saw_dicts = True
            return [self._look_up(sample, name) for name in self.names]
        if self.bare:
            return (sample,)
        values = snapshot(1, sample)
        if not isinstance(values, list | np.ndarray):
            raise BadValueError(
                f"got {show(sample)}; expected a dict or a list of the slots {self.names}"
            )
        if len(values) != len(self.names):
            raise BadValueError(
                f"got {show(values)}, of length {len(values)}; "
                f"expected one value for each of the slots {self.names}"
            )
        return list(values)

    def _look_up(self, sample: Mapping[Any, Any], name: str) -> Any:
        try:
            return sample[name]
        except KeyError:
            guess = nearest(name, (key for key in sample if key not in self.names))
            hint = "The keys of a sample are the names of the data layers."
            raise BadValueError(
                f"the key {name!r} is missing; got the keys {show(list(sample))}",
                f"Is {guess!r} a misspelling of {name!r}?" if guess else hint,
            ) from None
