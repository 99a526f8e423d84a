"""A model as one file: a ZIP archive of its description and its parameters.

The ZIP itself is uncompressed, so any version can read the format's number in the description.
Large members are compressed within it. Nothing is extracted, and nothing is inflated past a limit:
the size that the description gives a parameter, or a multiple of a text's compressed size.
"""

import gzip
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from paddlish.checkpoint import sparse
from paddlish.checkpoint.io import PIECE_BYTES, Bytes, wrap_os_errors
from paddlish.checkpoint.parameter_file import Array, finite_bytes, is_finite, parameter_bytes
from paddlish.config import DESCRIPTION
from paddlish.engine.int8 import Int8Matrix
from paddlish.errors import ModelFileError, ResourceError
from paddlish.graph.model import Model, Parameter
from paddlish.inference.quantization import Stored, as_stored
from paddlish.outputs import OutputKind
from paddlish.providers.registry import PROVIDER_FILE
from paddlish.resources import available_memory, format_size
from paddlish.runtime.buffers import aligned_empty

NAMES_FILE = "labels.json"
TEXTS = (DESCRIPTION, PROVIDER_FILE, NAMES_FILE)

_FOLDERS = "parameters/", "compressed/", "quantized/", "quantized-deflated/"
_PARAMETERS, _COMPRESSED, _QUANTIZED, _QUANTIZED_DEFLATED = _FOLDERS
_GZIP, _GZIP_WINDOW_BITS = ".gz", 16 + zlib.MAX_WBITS
_MIN_GZIPPED_BYTES, _MAX_TEXT_EXPANSION = 1 << 16, 32
_GZIP_LEVEL = 3
"""Level 6 takes twice as long to save a twentieth more."""
_MAX_DENSITY = 0.75
_PLANE_SIZE = struct.Struct("<I")
_FLOAT = np.dtype("<f4")
_SCALES_SHAPE = struct.Struct("<QQ")
"""It begins a quantized parameter. The float32 scales follow, and then the int8 codes."""
_FILE_MODE = 0o100644 << 16
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, ValueError, RuntimeError, zlib.error, struct.error)


def _is_merged_model(file: BinaryIO) -> bool:
    names = member_names(file)
    return DESCRIPTION in names and all(
        x.removesuffix(_GZIP) in TEXTS or x.startswith(_FOLDERS) for x in names
    )


def member_names(file: BinaryIO) -> list[str]:
    """Those of a ZIP archive, and none for any other file."""
    with suppress(*_ZIP_ERRORS), zipfile.ZipFile(file) as archive:
        return archive.namelist()
    return []


MERGED_MODEL = OutputKind("merged model", _is_merged_model, needs_seek=True)


def write_archive(
    file: BinaryIO,
    model: Model,
    describe: Callable[[int], str],
    texts: Mapping[str, bytes],
    values: Mapping[str, Array],
) -> None:
    """`describe` takes the format's number. The same model always gives the same bytes."""
    members: dict[str, Iterable[Bytes]] = {}
    for name, text in texts.items():
        gzipped = _gzipped(text)
        members[name + _GZIP if gzipped else name] = [gzipped or text]
    for name, x in as_stored(values).items():
        if isinstance(x, Int8Matrix):
            scales = finite_bytes(f"parameter '{name}'", x.scales)
            pieces = [_SCALES_SHAPE.pack(*x.scales.shape), *scales, x.codes.data]
            if _is_compressible(model.parameters[name], x.codes):
                members[_QUANTIZED_DEFLATED + name] = [_deflated(b"".join(pieces))]
            else:
                members[_QUANTIZED + name] = pieces
        elif _is_compressible(model.parameters[name], x):
            members[_COMPRESSED + name] = _compressed_bytes(name, x)
        else:
            members[_PARAMETERS + name] = parameter_bytes(name, x.size, [x])
    is_plain = all(x in TEXTS or x.startswith(_PARAMETERS) for x in members)
    members = {DESCRIPTION: [describe(1 if is_plain else 2).encode()], **members}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = _FILE_MODE
            with archive.open(info, "w", force_zip64=True) as member:
                member.writelines(content)


def _gzipped(text: bytes) -> bytes | None:
    """None if the text is short, or so repetitive that a reader would take it for a bomb."""
    if len(text) < _MIN_GZIPPED_BYTES:
        return None
    gzipped = gzip.compress(text, _GZIP_LEVEL, mtime=0)
    return gzipped if len(text) <= _MAX_TEXT_EXPANSION * len(gzipped) else None


def _is_compressible(parameter: Parameter, values: NDArray[Any]) -> bool:
    """Other floats shrink by a tenth at most, and would load far more slowly."""
    return values.size >= sparse.MIN_SIZE and bool(
        parameter.round_to or np.count_nonzero(values) <= _MAX_DENSITY * values.size
    )


def _compressed_bytes(name: str, values: Array) -> Iterator[Bytes]:
    """The sparse form, byte-shuffled and deflated: a rounded float's low bytes are all zero."""
    for piece in sparse.encode([values], values.size, _FLOAT):
        data = b"".join(finite_bytes(f"parameter '{name}'", piece))
        if piece.itemsize == 1 or not data:
            yield data
            continue
        for start in range(piece.itemsize):
            plane = _deflated(data[start :: piece.itemsize])
            yield _PLANE_SIZE.pack(len(plane)) + plane


