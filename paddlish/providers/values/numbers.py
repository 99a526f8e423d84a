"""Columns of numbers: how one is written, and what its cells are worth."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.kernels.io.limits import FLOAT32_MAX
from paddlish.messages import show
from paddlish.providers.columns import AmbiguousValue, FieldError, Items
from paddlish.providers.strings import Strings
from paddlish.providers.values.missing import MISSING, find_markers, is_missing, is_word, marker_key
from paddlish.providers.values.numerals import Numeral, read_numeral
from paddlish.providers.values.units import MULTIPLES, ratio

__all__ = ["NumberFormat", "infer_number_format", "is_missing", "parse_numbers"]

Floats = NDArray[np.float64]

_BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_AS_NAN = {case(name): "nan" for name in MISSING for case in (str.lower, str.upper, str.title)}
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN_COLUMN = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?(?:e[-+]?[0-9]++)?\0)++")
_DECIMAL_POINT = re.compile(r"\.(?![0-9]{3}\0)|\b0\.")
_MAX_CATEGORIES = 25
"""A column with so few values that is not plainly one of numbers serves well as a category."""


@dataclass(frozen=True)
class NumberFormat:
    decimal: str = "."
    is_grouped: bool = False
    """Whether the other mark groups thousands, which tells what `1,234` or `1.234` is."""
    is_guess: bool = False
    """Whether all its values were like `1,234`, which were taken for thousands."""
    currency: str = ""
    unit: str = ""
    """What its values are measured in. Others of the same kind are converted."""
    has_multiples: bool = False
    """Whether `k` and `M` stand for thousands and millions."""
    missing: tuple[str, ...] = ()
    """Its own markers for a missing value."""

    @cached_property
    def sentinels(self) -> list[float]:
        """Those of its markers that are numbers, as -999 is."""
        numerals = filter(None, map(read_numeral, self.missing))
        values = [x.value(x.decimal or self.decimal) for x in numerals if not x.unit + x.currency]
        return [value for value in values if value is not None]

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether whatever Python takes for a number means just that."""
        return self.decimal == "." and self.unit != "%" and not (self.is_guess or self.sentinels)


PLAIN = NumberFormat()


def parse_numbers(items: Items, format: NumberFormat = PLAIN) -> Floats:
    """The items as numbers or rows of them, with NaN for any that is missing."""
    values, others = parse_plain_numbers(items, format.decimal)
    if others:
        numerals = {text: read_numeral(text) for text in set(others.values())}
        mark = _OTHER_MARK[format.decimal]
        is_suspect = mark in _proven_marks(numerals.values())
        if is_suspect and _proven_marks(map(read_numeral, _texts(items))) == {mark}:
            # A program with another locale has saved the file.
            return parse_numbers(items, replace(format, decimal=mark, is_grouped=True))
    if format.unit == "%" and _are_fractions(values):
        position = int((np.abs(values) > 0).argmax())
        number = float(values.flat[position])
        choice = f"{number:g}% or {100 * number:g}%"
        raise FieldError(position, f"got {number:g} in a column of percentages; write {choice}.")
    for position, text in others.items():
        try:
            values.flat[position] = _value(text, numerals[text], format)
        except ValueError as error:
            raise FieldError(position, str(error)) from None
    if format.sentinels:
        values = np.where(np.isin(values, format.sentinels), np.nan, values)
    if format.is_guess and (has_fraction := values % 1 > 0).any():
        position = int(has_fraction.argmax())
        raise FieldError(
            position,
            f"got {values.flat[position]:g}, but the commas of the training data were read as "
            "grouping thousands. If they are decimal marks, train with the option decimal ','.",
        )
    return values


def parse_number(item: Any, format: NumberFormat) -> float:
    """`parse_numbers` for one item. It raises ValueError for any that needs more care."""
    if item is None:
        return math.nan
    if isinstance(item, np.datetime64 | np.timedelta64):
        raise ValueError("it is a time")
    if isinstance(item, str):
        numeral = read_numeral(item)
        value, is_bare = _value(item, numeral, format), not (numeral and numeral.unit)
    else:
        value, is_bare = float(item), True
    is_fraction = format.unit == "%" and is_bare and 0 < abs(value) <= 1
    if is_fraction or (format.is_guess and value % 1):
        raise ValueError("the number may be misread")
    return math.nan if value in format.sentinels else value


