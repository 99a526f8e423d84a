"""Collates a provider's samples as they are yielded, by reading the Python objects directly.

It holds the GIL, and an object is passed as its address. It supports the usual types, where every
value is valid: lists, tuples, dicts, ints, floats and NumPy's contiguous arrays and scalars. Any
other sample goes back to Python untouched, to be converted or explained there.
"""

import math
from typing import NamedTuple

import numpy as np

from paddlish.jit.ffi import CInt, array_at, extern_c
from paddlish.jit.language import (
    Array,
    BlockSize,
    Out,
    blocks,
    cast_like,
    inline,
    kernel,
    lane_sum,
    subroutine,
)
from paddlish.kernels.io.limits import FLOAT32_MAX, UNSIGNED_SKIP

ENDED, UNSUPPORTED, FULL = 1, 2, 3

COUNT, LIMIT, SAMPLES, REJECTED, IS_BARE = range(5)
"""The entries of `state`: two counts of samples, an iterator, a list and a flag."""

NAME, LEAF, DEPTH, DIM, LOWEST, ID_LIMIT, VALUES, WEIGHTS, OFFSETS = range(9)
"""The entries of a slot's descriptor. From `VALUES` on: array addresses, one for each level."""
CAPACITY, REQUIRED = 5, 10
"""At these offsets from an array's address: its length, and the length that was last needed."""
DESCRIPTOR_SIZE = VALUES + REQUIRED + CAPACITY

ROW, IDS, PAIRS, ID = range(4)
"""Leaf types: what lies inside a slot's sequences."""

# Where fields lie, in bytes from the end of an object's header. At 0 is a sequence's length, an
# array's data or a scalar's value. `has_known_layouts` checks them all before the kernel is used.
OB_TYPE, LIST_ITEMS = -8, 8
ARRAY_NDIM, ARRAY_SHAPE, ARRAY_DTYPE, ARRAY_FLAGS = 8, 16, 40, 48
DTYPE_BYTE_ORDER, DTYPE_NUMBER = 10, 12
CONTIGUOUS_AND_ALIGNED = 0x101

_DTYPE_CODES = [np.dtype(name).num for name in ("u1", "i2", "u2", "i4", "i8", "f4", "f8")]
_UINT8, _INT16, _UINT16, _INT32, _INT64, _FLOAT32, _FLOAT64 = _DTYPE_CODES
_SUPPORTED_DTYPES = sum(1 << code for code in _DTYPE_CODES)
_SWAPPED = ord(">" if np.little_endian else "<")
_STRIDE = BlockSize(32)


class CPythonLayout(NamedTuple):
    """What differs between processes and builds, and so cannot be compiled in."""

    header_size: int
    """The size of an object's header, which ends with its type pointer."""
    tuple_header_size: int
    """Where a tuple's items start. From Python 3.14, its cached hash comes before them."""
    list_type: int
    tuple_type: int
    dict_type: int
    int_type: int
    bool_type: int
    float_type: int
    ndarray_type: int
    float64_type: int
    float32_type: int
    int64_type: int
    int32_type: int
    uint8_type: int

    @staticmethod
    def current() -> "CPythonLayout":
        numbers = np.float64, np.float32, np.int64, np.int32, np.uint8
        types = list, tuple, dict, int, bool, float, np.ndarray, *numbers
        return CPythonLayout(object.__basicsize__, tuple.__basicsize__, *map(id, types))


@extern_c
def PyIter_Next(iterator: int) -> int: ...


@extern_c
def PyDict_GetItem(mapping: int, key: int) -> int: ...


@extern_c
def PyList_Append(items: int, item: int) -> CInt: ...


@extern_c
def PyLong_AsDouble(integer: int) -> float: ...


@extern_c
def PyErr_Occurred() -> int: ...


@extern_c
def PyErr_Clear() -> None: ...


@extern_c
def Py_DecRef(owned: int) -> None: ...


@kernel
def collate_samples(py: CPythonLayout, state: Out, slots: Out) -> int:
    """Collate up to the limit. A sample that is `UNSUPPORTED`, or finds an array `FULL`, ends it.

    That sample is appended to the `REJECTED` list. `slots` is [slots, DESCRIPTOR_SIZE].
    """
    while state[COUNT] < state[LIMIT]:
        sample = PyIter_Next(state[SAMPLES])
        if not sample:
            return ENDED
        py_type = _load_int64(sample + py.header_size + OB_TYPE)
        values, count = _items(py, sample)
        status = (
            0 if py_type == py.dict_type or state[IS_BARE] or count == len(slots) else UNSUPPORTED
        )
        at = 0
        while not status and at < len(slots):
            if py_type == py.dict_type:
                value = PyDict_GetItem(sample, slots[at, NAME])
            else:
                value = sample if state[IS_BARE] else _load_int64(values + 8 * at)
            status = _put_value(py, value, slots[at], state[COUNT]) if value else UNSUPPORTED
            at += 1
        if status:
            PyList_Append(state[REJECTED], sample)
        Py_DecRef(sample)
        if status:
            return status
        state[COUNT] += 1
    return 0


