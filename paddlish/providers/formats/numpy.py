"""NumPy's files: `.npz` has an array for each column, and `.npy` is one matrix."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.messages import choices
from paddlish.providers.columns import Key, Ragged, Rows, offsets_of
from paddlish.providers.formats.files import DataFile
from paddlish.providers.reader import Reader

_LENGTHS = "_lengths"
_TARGET_NAMES = ("label", "labels", "tags", "target", "y")
_VALUES_PER_READ = 1 << 18


@dataclass(kw_only=True)
class NumpyReader(Reader):
    """With no `slots`, each array of an `.npz` is a slot, and keeps its values."""

    unit = "sample"

    def infer_schema(self, file: DataFile) -> Any:
        columns = _columns(_load(file))
        slots = {}
        for key, fields in columns.items():
            values = np.asarray(fields.items if isinstance(fields, Ragged) else fields)
            if values.dtype.kind in "US":
                spec: dict[str, Any] = {"type": "label" if key in _TARGET_NAMES else "category"}
            elif values.dtype.kind in "biu" and values.ndim == 1:
                spec = {"type": "id"}
            else:
                spec = {"type": "number", "scale": False}
            if isinstance(key, str):
                slots[key] = spec | {"sequence": isinstance(fields, Ragged)}
        return {"columns": list(columns), "slots": {} if self.slots else slots}

    def described_slots(self) -> dict[str, Any]:
        return self.slots or dict(self.inferred_schema["slots"])

    def all_columns(self) -> list[Key]:
        return list(self.inferred_schema["columns"])

    def is_target(self, slot: str) -> bool:
        return slot in _TARGET_NAMES or super().is_target(slot)

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        found = _columns(loaded := _load(file))
        if 1 in found and len(found) != len(self.all_columns()):
            if len(found) != len(columns):
                expected = len(self.all_columns())
                raise file.error(None, f"it has {len(found)} columns; expected {expected}")
            found = dict(zip(sorted(columns), found.values(), strict=True))  # It has no labels.
        for key in columns:
            if key not in found:
                raise file.error(None, f"it has no array {key!r}; {choices(key, map(str, found))}")
        wanted = {key: found[key] for key in columns}
        counts = {
            x: len(y.offsets) - 1 if isinstance(y, Ragged) else len(y) for x, y in wanted.items()
        }
        if len(set(counts.values())) > 1:
            raise file.error(None, f"its arrays differ in their number of samples: {counts}")
        count = counts[columns[0]]
        arrays: list[Any] = [x.items if isinstance(x, Ragged) else x for x in wanted.values()]
        size = sum(array.size for array in arrays)
        step = count * _VALUES_PER_READ // (size + 1) + 1
        matrix = loaded if isinstance(loaded, np.ndarray) else np.empty((0, 0))
        indices = {key: index for index, key in enumerate(found) if key in wanted}
        by_slot, separate = self.matrix_columns(indices) if matrix.size else ({}, indices)
        for start in range(0, count, step):
            stop = min(start + step, count)
            fields = {key: _slice_rows(wanted[key], start, stop) for key in separate}
            matrices = {slot: matrix[start:stop].take(each, 1) for slot, each in by_slot.items()}
            yield Rows(fields, range(start + 1, stop + 1), matrices=matrices)


def _slice_rows(fields: Any, start: int, stop: int) -> Any:
    if not isinstance(fields, Ragged):
        return fields[start:stop]
    offsets = fields.offsets[start : stop + 1]
    return Ragged(np.asarray(fields.items)[offsets[0] : offsets[-1]], offsets - offsets[0])


def _columns(loaded: NDArray[Any] | dict[Key, Any]) -> dict[Key, Any]:
    return loaded if isinstance(loaded, dict) else dict(enumerate(loaded.T, 1))


def _load(file: DataFile) -> NDArray[Any] | dict[Key, Any]:
    """One matrix, or arrays by name."""
    is_plain = isinstance(file.stream, io.BufferedReader) and file.stream.seekable()
    try:
        loaded = np.load(file.stream if is_plain else io.BytesIO(file.stream.read()))
        if isinstance(loaded, np.ndarray) and loaded.dtype.names:
            return {name: loaded[name] for name in loaded.dtype.names}
        if isinstance(loaded, np.ndarray):
            return loaded.reshape(len(loaded), -1)
        arrays: dict[Key, Any] = {name: x for name, x in loaded.items() if np.ndim(x)}
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise file.error(None, "it is not a whole .npy or .npz file, or it holds objects") from None
    for name in [name for name in arrays if f"{name}{_LENGTHS}" in arrays]:
        lengths, total = arrays.pop(f"{name}{_LENGTHS}"), len(arrays[name])
        are_counts = lengths.dtype.kind in "iu" and lengths.ndim == 1 and (lengths >= 0).all()
        if not are_counts or lengths.sum() != total:
            raise file.error(None, f"{name}{_LENGTHS} must be counts that add up to {total}")
        arrays[name] = Ragged(arrays[name], offsets_of(lengths))
    return arrays
