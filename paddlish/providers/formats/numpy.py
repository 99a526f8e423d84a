"""NumPy's files: `.npz` has an array for each column, and `.npy` is one matrix."""

import zipfile
import zlib
from functools import partial
from typing import Any

import numpy as np

from paddlish.providers.columns import Key, Ragged, offsets_of
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.memory import ArrayTable, memory_table, to_cells
from paddlish.providers.formats.table import Expected

_LENGTHS = "_lengths"


def numpy_table(file: DataFile, expected: Expected) -> ArrayTable:
    try:
        loaded = np.load(file.seekable_stream())
        if isinstance(loaded, np.ndarray):
            is_column = loaded.ndim == 1 and not loaded.dtype.names
            table = memory_table(loaded[:, None] if is_column else loaded, expected, file.name)
        else:
            if "[Content_Types].xml" in loaded.files or "mimetype" in loaded.files:
                raise file.error(None, "it is a spreadsheet's own file; save it as CSV")
            arrays: dict[Key, Any] = dict(loaded.items())
            if not all(isinstance(each, np.ndarray) for each in arrays.values()):
                raise file.error(None, "it is a zip archive; unpack it, or use gzip")
            columns = _with_sequences(file, {x: y for x, y in arrays.items() if y.ndim})
            loaders = {key: partial(to_cells, each) for key, each in columns.items()}
            table = ArrayTable(file.name, loaders, expected)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise file.error(None, "it is not a whole .npy or .npz file, or it holds objects") from None
    table.format, table.unit = "numpy", "sample"
    return table


def _with_sequences(file: DataFile, arrays: dict[Key, Any]) -> dict[Key, Any]:
    for name in [name for name in arrays if f"{name}{_LENGTHS}" in arrays]:
        lengths, total = arrays.pop(f"{name}{_LENGTHS}"), len(arrays[name])
        are_counts = lengths.dtype.kind in "iu" and lengths.ndim == 1 and (lengths >= 0).all()
        if not are_counts or lengths.sum() != total:
            raise file.error(None, f"{name}{_LENGTHS} must be counts that add up to {total}")
        arrays[name] = Ragged(arrays[name], offsets_of(lengths))
    return arrays
