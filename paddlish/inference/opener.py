"""Tells what form a model's input has, and opens it: a file, a table or a list; raw or slots."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from paddlish.caching import cached_property
from paddlish.errors import DataError, OptionError
from paddlish.graph.slots import DataType, Slot
from paddlish.inference.inputs import INPUT, Input, RawInput, SlotInput
from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged, Rows, concatenate, offsets_of, row_count
from paddlish.providers.features.ids import Sparse
from paddlish.providers.formats.detect import binary_format, open_table
from paddlish.providers.formats.files import DataFile, open_data_file
from paddlish.providers.formats.jsonl import objects, opens_with_key
from paddlish.providers.formats.memory import (
    ArrayTable,
    is_table,
    library_of,
    memory_table,
    to_cells,
)
from paddlish.providers.formats.table import Expected
from paddlish.providers.reader import Reader

_STRING_PROVIDERS = ("text", "conll")
"""Those whose raw sample is a string, and so cannot be mistaken for slots."""
_RAW_JSON_PROVIDERS = ("jsonl", "table")
"""Those for which JSON Lines that could be either are raw, and not slots."""
_BARE_VALUES = {str, list, np.ndarray}
_LISTS = (list, tuple, np.ndarray)
_FEW_ROWS = 256
"""An array of no more is quicker as a list of its rows."""


class InputOpener:
    def __init__(self, slots: Sequence[Slot], reader: Reader | None, provider: str | None) -> None:
        """`reader`, if there is one, fills every slot."""
        self._slots, self._reader, self._provider = slots, reader, provider
        self._names = [slot.name for slot in slots]
        self.keys: list[Key] = []
        """The columns that are read, in the order of the training data if that is known."""
        self._sparse: Sparse | None = None
        """The encoder of the only input, if that is a sparse vector such as libsvm's features."""
        if reader:
            keys = dict.fromkeys(reader.feature_set.keys(self._names))
            self.keys = [*dict.fromkeys([*filter(keys.__contains__, reader.all_columns()), *keys])]
            if len(slots) == 1 and isinstance(encoder := reader.encoders[self._names[0]], Sparse):
                self._sparse = encoder

    def with_slots(self, others: Sequence[Slot], order: Sequence[str]) -> "InputOpener":
        """The same with further slots, such as labels. A sample lists them all in `order`."""
        slots, reader = {slot.name: slot for slot in [*self._slots, *others]}, self._reader
        is_filled = reader and all(reader.types.get(x.name) == x.type for x in others)
        ordered = [slots[name] for name in dict.fromkeys(order) if name in slots]
        return InputOpener(ordered, reader if is_filled else None, self._provider)

    def reader(self, raw: bool | None) -> Reader | None:
        if raw is None:
            return self._reader
        return self._raw_reader if raw else None

    @property
    def _raw_reader(self) -> Reader:
        if self._reader is None:
            raise OptionError(
                "raw input needs a model that was trained with a built-in provider; this one "
                f"takes the slots {self._names}"
            )
        return self._reader

    @cached_property
    def _expected(self) -> Expected:
        return self._raw_reader.expected(self._names)

    def is_list(self, data: Any, raw: bool | None) -> bool:
        """Whether it is to be iterated for its samples, where a table or a file is opened."""
        if isinstance(data, Mapping) and self.reader(raw) is None:
            return {list}.issuperset(map(type, data.values())) or not is_table(data)  # One sample.
        if not isinstance(data, np.ndarray) or data.dtype.names or not data.ndim:
            return not (isinstance(data, os.PathLike | DataFile) or is_table(data))
        if self.reader(raw) is None:
            first = self._slots[0].type
            is_dense = first.type == DataType.Dense and not first.depth
            return not (len(self._slots) == 1 and is_dense and data.shape[1:] == (first.dim,))
        if self._sparse or data.dtype.kind not in "iuf":
            return False
        return len(data) <= _FEW_ROWS and (
            len(self.keys) == 1 or data.shape[1:] == (len(self.keys),)
        )

    @contextmanager
    def open(self, data: Any, raw: bool | None, encoding: str | None = None) -> Iterator[Input]:
        reader, names = self.reader(raw), self._names
        with ExitStack() as stack:
            if isinstance(data, os.PathLike):
                data = stack.enter_context(open_data_file(os.fspath(data)))
            if isinstance(data, DataFile):
                data = _with_encoding(data, encoding)
            elif encoding is not None:
                raise OptionError("encoding is for a file, but the data is in memory")

            if isinstance(data, DataFile) and (not reader or (not raw and self._has_slots(data))):
                yield SlotInput.of_samples(data.name, "line", objects(data), self._slots)
            elif self.is_list(data, raw):
                yield self._list_input(list(require_samples(data)), raw)
            elif reader is None:
                table = stack.enter_context(open_table(data, expected=Expected(needed=names)))
                yield SlotInput(table.name, table.unit, table.rows(names), self._slots)
            elif self._sparse and self._is_matrix(data):
                yield self.raw_input({self.keys[0]: _sparse_rows(data, self._sparse)})
            else:
                data = self._with_sparse_rows(data) if isinstance(data, Mapping) else data
                codec = (encoding or reader.encoding) if isinstance(data, DataFile) else None
                table = stack.enter_context(reader.open(data, names, codec))
                yield RawInput(table, reader.feature_set, reader.feature_set.rows(table, names))

    def is_raw(self, samples: list[Any], raw: bool | None) -> bool:
        if not self.reader(raw) or not samples:
            return False
        if raw or type(samples[0]) is str or (self._sparse and self._sparse.scale):
            return True
        may_be_slots = self._provider in _STRING_PROVIDERS or (
            self._provider == "libsvm" and self._sparse
        )
        return not (may_be_slots and all(map(self._has_form_of_slots, samples)))

    def by_key(self, samples: list[Any]) -> Mapping[Key, Any]:
        """Transposes raw samples to columns.

        A sample is a dict by column, a list in the order of `keys`, or a bare value if there is
        one key.
        """
        keys, types = self.keys, set(map(type, samples))
        if self._sparse:
            return {keys[0]: list(map(self._sparse_vector, samples))}
        if len(keys) == 1 and types <= _BARE_VALUES:
            return {keys[0]: samples}
        if types == {dict}:
            with suppress(KeyError):
                return {key: [sample[key] for sample in samples] for key in keys}
        if any(issubclass(each, Mapping) for each in types):
            return self._by_name(
                [
                    x if isinstance(x, Mapping) else self._named(x, n)
                    for n, x in enumerate(samples, 1)
                ]
            )
        rows = (self._named(sample, number).values() for number, sample in enumerate(samples, 1))
        return dict(zip(keys, map(list, zip(*rows, strict=True)), strict=True))

    def raw_input(self, cells: Mapping[Key, Any]) -> RawInput:
        """For columns that are at hand."""
        table, count = ArrayTable(INPUT, {}, Expected()), max(map(row_count, cells.values()))
        table.unit = "sample"
        columns = (
            Rows({x: to_cells(y) for x, y in cells.items()}, range(1, count + 1))
            for _ in range(count > 0)
        )
        return RawInput(table, self._raw_reader.feature_set, columns)

    def _list_input(self, samples: list[Any], raw: bool | None) -> Input:
        if self.is_raw(samples, raw):
            return self.raw_input(self.by_key(samples))
        groups = [(range(1, len(samples) + 1), samples)]
        return SlotInput.of_samples(INPUT, "sample", groups, self._slots)

    def _by_name(self, samples: list[Mapping[Key, Any]]) -> dict[Key, Any]:
        """Finds the columns as in a file, where a key that only some samples lack is missing."""
        if all(key in sample for sample in samples for key in self.keys):
            return {key: [sample[key] for sample in samples] for key in self.keys}
        table = memory_table(samples, self._expected, INPUT)
        try:
            batches = list(table.rows(self.keys))
        except DataError as error:
            hint = "For samples that are values of slots, pass raw=False."
            has_slots = any(x in samples[0] and x not in self.keys for x in self._names)
            raise DataError(f"{error}. {hint}" if has_slots else str(error)) from None
        if not batches:
            raise DataError(
                f"{INPUT}: its samples are empty; expected the columns {show(self.keys)}"
            )
        return {key: concatenate([rows.cells[key] for rows in batches]) for key in self.keys}

    def _named(self, sample: Any, number: int) -> dict[Key, Any]:
        if len(self.keys) == 1:
            return {self.keys[0]: sample}
        if not isinstance(sample, _LISTS) or len(sample) != len(self.keys):
            expected = f"expected a dict or a list of the columns {show(self.keys)}"
            raise DataError(f"{INPUT}, sample {number}: got {show(sample)}; {expected}")
        return dict(zip(self.keys, sample, strict=True))

    def _first_slot(self, sample: Any) -> Any:
        if isinstance(sample, Mapping):
            return sample.get(self._names[0])
        return sample[0] if isinstance(sample, _LISTS) and len(sample) else None

    def _has_form_of_slots(self, sample: Any) -> bool:
        """Whether it has a list for the first slot, and not a raw sample's tokens or pairs."""
        if not isinstance(value := self._first_slot(sample), _LISTS):
            return False
        if not len(value):
            return True
        return isinstance(value[0], _LISTS) if self._sparse else not isinstance(value[0], str)

    def _sparse_vector(self, sample: Any) -> Any:
        if self._has_form_of_slots(sample):
            return self._first_slot(sample)
        if isinstance(sample, Mapping) and any(
            isinstance(x, str) and not x.isdigit() for x in sample
        ):
            return self._by_name([sample])[self.keys[0]][0]
        return sample

    def _with_sparse_rows(self, columns: Mapping[Key, Any]) -> dict[Key, Any]:
        """A SciPy matrix may be one of the columns, as beside its labels."""
        encoders = [x for x in self._raw_reader.encoders.values() if isinstance(x, Sparse)]
        by_key, found = {x.keys[0]: x for x in encoders}, dict(columns)
        for key in filter(by_key.__contains__, columns):
            if self._is_matrix(columns[key]):
                found[key] = _sparse_rows(columns[key], by_key[key])
        return found

    def _is_matrix(self, data: Any) -> bool:
        """Whether it has a column for each id. In other formats, an array lists ids."""
        is_dense = isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf"
        return library_of(data) == "scipy" or (is_dense and self._expected.format == "libsvm")

    def _has_slots(self, file: DataFile) -> bool:
        """A first line with a key that only a column has is raw. Otherwise its values decide."""
        columns = [key for key in self.keys if key not in self._names]
        if not opens_with_key(file, self._names) or (columns and opens_with_key(file, columns)):
            return False
        prefers_raw = self._provider in _RAW_JSON_PROVIDERS or (self._sparse and self._sparse.scale)
        if prefers_raw and opens_with_key(file, self.keys):
            return False
        return all(_could_yield(file.peek_lines()[0], slot) for slot in self._slots)


