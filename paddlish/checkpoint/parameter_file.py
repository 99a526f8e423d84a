"""Paddle's file for one parameter: a 16-byte header, then float32 values row by row."""

import math
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.io import PIECE_BYTES, Bytes, Checksum, verify
from paddlish.checkpoint.shards import GlobalArray, pieces_to_fill
from paddlish.errors import ModelFileError

Array = NDArray[np.floating[Any]]

_HEADER = struct.Struct("<iIQ")  # Format version, bytes per value, number of values.
_VALUE = np.dtype("<f4")


def parameter_bytes(name: str, size: int, chunks: Iterable[Array]) -> Iterator[Bytes]:
    """The file for `size` values, which arrive in consecutive chunks."""
    yield _HEADER.pack(0, _VALUE.itemsize, size)
    for chunk in chunks:
        yield from finite_bytes(f"parameter '{name}'", np.asarray(chunk, _VALUE))


def finite_bytes(what: str, array: NDArray[Any]) -> Iterator[Bytes]:
    """An array's bytes, a piece at a time. Every number that is saved comes through here."""
    flat, step = array.ravel(), PIECE_BYTES // array.itemsize
    for start in range(0, flat.size, step):
        piece = flat[start : start + step]
        if not is_finite(piece):
            raise ModelFileError(
                f"{what} is no longer finite, so the model was not saved; "
                "try a lower learning_rate, or a gradient_clipping_threshold"
            )
        yield piece.data


def read_parameter(path: Path, out: GlobalArray, expected: Checksum | None = None) -> None:
    """Fill `out`, a C-contiguous matrix, from a file of exactly its size."""
    try:
        found = _read(path, out)
    except ModelFileError:
        if expected:
            verify(path, expected)  # Damage is the better explanation, if there is any.
        raise
    if expected:
        expected.require(path, found)
    if not is_finite(out):
        raise ModelFileError(f"{path} holds values that are not finite")


def _read(path: Path, out: GlobalArray) -> Checksum:
    with path.open("rb") as file:
        header = file.read(_HEADER.size).ljust(_HEADER.size, b"\xff")
        version, value_bytes, count = _HEADER.unpack(header)
        if (version, value_bytes) != (0, _VALUE.itemsize):
            raise ModelFileError(f"{path} is not a parameter file of float32 values")
        if count != out.size:
            rows, columns = out.shape
            raise ModelFileError(
                f"{path} holds {count} values, but the config's parameter has {out.size} "
                f"({rows} x {columns})"
            )
        length, expected = os.fstat(file.fileno()).st_size, _HEADER.size + count * value_bytes
        if length != expected:
            raise ModelFileError(f"{path} is damaged: it has {length} bytes, not {expected}")
        checksum = Checksum().extended(header)
        for piece in pieces_to_fill(out):
            values = piece if piece.dtype == _VALUE else np.empty(piece.shape, _VALUE)
            file.readinto(values.data)
            if values is not piece:
                piece[...] = values
            checksum = checksum.extended(values.data)
    return checksum


def is_finite(values: GlobalArray) -> bool:
    # min and max reveal any NaN or infinity, without a mask as large as the array.
    return math.isfinite(values.min(initial=0)) and math.isfinite(values.max(initial=0))
