"""Packs a provider's samples as they are yielded, by reading the Python objects themselves.

It holds the GIL, and an object is its address. It takes the usual forms, where every value is good:
lists, tuples, dicts, ints, floats and NumPy's contiguous arrays and numbers. Any other sample goes
back to Python untouched, to be converted or explained there.
"""

import math
from typing import NamedTuple

import numpy as np

from paddlish.jit.ffi import Int, array_at, foreign
from paddlish.jit.language import (
    Array,
    Block,
    blocks,
    convert,
    inline,
    kernel,
    lane_sum,
    subroutine,
)
from paddlish.kernels.io.limits import LARGEST, UNSIGNED_SKIP

ENDED, ODD, FULL = 1, 2, 3

COUNT, LIMIT, SAMPLES, REFUSED, IS_BARE = range(5)
"""The words of the state: two counts of samples, an iterator, a list and a flag."""

NAME, LEAF, DEPTH, DIM, LOWEST, ID_LIMIT, VALUES, WEIGHTS, OFFSETS = range(9)
"""The words of a slot. From `VALUES` on are its arrays' addresses, with one for each level."""
ROOM, WANTED = 5, 10
"""This far from an array's address are its length, and the length that a sample last needed."""
SLOT_WORDS = VALUES + WANTED + ROOM

ROW, IDS, PAIRS, ID = range(4)
"""What lies inside a slot's sequences."""

_CODES = [np.dtype(name).num for name in ("u1", "i2", "u2", "i4", "i8", "f4", "f8")]
_UINT8, _INT16, _UINT16, _INT32, _INT64, _FLOAT32, _FLOAT64 = _CODES
_KNOWN = sum(1 << code for code in _CODES)
_SWAPPED = ord(">" if np.little_endian else "<")
_CONTIGUOUS_AND_ALIGNED = 0x101
_STRIDE = Block(32)


class Python(NamedTuple):
    """What differs between processes and builds, and so cannot be compiled in."""

    head: int
    """The bytes that open every object. They end with its type."""
    tuple_head: int
    a_list: int
    a_tuple: int
    a_dict: int
    an_int: int
    a_bool: int
    a_float: int
    an_array: int
    a_float64: int
    a_float32: int
    an_int64: int
    an_int32: int
    a_uint8: int

    @staticmethod
    def running() -> "Python":
        numbers = np.float64, np.float32, np.int64, np.int32, np.uint8
        types = list, tuple, dict, int, bool, float, np.ndarray, *numbers
        return Python(object.__basicsize__, tuple.__basicsize__, *map(id, types))


@foreign
def PyIter_Next(iterator: int) -> int: ...


@foreign
def PyDict_GetItem(mapping: int, key: int) -> int: ...


@foreign
def PyList_Append(items: int, item: int) -> Int: ...


@foreign
def PyLong_AsDouble(whole: int) -> float: ...


@foreign
def PyErr_Occurred() -> int: ...


@foreign
def PyErr_Clear() -> None: ...


@foreign
def Py_DecRef(owned: int) -> None: ...


@kernel
def pack_samples(py: Python, state: Array, slots: Array) -> int:
    """Pack up to the limit. A sample that is `ODD`, or finds an array `FULL`, goes to the list."""
    while state[COUNT] < state[LIMIT]:
        sample = PyIter_Next(state[SAMPLES])
        if not sample:
            return ENDED
        form = _word(sample + py.head - 8)
        cells, count = _items(py, sample)
        status = 0 if form == py.a_dict or state[IS_BARE] or count == len(slots) else ODD
        at = 0
        while not status and at < len(slots):
            if form == py.a_dict:
                cell = PyDict_GetItem(sample, slots[at, NAME])
            else:
                cell = sample if state[IS_BARE] else _word(cells + 8 * at)
            status = _cell(py, cell, slots[at], state[COUNT]) if cell else ODD
            at += 1
        if status:
            PyList_Append(state[REFUSED], sample)
        Py_DecRef(sample)
        if status:
            return status
        state[COUNT] += 1
    return 0


