"""Paddle's file for one parameter: a 16-byte header, then float32 values row by row.

Version 1 of the header is paddlish's own, and is followed by the values in sparse form.
"""

import math
import os
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint import sparse
from paddlish.checkpoint.io import PIECE_BYTES, Bytes, Checksum, verify
from paddlish.checkpoint.shards import GlobalArray, pieces_to_fill
from paddlish.errors import ModelFileError

Array = NDArray[np.floating[Any]]

_HEADER = struct.Struct("<iIQ")  # Format version, bytes per value, number of values.
_VALUE = np.dtype("<f4")
_DENSE, _SPARSE = _VERSIONS = range(2)


def parameter_bytes(
    name: str, size: int, chunks: Iterable[Array], is_sparse: bool = False
) -> Iterator[Bytes]:
    """The file for `size` values, which arrive in consecutive chunks."""
    yield _HEADER.pack(_SPARSE if is_sparse else _DENSE, _VALUE.itemsize, size)
    floats = (np.asarray(chunk, _VALUE) for chunk in chunks)
    for piece in sparse.encode(floats, size, _VALUE) if is_sparse else floats:
        yield from finite_bytes(f"parameter '{name}'", piece)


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
        if version not in _VERSIONS or value_bytes != _VALUE.itemsize:
            raise ModelFileError(f"{path} is not a parameter file of float32 values")
        if count != out.size:
            rows, columns = out.shape
            raise ModelFileError(
                f"{path} holds {count} values, but the config's parameter has {out.size} "
                f"({rows} x {columns})"
            )
        checksum = Checksum().extended(header)
        if version == _SPARSE:
            return _read_sparse(path, file, out, checksum)
        length, expected = os.fstat(file.fileno()).st_size, _HEADER.size + count * value_bytes
        if length != expected:
            raise ModelFileError(f"{path} is damaged: it has {length} bytes, not {expected}")
        for piece in pieces_to_fill(out):
            values = piece if piece.dtype == _VALUE else np.empty(piece.shape, _VALUE)
            file.readinto(values.data)
            if values is not piece:
                piece[...] = values
            checksum = checksum.extended(values.data)
    return checksum


def _read_sparse(path: Path, file: BinaryIO, out: GlobalArray, checksum: Checksum) -> Checksum:
    def read_bytes(size: int) -> bytes:
        nonlocal checksum
        checksum = checksum.extended(data := file.read(size))
        return data

    try:
        sparse.decode(partial(sparse.read_from, read_bytes), out, _VALUE)
    except ValueError as error:
        raise ModelFileError(f"{path} is damaged: {error}") from error
    if file.read(1):
        raise ModelFileError(f"{path} is damaged: it goes on after its last value")
    return checksum


def is_finite(values: GlobalArray) -> bool:
    # min and max reveal any NaN or infinity, without a mask as large as the array.
    return math.isfinite(values.min(initial=0)) and math.isfinite(values.max(initial=0))
