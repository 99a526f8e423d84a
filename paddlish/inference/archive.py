"""A model as one file: a ZIP archive of its description and its parameter files, uncompressed.

Nothing is extracted or decompressed, so an untrusted archive takes at most 32 times its size in
memory, which is when a sparse parameter is all zeros.
"""

import os
import struct
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from paddlish.checkpoint.io import PIECE_BYTES, Bytes, wrap_os_errors
from paddlish.checkpoint.parameter_file import Array, finite_bytes, is_finite, parameter_bytes
from paddlish.config import DESCRIPTION
from paddlish.engine.int8 import Int8Matrix
from paddlish.errors import ModelFileError
from paddlish.graph.model import Parameter
from paddlish.inference.quantization import Stored, as_stored
from paddlish.outputs import OutputKind
from paddlish.providers.registry import PROVIDER_FILE
from paddlish.runtime.buffers import aligned_empty

NAMES_FILE = "labels.json"
TEXTS = (DESCRIPTION, PROVIDER_FILE, NAMES_FILE)

_PARAMETERS, _QUANTIZED, _SPARSE = _FOLDERS = "parameters/", "quantized/", "sparse/"
_MAX_SPARSE_DENSITY, _MIN_SPARSE_SIZE = 0.75, 1 << 16
_SPARSE_PIECE = 1 << 20
"""For each run of this many values: a bit for each, set if it is not zero, and then those."""
_SCALES_SHAPE = struct.Struct("<QQ")
"""It begins a quantized parameter. The float32 scales follow, and then the int8 codes."""
_FILE_MODE = 0o100644 << 16
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, ValueError, RuntimeError)


def _is_merged_model(file: BinaryIO) -> bool:
    names = member_names(file)
    return DESCRIPTION in names and all(x in TEXTS or x.startswith(_FOLDERS) for x in names)


def member_names(file: BinaryIO) -> list[str]:
    """Those of a ZIP archive, and none for any other file."""
    with suppress(*_ZIP_ERRORS), zipfile.ZipFile(file) as archive:
        return archive.namelist()
    return []


MERGED_MODEL = OutputKind("merged model", _is_merged_model, needs_seek=True)


def write_archive(file: BinaryIO, texts: Mapping[str, bytes], values: Mapping[str, Array]) -> None:
    """The same model always gives the same bytes."""
    members: dict[str, Iterable[Bytes]] = {name: [text] for name, text in texts.items()}
    for name, x in as_stored(values).items():
        if isinstance(x, Int8Matrix):
            scales = finite_bytes(f"parameter '{name}'", x.scales)
            members[_QUANTIZED + name] = [
                _SCALES_SHAPE.pack(*x.scales.shape),
                *scales,
                x.codes.data,
            ]
        elif x.size >= _MIN_SPARSE_SIZE and np.count_nonzero(x) <= _MAX_SPARSE_DENSITY * x.size:
            members[_SPARSE + name] = _sparse_bytes(name, x)
        else:
            members[_PARAMETERS + name] = parameter_bytes(name, x.size, [x])
    with zipfile.ZipFile(file, "w") as archive:
        for name, pieces in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = _FILE_MODE
            with archive.open(info, "w", force_zip64=True) as member:
                member.writelines(pieces)


def _sparse_bytes(name: str, values: Array) -> Iterator[Bytes]:
    flat = values.ravel()
    for start in range(0, len(flat), _SPARSE_PIECE):
        piece = np.asarray(flat[start : start + _SPARSE_PIECE], "<f4")
        is_set = piece.view(np.uint32) != 0
        yield np.packbits(is_set).data
        yield from finite_bytes(f"parameter '{name}'", piece.compress(is_set))


class Archive:
    def __init__(self, file: zipfile.ZipFile, path: str) -> None:
        self._file, self._path = file, path
        self._members = {info.filename: info for info in file.infolist()}
        is_stored = all(x.compress_type == zipfile.ZIP_STORED for x in file.infolist())
        if not is_stored or sum(x.file_size for x in file.infolist()) > os.path.getsize(path):
            raise ModelFileError(f"{path} is compressed, so merge_model did not write it")

    def text(self, name: str) -> bytes | None:
        return self._file.read(name) if name in self._members else None

    def values(self, parameter: Parameter) -> Stored:
        name, (rows, columns) = parameter.name, parameter.shape
        wrong_size = ModelFileError(
            f"{self._path}: parameter '{name}' does not hold {rows} x {columns} values"
        )
        values: Stored
        if info := self._members.get(_QUANTIZED + name):
            with self._file.open(info) as member:
                shapes = {_SCALES_SHAPE.pack(*x): x for x in ((rows, 1), (1, columns))}
                shape = shapes.get(member.read(_SCALES_SHAPE.size))
                if not shape or info.file_size != member.tell() + 4 * max(shape) + parameter.size:
                    raise wrong_size
                floats = _read_array(member, shape, np.float32)
                values = Int8Matrix(_read_array(member, parameter.shape, np.int8), floats)
        elif info := self._members.get(_SPARSE + name):
            with self._file.open(info) as member:
                if 8 * info.file_size < parameter.size:
                    raise wrong_size
                values = floats = _read_sparse(member, parameter.shape)
                if member.read(1):
                    raise wrong_size
        elif info := self._members.get(_PARAMETERS + name):
            header = next(parameter_bytes(name, parameter.size, []))
            with self._file.open(info) as member:
                size = len(header) + 4 * parameter.size
                if info.file_size != size or member.read(len(header)) != header:
                    raise wrong_size
                values = floats = _read_array(member, parameter.shape, np.float32)
        else:
            raise ModelFileError(f"{self._path} has no values for parameter '{name}'")
        if not is_finite(floats):
            raise ModelFileError(f"{self._path}: parameter '{name}' is not finite")
        return values


def _read_array(member: IO[bytes], shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    values = aligned_empty(shape, dtype)
    raw = values.reshape(-1).view(np.uint8).data
    for start in range(0, len(raw), PIECE_BYTES):
        piece = raw[start : start + PIECE_BYTES]
        piece[:] = member.read(len(piece))
    return values


def _read_sparse(member: IO[bytes], shape: tuple[int, int]) -> NDArray[Any]:
    values = aligned_empty(shape, np.float32)
    for start in range(0, values.size, _SPARSE_PIECE):
        piece = values.reshape(-1)[start : start + _SPARSE_PIECE]
        bits = _read_array(member, (1, -(-len(piece) // 8)), np.uint8)
        places = np.unpackbits(bits, count=len(piece)).view(np.bool_).nonzero()[0]
        piece[:] = 0
        piece[places] = _read_array(member, (1, len(places)), np.float32)[0]
    return values


@contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    try:
        with wrap_os_errors(f"cannot read {path}"), zipfile.ZipFile(path) as file:
            yield Archive(file, path)
    except _ZIP_ERRORS as error:
        raise ModelFileError(f"{path} is damaged, or is no model from merge_model") from error