@inline
def _cell(py: Python, cell: int, slot: Array, row: int) -> int:
    """The offsets of the rows before say where to write, so a refusal leaves nothing to undo."""
    if slot[LEAF] == ID:
        return _put_id(slot, row, _number(py, cell)) if _fits(slot, VALUES, row + 1) else FULL
    levels = slot[DEPTH] - (slot[LEAF] != ROW)
    sequences, count = _items(py, cell) if levels == 2 else (0, 1)
    first = _open(slot, 0, row, count) if levels == 2 else row
    if first < 0:
        return -first
    for i in range(count):
        sequence = _word(sequences + 8 * i) if levels == 2 else cell
        leaves, length = _items(py, sequence) if levels else (0, 1)
        # An array may hold all the rows of a sequence, and is then its only leaf.
        height = _shape(py, sequence)[1] if length < 0 and slot[LEAF] == ROW else -1
        start = _open(slot, levels - 1, first + i, max(length, height)) if levels else row
        if start < 0:
            return -start
        for j in range(abs(length)):
            leaf = _word(leaves + 8 * j) if levels and length > 0 else sequence
            if slot[LEAF] == ROW:
                status = _rows(py, leaf, slot, start + j, 1 if length > 0 else height)
            else:
                status = _ids(py, leaf, slot, start + j)
            if status:
                return status
    return 0


@subroutine
def _ids(py: Python, leaf: int, slot: Array, row: int) -> int:
    items, count = _items(py, leaf)
    _, length, axes = _shape(py, leaf)
    is_array = axes == 1 and slot[LEAF] == IDS
    count = length if is_array else count
    start = _open(slot, slot[DEPTH] - 1, row, count)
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
            number = _element(data, code, i) if is_array else _number(py, _word(items + 8 * i))
            status |= _put_id(slot, start + i, number)
        return status
    if not _fits(slot, WEIGHTS, start + count):
        return FULL
    weights = array_at(slot[WEIGHTS] + 4 * start, count, np.float32)
    for i in range(count):
        pair, length = _items(py, _word(items + 8 * i))
        if length != 2:
            return ODD
        weights[i] = weight = _number(py, _word(pair + 8))
        status |= _put_id(slot, start + i, _number(py, _word(pair)))
        status |= 0 if abs(weight) < LARGEST else ODD
    return status


@subroutine
def _rows(py: Python, leaf: int, slot: Array, row: int, height: int) -> int:
    items, length = _items(py, leaf)
    start, count = row * slot[DIM], height * slot[DIM]
    if max(length, _shape(py, leaf)[0]) != count:
        return ODD
    if not _fits(slot, VALUES, start + count):
        return FULL
    out = array_at(slot[VALUES] + 4 * start, count, np.float32)
    data, code = _contents(py, leaf) if length < 0 else (0, 0)
    if code == _FLOAT32:
        return _copy(out, array_at(data, count, np.float32))
    if code == _FLOAT64:
        return _copy(out, array_at(data, count, np.float64))
    if code == _UINT8:
        for i in range(count):
            out[i] = array_at(data, count, np.uint8)[i]
        return 0
    for i in range(count):
        out[i] = _element(data, code, i) if code else _number(py, _word(items + 8 * i))
    return _copy(out, out)


@inline
def _copy(out: Array, source: Array) -> int:
    """Gives `ODD` unless all are finite."""
    total = 0.0
    for j in blocks(len(out), _STRIDE):
        out[j] = x = convert(source[j], out[0])
        total += x * 0.0  # Only a NaN or an infinity does not vanish.
    return 0 if lane_sum(total) == 0 else ODD


@inline
def _copy_ids(out: Array, source: Array, limit: int) -> bool:
    """Also says whether all are from 0 up, and below `limit`."""
    signs = 0
    for i in range(len(out)):
        out[i] = source[i]
        signs |= source[i] | (limit - 1 - source[i])
    return signs >= 0


