"""Many reads of a file in one call. From Python, each would wait its turn for the GIL."""

from paddlish.jit.ffi import Int, foreign
from paddlish.jit.language import Array, kernel

FAILED, CUT_SHORT = 1, 2
BLOCK = 4096
"""Reads and writes that go around the system's cache start and end at multiples of this."""


@foreign
def pread(descriptor: Int, address: int, size: int, start: int) -> int: ...


@foreign
def posix_fadvise(descriptor: Int, start: int, size: int, advice: Int) -> Int: ...


@foreign
def memcpy(target: int, source: int, size: int) -> int: ...


@kernel
def advise(descriptor: Int, advice: Int, stretches: Array) -> None:
    """Each of `stretches` is a start and a size."""
    for i in range(len(stretches)):
        posix_fadvise(descriptor, stretches[i, 0], stretches[i, 1], advice)


@kernel
def read_stretches(
    descriptor: Int, stretches: Array, sizes: Array, addresses: Array, window: int, room: int
) -> int:
    """Each stretch is a start and a size, and has the parts in a row of `sizes` and `addresses`.

    Given any `room` at the address `window`, it reads whole blocks, and copies them from there.
    """
    first = last = 0  # The window holds what lies between.
    for i in range(len(stretches)):
        at = stretches[i, 0]
        stop = (at + stretches[i, 1] + BLOCK - 1) // BLOCK * BLOCK
        for part in range(sizes.shape[1]):
            address, left = addresses[i, part], sizes[i, part]
            while left:
                if not room:
                    count = pread(descriptor, address, left, at)
                elif first <= at < last:
                    count = min(left, last - at)
                    memcpy(address, window + at - first, count)
                else:
                    first = at - at % BLOCK
                    last = first + pread(descriptor, window, min(room, stop - first), first)
                    if last <= at:
                        return FAILED if last < first else CUT_SHORT
                    continue
                if count <= 0:
                    return FAILED if count else CUT_SHORT
                at, address, left = at + count, address + count, left - count
    return 0