def parse_plain_numbers(items: Items, decimal: str = ".") -> tuple[Floats, dict[int, str]]:
    """The values that need no format, and the text of the others, by flat position.

    An array of finite float64 is returned as it is.
    """
    if isinstance(items, Strings):
        return _scan(items, decimal)
    if isinstance(items, np.ndarray) and items.dtype.kind in "mM":
        items = np.where(np.isnat(items), np.nan, _seconds(items))
    others: dict[int, str] = {}
    if (values := _parse_in_bulk(items, decimal)) is None:
        cells = items.ravel().tolist() if isinstance(items, np.ndarray) else items
        numbers = [_plain_number(position, cell, decimal) for position, cell in enumerate(cells)]
        others = {position: cells[position] for position, x in enumerate(numbers) if x is None}
        shape = items.shape if isinstance(items, np.ndarray) else -1
        values = np.array(numbers, np.float64).reshape(shape)
    if (is_huge := np.abs(values) > FLOAT32_MAX).any():
        values = np.where(np.isinf(values), np.nan, values)
        if (is_huge := is_huge & ~np.isnan(values)).any():
            position = int(is_huge.argmax())
            raise FieldError(position, _too_large(np.array(items, object).flat[position]))
    return values, others


def _seconds(durations: NDArray[Any], position: int = 0) -> Any:
    if durations.dtype.kind == "M":
        raise FieldError(position, "got a date in place of a number. The type date reads those.")
    return durations / np.timedelta64(1, "s")


def _too_large(value: object) -> str:
    return f"got {show(value)}; expected a finite 32-bit number."


def _scan(items: Strings, decimal: str) -> tuple[Floats, dict[int, str]]:
    values, unparsed = items.to_floats(decimal)
    if not len(unparsed):
        return values, {}
    names, codes = items.at(items.indices.take(unparsed)).unique()
    try:
        parsed, others = parse_plain_numbers(names, decimal)
    except FieldError as error:
        error.position = int(unparsed[codes == error.position][0])
        raise
    values.put(unparsed, parsed[codes])
    left = np.isin(codes, list(others))
    texts = map(names.__getitem__, codes[left].tolist())
    return values, dict(zip(unparsed[left].tolist(), texts, strict=True))


def _parse_in_bulk(items: list[Any] | NDArray[Any], decimal: str) -> Floats | None:
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(items, np.ndarray):
            return np.asarray(items, np.float64) if items.dtype.kind in "biuf" else None
        if items and isinstance(items[0], str):
            fields: Any = map(_AS_NAN.get, items, items)
            if "_" in "".join(items):  # Python reads 1_2 as 12.
                return None
            if decimal == ",":
                fields = "\0".join(fields).replace(".", "?").replace(",", ".").split("\0")
            return np.fromiter(map(float, fields), np.float64, len(items))
        if set(map(type, items)) <= {int, float, bool, type(None)}:
            return np.array(items, np.float64)
    return None


def _plain_number(position: int, item: Any, decimal: str) -> float | None:
    """None for text that needs a format."""
    if isinstance(item, str):
        if (key := marker_key(item)) in MISSING:
            return math.nan
        if _OTHER_MARK[decimal] not in key and "_" not in key:
            with suppress(ValueError):
                return float(key.replace(",", "."))
        return None
    if isinstance(item, np.datetime64 | np.timedelta64):  # float() would count their ticks.
        return math.nan if np.isnat(item) else float(_seconds(np.asarray(item), position))
    with suppress(ValueError, TypeError, OverflowError):
        return item.total_seconds() if hasattr(item, "total_seconds") else float(item)
    if item is None or is_missing(show(item)):  # Such as pandas' NA
        return math.nan
    raise FieldError(position, f"got {show(item)} in place of a number.")


