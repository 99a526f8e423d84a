"""Tells a table from plain lines, for a model whose only input is one text.

A sentence may hold commas, and the name of the column too. So a file is a table only with good
reason, since taking a sentence for a header would put every answer beside the wrong line.
"""

import re

from paddlish.providers.formats.csv import CsvTable
from paddlish.providers.formats.csv_dialect import Dialect, by_widths, find_header
from paddlish.providers.formats.files import TextFile
from paddlish.providers.formats.table import Expected, Layout, name_key
from paddlish.providers.formats.text import LABEL_PREFIX

_TITLE_LINES = 5
_MANY_ROWS = 10
_IDENTIFIER = re.compile(r"[\w.]*\w|")


def table_of_texts(text: TextFile, layout: Layout, expected: Expected) -> CsvTable | None:
    if not expected.sole_input or not text.filled or LABEL_PREFIX in text.filled[0]:
        return None
    if dialect := header_of_texts(text, layout, expected):
        table = CsvTable(text, dialect, layout.quotes, expected)
        names = set(map(name_key, expected.names_of(expected.inputs[0])))
        others = [x for x in table.columns if name_key(str(x)) not in names]
        others = [x for x in others if x not in table.unnamed]
        if expected.format == "text" and len(others) == 1:  # It may have no name for its label.
            table.target_column = others[0]
        return table
    if expected.sole_input == "tokens" or _is_own_format(text, expected):
        return None
    dialect = by_widths(text, layout, False)
    if dialect is None or not dialect.is_even or dialect.delimiter == " ":
        return None
    return _table_without_header(text, dialect, layout, expected)


def header_of_texts(text: TextFile, layout: Layout, expected: Expected) -> Dialect | None:
    """The header that names the sole input."""
    dialect = find_header(text, layout, expected)
    if dialect is None or dialect.first.start >= _TITLE_LINES:
        return None
    cells, is_tabbed = dialect.first.cells, dialect.delimiter == "\t"
    # The provider `text` says whether its own format has a header, and not whether a table has.
    if layout.header is False and (expected.format != "text" or not expected.is_prediction):
        return None if is_tabbed or expected.format != "text" else dialect
    is_named = text.file.has_suffix(".csv", ".tsv")
    above = [x for x in text.head[: dialect.first.start] if x.strip() and not x.startswith("sep=")]
    if len(cells) == 1:
        is_line = expected.format == "conll" or (expected.format == "text" and len(text.head) == 1)
        return None if above or (is_line and not is_named) else dialect
    known = {*expected.columns, *expected.needed, ""}
    if {name_key(x) for key in known for x in expected.names_of(key)} >= set(map(name_key, cells)):
        return dialect
    if any(map(expected.is_label, cells)) or not dialect.is_even:
        return dialect if is_named and not is_tabbed else None
    if dialect.delimiter in "\t " and expected.format in ("text", "conll") and not expected.labels:
        return None  # A label or a token may be that word.
    is_prose = dialect.delimiter == " " or f"{dialect.delimiter} " in text.head[dialect.first.start]
    if is_named or not (is_prose or above):
        return dialect
    is_padded = all(line.endswith(dialect.delimiter) for line in above)
    are_names = all(map(_IDENTIFIER.fullmatch, cells))
    return dialect if are_names and is_padded and len(dialect.body) > 1 else None


def _is_own_format(text: TextFile, expected: Expected) -> bool:
    """Whether a model that was trained on `label<TAB>text` gets the same."""
    label, tab, _ = text.filled[-1].partition("\t")
    return (
        expected.format == "text"
        and bool(tab)
        and (not expected.labels or expected.is_label(label))
    )


def _table_without_header(
    text: TextFile, dialect: Dialect, layout: Layout, expected: Expected
) -> CsvTable | None:
    table, is_named = CsvTable(text, dialect, layout.quotes, expected), text.file.has_suffix(".csv")
    columns = list(zip(*(x.cells for x in (dialect.first, *dialect.body)), strict=False))
    if len(columns) == 1:
        return table if is_named and any(line.startswith('"') for line in text.head) else None
    is_tabbed = dialect.delimiter == "\t"
    is_prose = all(f"{dialect.delimiter} " in line for line in text.filled[:_MANY_ROWS])
    is_prose = is_prose and not any(line.endswith('"') or line[0] == '"' for line in text.filled)
    labels = [at for at, x in enumerate(columns, 1) if all(map(expected.is_label, set(x)))]
    if expected.is_numbered and expected.columns_at_width(len(columns)) and not is_prose:
        return table
    if labels and (is_tabbed or is_named or len(dialect.body) >= _MANY_ROWS):
        sizes = {at: len("".join(x)) for at, x in enumerate(columns, 1) if at != labels[0]}
        table.input_column, table.target_column = max(sizes, key=sizes.__getitem__), labels[0]
        return table
    if is_prose or not dialect.body or not text.file.has_suffix(".csv", ".tsv"):
        return None
    # A table that lacks the column is refused by name, and is not read as sentences.
    guess = by_widths(text, layout, None)
    is_table = guess and guess.has_header and all(map(_IDENTIFIER.fullmatch, guess.first.cells))
    is_table = is_table and (expected.is_prediction or not is_tabbed)
    return CsvTable(text, guess, layout.quotes, expected) if is_table else None
