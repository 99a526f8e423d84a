"""Data in memory: frames, dicts of columns, lists of rows and arrays.

A library is imported only if the object came from it, and frames need no pyarrow.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.messages import LocatedError, show
from paddlish.providers.columns import Cells, Key, Ragged, Rows, row_count
from paddlish.providers.formats.table import (
    MIN_BATCH_ROWS,
    Expected,
    Table,
    matrix_indices,
    merged,
    unique_names,
)

NAME = "the data"
_VALUES_PER_READ = 1 << 18
_PLAIN_TYPES = {str, int, bool, type(None), date}


@dataclass(frozen=True)
class NamedData:
    """Data in memory, and what messages call it."""

    name: str
    data: Any


def library_of(data: object) -> str:
    """The package that the object's class, or one of its bases, comes from."""
    packages = (cls.__module__.partition(".")[0] for cls in type(data).__mro__)
    return next((x for x in packages if x in ("pandas", "polars", "pyarrow", "scipy")), "")


def is_table(data: object) -> bool:
    """Whether it holds columns, where a list or a plain array holds samples."""
    if isinstance(data, np.ndarray):
        return bool(data.dtype.names)
    if isinstance(data, Mapping):
        return bool(data) and all(
            isinstance(x, list | tuple | range | np.ndarray) or library_of(x) for x in data.values()
        )
    return bool(library_of(data))