def _texts(items: Items) -> set[str]:
    if isinstance(items, Strings):
        return set(items.at(items.indices.ravel()).unique()[0])
    return {x for x in (items.flat if isinstance(items, np.ndarray) else items) if type(x) is str}


def _proven_marks(numerals: Iterable[Numeral | None]) -> set[str]:
    return {mark for x in numerals if x and (mark := x.decimal)}


def _are_fractions(values: Floats) -> bool:
    """A spreadsheet keeps 45% as 0.45, and a script that drops the sign makes it 45."""
    return bool(0 < np.fmax.reduce(np.abs(values), None, initial=0) <= 1)


def _value(text: str, numeral: Numeral | None, format: NumberFormat) -> float:
    if is_missing(text, format.missing):
        return math.nan
    if numeral is None:
        if (key := marker_key(text)) in _BOOLEANS:
            return _BOOLEANS[key]
        raise ValueError(f"got {show(text)} in place of a number.")
    value: Any = numeral.value(numeral.decimal or format.decimal)
    if numeral.is_ambiguous and _OTHER_MARK[format.decimal] in text and not format.is_grouped:
        readings = f"{numeral.by_point:g} or {numeral.by_comma:g}"
        raise ValueError(
            f"got {show(text)}, which could be {readings}. Write it as the training data does, "
            "or set the option decimal."
        )
    size = 1.0
    if numeral.unit:
        is_measured = format.unit or format.has_multiples
        size = (is_measured and ratio(numeral.unit, format.unit)) or 0
    if not size or numeral.currency not in ("", format.currency):
        units = format.currency + format.unit
        expected = f"a number in {units}" if units else "a number with no unit"
        raise ValueError(f"got {show(text)} in place of {expected}.")
    if abs(value := value * size) > FLOAT32_MAX:
        raise ValueError(_too_large(text))
    return float(value)


def infer_number_format(
    counts: Mapping[str, int],
    decimal: str | None = None,
    missing: Collection[str] = (),
    is_target: bool = False,
) -> NumberFormat | None:
    """How a column writes its numbers, from how often it has each text. None if it has none.

    `decimal` and `missing` are what the user has said. The size of a target always matters, while
    an input is standardized.
    """
    if decimal != "," and not missing and _are_plain(counts):
        return PLAIN
    given = set(map(marker_key, missing))
    present = {text: count for text, count in counts.items() if not is_missing(text, given)}
    numerals = {text: numeral for text in present if (numeral := read_numeral(text))}
    numbers = {text: present[text] for text in numerals}
    others = {text: count for text, count in present.items() if text not in numerals}
    if not numbers or (markers := find_markers(others, numbers)) is None:
        return None
    strays = [text for text in others if not is_word(text)]
    if len(strays) > 0.1 * len(numbers) or sum(map(others.__getitem__, strays)) > 0.1 * sum(
        numbers.values()
    ):
        return None
    try:
        if strays:
            problem = f"{show(strays[0])} is not a number, though nearly all its values are"
            raise AmbiguousValue(strays[0], problem, {"missing": strays[:5]})
        if (format := _infer_units(numerals, numbers)) is None:
            return None
    except AmbiguousValue:
        if len(numbers) <= _MAX_CATEGORIES:
            return None
        raise
    format = _infer_marks(numerals, format, decimal, is_target)
    return replace(format, missing=tuple(sorted(given | markers)))


def _are_plain(texts: Iterable[str]) -> bool:
    """A quick test for the usual column: bare numbers, in which no point can group thousands."""
    text = "\0".join([*filter(None, texts), ""])
    return bool(_PLAIN_COLUMN.fullmatch(text) and ("." not in text or _DECIMAL_POINT.search(text)))


