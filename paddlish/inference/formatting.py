"""Formats results as TSV or JSON Lines. Labels are escaped, so that each stays one field."""

import json
import re
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from paddlish.inference.postprocess import RecordLists, ResultColumn, ResultTree

_NUMBER = "%.7g"
_SEPARATORS = " ;|"
"""Between the items of a TSV field's lists, innermost first."""
_FORMULA_START = re.compile(
    r' *(["=@\uff0b\uff0d\uff1d\uff20]|[-+](?!((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$))'
)
"""Matches a field that a spreadsheet would read as a quotation or a formula (CSV injection).

Only a plain number, or a lone sign, may start with a sign. Full-width signs start formulas too.
"""
_CACHED_TEXTS = 1 << 14


def tsv_lines(results: ResultTree) -> str:
    columns = [column for leaf in _leaves(results) for column in _flattened(leaf)]
    rows = map("\t".join, zip(*map(_tsv_fields, columns), strict=True))
    return "\n".join(rows) + "\n"


def json_lines(results: ResultTree) -> str:
    return "\n".join(_json_objects(results)) + "\n"


def _json_objects(results: ResultTree) -> list[str]:
    template = _template(results)
    return list(map(template.__mod__, zip(*map(_json_values, _leaves(results)), strict=True)))


def _flattened(leaf: ResultColumn | RecordLists) -> list[ResultColumn]:
    """Lists of records become a list for each key."""
    if isinstance(leaf, ResultColumn):
        return [leaf]
    return [column._replace(levels=(leaf.spans,)) for column in leaf.columns.values()]


def _leaves(results: ResultTree) -> list[ResultColumn | RecordLists]:
    if isinstance(results, ResultColumn | RecordLists):
        return [results]
    parts = results.values() if isinstance(results, dict) else results
    return [leaf for each in parts for leaf in _leaves(each)]


def _template(results: ResultTree) -> str:
    if isinstance(results, ResultColumn | RecordLists):
        return "%s"
    if isinstance(results, list):
        return _json_list(list(map(_template, results)))
    pairs = (f"{_quoted(key).replace('%', '%%')}: {_template(x)}" for key, x in results.items())
    return "{" + ", ".join(pairs) + "}"


def _format_items(column: ResultColumn, format_name: Callable[[str], str]) -> list[str]:
    items = column.items.tolist()
    if column.items.dtype.kind == "f":
        return list(map(_NUMBER.__mod__, items))
    names = column.names or ()
    formatted = {x: format_name(names[x]) if 0 <= x < len(names) else str(x) for x in set(items)}
    return list(map(formatted.__getitem__, items))


def _json_values(column: ResultColumn | RecordLists) -> list[str]:
    if isinstance(column, RecordLists):
        objects = _json_objects(dict(column.columns))
        return [_json_list(objects[start:stop]) for start, stop in column.spans.tolist()]
    leaves = _format_items(column, _quoted)
    for position in np.flatnonzero(~np.isfinite(column.items)):
        leaves[position] = "null"
    return column.nested(leaves, [_json_list] * len(column.levels))


def _json_list(items: list[str]) -> str:
    return f"[{', '.join(items)}]"


@lru_cache(_CACHED_TEXTS)
def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _tsv_fields(column: ResultColumn) -> list[str]:
    if not column.levels:
        return _format_items(column, tsv_label)
    separators = _SEPARATORS[: len(column.levels)]
    leaves = _format_items(column, partial(_escaped, separators))
    fields = column.nested(leaves, [separator.join for separator in separators])
    return list(map(_escape_formula, fields)) if column.names else fields


@lru_cache(_CACHED_TEXTS)
def tsv_label(name: str) -> str:
    """The name as one field, which neither a spreadsheet nor a terminal acts on."""
    return _escape_formula(_escaped("", name))


def _escape_formula(field: str) -> str:
    return "\\" + field if _FORMULA_START.match(field) else field


@lru_cache(_CACHED_TEXTS)
def _escaped(separators: str, text: str) -> str:
    def escape(char: str) -> str:
        if char in separators or char == "\\":
            return "\\" + char
        return char if char.isprintable() else char.encode("unicode_escape").decode()

    return "".join(map(escape, text))
