"""The hashing trick: a table's row for any string or 64-bit id, with no dictionary."""

import operator
from collections.abc import Iterable
from zlib import crc32

_GOLDEN_RATIO = 0x9E3779B1
_UINT64_MAX = 2**64 - 1


def hash_id(key: str | bytes | int, rows: int) -> int:
    """A row from 0 to `rows - 1`, the same in every process, on every machine and in every release.

    It is `(crc32(data) * 0x9E3779B1 % 2**32) * rows >> 32`. `data` is a string's UTF-8, or an
    integer's eight little-endian bytes, signed or not. The product spreads keys that are alike.
    """
    if isinstance(key, str):
        key = key.encode()
    elif not isinstance(key, bytes):
        if not -(2**63) <= (number := operator.index(key)) <= _UINT64_MAX:
            raise OverflowError(f"hash_id takes ids of 64 bits, got {number}")
        key = (number & _UINT64_MAX).to_bytes(8, "little")
    return (crc32(key) * _GOLDEN_RATIO & 0xFFFFFFFF) * operator.index(rows) >> 32


def hash_ids(keys: Iterable[str | bytes | int], rows: int) -> list[int]:
    """`hash_id` of each key."""
    if isinstance(keys, str | bytes):
        raise TypeError("hash_ids takes a list of keys; use hash_id for a single one")
    return [hash_id(key, rows) for key in keys]