@inline
def _put_value(py: CPythonLayout, value: int, slot: Array, row: int) -> int:
    """Write one slot's value. Earlier offsets say where, so a rejection leaves nothing to undo."""
    if slot[LEAF] == ID:
        return _put_id(slot, row, _number(py, value)) if _fits(slot, VALUES, row + 1) else FULL
    levels = slot[DEPTH] - (slot[LEAF] != ROW)
    sequences, count = _items(py, value) if levels == 2 else (0, 1)
    first = _put_offset(slot, 0, row, count) if levels == 2 else row
    if first < 0:
        return -first
    for i in range(count):
        sequence = _load_int64(sequences + 8 * i) if levels == 2 else value
        leaves, length = _items(py, sequence) if levels else (0, 1)
        # An array may hold all the rows of a sequence, and is then its only leaf.
        height = _shape(py, sequence)[1] if length < 0 and slot[LEAF] == ROW else -1
        start = _put_offset(slot, levels - 1, first + i, max(length, height)) if levels else row
        if start < 0:
            return -start
        for j in range(abs(length)):
            leaf = _load_int64(leaves + 8 * j) if levels and length > 0 else sequence
            if slot[LEAF] == ROW:
                status = _put_rows(py, leaf, slot, start + j, 1 if length > 0 else height)
            else:
                status = _put_ids(py, leaf, slot, start + j)
            if status:
                return status
    return 0


@subroutine
def _put_ids(py: CPythonLayout, leaf: int, slot: Out, row: int) -> int:
    items, count = _items(py, leaf)
    _, length, ndim = _shape(py, leaf)
    is_array = ndim == 1 and slot[LEAF] == IDS
    count = length if is_array else count
    start = _put_offset(slot, slot[DEPTH] - 1, row, count)
    if start < 0:
        return -start
    if not _fits(slot, VALUES, start + count):
        return FULL
    data, code = _contents(py, leaf) if is_array else (0, 0)
    out = array_at(slot[VALUES] + 4 * start, count, np.int32)
    if code == _INT64 and _copy_ids(out, array_at(data, count, np.int64), slot[ID_LIMIT]):
        return 0
    if code == _INT32 and _copy_ids(out, array_at(data, count, np.int32), slot[ID_LIMIT]):
        return 0
    status = 0
    if slot[LEAF] == IDS:
        for i in range(count):
            number = (
                _element(data, code, i) if is_array else _number(py, _load_int64(items + 8 * i))
            )
            status |= _put_id(slot, start + i, number)
        return status
    if not _fits(slot, WEIGHTS, start + count):
        return FULL
    weights = array_at(slot[WEIGHTS] + 4 * start, count, np.float32)
    for i in range(count):
        pair, length = _items(py, _load_int64(items + 8 * i))
        if length != 2:
            return UNSUPPORTED
        weights[i] = weight = _number(py, _load_int64(pair + 8))
        status |= _put_id(slot, start + i, _number(py, _load_int64(pair)))
        status |= 0 if abs(weight) < FLOAT32_MAX else UNSUPPORTED
    return status


@subroutine
def _put_rows(py: CPythonLayout, leaf: int, slot: Out, row: int, height: int) -> int:
    items, length = _items(py, leaf)
    start, count = row * slot[DIM], height * slot[DIM]
    if max(length, _shape(py, leaf)[0]) != count:
        return UNSUPPORTED
    if not _fits(slot, VALUES, start + count):
        return FULL
    out = array_at(slot[VALUES] + 4 * start, count, np.float32)
    data, code = _contents(py, leaf) if length < 0 else (0, 0)
    if code == _FLOAT32:
        return _copy_finite(out, array_at(data, count, np.float32))
    if code == _FLOAT64:
        return _copy_finite(out, array_at(data, count, np.float64))
    if code == _UINT8:
        for i in range(count):
            out[i] = array_at(data, count, np.uint8)[i]
        return 0
    for i in range(count):
        out[i] = _element(data, code, i) if code else _number(py, _load_int64(items + 8 * i))
    return _copy_finite(out, out)


@inline
def _copy_finite(out: Array, source: Array) -> int:
    """out = source. Returns `UNSUPPORTED` unless all are finite."""
    total = 0.0
    for j in blocks(len(out), _STRIDE):
        out[j] = x = cast_like(source[j], out[0])
        total += x * 0.0  # Only a NaN or an infinity does not vanish.
    return 0 if lane_sum(total) == 0 else UNSUPPORTED


@inline
def _copy_ids(out: Array, source: Array, limit: int) -> bool:
    """out = source. Returns whether all are in [0, limit)."""
    signs = 0
    for i in range(len(out)):
        out[i] = source[i]
        signs |= source[i] | (limit - 1 - source[i])
    return signs >= 0


