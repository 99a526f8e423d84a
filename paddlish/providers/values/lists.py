"""Cells that are lists, and their spellings in text."""

import ast
import csv
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import Cells, Ragged, to_ragged
from paddlish.providers.values.missing import is_missing
from paddlish.providers.values.numerals import read_numeral

_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_STRINGS = re.compile(rf"(?:{_QUOTED})(?:\s+(?:{_QUOTED}))+")
_NUMBER = r"(?:[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)|true|false)"
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE).fullmatch
_WRAPPED = re.compile(r"(?:array|tensor)\((\[.*\])(?:,\s*dtype=[^)]*)?\)|c(\(.*\))", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[^()]*)\)")
_SEPARATORS = "|;,"


@dataclass(frozen=True)
class ListFormat:
    separator: str | None
    """None is any white space."""
    is_bracketed: bool
    is_numbers: bool
    length: int | None
    """That of every list, if they are equally long."""


def parse_lists(cells: Cells, separator: str | None = None) -> Ragged:
    if isinstance(cells, Ragged):
        return cells
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        offsets = np.arange(len(cells) + 1) * cells.shape[1]
        return Ragged(cells.reshape(-1, *cells.shape[2:]), offsets)
    return to_ragged([split_list(cell, separator) for cell in cells])


def split_list(cell: Any, separator: str | None = None) -> list[Any]:
    """A cell's items. A missing cell has none, and any other that is no list is its only item."""
    if isinstance(cell, str):
        if not (text := cell.strip()):
            return []
        if text[-1] in ")]}" and (items := bracketed_items(text, separator)) is not None:
            return items
        return [item.strip() for item in cell.split(separator)] if separator else text.split()
    if isinstance(cell, np.ndarray):
        return list(np.atleast_1d(cell).tolist())
    if isinstance(cell, list | tuple):
        return list(cell)
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return [] if cell is None or is_missing(show(cell)) else [cell]


def split_pairs(cell: Any, separator: str | None = None) -> list[Any]:
    """A sparse vector's items: ids, or pairs of an id and a weight, as in `3:0.5` or `{3: 0.5}`."""
    if isinstance(cell, Mapping):
        return list(cell.items())
    if isinstance(cell, str) and ":" in cell:
        text = re.sub(r"\s*:\s*", ":", re.sub(r"""[{}\[\]"']""", "", cell))
        items = text.split(separator) if separator else text.replace(",", " ").split()
        return [item.split(":") for item in items]
    return split_list(cell, separator)


def parse_sets(cells: Cells, separator: str | None = None) -> Ragged:
    if isinstance(cells, Ragged) or (isinstance(cells, np.ndarray) and cells.ndim > 1):
        return parse_lists(cells)
    return to_ragged([split_set(cell, separator) for cell in cells])


def split_set(cell: Any, separator: str | None = None) -> list[Any]:
    """A cell's labels. Brackets mark a list whatever the separator, and a blank is no label."""
    is_bracketed = isinstance(cell, str) and cell.rstrip()[-1:] in ("]", "}")
    if not is_bracketed or (items := bracketed_items(cell, ",")) is None:
        items = split_list(cell, separator)
    return [item for item in items if item is not None and item != ""]


def bracketed_items(text: str, separator: str | None = None) -> list[Any] | None:
    """The items of a list as JSON, Python, NumPy, R or Postgres writes it. None for other text.

    Words with no quotes are a list only where commas separate, since `[laughs]` may be a token.
    """
    text = text.strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1] or wrapped[2]
    if len(text) < 2 or _CLOSERS.get(text[0]) != text[-1]:
        return None
    inside = text[1:-1].strip()
    if inside.endswith(",") and text[0] != "(":  # As R's row name [1,] does
        return None
    if not separator and text[1] == text[-2] == " " and not re.search(r"\S[.,]", inside):
        return None  # The brackets are tokens themselves.
    if "np." in inside:
        inside = _NUMPY_SCALAR.sub(r"\1", inside)
    with suppress(ValueError, RecursionError):
        items = json.loads(f"[{inside}]")
        # In round brackets, one number or one quotation is more often a remark.
        return list(items) if text[0] != "(" or len(items) > 1 or separator else None
    if _NUMPY_STRINGS.fullmatch(inside):
        inside = ",".join(re.findall(_QUOTED, inside))
    if inside[0] in "'\"" or inside.startswith(("None", "[", "(")):
        errors = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            return list(ast.literal_eval(f"[{inside}]"))
    numbers = inside.replace(",", " ").split()
    if all(map(_IS_NUMBER, numbers)) and (text[0] != "(" or "," in inside):
        return numbers
    if separator != "," or text[0] in inside or (text[0] == "{" and re.search("['\"]:", inside)):
        return None
    with suppress(csv.Error):
        words = next(csv.reader([inside], skipinitialspace=True, escapechar="\\"))
        return [None if word == "NULL" else word.strip() for word in words]
    return None


def infer_list_format(counts: Mapping[str, int]) -> ListFormat | None:
    """How a column of text spells lists. None if it does not."""
    texts = [text for text in counts if not is_missing(text)]
    if not texts:
        return None
    if all(text.rstrip()[-1] in ")]}" for text in texts):
        lists = [x for text in texts if (x := bracketed_items(text, ",")) is not None]
        is_remark = all(x.lstrip()[0] == "(" for x in texts) and all(len(x) < 2 for x in lists)
        if len(lists) == len(texts) and not is_remark:
            return _described(",", True, lists)
    for separator in [*_SEPARATORS, None]:
        if any((separator or " ") in text for text in texts):
            lists = [list(map(str, split_list(text, separator))) for text in texts]
            format = _described(separator, False, lists)
            is_vector = format.is_numbers and (format.length or 0) > 1
            if is_vector and (separator or _has_fractions(lists) or (format.length or 0) > 4):
                return format
            if separator and _are_sets(lists):
                return format
    return None


def _has_fractions(lists: list[list[str]]) -> bool:
    """Telephone numbers have spaces too."""
    return any("." in item for item in chain.from_iterable(lists))


def _described(separator: str | None, is_bracketed: bool, lists: list[list[Any]]) -> ListFormat:
    items = [x for x in chain.from_iterable(lists) if x is not None and not is_missing(str(x))]
    is_numbers = bool(items) and all(
        type(x) in (int, float) or (isinstance(x, str) and _is_bare_number(x)) for x in items
    )
    lengths = set(map(len, lists)) - {0}
    length = lengths.pop() if len(lengths) == 1 else None
    return ListFormat(separator, is_bracketed, is_numbers, length)


def _is_bare_number(text: str) -> bool:
    return bool(_IS_NUMBER(text) or ((numeral := read_numeral(text)) and not numeral.unit))


def _are_sets(lists: list[list[str]]) -> bool:
    """Whether they combine a few short labels, unlike sentences and `Paris, France`."""
    names = set(chain.from_iterable(lists))
    several = [items for items in lists if len(items) > 1]
    if len(several) < max(1, 0.1 * len(lists)) or len(names) > len(lists):
        return False
    if sum(len(name.split()) for name in names) > 3 * len(names):
        return False
    later = {item for items in several for item in items[1:]}
    first = {items[0] for items in lists if items}
    return len(first & later) >= 0.25 * min(len(first), len(later))
