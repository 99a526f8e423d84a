"""From the copied values of one slot to a checked `Column`, in bulk.

Each step has a quick way for uniform input and a careful one, which converts or explains.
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

from paddlish.data.collate.python import plain
from paddlish.data.faults import BadValueError, show
from paddlish.data.packed import Column
from paddlish.graph.slots import SKIP, DataType, Slot
from paddlish.kernels.io.limits import UNSIGNED_SKIP

Items = list[Any] | NDArray[Any]

_LARGEST_WHOLE = 2**62
_REFUSALS = (struct.error, TypeError, ValueError, OverflowError, np.exceptions.ComplexWarning)

# NumPy's complex numbers turn into floats with a mere warning. This affects no other module.
warnings.filterwarnings("error", category=np.exceptions.ComplexWarning, module=__name__)


def to_column(cells: list[Any], slot: Slot, *, distinct: bool = False) -> Column:
    """Pack one cell a sample, or raise `BadValueError`. `distinct` refuses repeated sparse ids."""
    kind = slot.type
    items: Items = cells
    offsets = []
    holds_ids = kind.type in (DataType.Index, DataType.SparseNonValue)
    for level in range(1, kind.depth + 1):
        flatten = _flatten_ids if holds_ids and level == kind.depth else _flatten
        lengths, items = flatten(items)
        bounds = np.zeros(len(lengths) + 1, np.int64)
        np.add.accumulate(lengths, out=bounds[1:])
        offsets.append(bounds)
    if kind.type == DataType.Dense:
        return Column(dense_rows(items, kind.dim), tuple(offsets))
    weights = None
    if kind.type == DataType.SparseValue:
        pairs = _join_rows(items, 2, "an (id, number) pair")
        items, weights = pairs[::2], finite_numbers(pairs[1::2])
    ids = checked_ids(whole_numbers(items, "an id"), slot)
    if distinct and kind.is_sparse:
        _refuse_repeats(ids, offsets[-1])
    return Column(ids, tuple(offsets), weights)


def _flatten(items: Items, expected: str = "a list") -> tuple[NDArray[np.int64], Items]:
    """Remove one level of lists: give their lengths, and their items end to end."""
    if isinstance(items, np.ndarray):
        if items.ndim > 1:
            joined = items.reshape(items.shape[0] * items.shape[1], *items.shape[2:])
            return np.full(len(items), items.shape[1]), joined
        items = items.tolist()
    forms = set(map(type, items))
    if forms == {np.ndarray}:
        with suppress(TypeError, ValueError):  # their dtypes or shapes differ
            return _lengths(items), np.concatenate(items, casting="no")
    if not forms <= {list, tuple}:
        items = [_as_list(item, expected) for item in items]
    return _lengths(items), reduce(operator.iadd, items, [])


def _flatten_ids(lists: Items) -> tuple[NDArray[np.int64], Items]:
    ids = array.array("I")
    with suppress(*_REFUSALS):
        for each in lists:
            ids.fromlist(each)
        return _lengths(lists), np.frombuffer(ids, np.uint32)
    return _flatten(lists)


def _lengths(items: Items) -> NDArray[np.int64]:
    return np.frombuffer(struct.pack(f"{len(items)}q", *map(len, items)), np.int64)


def _as_list(item: Any, expected: str) -> list[Any]:
    if isinstance(item, np.ndarray) and item.ndim:
        return list(item.tolist() if item.ndim == 1 else plain(item))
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
    """Put rows of exactly `width` items end to end."""
    lengths, joined = _flatten(rows, expected)
    misfits = np.flatnonzero(lengths != width)
    if len(misfits):
        first = misfits[0]
        raise BadValueError(
            f"got {show(rows[first])}, of length {lengths[first]}, in place of {expected}"
        )
    return joined


def dense_rows(rows: Items, dim: int) -> NDArray[np.float32]:
    numbers: Items | None = None
    if isinstance(rows, np.ndarray):
        if rows.size == len(rows) * dim:
            numbers = rows.reshape(-1)
    elif (forms := set(map(type, rows))) == {list}:
        with suppress(*_REFUSALS):
            packed = bytearray().join(starmap(struct.Struct(f"{dim}f").pack, rows))
            if np.isfinite(quick := np.frombuffer(packed, np.float32)).all():
                return quick.reshape(-1, dim)
    elif forms == {np.ndarray} and set(map(operator.attrgetter("size"), rows)) == {dim}:
        with suppress(TypeError, ValueError):  # their dtypes or shapes differ
            numbers = np.concatenate(rows, casting="no").reshape(-1)
    if numbers is None:
        flat_rows = [_dense_row(row, dim) for row in rows]
        numbers = _join_rows(flat_rows, dim, f"a vector of length {dim}")
    return finite_numbers(numbers).reshape(-1, dim)


def _dense_row(row: Any, dim: int) -> Any:
    """An array of any shape is read flat, and a lone number is a vector of one."""
    if isinstance(row, np.ndarray):
        return plain(row).reshape(-1)
    return [row] if dim == 1 and np.isscalar(row) else row


def finite_numbers(items: Items) -> NDArray[np.float32]:
    exact = items if _holds(items, "biuf") else _parse_numbers(_scalars(items))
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
    with suppress(*_REFUSALS):
        return np.frombuffer(struct.pack(f"{len(items)}d", *map(float, items)))
    return np.array([_number(item, "a number") for item in items])


def _number(item: Any, expected: str) -> float:
    try:
        return float(item.item() if isinstance(item, np.ndarray) else item)
    except _REFUSALS:
        hint = ""
        if isinstance(item, str | bytes):
            hint = "Skip any header line, and look words and class names up in a dictionary."
        elif isinstance(item, list | tuple | np.ndarray):
            hint = "It is nested one list deeper than the type allows."
        raise BadValueError(f"got {show(item)} in place of {expected}", hint) from None


def whole_numbers(items: Items, expected: str) -> NDArray[np.integer[Any]]:
    """Read ints, whole floats and strings that spell either."""
    if isinstance(items, np.ndarray):
        if _holds(items, "iu"):
            return items
        if _holds(items, "bf"):
            with np.errstate(invalid="ignore"):
                wholes = items.astype(np.int64)
            if (wholes == items).all():
                return wholes
    scalars = _scalars(items)
    with suppress(*_REFUSALS):
        return np.frombuffer(array.array("I", scalars), np.uint32)
    if set(map(type, scalars)) <= {str, bytes, int}:
        with suppress(*_REFUSALS):
            return np.array(list(map(int, scalars)), np.int64)
    return np.array([_whole_number(item, expected) for item in scalars], np.int64)


def _whole_number(item: Any, expected: str) -> int:
    number = _number(item, expected)
    if not number.is_integer():
        raise BadValueError(f"got {show(item)} in place of {expected}, which is a whole number")
    if abs(number) > _LARGEST_WHOLE:
        raise BadValueError(f"got {show(item)}, which is too large for {expected}")
    return int(number)


def _holds(items: Items, dtype_kinds: str) -> bool:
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


class OffByOneError(BadValueError):
    """An id just past the end, which needs no other explanation than its own hint."""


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


def _refuse_repeats(ids: NDArray[np.int32], bounds: NDArray[np.int64]) -> None:
    vectors = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    keys = np.sort(vectors << 32 | ids)
    repeats = keys[1:][keys[1:] == keys[:-1]]
    if len(repeats):
        repeated = repeats[0] & 0xFFFFFFFF
        raise BadValueError(f"got id {repeated} twice in one vector, which check=True forbids")