@inline
def _open(slot: Array, level: int, row: int, count: int) -> int:
    """Give a row `count` items. Returns the first of them, or else minus a status."""
    if count < 0:
        return -ODD
    if not _fits(slot, OFFSETS + level, row + 2):
        return -FULL
    offsets = array_at(slot[OFFSETS + level], row + 2, np.int64)
    start: int = offsets[row]
    offsets[row + 1] = start + count
    return start


@inline
def _fits(slot: Array, array: int, length: int) -> bool:
    slot[array + WANTED] = length
    return bool(length <= slot[array + ROOM])


@inline
def _put_id(slot: Array, at: int, number: float) -> int:
    number = -1 if number == UNSIGNED_SKIP else number
    if not (slot[LOWEST] <= number < slot[ID_LIMIT] and int(number) == number):
        return ODD
    array_at(slot[VALUES], slot[VALUES + ROOM], np.int32)[at] = int(number)
    return 0


@inline
def _word(address: int) -> int:
    word: int = array_at(address, 1, np.int64)[0]
    return word


@inline
def _items(py: Python, value: int) -> tuple[int, int]:
    """Where the items of a list or a tuple are, and their count, which is -1 for anything else."""
    form = _word(value + py.head - 8)
    if form == py.a_list:
        return _word(value + py.head + 8), _word(value + py.head)
    if form == py.a_tuple:
        return value + py.tuple_head, _word(value + py.head)
    return 0, -1


@inline
def _shape(py: Python, value: int) -> tuple[int, int, int]:
    """The size, length and axes of an array of numbers that lie end to end, or -1, -1, 0."""
    if _word(value + py.head - 8) != py.an_array:
        return -1, -1, 0
    # NumPy's binary interface: data, axes, shape, strides, base, dtype and flags.
    fields = value + py.head
    axes, flags = array_at(fields + 8, 1, np.int32)[0], array_at(fields + 48, 1, np.int32)[0]
    if not axes or ~flags & _CONTIGUOUS_AND_ALIGNED or not _contents(py, value)[1]:
        return -1, -1, 0
    shape, size = array_at(_word(fields + 16), axes, np.int64), 1
    for axis in range(axes):
        size *= shape[axis]
    return size, shape[0], np.int64(axes)  # type: ignore[return-value]


@inline
def _contents(py: Python, array: int) -> tuple[int, int]:
    """An array's data, and the code of its dtype, which is 0 if `_element` cannot read it."""
    # A dtype opens with a pointer, three letters that end in its byte order, and its number.
    dtype = _word(array + py.head + 40) + py.head
    number = array_at(dtype + 12, 1, np.int32)[0] + 0
    is_known = _UINT8 <= number <= _FLOAT64 and _KNOWN >> number & 1
    is_swapped = array_at(dtype + 10, 1, np.uint8)[0] == _SWAPPED
    return _word(array + py.head), number if is_known and not is_swapped else 0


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
def _number(py: Python, value: int) -> float:
    """NaN for anything else."""
    form = _word(value + py.head - 8)
    number: float
    if form == py.a_float:
        number = array_at(value + py.head, 1, np.float64)[0]
    elif form == py.an_int or form == py.a_bool:
        number = PyLong_AsDouble(value)
        if number == -1 and PyErr_Occurred():
            PyErr_Clear()
            return math.nan
    else:
        number = _numpy_number(py, value, form)
    return number


@inline
def _numpy_number(py: Python, value: int, form: int) -> float:
    if form == py.a_float64:
        code = _FLOAT64
    elif form == py.an_int64:
        code = _INT64
    elif form == py.a_float32:
        code = _FLOAT32
    elif form == py.an_int32:
        code = _INT32
    elif form == py.a_uint8:
        code = _UINT8
    else:
        return math.nan
    return _element(value + py.head, code, 0)
