"""The sparse form of an array, whose size follows the number of its values that are not zero.

docs/models.md specifies it. It keeps every bit, so -0.0 counts as a value. Blocks have one size
however the array arrives, so a cluster writes the same bytes as one process.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.shards import GlobalArray, local_rows, pieces_to_fill

Read: TypeAlias = Callable[[int, np.dtype[Any]], NDArray[Any]]
"""Gives the next piece from its length and type, or raises a `ValueError`."""

MIN_SIZE = 1 << 16
"""A smaller array has too little to gain."""
MAX_EXPANSION = 1024
"""The bytes of float32 for each byte of the sparse form, when all are zero."""

_BLOCK = 1 << 18
_GROUP = 32
_BYTE, _MASK = np.dtype("u1"), np.dtype("<u4")
_DENSE, _SPARSE = range(2)
_SAMPLE = 4096


def is_mostly_zero(array: GlobalArray) -> bool:
    """Judged by a sample, so that a dense array is saved no more slowly."""
    if array.size < MIN_SIZE:
        return False
    local = local_rows(array)
    sample = local.flat[:: local.size // _SAMPLE | 1]
    return bool(2 * np.count_nonzero(sample) <= len(sample))


def encode(
    chunks: Iterable[NDArray[Any]], size: int, dtype: np.dtype[Any]
) -> Iterator[NDArray[Any]]:
    """For `size` values in consecutive chunks. Each piece is valid until the next."""
    for block in _filled(_blocks(size, dtype), chunks):
        is_set = block.view(f"u{dtype.itemsize}") != 0
        if 2 * np.count_nonzero(is_set) > len(block):  # Picking them out would cost more time.
            yield np.array([_DENSE], _BYTE)
            yield block
            continue
        bits = np.packbits(is_set)
        masks = np.append(bits, np.zeros(-len(bits) % _MASK.itemsize, _BYTE)).view(_MASK)
        yield np.array([_SPARSE], _BYTE)
        yield np.packbits(is_used := masks != 0)
        yield masks.compress(is_used)
        yield block.compress(is_set)


def decode(read: Read, out: GlobalArray, dtype: np.dtype[Any]) -> None:
    """Fill `out`, which is C-contiguous, from what `encode` gave for `dtype`."""
    blocks = (_decoded(read, block) for block in _blocks(out.size, dtype))
    for _ in _filled(pieces_to_fill(out), blocks):
        pass


def read_from(read_bytes: Callable[[int], bytes], count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A `Read`, for pieces that lie end to end."""
    data = read_bytes(count * dtype.itemsize)
    if len(data) != count * dtype.itemsize:
        raise ValueError("it ends too soon")
    return np.frombuffer(data, dtype)


def _decoded(read: Read, block: NDArray[Any]) -> NDArray[Any]:
    (kind,) = read(1, _BYTE)
    if kind == _DENSE:
        return read(len(block), block.dtype)
    if kind != _SPARSE:
        raise ValueError("a block is of no known kind")
    masks = np.empty(-(-len(block) // _GROUP), _MASK)
    _scatter(read, masks, read(-(-len(masks) // 8), _BYTE))
    _scatter(read, block, masks.view(_BYTE))
    return block


def _scatter(read: Read, out: NDArray[Any], bits: NDArray[np.uint8]) -> None:
    out.fill(0)
    # A table's touched rows set whole bytes, and eight values move nearly as fast as one.
    if len(out) == 8 * len(bits) and ((is_set := bits == 255) == (bits != 0)).all():
        items = out.view(f"V{8 * out.itemsize}")
    else:
        items, is_set = out, np.unpackbits(bits, count=len(out)).view(np.bool_)
    (places,) = is_set.nonzero()
    items[places] = read(len(places) * items.itemsize // out.itemsize, out.dtype).view(items.dtype)


def _blocks(size: int, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """Views of one buffer, which stays in cache."""
    buffer = np.empty(min(size, _BLOCK), dtype)
    return (buffer[: size - start] for start in range(0, size, _BLOCK))


def _filled(
    pieces: Iterable[NDArray[Any]], chunks: Iterable[NDArray[Any]]
) -> Iterator[NDArray[Any]]:
    """Each piece, once it has been filled with the next values of the chunks."""
    pending, held = iter(chunks), np.empty(0)
    for piece in pieces:
        rest = piece.reshape(-1)
        while len(rest):
            held = held if len(held) else next(pending).ravel()
            count = min(len(rest), len(held))
            rest[:count] = held[:count]
            rest, held = rest[count:], held[count:]
        yield piece