def flatten(record: Mapping[Any, Any]) -> dict[Any, Any]:
    """A nested object gives columns such as `user.age`."""
    flat: dict[Any, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": each for name, each in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def keys_of(records: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """Those of flattened objects. One that is sometimes null is no column beside its own keys."""
    last: dict[Any, Any] = {}
    for record in records:
        last |= record
    paths = [key.split(".") for key in last if isinstance(key, str) and "." in key]
    parents = {".".join(path[:depth]) for path in paths for depth in range(1, len(path))}
    return [key for key in last if key not in parents or last[key] is not None]


class ArrayTable(Table):
    """Columns that are all at hand. Each is converted only if it is read."""

    format, unit = "memory", "row"

    def __init__(
        self,
        name: str,
        columns: Mapping[Key, Callable[[], Cells]],
        expected: Expected,
        matrix: NDArray[Any] | None = None,
    ) -> None:
        """`matrix` has the same columns side by side."""
        super().__init__(name, expected)
        self.columns, self._loaders, self._matrix = list(columns), list(columns.values()), matrix

    def column(self, index: int) -> Cells:
        return self._loaders[index]()

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        matrix = self._matrix
        if matrix is None:
            indices, matrices, matrix = merged(indices, matrices), {}, np.empty((0, 0))
        columns = {key: self.column(index) for key, index in indices.items()}
        if not self.expected.needed:
            columns = {key: _squeezed(cells) for key, cells in columns.items()}
        counts = {key: row_count(cells) for key, cells in columns.items()}
        if len(set(counts.values())) > 1:
            raise self.error(None, f"its columns differ in their number of samples: {show(counts)}")
        count, by_slot = max([len(matrix), *counts.values()]), matrix_indices(matrices)
        arrays = (x.items if isinstance(x, Ragged) else x for x in columns.values())
        size = sum(x.size if isinstance(x, np.ndarray) else 4 * len(x) for x in arrays)
        size += count * sum(map(len, by_slot.values()))
        step = max(count * _VALUES_PER_READ // (size + 1) + 1, min(len(columns), MIN_BATCH_ROWS))
        for start in range(0, count, step):
            stop = min(start + step, count)
            cells = {key: _slice(each, start, stop) for key, each in columns.items()}
            parts = {name: matrix[start:stop].take(each, 1) for name, each in by_slot.items()}
            yield Rows(cells, range(start + 1, stop + 1), matrices=parts)


def _squeezed(cells: Cells) -> Cells:
    return cells[:, 0] if isinstance(cells, np.ndarray) and cells.shape[1:] == (1,) else cells


def _slice(cells: Any, start: int, stop: int) -> Any:
    if not isinstance(cells, Ragged):
        return cells[start:stop]
    offsets = cells.offsets[start : stop + 1]
    span, items = slice(offsets[0], offsets[-1]), np.asarray(cells.items)
    weights = None if cells.weights is None else cells.weights[span]
    return Ragged(items[span], offsets - offsets[0], weights)


def memory_table(data: Any, expected: Expected, name: str = NAME) -> ArrayTable:
    library = library_of(data)
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    if isinstance(data, np.ndarray) and data.ndim > 1 and not data.dtype.names:
        return _matrix_table(name, np.asarray(data), expected)
    if library == "scipy":
        csr = data.tocsr()
        cells = Ragged(csr.indices, csr.indptr.astype(np.int64), csr.data.astype(np.float32))
        key = expected.inputs[0] if len(expected.inputs) == 1 else "features"
        return ArrayTable(name, {key: lambda: cells}, expected)
    names, values = _named_columns(data, library)
    keys = unique_names(["" if x is None else str(x).strip() for x in names])
    is_default = names in (list(range(len(names))), [None], [""]) or keys == [
        f"column_{x}" for x in range(len(names))
    ]
    if is_default and (len(keys) == 1 or expected.needed) and not {*expected.needed} & {*keys}:
        keys = list(range(1, len(keys) + 1))
    loaders = {key: partial(to_cells, each) for key, each in zip(keys, values, strict=True)}
    return ArrayTable(name, loaders, expected)


def _matrix_table(name: str, array: NDArray[Any], expected: Expected) -> ArrayTable:
    inputs = expected.inputs
    if len(inputs) == 1 and isinstance(inputs[0], str) and array.dtype.kind in "biuf":
        return ArrayTable(name, {inputs[0]: lambda: array}, expected)  # One column of vectors.
    matrix = array.reshape(len(array), int(np.prod(array.shape[1:])))
    loaders: dict[Key, Any] = {x: partial(to_cells, y) for x, y in enumerate(matrix.T, 1)}
    return ArrayTable(name, loaders, expected, matrix if matrix.dtype.kind in "biuf" else None)


def _named_columns(data: Any, library: str) -> tuple[list[Any], Sequence[Any]]:
    if library == "pandas" and data.ndim == 2:
        levels = [x for x in data.index.names if x is not None and x not in data.columns]
        names = [".".join(filter(None, map(str, x))) if isinstance(x, tuple) else x for x in data]
        values = [*map(data.index.get_level_values, levels), *(x for _, x in data.items())]
        return _unnested([*levels, *names], values)
    if library == "polars" and hasattr(data, "get_columns"):
        columns = [leaf for column in data.get_columns() for leaf in _polars_leaves(column)]
        return [column.name for column in columns], columns
    if library in ("pandas", "polars"):
        return [getattr(data, "name", None)], [data]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return list(data.dtype.names), [data[name] for name in data.dtype.names]
    if isinstance(data, Mapping) and is_table(data):
        return list(data), list(data.values())
    if isinstance(data, list | tuple | np.ndarray):
        if len(data) and all(isinstance(row, Mapping) for row in data):
            return _transposed(data)
        return [None], [data]
    problem = "expected a file's name, a data frame, a dict of columns or a list of dicts"
    raise LocatedError(f"got {show(data)} as data; {problem}")


def _transposed(records: Any) -> tuple[list[Any], list[Any]]:
    rows = list(map(flatten, records))
    names = keys_of(rows)
    return names, [[row.get(name) for row in rows] for name in names]


def _unnested(names: list[Any], columns: list[Any]) -> tuple[list[Any], list[Any]]:
    """Each of pandas' columns of dicts gives a column for each key."""
    flat_names, flat_columns = [], []
    for name, column in zip(names, columns, strict=True):
        is_nested = column.dtype == object and dict in map(type, column)
        parts = (
            _transposed({name: x} for x in plain_values(list(column)))
            if is_nested
            else ([name], [column])
        )
        flat_names += parts[0]
        flat_columns += parts[1]
    return flat_names, flat_columns


def _polars_leaves(column: Any) -> list[Any]:
    if column.dtype != sys.modules["polars"].Struct:
        return [column]
    fields = (x.alias(f"{column.name}.{x.name}") for x in column.struct.unnest().get_columns())
    return [leaf for field in fields for leaf in _polars_leaves(field)]


def to_cells(values: Any) -> Cells:
    """One column of any library, as one of the kinds that encoders take."""
    if isinstance(values, Ragged):
        return values
    library = library_of(values)
    if library == "pandas":
        values = _from_pandas(values)
    elif library == "polars":
        values = _from_polars(values)
    elif library == "pyarrow":
        values = values.to_pylist()
    elif isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if not isinstance(values, np.ndarray):
        return plain_values(list(values))
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    return values if values.dtype.kind in "biufM" else plain_values(values.tolist())


def _from_pandas(column: Any) -> Any:
    column = sys.modules["pandas"].Series(column, copy=False)
    dtype = column.dtype
    if dtype.name == "category":
        if not column.hasnans:
            return _from_pandas(dtype.categories.take(column.cat.codes.to_numpy()))
    elif dtype.name.startswith("period"):
        return column.dt.to_timestamp().to_numpy()
    elif isinstance(dtype, np.dtype):
        return column.to_numpy()
    elif dtype.kind == "M":
        if not getattr(dtype, "tz", None) and "tz=" not in dtype.name:
            return column.astype("M8[us]").to_numpy()
        clocks = (x.dt.tz_localize(None) for x in (column, column.dt.tz_convert("UTC")))
        return zoned_texts(*(x.astype("M8[us]").to_numpy() for x in clocks))
    elif dtype.kind == "f":
        return column.to_numpy(np.float64, na_value=np.nan)
    elif dtype.kind in "biu" and not column.hasnans:
        return column.to_numpy(getattr(dtype, "numpy_dtype", None))
    return column.astype(object).tolist()


def _from_polars(column: Any) -> Any:
    polars, dtype = sys.modules["polars"], column.dtype
    if dtype == polars.Datetime:
        local = column.dt.replace_time_zone(None).to_numpy()
        return zoned_texts(local, column.to_numpy()) if dtype.time_zone else local
    is_whole = (dtype.is_integer() or dtype == polars.Boolean) and not column.null_count()
    if is_whole or dtype.is_float() or dtype in (polars.Date, polars.Duration):
        return column.to_numpy()
    return column.to_list()


def zoned_texts(local: NDArray[Any], utc: NDArray[Any]) -> list[str | None]:
    """Times with a zone in ISO 8601, as a file has them, since NumPy's own times have no zone."""
    utc, is_absent = utc.astype("M8[us]"), np.isnat(utc)
    minutes = np.where(is_absent, 0, (local - utc).astype("m8[m]").view(np.int64))
    unique, codes = np.unique(minutes, return_inverse=True)
    zones = [f"{'-' if x < 0 else '+'}{abs(x) // 60:02}:{abs(x) % 60:02}" for x in unique.tolist()]
    clocks = np.datetime_as_string(utc + minutes.astype("m8[m]"))
    texts = np.strings.add(clocks, np.array(zones, str)[codes]).astype(object)
    texts[is_absent] = None
    return list(texts)


def plain_values(values: list[Any]) -> list[Any]:
    """Values as JSON has them, and dates. Whatever is missing becomes None."""
    return values if _PLAIN_TYPES.issuperset(map(type, values)) else list(map(_plain, values))


def _plain(value: Any) -> Any:
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, np.ndarray | np.generic):
        is_time = value.dtype.kind in "mM"  # A finer unit would give integers.
        return _plain((value.astype(f"{value.dtype.kind}8[us]") if is_time else value).tolist())
    if isinstance(value, list | tuple):
        return plain_values(list(value))
    if isinstance(value, set | frozenset):
        return plain_values(sorted(value, key=str))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else _plain(float(value))
    if isinstance(value, float):
        return None if value != value else value
    if isinstance(value, datetime):
        if value.tzinfo:
            return value.isoformat(timespec="microseconds")
        return datetime.combine(value.date(), value.time())  # Not a subclass, such as pandas'.
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, dict | int) else str(value)