def _infer_units(numerals: dict[str, Numeral], counts: dict[str, int]) -> NumberFormat | None:
    """None for codes such as `12A` and `14C`."""
    units = Counter[str]()
    for text, numeral in numerals.items():
        units[numeral.unit] += counts[text]
    currencies = {x.currency: text for text, x in numerals.items() if x.currency}
    if len(currencies) > 1:
        first, second, *_ = currencies.values()
        raise AmbiguousValue(second, f"{show(first)} and {show(second)} differ in currency", {})
    format = NumberFormat(currency=next(iter(currencies), ""))
    named = [unit for unit, _ in units.most_common() if unit]
    if not named:
        return format
    # Alone, `m` may be metres and `B` a part of a code.
    is_sum = currencies or "k" in named or all(len(unit) > 1 for unit in named)
    if len(units) > 1 and is_sum and MULTIPLES.keys() >= {*named}:
        return replace(format, has_multiples=True)
    examples = {x.unit: text for text, x in numerals.items()}
    if odd := [unit for unit in named if ratio(unit, named[0]) is None]:
        if len(named) > 3 or max(map(len, named)) == 1 or {*named} <= {"st", "nd", "rd", "th"}:
            return None
        first, second = examples[named[0]], examples[odd[0]]
        raise AmbiguousValue(second, f"{show(first)} and {show(second)} differ in unit", {})
    bare = {text: x.by_point or x.by_comma or 0 for text, x in numerals.items() if not x.unit}
    is_unit_left_out = len(named) == 1 and units[named[0]] >= units[""]
    if named == ["%"]:
        is_unit_left_out = not _are_fractions(np.array([*bare.values()]))
    if any(bare.values()) and not is_unit_left_out:
        first, second = examples[named[0]], next(filter(bare.get, bare))
        with_unit = [text for text, x in numerals.items() if x.unit]
        options = {"missing": with_unit} if len(with_unit) <= 5 else {}
        problem = f"{show(first)} has a unit, and {show(second)} has none"
        raise AmbiguousValue(first, problem, options)
    if currencies and named[0] in MULTIPLES:
        return replace(format, has_multiples=True)
    return replace(format, unit=named[0])


def _infer_marks(
    numerals: dict[str, Numeral], format: NumberFormat, decimal: str | None, is_target: bool
) -> NumberFormat:
    proofs = {mark: text for text, x in numerals.items() if (mark := x.decimal)}
    ambiguous = [text for text, x in numerals.items() if x.is_ambiguous]
    options = {"decimal": [".", ","]}
    if decimal is None and len(proofs) > 1:
        problem = f"{show(proofs['.'])} and {show(proofs[','])} have different decimal marks"
        raise AmbiguousValue(proofs[","], problem, options)
    decimal = decimal or next(iter(proofs), None)
    if decimal is None and ambiguous:
        decimal, is_guess = _guess_mark(numerals, ambiguous, format)
        if decimal is None or (is_guess and is_target):
            text, numeral = ambiguous[0], numerals[ambiguous[0]]
            problem = f"{show(text)} could be {numeral.by_point:g} or {numeral.by_comma:g}"
            raise AmbiguousValue(text, problem, options)
        format = replace(format, is_guess=is_guess)
    decimal = decimal or "."
    other = _OTHER_MARK[decimal]
    is_grouped = any(other in text and x.decimal != other for text, x in numerals.items())
    return replace(format, decimal=decimal, is_grouped=is_grouped)


def _guess_mark(
    numerals: dict[str, Numeral], ambiguous: list[str], format: NumberFormat
) -> tuple[str | None, bool]:
    """The decimal mark of a column that no value settles, and whether it is only a guess."""
    marks = {"," if "," in text else "." for text in ambiguous}
    if len(marks) > 1:
        return None, False
    whole = [abs(x.by_point) for x in numerals.values() if x.by_point and not x.is_ambiguous]
    # A program that writes a fraction as 999 would write others as 1.5, and 1000 would be grouped.
    looks_grouped = bool(whole) and max(whole) < 1000
    ends_in_zero = any(max(map(abs, filter(None, numerals[x][:2]))) % 10 == 0 for x in ambiguous)
    is_plainly_grouped = looks_grouped and (ends_in_zero or len(ambiguous) >= 50)
    if marks == {"."}:
        return (None if is_plainly_grouped and len(whole) >= 3 else "."), False
    if is_plainly_grouped or format.currency in ("$", "£", "¥", "₹"):
        return ".", False
    return (None, False) if whole else (".", True)
