"""Formats results as TSV or JSON Lines. Labels are escaped, so that each stays one field."""

import json
import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from paddlish.inference.postprocess import ResultColumn, ResultTree

_NUMBER = "%.7g"
_SEPARATORS = " ;|"
"""Between the items of a TSV field's lists, innermost first."""
_FORMULA_START = re.compile(r'"|[=+@-](?![-+\d. ]*$)')
"""Matches a field that a spreadsheet would read as a quotation or a formula (CSV injection)."""


def tsv_lines(results: ResultTree) -> str:
    rows = map("\t".join, zip(*map(_tsv_fields, _columns(results)), strict=True))
    return "\n".join(rows) + "\n"


def json_lines(results: ResultTree) -> str:
    template = _template(results) + "\n"
    return "".join(map(template.__mod__, zip(*map(_json_values, _columns(results)), strict=True)))


def _columns(results: ResultTree) -> list[ResultColumn]:
    if isinstance(results, ResultColumn):
        return [results]
    columns = []
    for each in results.values() if isinstance(results, dict) else results:
        columns += _columns(each)
    return columns


def _template(results: ResultTree) -> str:
    if isinstance(results, ResultColumn):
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


def _json_values(column: ResultColumn) -> list[str]:
    leaves = _format_items(column, _quoted)
    for position in np.flatnonzero(~np.isfinite(column.items)):
        leaves[position] = "null"
    return column.nested(leaves, [_json_list] * len(column.levels))


def _json_list(items: list[str]) -> str:
    return f"[{', '.join(items)}]"


@cache
def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _tsv_fields(column: ResultColumn) -> list[str]:
    if not column.levels:
        return _format_items(column, _tsv_label)
    separators = _SEPARATORS[: len(column.levels)]
    leaves = _format_items(column, partial(_escaped, separators))
    fields = column.nested(leaves, [separator.join for separator in separators])
    return list(map(_escape_formula, fields)) if column.names else fields


@cache
def _tsv_label(name: str) -> str:
    return _escape_formula(_escaped("", name))


def _escape_formula(field: str) -> str:
    return "\\" + field if _FORMULA_START.match(field) else field


@cache
def _escaped(separators: str, text: str) -> str:
    def escape(char: str) -> str:
        if char in separators or char == "\\":
            return "\\" + char
        return char if char.isprintable() else char.encode("unicode_escape").decode()

    return "".join(map(escape, text))
