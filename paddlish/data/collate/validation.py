"""Vectorized conversion and validation: from the copied values of one slot to a `Column`.

Each step has a fast path for uniform input, and a slow path that converts or explains.
"""

import array
import operator
import struct
import warnings
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import reduce
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.collate.errors import BadValueError, OffByOneError
from paddlish.data.collate.python import as_ndarray
from paddlish.graph.slots import SKIP, DataType, Slot
from paddlish.kernels.io.limits import UNSIGNED_SKIP
from paddlish.messages import show

Items = list[Any] | NDArray[Any]

_MAX_INTEGER = 2**62
_CONVERSION_ERRORS = (
    struct.error,
    TypeError,
    ValueError,
    OverflowError,
    np.exceptions.ComplexWarning,
)

# NumPy's complex numbers turn into floats with a mere warning. This affects no other module.
warnings.filterwarnings("error", category=np.exceptions.ComplexWarning, module=__name__)


def to_column(values: list[Any], slot: Slot, *, unique: bool = False) -> Column:
    """Convert one value per sample, or raise `BadValueError`. `unique` rejects repeated ids."""
    input_type = slot.type
    items: Items = values
    offsets = []
    holds_ids = input_type.type in (DataType.Index, DataType.SparseNonValue)
    for level in range(1, input_type.depth + 1):
        flatten = _flatten_ids if holds_ids and level == input_type.depth else _flatten
        lengths, items = flatten(items)
        bounds = np.zeros(len(lengths) + 1, np.int64)
        np.add.accumulate(lengths, out=bounds[1:])
        offsets.append(bounds)
    if input_type.type == DataType.Dense:
        return Column(dense_rows(items, input_type.dim), tuple(offsets))
    weights = None
    if input_type.type == DataType.SparseValue:
        pairs = _join_rows(items, 2, "an (id, number) pair")
        items, weights = pairs[::2], finite_numbers(pairs[1::2])
    ids = checked_ids(to_integers(items, "an id"), slot)
    if unique and input_type.is_sparse:
        _reject_repeats(ids, offsets[-1])
    return Column(ids, tuple(offsets), weights)


def _flatten(items: Items, expected: str = "a list") -> tuple[NDArray[np.int64], Items]:
    """Remove one level of lists: return their lengths, and their items concatenated."""
    if isinstance(items, np.ndarray):
        if items.ndim > 1:
            joined = items.reshape(items.shape[0] * items.shape[1], *items.shape[2:])
            return np.full(len(items), items.shape[1]), joined
        items = items.tolist()
    py_types = set(map(type, items))
    if py_types == {np.ndarray}:
        with suppress(TypeError, ValueError):  # their dtypes or shapes differ
            return _lengths(items), np.concatenate(items, casting="no")
    if not py_types <= {list, tuple}:
        items = [_as_list(item, expected) for item in items]
    return _lengths(items), reduce(operator.iadd, items, [])


def _flatten_ids(lists: Items) -> tuple[NDArray[np.int64], Items]:
    ids = array.array("I")
    with suppress(*_CONVERSION_ERRORS):
        for each in lists:
            ids.fromlist(each)
        return _lengths(lists), np.frombuffer(ids, np.uint32)
    return _flatten(lists)


def _lengths(items: Items) -> NDArray[np.int64]:
    return np.frombuffer(struct.pack(f"{len(items)}q", *map(len, items)), np.int64)


def _as_list(item: Any, expected: str) -> list[Any]:
    if isinstance(item, np.ndarray) and item.ndim:
        return list(item.tolist() if item.ndim == 1 else as_ndarray(item))
    if isinstance(item, list | tuple):
        return list(item)
    raise BadValueError(f"got {show(item)} in place of {expected}", _container_hint(item))


def _container_hint(item: object) -> str:
    if isinstance(item, str | bytes):
        return "Split the text into a list first."
    if isinstance(item, Mapping):
        return "For a sparse vector, yield its .items()."
    if isinstance(item, Set):
        return "A set has no order; yield sorted(...)."
    if isinstance(item, Iterator):
        return "Wrap it in list(...)."
    return ""


def _join_rows(rows: Items, width: int, expected: str) -> Items:
    """Concatenate rows of exactly `width` items."""
    lengths, joined = _flatten(rows, expected)
    invalid = np.flatnonzero(lengths != width)
    if len(invalid):
        first = invalid[0]
        raise BadValueError(
            f"got {show(rows[first])}, of length {lengths[first]}, in place of {expected}"
        )
    return joined


