"""Parquet, Arrow's files and streams, and Arrow tables in memory. They need the extra `arrow`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from paddlish.providers.columns import Cells, Key, Rows, to_list
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.memory import NAME, plain_values, zoned_texts
from paddlish.providers.formats.table import MIN_BATCH_ROWS, Expected, Table, merged, unique_names

Batches = Callable[[list[int]], Iterator[list[Any]]]
"""Takes the indices of some top-level fields, and gives their arrays, a batch at a time."""

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_VALUES_PER_READ = 1 << 18
_MAX_BATCH_ROWS = 1 << 14


class ArrowTable(Table):
    unit = "row"

    def __init__(
        self, name: str, kind: str, schema: Any, batches: Batches, expected: Expected
    ) -> None:
        super().__init__(name, expected)
        self.format, self._batches = kind, batches
        self._leaves = [
            leaf
            for index, field in enumerate(schema)
            if not _PANDAS_INDEX.fullmatch(field.name)
            for leaf in _leaves(field.name, field.type, [index])
        ]
        self.columns = unique_names([name.strip() for name, _, _ in self._leaves])

    def type_of(self, key: Key) -> Any:
        """The type of the cells that a column gives."""
        return _simplified(pa.nulls(0, self._leaves[self._indices([key])[key]][1])).type

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        paths = {key: self._leaves[index][2] for key, index in merged(indices, matrices).items()}
        fields, done = sorted({path[0] for path in paths.values()}), 0
        try:
            for arrays in self._batches(fields):
                by_field, count = dict(zip(fields, arrays, strict=True)), len(arrays[0])
                cells = {
                    key: _to_cells(pc.struct_field(by_field[top], rest) if rest else by_field[top])
                    for key, (top, *rest) in paths.items()
                }
                yield Rows(cells, range(done + 1, done + count + 1))
                done += count
        except (pa.ArrowException, OSError) as error:
            raise self.error(done + 1, f"it cannot be read from here on: {error}") from None


def _leaves(name: str, kind: Any, path: list[int]) -> Iterator[tuple[str, Any, list[int]]]:
    """The name, type and path of each column. A struct gives one for each of its fields."""
    if not types.is_struct(kind):
        yield name, kind, path
        return
    for index, field in enumerate(kind):
        yield from _leaves(f"{name}.{field.name}", field.type, [*path, index])


def _batch_rows(columns: int) -> int:
    return min(max(_VALUES_PER_READ // columns, MIN_BATCH_ROWS), _MAX_BATCH_ROWS)


def _batches_of(source: Any) -> Batches:
    def batches(fields: list[int]) -> Iterator[list[Any]]:
        step = _batch_rows(len(fields))
        for batch in source:
            for start in range(0, len(batch), step):
                yield [batch.column(index).slice(start, step) for index in fields]

    return batches


def arrow_in_memory(data: Any, expected: Expected) -> ArrowTable:
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({str(next(iter(expected.inputs), "")): data})
    source = [data] if isinstance(data, pa.RecordBatch) else data
    source = source.to_batches() if hasattr(source, "to_batches") else source
    return ArrowTable(NAME, "arrow", data.schema, _batches_of(source), expected)


def arrow_file(file: DataFile, kind: str, expected: Expected) -> ArrowTable:
    try:
        if kind == "parquet":
            schema, batches = _open_parquet(file)
        elif file.peek().startswith(b"ARROW1"):
            reader = pa.ipc.open_file(file.seekable_stream())
            source = map(reader.get_batch, range(reader.num_record_batches))
            schema, batches = reader.schema, _batches_of(source)
        else:
            reader = pa.ipc.open_stream(file.stream)
            schema, batches = reader.schema, _batches_of(reader)
    except (pa.ArrowException, OSError) as error:
        raise file.error(None, f"it is not a whole {kind.title()} file: {error}") from None
    return ArrowTable(file.name, kind, schema, batches, expected)


def _open_parquet(file: DataFile) -> tuple[Any, Batches]:
    from pyarrow import parquet

    reader = parquet.ParquetFile(file.seekable_stream())
    schema = reader.schema_arrow

    def batches(fields: list[int]) -> Iterator[list[Any]]:
        names = [schema.field(index).name for index in fields]
        for batch in reader.iter_batches(_batch_rows(len(fields)), columns=names):
            yield [batch.column(name) for name in names]

    return schema, batches


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _simplified(array: Any) -> Any:
    """The same values in one of a few types, which depends on the array's type alone."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _simplified(array.storage)
    if types.is_dictionary(kind):
        return _simplified(array.dictionary).take(array.indices)
    if _is_list(kind):
        offsets = np.append(0, np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy()))
        items = _simplified(array.flatten())
        return pa.LargeListArray.from_arrays(offsets.astype(np.int64), items, mask=array.is_null())
    if types.is_decimal(kind):  # Through text, which rounds as a file's number does.
        text = array.cast(pa.string())
        return (
            text.cast(pa.float64())
            if kind.scale
            else text
            if kind.precision > 18
            else text.cast(pa.int64())
        )
    if types.is_timestamp(kind) and kind.tz:
        clocks = (x.to_numpy(zero_copy_only=False) for x in (pc.local_timestamp(array), array))
        return pa.array(zoned_texts(*clocks), pa.large_string())
    if types.is_date(kind):
        return array.cast(pa.timestamp("ms"))
    if types.is_duration(kind):
        return pa.array(
            array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True
        )
    if types.is_time(kind) or "binary" in str(kind) or types.is_string_view(kind):
        return pa.array(plain_values(array.to_pylist()), pa.large_string())
    return array.cast(pa.float32()) if types.is_float16(kind) else array


def _to_cells(array: Any) -> Cells:
    array = _simplified(array)
    kind = array.type
    is_whole = (types.is_integer(kind) or types.is_boolean(kind)) and not array.null_count
    if is_whole or types.is_floating(kind) or types.is_timestamp(kind):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if types.is_string(kind) or types.is_large_string(kind):
        return list(array.to_numpy(zero_copy_only=False).tolist())
    if _is_list(kind) and types.is_floating(kind.value_type):
        lengths = np.diff(array.offsets.to_numpy())
        if len(lengths) and lengths.min() == lengths.max() > 1:
            return np.asarray(_to_cells(array.flatten())).reshape(len(array), -1)
    return plain_values(array.to_pylist())


@contextmanager
def parquet_writer(
    stream: Any, like: ArrowTable, columns: Sequence[Key]
) -> Iterator[Callable[[Rows], None]]:
    from pyarrow import parquet

    schema = pa.schema([(str(key), like.type_of(key)) for key in columns])

    def write(rows: Rows) -> None:
        cells = (rows.cells[key] for key in columns)
        plain = (x if isinstance(x, np.ndarray) and x.ndim == 1 else to_list(x) for x in cells)
        arrays = [pa.array(x, y.type, from_pandas=True) for x, y in zip(plain, schema, strict=True)]
        writer.write_batch(pa.record_batch(arrays, schema=schema))

    with parquet.ParquetWriter(stream, schema) as writer:
        yield write
