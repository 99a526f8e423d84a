"""CRC-32 of large buffers and files, on several cores.

On two cores, a cached model of 256 MB loads 1.25 times as fast as with one `zlib.crc32`, and its
run resumes 1.4 times as fast.
"""

import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

_MIN_BYTES_PER_THREAD = 8 << 20
_MAX_THREADS = 8
_PIECE_BYTES = 1 << 18
_POLYNOMIAL = 0xEDB88320
_ONE = 1 << 31
"""The bits of a CRC are a polynomial's coefficients, with that of x**0 the highest."""


def crc32_of_bytes(data: bytes | memoryview, before: int = 0) -> int:
    """As `zlib.crc32`."""
    if (size := memoryview(data).nbytes) < 2 * _MIN_BYTES_PER_THREAD:
        return zlib.crc32(data, before)
    view = memoryview(data).cast("B")
    return _parallel_crc32(lambda start, stop: zlib.crc32(view[start:stop]), size, before)


def crc32_of_file(descriptor: int, size: int) -> int:
    read = partial(_crc32_of_range, descriptor)
    return read(0, size) if size < 2 * _MIN_BYTES_PER_THREAD else _parallel_crc32(read, size, 0)


def _crc32_of_range(descriptor: int, start: int, stop: int) -> int:
    crc = 0
    while piece := os.pread(descriptor, min(stop - start, _PIECE_BYTES), start):
        crc, start = zlib.crc32(piece, crc), start + len(piece)
    return crc


def _parallel_crc32(crc_between: Callable[[int, int], int], size: int, crc: int) -> int:
    count = min(size // _MIN_BYTES_PER_THREAD, os.cpu_count() or 1, _MAX_THREADS)
    edges = [size * number // count for number in range(count + 1)]
    with ThreadPoolExecutor(count, "paddlish checksum") as pool:
        part_crcs = pool.map(crc_between, edges[:-1], edges[1:])
        for (start, stop), part_crc in zip(pairwise(edges), part_crcs, strict=True):
            crc = _shifted(crc, stop - start) ^ part_crc
    return crc


def _shifted(crc: int, size: int) -> int:
    """`crc` times x**(8 * size) over GF(2): its term in the CRC once `size` more bytes follow."""
    power = _ONE >> 8
    while size:
        if size & 1:
            crc = _gf2_multiply(crc, power)
        power, size = _gf2_multiply(power, power), size >> 1
    return crc


def _gf2_multiply(a: int, b: int) -> int:
    total = 0
    for degree in range(32):
        if a & _ONE >> degree:
            total ^= b
        b = b >> 1 ^ (_POLYNOMIAL if b & 1 else 0)
    return total