def require_samples(samples: Any) -> Iterable[Any]:
    if isinstance(samples, str | bytes | Mapping) or not isinstance(samples, Iterable):
        hint = "; to read a file, give a pathlib.Path" * isinstance(samples, str)
        raise DataError(f"got {show(samples)} in place of a list of samples{hint}")
    return samples


def _with_encoding(file: DataFile, name: str | None) -> DataFile:
    if name is None:
        return file
    try:
        "text".encode(name)
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"--encoding: there is no encoding called {show(name)}") from None
    if kind := binary_format(file):
        raise OptionError(f"--encoding is for text, but {file.name} is in the format {kind}")
    return replace(file, encoding=name)


def _could_yield(line: str, slot: Slot) -> bool:
    """Whether a provider could yield what the start of a JSON object has for the slot."""
    match = re.search(rf'"{re.escape(slot.name)}"\s*:((?:\s*\[)*)\s*(.?)', line)
    is_list = bool(slot.type.depth) or slot.type.type == DataType.Dense
    return not match or (bool(match[1]) == is_list and match[2] in "-0123456789]")


def _sparse_rows(matrix: Any, encoder: Sparse) -> Ragged:
    """Column j is the id j, or j + 1 where scikit-learn has loaded a file whose ids start at 1."""
    if isinstance(matrix, np.ndarray):
        rows, ids = np.nonzero(matrix := np.asarray(matrix))
        weights, offsets = matrix[rows, ids], offsets_of(np.bincount(rows, minlength=len(matrix)))
    else:
        matrix = matrix.tocsr()
        ids, weights, offsets = matrix.indices, matrix.data, matrix.indptr.astype(np.int64)
    size, width = encoder.type.dim, matrix.shape[1]
    if not encoder.has_id_zero:
        if width == size - 1 or (ids[weights != 0] == 0).any():
            ids = ids + 1
        elif width < size and len(ids):
            raise DataError(
                f"{INPUT} has {width} columns, so it is not clear which ids they are. Give it "
                f"{size - 1} for the ids from 1, as load_svmlight_file does with n_features"
            )
    return Ragged(ids, offsets, weights.astype(np.float32))