@inline
def _put_offset(slot: Array, level: int, row: int, count: int) -> int:
    """Append the offset of a row of `count` items. Returns its start, or else minus a status."""
    if count < 0:
        return -UNSUPPORTED
    if not _fits(slot, OFFSETS + level, row + 2):
        return -FULL
    offsets = array_at(slot[OFFSETS + level], row + 2, np.int64)
    start: int = offsets[row]
    offsets[row + 1] = start + count
    return start


@inline
def _fits(slot: Array, array: int, length: int) -> bool:
    slot[array + REQUIRED] = length
    return bool(length <= slot[array + CAPACITY])


@inline
def _put_id(slot: Array, at: int, number: float) -> int:
    number = -1 if number == UNSIGNED_SKIP else number
    if not (slot[LOWEST] <= number < slot[ID_LIMIT] and int(number) == number):
        return UNSUPPORTED
    array_at(slot[VALUES], slot[VALUES + CAPACITY], np.int32)[at] = int(number)
    return 0


@inline
def _load_int64(address: int) -> int:
    loaded: int = array_at(address, 1, np.int64)[0]
    return loaded


@inline
def _items(py: CPythonLayout, value: int) -> tuple[int, int]:
    """Where the items of a list or a tuple are, and their count, which is -1 for anything else."""
    py_type = _load_int64(value + py.header_size + OB_TYPE)
    if py_type == py.list_type:
        fields = value + py.header_size
        return _load_int64(fields + LIST_ITEMS), _load_int64(fields)
    if py_type == py.tuple_type:
        return value + py.tuple_header_size, _load_int64(value + py.header_size)
    return 0, -1


@inline
def _shape(py: CPythonLayout, value: int) -> tuple[int, int, int]:
    """The size, length and ndim of a contiguous array of numbers, or -1, -1, 0."""
    if _load_int64(value + py.header_size + OB_TYPE) != py.ndarray_type:
        return -1, -1, 0
    fields = value + py.header_size
    ndim = array_at(fields + ARRAY_NDIM, 1, np.int32)[0]
    flags = array_at(fields + ARRAY_FLAGS, 1, np.int32)[0]
    if not ndim or ~flags & CONTIGUOUS_AND_ALIGNED or not _contents(py, value)[1]:
        return -1, -1, 0
    shape, size = array_at(_load_int64(fields + ARRAY_SHAPE), ndim, np.int64), 1
    for axis in range(ndim):
        size *= shape[axis]
    return size, shape[0], np.int64(ndim)  # type: ignore[return-value]


@inline
def _contents(py: CPythonLayout, array: int) -> tuple[int, int]:
    """An array's data, and the code of its dtype, which is 0 if `_element` cannot read it."""
    dtype = _load_int64(array + py.header_size + ARRAY_DTYPE) + py.header_size
    number = array_at(dtype + DTYPE_NUMBER, 1, np.int32)[0] + 0
    is_supported = _UINT8 <= number <= _FLOAT64 and _SUPPORTED_DTYPES >> number & 1
    is_swapped = array_at(dtype + DTYPE_BYTE_ORDER, 1, np.uint8)[0] == _SWAPPED
    return _load_int64(array + py.header_size), number if is_supported and not is_swapped else 0


@inline
def _element(data: int, code: int, at: int) -> float:
    number: float
    if code == _INT64:
        number = array_at(data, at + 1, np.int64)[at]
    elif code == _INT32:
        number = array_at(data, at + 1, np.int32)[at]
    elif code == _INT16:
        number = array_at(data, at + 1, np.int16)[at]
    elif code == _UINT16:
        number = array_at(data, at + 1, np.uint16)[at]
    elif code == _UINT8:
        number = array_at(data, at + 1, np.uint8)[at]
    elif code == _FLOAT32:
        number = array_at(data, at + 1, np.float32)[at]
    else:
        number = array_at(data, at + 1, np.float64)[at]
    return float(number)


@inline
def _number(py: CPythonLayout, value: int) -> float:
    """The value of a Python or NumPy scalar, or NaN for anything else."""
    py_type = _load_int64(value + py.header_size + OB_TYPE)
    number: float
    if py_type == py.float_type:
        number = array_at(value + py.header_size, 1, np.float64)[0]
    elif py_type == py.int_type or py_type == py.bool_type:
        number = PyLong_AsDouble(value)
        if number == -1 and PyErr_Occurred():
            PyErr_Clear()
            return math.nan
    else:
        number = _numpy_number(py, value, py_type)
    return number


@inline
def _numpy_number(py: CPythonLayout, value: int, py_type: int) -> float:
    if py_type == py.float64_type:
        code = _FLOAT64
    elif py_type == py.int64_type:
        code = _INT64
    elif py_type == py.float32_type:
        code = _FLOAT32
    elif py_type == py.int32_type:
        code = _INT32
    elif py_type == py.uint8_type:
        code = _UINT8
    else:
        return math.nan
    return _element(value + py.header_size, code, 0)
