"""A model as one file: a ZIP archive of its description and its parameter files, uncompressed.

Nothing is extracted or decompressed, so an untrusted archive takes no more memory than its size.
"""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from paddlish.checkpoint.io import PIECE_BYTES, atomic_write, wrap_os_errors
from paddlish.checkpoint.parameter_file import Array, is_finite, parameter_bytes
from paddlish.config import DESCRIPTION
from paddlish.errors import ModelFileError
from paddlish.graph.model import Parameter
from paddlish.runtime.buffers import aligned_empty

_PARAMETERS = "parameters/"
_FILE_MODE = 0o100644 << 16


def write_archive(path: Path, texts: Mapping[str, bytes], values: Mapping[str, Array]) -> None:
    """Replaces `path` atomically. The same model always gives the same bytes."""
    members = {name: iter([text]) for name, text in texts.items()} | {
        _PARAMETERS + name: parameter_bytes(name, array.size, [array])
        for name, array in values.items()
    }
    if path.exists() and not (path.is_file() and _is_model_archive(path)):
        raise ModelFileError(f"{path} exists and is no merged model, so it is left as it is")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, pieces in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = _FILE_MODE
            with archive.open(info, "w", force_zip64=True) as member:
                member.writelines(pieces)


def _is_model_archive(path: Path) -> bool:
    """An empty file, as from `mktemp`, counts too: it is also safe to overwrite."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return DESCRIPTION in file.namelist()
    return not path.stat().st_size


class Archive:
    def __init__(self, file: zipfile.ZipFile, path: str) -> None:
        self._file, self._path = file, path
        self._members = {info.filename: info for info in file.infolist()}
        is_stored = all(x.compress_type == zipfile.ZIP_STORED for x in file.infolist())
        if not is_stored or sum(x.file_size for x in file.infolist()) > os.path.getsize(path):
            raise ModelFileError(f"{path} is compressed, so merge_model did not write it")

    def text(self, name: str) -> bytes | None:
        return self._file.read(name) if name in self._members else None

    def values(self, parameter: Parameter) -> Array:
        name = parameter.name
        header = next(parameter_bytes(name, parameter.size, []))
        if (info := self._members.get(_PARAMETERS + name)) is None:
            raise ModelFileError(f"{self._path} has no values for parameter '{name}'")
        with self._file.open(info) as member:
            size = len(header) + 4 * parameter.size
            if info.file_size != size or member.read(len(header)) != header:
                rows, columns = parameter.shape
                raise ModelFileError(
                    f"{self._path}: parameter '{name}' does not hold {rows} x {columns} values"
                )
            values = aligned_empty(parameter.shape, np.float32)
            raw = values.reshape(-1).view(np.uint8).data
            for start in range(0, len(raw), PIECE_BYTES):
                raw[start : start + PIECE_BYTES] = member.read(PIECE_BYTES)
        if not is_finite(values):
            raise ModelFileError(f"{self._path}: parameter '{name}' is not finite")
        return values


@contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    try:
        with wrap_os_errors(f"cannot read {path}"), zipfile.ZipFile(path) as file:
            yield Archive(file, path)
    except (zipfile.BadZipFile, EOFError, ValueError, RuntimeError) as error:
        raise ModelFileError(f"{path} is damaged, or is no model from merge_model") from error