def _deflated(plane: bytes) -> bytes:
    # Beyond runs, a plane has no repeats worth searching for. Noise is stored, to load faster.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    deflated = compressor.compress(plane) + compressor.flush()
    return deflated if len(deflated) < 0.9 * len(plane) else zlib.compress(plane, 0)


def _read_piece(member: IO[bytes], count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.itemsize == 1 or not count:
        return sparse.read_from(member.read, count, dtype)
    piece = np.empty((count, dtype.itemsize), np.uint8)
    for plane in piece.T:
        (size,) = _PLANE_SIZE.unpack(member.read(_PLANE_SIZE.size))
        data = _inflated(member.read(size), count, zlib.MAX_WBITS)
        if data is None or len(data) != count:
            raise ValueError("a plane has the wrong size")
        plane[:] = np.frombuffer(data, np.uint8)
    return piece.view(dtype).ravel()


def _inflated(data: bytes, limit: int, window_bits: int) -> bytes | None:
    """None if it holds more than `limit` bytes."""
    inflater = zlib.decompressobj(window_bits)
    inflated = inflater.decompress(data, limit + 1)
    if len(inflated) > limit:
        return None
    if not inflater.eof or inflater.unused_data:
        raise ValueError("the compressed data has the wrong length")
    return inflated


class Archive:
    def __init__(self, file: zipfile.ZipFile, path: str) -> None:
        self._file, self._path = file, path
        self._members = {info.filename: info for info in file.infolist()}
        is_stored = all(x.compress_type == zipfile.ZIP_STORED for x in file.infolist())
        if not is_stored or sum(x.file_size for x in file.infolist()) > os.path.getsize(path):
            raise ModelFileError(f"{path} is compressed, so merge_model did not write it")

    def text(self, name: str) -> bytes | None:
        if name + _GZIP not in self._members:
            return self._file.read(name) if name in self._members else None
        data = self._file.read(name + _GZIP)
        if (text := _inflated(data, _MAX_TEXT_EXPANSION * len(data), _GZIP_WINDOW_BITS)) is None:
            raise ModelFileError(
                f"{self._path}: its {name} inflates to over {_MAX_TEXT_EXPANSION} times its size, "
                "so merge_model did not write it"
            )
        return text

    def values(self, parameter: Parameter) -> Stored:
        name, (rows, columns) = parameter.name, parameter.shape
        wrong_size = ModelFileError(
            f"{self._path}: parameter '{name}' does not hold {rows} x {columns} values"
        )
        values: Stored
        if info := self._members.get(_QUANTIZED + name):
            with self._file.open(info) as member:
                values = _read_quantized(member, info.file_size, parameter, wrong_size)
        elif info := self._members.get(_QUANTIZED_DEFLATED + name):
            self._require_memory(name, 2 * parameter.size)
            limit = _SCALES_SHAPE.size + 4 * max(rows, columns) + parameter.size
            data = _inflated(self._file.read(info), limit, zlib.MAX_WBITS) or b""
            values = _read_quantized(io.BytesIO(data), len(data), parameter, wrong_size)
        elif info := self._members.get(_COMPRESSED + name):
            if 4 * parameter.size > sparse.MAX_EXPANSION * info.file_size:
                raise wrong_size
            self._require_memory(name, 4 * parameter.size)
            with self._file.open(info) as member:
                values = aligned_empty(parameter.shape, np.float32)
                sparse.decode(partial(_read_piece, member), values, _FLOAT)
                if member.read(1):
                    raise wrong_size
        elif info := self._members.get(_PARAMETERS + name):
            header = next(parameter_bytes(name, parameter.size, []))
            with self._file.open(info) as member:
                size = len(header) + 4 * parameter.size
                if info.file_size != size or member.read(len(header)) != header:
                    raise wrong_size
                values = _read_array(member, parameter.shape, np.float32)
        else:
            raise ModelFileError(f"{self._path} has no values for parameter '{name}'")
        if not is_finite(values.scales if isinstance(values, Int8Matrix) else values):
            raise ModelFileError(f"{self._path}: parameter '{name}' is not finite")
        return values

    def _require_memory(self, name: str, size: int) -> None:
        if size > available_memory():
            raise ResourceError(
                f"{self._path}: parameter '{name}' needs {format_size(size)} of "
                "memory, which is more than is available"
            )


def _read_quantized(
    member: IO[bytes], size: int, parameter: Parameter, wrong_size: Exception
) -> Int8Matrix:
    rows, columns = parameter.shape
    shapes = {_SCALES_SHAPE.pack(*x): x for x in ((rows, 1), (1, columns))}
    shape = shapes.get(member.read(_SCALES_SHAPE.size))
    if not shape or size != member.tell() + 4 * max(shape) + parameter.size:
        raise wrong_size
    scales = _read_array(member, shape, np.float32)
    return Int8Matrix(_read_array(member, parameter.shape, np.int8), scales)


def _read_array(member: IO[bytes], shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    values = aligned_empty(shape, dtype)
    raw = values.reshape(-1).view(np.uint8).data
    for start in range(0, len(raw), PIECE_BYTES):
        piece = raw[start : start + PIECE_BYTES]
        piece[:] = member.read(len(piece))
    return values


@contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    try:
        with wrap_os_errors(f"cannot read {path}"), zipfile.ZipFile(path) as file:
            yield Archive(file, path)
    except _ZIP_ERRORS as error:
        raise ModelFileError(f"{path} is damaged, or is no model from merge_model") from error
