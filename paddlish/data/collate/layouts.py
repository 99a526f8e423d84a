"""Checks that CPython and NumPy lay out their objects as the collation kernel reads them.

Neither promises to, so the fields of a few known objects are compared with their values. Memory is
read through a pipe, for which a bad address is an error and not a crash.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from paddlish.kernels.io import collate as kernels

_Read = Callable[[str, int], Any]
"""Gives the value at an address, by its `struct` format."""


@cache
def has_known_layouts() -> bool:
    # In a free-threaded build, another thread could resize a list while the kernel reads it.
    if sys.implementation.name != "cpython" or "t" in sys.abiflags:
        return False
    source, sink = os.pipe()
    try:
        return all(_matches(partial(_read, source, sink), kernels.CPythonLayout.current()))
    except OSError:
        return False
    finally:
        os.close(source)
        os.close(sink)


def _read(source: int, sink: int, code: str, address: int) -> Any:
    size = struct.calcsize(code)
    written = os.write(sink, (ctypes.c_char * size).from_address(address))
    return struct.unpack(code, os.read(source, written).ljust(size, b"\0"))[0]


def _matches(read: _Read, py: kernels.CPythonLayout) -> Iterator[bool]:
    """Whether each field that the kernel reads holds what it should."""
    numbers = 1.5, np.float64(2.5), np.float32(3.5), np.int64(-4), np.int32(-5), np.uint8(6)
    as_list = [*numbers, None]
    as_list.pop()  # Its capacity now differs from its length.
    matrix = np.arange(30.0).reshape(5, 6)
    arrays = matrix, matrix[:, ::2], matrix.ravel().view(np.uint8)[1:9].view(np.int32)
    swapped = np.zeros(3, np.dtype(np.int16).newbyteorder())

    for value in (*numbers, 7, True, {0: 0}, numbers, as_list, matrix):
        yield read("q", id(value) + py.header_size + kernels.OB_TYPE) == id(type(value))
    for number in numbers:
        yield read(np.asarray(number).dtype.char, id(number) + py.header_size) == number

    list_items = read("q", id(as_list) + py.header_size + kernels.LIST_ITEMS)
    for sequence, items in ((as_list, list_items), (numbers, id(numbers) + py.tuple_header_size)):
        yield read("q", id(sequence) + py.header_size) == len(sequence)
        yield all(read("q", items + 8 * at) == id(item) for at, item in enumerate(sequence))

    for array in (*arrays, swapped):
        fields, dtype = id(array) + py.header_size, id(array.dtype) + py.header_size
        yield read("q", fields) == array.ctypes.data
        yield read("i", fields + kernels.ARRAY_NDIM) == array.ndim
        shape = read("q", fields + kernels.ARRAY_SHAPE)
        yield all(read("q", shape + 8 * axis) == size for axis, size in enumerate(array.shape))
        is_plain = not ~read("i", fields + kernels.ARRAY_FLAGS) & kernels.CONTIGUOUS_AND_ALIGNED
        yield is_plain == (array.flags.c_contiguous and array.flags.aligned)
        yield read("q", fields + kernels.ARRAY_DTYPE) == id(array.dtype)
        yield read("i", dtype + kernels.DTYPE_NUMBER) == array.dtype.num
        yield read("B", dtype + kernels.DTYPE_BYTE_ORDER) == ord(array.dtype.byteorder)
