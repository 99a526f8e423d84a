"""Opens any source as a table, and settles its format: the one place where that is guessed."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from paddlish.extras import require_extra
from paddlish.providers.formats.conll import ConllTable
from paddlish.providers.formats.conll_dialect import has_tokens, is_conll
from paddlish.providers.formats.csv import CsvTable
from paddlish.providers.formats.csv_dialect import find_header, sniff
from paddlish.providers.formats.files import DataFile, TextFile, open_data_file
from paddlish.providers.formats.jsonl import JsonTable, is_array
from paddlish.providers.formats.libsvm import LibsvmTable, is_libsvm
from paddlish.providers.formats.memory import NamedData, library_of, memory_table
from paddlish.providers.formats.table import Expected, Layout, Table, name_key
from paddlish.providers.formats.text import LABEL_PREFIX, TextTable
from paddlish.providers.formats.text_tables import header_of_texts, table_of_texts

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x93NUMPY": "numpy",
    b"PK\x03\x04": "numpy",
}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "it is a spreadsheet's own file; save it as CSV",
    b"FEA1\0": "it is Feather of version 1; save it with a current library",
    b"SQLite format 3\0": "it is a database; save a table of it as CSV",
    b"\xfd7zXZ": "it is compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it, or use gzip",
    b"BZh91AY": "it is compressed with bzip2; unpack it, or use gzip",
}
_OPENS_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')


@contextmanager
def open_table(
    source: Any, layout: Layout | None = None, expected: Expected | None = None
) -> Iterator[Table]:
    """`source` is a path, an open `DataFile` with its own encoding, or data in memory."""
    layout, expected = layout or Layout(), expected or Expected()
    if isinstance(source, str | os.PathLike):
        with open_data_file(str(source), layout.encoding) as file:
            yield _file_table(file, layout, expected)
    elif isinstance(source, DataFile):
        yield _file_table(source, layout, expected)
    elif isinstance(source, NamedData):
        with open_table(source.data, layout, expected) as table:
            table.name = source.name
            yield table
    elif library_of(source) == "pyarrow":
        from paddlish.providers.formats.arrow import arrow_in_memory

        yield arrow_in_memory(source, expected)
    else:
        yield memory_table(source, expected)


def binary_format(file: DataFile) -> str | None:
    start = file.peek()
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)


def _file_table(file: DataFile, layout: Layout, expected: Expected) -> Table:
    start, kind = file.peek(), binary_format(file) or layout.format
    kind = kind or ("parquet" if file.has_suffix(".parquet") else None)
    if kind in ("parquet", "arrow"):
        require_extra("arrow", "pyarrow", f"reading {file.name}")
        from paddlish.providers.formats.arrow import arrow_file

        return arrow_file(file, kind, expected)
    if kind == "numpy":
        from paddlish.providers.formats.numpy import numpy_table

        return numpy_table(file, expected)
    for mark, problem in _UNREADABLE.items():
        if start.startswith(mark):
            raise file.error(None, problem)
    text = TextFile(file)
    # To a model of text, even a blank line from a pipe is a sample that awaits its answer.
    if not (expected.is_prediction and expected.sole_input == "text"):
        while not text.filled and text.extend_head():
            pass
    kind = kind or _text_format(text, layout, expected)
    if kind == "jsonl":
        return JsonTable(text, expected)
    if kind == "libsvm":
        return LibsvmTable(text, expected)
    if kind == "conll":
        return ConllTable(text, expected)
    if kind == "csv":
        return CsvTable(text, sniff(text, layout, expected), layout.quotes, expected)
    header = layout.header if expected.format in (None, "text") else None
    return table_of_texts(text, layout, expected) or TextTable(text, header, expected)


def _text_format(text: TextFile, layout: Layout, expected: Expected) -> str:
    """Here "text" is any file with a text for each sample, which may yet prove to be a table."""
    first = next(iter(text.filled), "")
    if _is_json(text, expected):
        return "jsonl"
    if expected.sole_input == "tokens":
        if is_conll(text):
            return "conll"
        if header_of_texts(text, layout, expected):
            return "text"
        if expected.is_prediction:
            return "conll" if has_tokens(text, expected) else "text"
        return "conll" if expected.format == "conll" else "csv"
    if expected.format == "text" or (expected.sole_input and expected.is_prediction):
        return "text"
    if expected.format in ("libsvm", "conll"):
        has_header = ":" not in first and find_header(text, layout, expected)
        return "csv" if has_header else expected.format
    if LABEL_PREFIX in first and (expected.sole_input or not expected.format):
        return "text"
    if expected.format == "jsonl" and first.lstrip().startswith(("{", "[")):
        return "jsonl"
    if expected.format or layout.delimiter or layout.header:
        return "csv"
    if is_libsvm(text) or text.file.has_suffix(".svm", ".libsvm"):
        return "libsvm"
    return "conll" if is_conll(text) else "csv"


def _is_json(text: TextFile, expected: Expected) -> bool:
    first = next(iter(text.filled), "")
    if text.file.has_suffix(".jsonl", ".ndjson", ".json") or is_array(text):
        return True
    if not _OPENS_OBJECT.match(first):
        return False
    if not expected.sole_input:
        return True
    # A text may be JSON itself, and a token may be a brace.
    with suppress(ValueError, RecursionError):
        keys = set(map(name_key, json.loads(first)))
        names = (name for key in expected.inputs for name in expected.names_of(key))
        are_objects = all(map(_OPENS_OBJECT.match, text.filled))
        is_table = are_objects and (expected.format != "text" or len(keys) == 1)
        return is_table or not keys.isdisjoint(map(name_key, names))
    return expected.format == "jsonl" and not expected.is_prediction
