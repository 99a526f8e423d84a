"""Results as lines of TSV or of JSON. Whatever is in a label, it stays one piece of text."""

import json
import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from paddlish.inference.postprocess import Field, Part

_NUMBER = "%.7g"
_SEPARATORS = " ;|"
"""Between the items of a TSV cell's lists, innermost first."""
_ACTIVE = re.compile(r'"|[=+@-](?![-+\d. ]*$)')
"""Opens a cell that a spreadsheet would take for a quotation or a formula."""


def tsv_lines(part: Part) -> str:
    rows = map("\t".join, zip(*map(_cells, _fields(part)), strict=True))
    return "\n".join(rows) + "\n"


def json_lines(part: Part) -> str:
    template = _template(part) + "\n"
    return "".join(map(template.__mod__, zip(*map(_json, _fields(part)), strict=True)))


def _fields(part: Part) -> list[Field]:
    if isinstance(part, Field):
        return [part]
    fields = []
    for each in part.values() if isinstance(part, dict) else part:
        fields += _fields(each)
    return fields


def _template(part: Part) -> str:
    if isinstance(part, Field):
        return "%s"
    if isinstance(part, list):
        return _json_list(list(map(_template, part)))
    pairs = (f"{_quoted(key).replace('%', '%%')}: {_template(x)}" for key, x in part.items())
    return "{" + ", ".join(pairs) + "}"


def _leaves(field: Field, spell: Callable[[str], str]) -> list[str]:
    items = field.items.tolist()
    if field.items.dtype.kind == "f":
        return list(map(_NUMBER.__mod__, items))
    names = field.names or ()
    spelt = {x: spell(names[x]) if 0 <= x < len(names) else str(x) for x in set(items)}
    return list(map(spelt.__getitem__, items))


def _json(field: Field) -> list[str]:
    leaves = _leaves(field, _quoted)
    for position in np.flatnonzero(~np.isfinite(field.items)):
        leaves[position] = "null"
    return field.nested(leaves, [_json_list] * len(field.levels))


def _json_list(items: list[str]) -> str:
    return f"[{', '.join(items)}]"


@cache
def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _cells(field: Field) -> list[str]:
    if not field.levels:
        return _leaves(field, _label_cell)
    separators = _SEPARATORS[: len(field.levels)]
    leaves = _leaves(field, partial(_escaped, separators))
    cells = field.nested(leaves, [separator.join for separator in separators])
    return list(map(_inert, cells)) if field.names else cells


@cache
def _label_cell(name: str) -> str:
    return _inert(_escaped("", name))


def _inert(cell: str) -> str:
    return "\\" + cell if _ACTIVE.match(cell) else cell


@cache
def _escaped(separators: str, text: str) -> str:
    def escape(letter: str) -> str:
        if letter in separators or letter == "\\":
            return "\\" + letter
        return letter if letter.isprintable() else letter.encode("unicode_escape").decode()

    return "".join(map(escape, text))
