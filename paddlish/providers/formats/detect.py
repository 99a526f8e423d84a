"""Opens any source as a table, and settles its format: the one place where that is guessed."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from paddlish.extras import require_extra
from paddlish.providers.formats import conll
from paddlish.providers.formats.csv import CsvTable
from paddlish.providers.formats.csv_dialect import Dialect, by_widths, find_header, sniff
from paddlish.providers.formats.files import DataFile, TextFile, open_data_file
from paddlish.providers.formats.jsonl import JsonTable, is_array
from paddlish.providers.formats.libsvm import LibsvmTable, is_libsvm
from paddlish.providers.formats.memory import NamedData, library_of, memory_table
from paddlish.providers.formats.table import Expected, Layout, Table, name_key
from paddlish.providers.formats.text import LABEL_PREFIX, TextTable

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x93NUMPY": "numpy",
    b"PK\x03\x04": "numpy",
}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "it is a spreadsheet's own file; save it as CSV",
    b"SQLite format 3\0": "it is a database; save a table of it as CSV",
    b"\xfd7zXZ": "it is compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it, or use gzip",
    b"BZh91AY": "it is compressed with bzip2; unpack it, or use gzip",
}
_OPENS_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')
_TITLE_LINES = 5
_MANY_ROWS = 10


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
    is_empty_parquet = file.has_suffix(".parquet") and file.peek().startswith(b"PAR1")
    kind = "parquet" if is_empty_parquet else binary_format(file) or layout.format
    if kind in ("parquet", "arrow"):
        require_extra("arrow", "pyarrow", f"reading {file.name}")
        from paddlish.providers.formats.arrow import arrow_file

        return arrow_file(file, kind, expected)
    if kind == "numpy":
        from paddlish.providers.formats.numpy import numpy_table

        return numpy_table(file, expected)
    for mark, problem in _UNREADABLE.items():
        if file.peek().startswith(mark):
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
        return conll.ConllTable(text, expected)
    if kind == "csv":
        return CsvTable(text, sniff(text, layout, expected), layout.quotes, expected)
    header = layout.header if expected.format in (None, "text") else None
    return _table_of_texts(text, layout, expected) or TextTable(text, header, expected)


def _text_format(text: TextFile, layout: Layout, expected: Expected) -> str:
    """Here "text" is any file with a text for each sample, which may yet prove to be a table."""
    first = next(iter(text.filled), "")
    if _is_json(text, expected):
        return "jsonl"
    if expected.sole_input == "tokens":
        if _header_of_texts(text, layout, expected):
            return "csv"
        if expected.is_prediction:
            return "conll" if conll.has_tokens(text, expected) else "text"
        return "conll" if expected.format == "conll" or conll.is_conll(text) else "csv"
    if expected.format == "text" or (expected.sole_input and expected.is_prediction):
        return "text"
    if expected.format in ("libsvm", "conll"):
        return (
            "csv"
            if find_header(text, layout, expected) and not is_libsvm(text)
            else expected.format
        )
    if LABEL_PREFIX in first and (expected.sole_input or not expected.format):
        return "text"
    if expected.format == "jsonl" and first.lstrip().startswith(("{", "[")):
        return "jsonl"
    if expected.format or layout.delimiter or layout.header:
        return "csv"
    if is_libsvm(text) or text.file.has_suffix(".svm", ".libsvm"):
        return "libsvm"
    return "conll" if conll.is_conll(text) else "csv"


def _is_json(text: TextFile, expected: Expected) -> bool:
    first = next(iter(text.filled), "")
    if text.file.has_suffix(".jsonl", ".ndjson", ".json") or is_array(text):
        return True
    if not _OPENS_OBJECT.match(first):
        return False
    if expected.format == "jsonl" or not expected.needed:
        return True
    # A text may be JSON itself, and a token may be a brace.
    with suppress(ValueError, RecursionError):
        keys = set(map(name_key, json.loads(first)))
        names = (name for key in expected.inputs for name in expected.names_of(key))
        return (
            not expected.sole_input or len(keys) == 1 or not keys.isdisjoint(map(name_key, names))
        )
    return False


def _table_of_texts(text: TextFile, layout: Layout, expected: Expected) -> Table | None:
    """The table in a file that might be plain lines, if there is good reason to see one."""
    if not expected.sole_input or not text.filled or LABEL_PREFIX in text.filled[0]:
        return None
    if dialect := _header_of_texts(text, layout, expected):
        table = CsvTable(text, dialect, layout.quotes, expected)
        names = set(map(name_key, expected.names_of(expected.inputs[0])))
        others = [
            x for x in table.columns if name_key(str(x)) not in names and x not in table.unnamed
        ]
        if expected.format == "text" and len(others) == 1:  # It keeps no name for its label.
            table.target_column = others[0]
        return table
    is_named = text.file.has_suffix(".csv")
    dialect = by_widths(text, layout, False)
    if expected.sole_input == "tokens" or dialect is None or not dialect.is_even:
        return None
    columns = list(zip(*(x.cells for x in (dialect.first, *dialect.body)), strict=False))
    if len(columns) == 1:
        is_quoted = is_named and any(line.startswith('"') for line in text.head)
        return CsvTable(text, dialect, layout.quotes, expected) if is_quoted else None
    is_tabbed, is_sure = dialect.delimiter == "\t", is_named or len(dialect.body) >= _MANY_ROWS
    if dialect.delimiter == " " or (is_tabbed and expected.format == "text" and len(columns) == 2):
        return None
    known = set(expected.labels)
    label = next((at for at, cells in enumerate(columns, 1) if known.issuperset(cells)), None)
    is_prose = all(f"{dialect.delimiter} " in line for line in text.filled[:_MANY_ROWS])
    if (
        expected.is_numbered
        and expected.columns_at_width(len(columns))
        and (is_named or not is_prose)
    ):
        return CsvTable(text, dialect, layout.quotes, expected)
    if label and (label > 1 or expected.format != "text" if is_tabbed else is_sure):
        table = CsvTable(text, dialect, layout.quotes, expected)
        lengths = {at: sum(map(len, cells)) for at, cells in enumerate(columns, 1) if at != label}
        table.input_column, table.target_column = max(lengths, key=lengths.__getitem__), label
        return table
    if (
        (is_named or text.file.has_suffix(".tsv"))
        and dialect.body
        and not is_prose
        and (
            (guess := by_widths(text, layout, None))
            and guess.has_header
            and not (is_tabbed and expected.format == "text" and not expected.is_prediction)
        )
    ):
        return CsvTable(text, guess, layout.quotes, expected)  # It will name what it lacks.
    return None


def _header_of_texts(text: TextFile, layout: Layout, expected: Expected) -> Dialect | None:
    """The header that names the sole input, where a sentence with that word in it is none."""
    if layout.header is False and expected.format != "text":
        return None
    dialect = find_header(text, layout, expected)
    if dialect is None or dialect.first.start >= _TITLE_LINES:
        return None
    cells, is_named = dialect.first.cells, text.file.has_suffix(".csv", ".tsv")
    above = [x for x in text.head[: dialect.first.start] if x.strip() and not x.startswith("sep=")]
    known = {*expected.columns, *expected.needed, ""}
    names = {name_key(name) for key in known for name in expected.names_of(key)}
    if len(cells) == 1:
        is_alone = len(text.head) == 1 and expected.format in ("text", "conll")
        is_token = expected.format == "conll" and not is_named
        return None if above or is_alone or is_token else dialect
    if names.issuperset(map(name_key, cells)):
        return dialect
    if not set(cells).isdisjoint(expected.labels) or not dialect.is_even:
        return dialect if is_named and dialect.delimiter != "\t" else None
    if dialect.delimiter == "\t" and expected.format in ("text", "conll") and not expected.labels:
        return None  # A label or a token may be that word.
    is_prose = f"{dialect.delimiter} " in text.head[dialect.first.start] or dialect.delimiter == " "
    if is_named or not (is_prose or above):
        return dialect
    are_names = all(re.fullmatch(r"[\w.]*\w|", cell) for cell in cells)
    is_padded = all(line.endswith(dialect.delimiter) for line in above)
    return dialect if are_names and is_padded and len(dialect.body) > 1 else None