def dense_rows(rows: Items, dim: int) -> NDArray[np.float32]:
    numbers: Items | None = None
    if isinstance(rows, np.ndarray):
        if rows.size == len(rows) * dim:
            numbers = rows.reshape(-1)
    elif (py_types := set(map(type, rows))) == {list}:
        with suppress(*_CONVERSION_ERRORS):
            packed = bytearray().join(starmap(struct.Struct(f"{dim}f").pack, rows))
            if np.isfinite(floats := np.frombuffer(packed, np.float32)).all():
                return floats.reshape(-1, dim)
    elif py_types == {np.ndarray} and set(map(operator.attrgetter("size"), rows)) == {dim}:
        with suppress(TypeError, ValueError):  # their dtypes or shapes differ
            numbers = np.concatenate(rows, casting="no").reshape(-1)
    if numbers is None:
        flat_rows = [_dense_row(row, dim) for row in rows]
        numbers = _join_rows(flat_rows, dim, f"a vector of length {dim}")
    return finite_numbers(numbers).reshape(-1, dim)


def _dense_row(row: Any, dim: int) -> Any:
    """An array of any shape is read flat, and a lone number is a vector of one."""
    if isinstance(row, np.ndarray):
        return as_ndarray(row).reshape(-1)
    return [row] if dim == 1 and np.isscalar(row) else row


def finite_numbers(items: Items) -> NDArray[np.float32]:
    exact = items if _is_flat_array(items, "biuf") else _parse_numbers(_scalars(items))
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(exact, np.float32)
    finite = np.isfinite(numbers)
    if not finite.all():
        raise BadValueError(
            f"got {show(items[finite.argmin()])} in place of a finite 32-bit number",
            "Fill in or drop missing values, and scale down huge ones.",
        )
    return numbers


def _parse_numbers(items: list[Any]) -> NDArray[np.float64]:
    with suppress(*_CONVERSION_ERRORS):
        return np.frombuffer(struct.pack(f"{len(items)}d", *map(float, items)))
    return np.array([_number(item, "a number") for item in items])


def _number(item: Any, expected: str) -> float:
    try:
        return float(item.item() if isinstance(item, np.ndarray) else item)
    except _CONVERSION_ERRORS:
        hint = ""
        if isinstance(item, str | bytes):
            hint = "Skip any header line, and look words and class names up in a dictionary."
        elif isinstance(item, list | tuple | np.ndarray):
            hint = "It is nested one list deeper than the type allows."
        raise BadValueError(f"got {show(item)} in place of {expected}", hint) from None


def to_integers(items: Items, expected: str) -> NDArray[np.integer[Any]]:
    """Read ints, integral floats and strings that spell either."""
    if isinstance(items, np.ndarray):
        if _is_flat_array(items, "iu"):
            return items
        if _is_flat_array(items, "bf"):
            with np.errstate(invalid="ignore"):
                integers = items.astype(np.int64)
            if (integers == items).all():
                return integers
    scalars = _scalars(items)
    with suppress(*_CONVERSION_ERRORS):
        return np.frombuffer(array.array("I", scalars), np.uint32)
    if set(map(type, scalars)) <= {str, bytes, int}:
        with suppress(*_CONVERSION_ERRORS):
            return np.array(list(map(int, scalars)), np.int64)
    return np.array([_to_integer(item, expected) for item in scalars], np.int64)


def _to_integer(item: Any, expected: str) -> int:
    number = _number(item, expected)
    if not number.is_integer():
        raise BadValueError(f"got {show(item)} in place of {expected}, which is a whole number")
    if abs(number) > _MAX_INTEGER:
        raise BadValueError(f"got {show(item)}, which is too large for {expected}")
    return int(number)


def _is_flat_array(items: Items, dtype_kinds: str) -> bool:
    return isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in dtype_kinds


def _scalars(items: Items) -> list[Any]:
    return list(items.tolist()) if isinstance(items, np.ndarray) else items


def checked_ids(ids: NDArray[np.integer[Any]], slot: Slot) -> NDArray[np.int32]:
    lowest = SKIP if slot.may_skip else 0
    if len(ids) and not lowest <= int(ids.min()) <= int(ids.max()) < slot.id_limit:
        legal = (ids >= lowest) & (ids < slot.id_limit)
        if lowest == SKIP:
            legal |= ids == UNSIGNED_SKIP  # becomes SKIP in the cast below
        if not legal.all():
            raise _out_of_range(int(ids[legal.argmin()]), slot)
    return ids.astype(np.int32)


def _out_of_range(bad: int, slot: Slot) -> BadValueError:
    limit = slot.id_limit
    problem = f"got id {bad}; expected 0 to {limit - 1}, given {slot.limit_reason}"
    if bad == limit:
        return OffByOneError(problem, "Ids and labels start at 0. If yours start at 1, subtract 1.")
    if bad in (SKIP, UNSIGNED_SKIP):
        return BadValueError(
            problem, "Only an embedding can skip an id. If the labels are -1 and 1, use 0 and 1."
        )
    return BadValueError(problem)


def _reject_repeats(ids: NDArray[np.int32], bounds: NDArray[np.int64]) -> None:
    vectors = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    keys = np.sort(vectors << 32 | ids)
    repeats = keys[1:][keys[1:] == keys[:-1]]
    if len(repeats):
        repeated = repeats[0] & 0xFFFFFFFF
        raise BadValueError(f"got id {repeated} twice in one vector, which check=True forbids")
