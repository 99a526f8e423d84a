"""Infers a column's type from its profile, or checks the type that the user gave it."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.messages import show
from paddlish.providers.columns import AmbiguousValue, FieldError, Key
from paddlish.providers.features.tokenizer import Tokenizer
from paddlish.providers.schema import names
from paddlish.providers.schema.profile import ColumnProfile, number_format_and_strays
from paddlish.providers.schema.schema import Column
from paddlish.providers.values.categories import merged_counts
from paddlish.providers.values.dates import (
    DateFormat,
    infer_date_format,
    infer_epoch_format,
    parse_dates,
)
from paddlish.providers.values.lists import infer_list_format, split_list
from paddlish.providers.values.numbers import NumberFormat, parse_numbers

FEW_VALUES = 20
"""Up to this many distinct values, a column that is in doubt is a category."""
TOO_VARIED = "nearly every value is different"

_ZERO_PADDED = re.compile(r"^\s*0\d+\s*$", re.MULTILINE)
_PAIRS = re.compile(r"(\s*\d+:[-+.\de]++)+\s*")
_BOOLEANS = {"true", "false"}
_MIN_ROWS_FOR_IDS = 10
"""In fewer rows, any column may be unique by chance."""
_SEPARATORS = ("|", ";", ",")


class ColumnError(Exception):
    """A column that cannot be read. `remedies` maps types for `--column` to what they do."""

    def __init__(self, key: Key, value: str | None, problem: str, remedies: dict[str, str]) -> None:
        super().__init__(problem)
        self.key, self.value, self.problem, self.remedies = key, value, problem, remedies


def infer_column(profile: ColumnProfile) -> Column:
    key = profile.key
    if profile.nesting:
        return _list_column(profile, None)
    if not profile.present:
        return _skip(key, "empty")
    if names.is_unnamed(key) and profile.missing_share > 0.8:
        return _skip(key, "unnamed and mostly blank")
    if len(profile.present) <= 4 and len(merged_counts(profile.present)) == 1:
        return Column(key, "category") if profile.missing_share else _skip(key, "constant")
    if len(profile.present) <= 6 and {x.strip().lower() for x in profile.present} <= _BOOLEANS:
        return Column(key, "category")
    if names.is_id(key) or names.is_code(key):
        return _code_column(profile)
    return _date_column(profile) or _number_column(profile) or _string_column(profile)


def check_column(profile: ColumnProfile, given: Column) -> Column:
    """The user's choice, with the options that the column needs."""
    if given.type in ("number", "target"):
        if profile.nesting or (not given.options and _is_vector_text(profile)):
            vector = check_column(profile, replace(given, type="vector"))
            return vector if given.type == "number" else replace(vector, type="target")
        return _given_number(profile, given)
    if given.type == "weight":
        if profile.nesting:
            raise ColumnError(
                profile.key, None, "its cells are lists, but a weight is one number", {}
            )
        return _given_number(profile, given)
    if given.type == "date":
        return _given_date(profile, given)
    if given.type == "sparse" and not _is_sparse(profile):
        raise ColumnError(profile.key, None, "it has no id:value pairs", {})
    if given.type in ("tokens", "tags") and not given.options and not profile.nesting:
        lists = infer_list_format(profile.counts)
        return replace(given, options={"separator": ","} if lists and lists.is_bracketed else {})
    if given.type in ("vector", "categories", "labels"):
        separator = given.options.get("separator") or _separator(profile)
        given = replace(given, options={"separator": separator} if separator else {})
        if given.type == "vector" and _list_column(profile, separator).type != "vector":
            raise ColumnError(
                profile.key, None, "its cells are not equally long lists of numbers", {}
            )
    if given.type == "labels":
        vectors = sampled_vectors(profile, given.options.get("separator"))
        if vectors is not None and vectors.shape[1] > 1 and np.isin(vectors, (0, 1)).all():
            return replace(given, is_multi_hot=True)
    if given.type in ("category", "label") and profile.max_length > (given.type == "label"):
        plural = "categories" if given.type == "category" else "labels"
        raise ColumnError(profile.key, None, "its cells are lists", {plural: ""})
    return given


def _is_sparse(profile: ColumnProfile) -> bool:
    if profile.nesting:
        return profile.nesting == "sparse"
    return all(map(_PAIRS.fullmatch, profile.present))


def _is_vector_text(profile: ColumnProfile) -> bool:
    """Where a comma separates, `1,5` would be a vector of two."""
    lists = infer_list_format(dict.fromkeys(islice(profile.present, 50), 1))
    return bool(lists and lists.is_numbers and (lists.is_bracketed or lists.separator != ","))


def is_zero_padded(profile: ColumnProfile) -> bool:
    return any(code.strip(" 0") for code in _ZERO_PADDED.findall("\n".join(profile.present)))


def sampled_vectors(profile: ColumnProfile, separator: str | None) -> NDArray[np.float64] | None:
    """None unless its cells are equally long lists of numbers."""
    lists = [split_list(cell, separator) for cell in _sampled_lists(profile, separator)]
    if len(set(map(len, lists))) == 1 and lists[0]:
        with suppress(FieldError):
            return parse_numbers(list(chain.from_iterable(lists))).reshape(len(lists), -1)
    return None


def _sampled_lists(profile: ColumnProfile, separator: str | None) -> list[Any]:
    if profile.nesting:
        return profile.lists
    return [split_list(text, separator) for text in list(profile.present)[:500]]


def _skip(key: Key, reason: str) -> Column:
    return Column(key, "skip", note=reason)


def _is_unique(profile: ColumnProfile) -> bool:
    return profile.distinct >= min(_MIN_ROWS_FOR_IDS, profile.rows) and profile.unique_share > 0.9


def _code_column(profile: ColumnProfile) -> Column:
    if profile.mean_words >= 3 or not all(map(_is_whole, profile.head)):
        return _number_column(profile) or _string_column(profile)
    return _skip(profile.key, "an id") if _is_unique(profile) else _category(profile)


def _is_whole(cell: Any) -> bool:
    return not re.fullmatch(r"-?\d+\.\d{3,}", str(cell).rstrip("0"))


def _category(profile: ColumnProfile) -> Column:
    is_rare = profile.distinct > FEW_VALUES and profile.unique_share > 0.5
    note = f"{profile.unique_share:.0%} of its values occur once, and teach nothing" * bool(is_rare)
    return Column(profile.key, "category", note=note)


def _date_column(profile: ColumnProfile, given: Column | None = None) -> Column | None:
    """The user's word that it has dates makes any few other values missing."""
    order, strays = given.options.get("order") if given else None, list[str]()
    while True:
        try:
            format = infer_date_format(profile.counts, order, strays)
            return _dates(profile.key, format) if format else None
        except AmbiguousValue as error:
            options = dict(error.options)
            if given and (more := set(options.get("missing", ())) - set(strays)):
                strays += sorted(more)
                continue
            if not given and "order" not in options and profile.distinct <= FEW_VALUES:
                return None
            remedies = {f"date:{each}": "" for each in options.get("order", ()) if each != order}
            if "missing" in options:
                remedies = {"date": "to read such values as missing"}
            raise ColumnError(profile.key, error.value, error.problem, remedies) from None


def _dates(key: Key, format: DateFormat) -> Column:
    options = {"order": format.order, "epoch": format.epoch, "missing": list(format.missing)}
    return Column(key, "date", {name: x for name, x in options.items() if x}, format=format)


def _given_date(profile: ColumnProfile, given: Column) -> Column:
    if epoch := given.options.get("epoch"):
        missing = _given_number(profile, replace(given, type="number")).format.missing
        return _dates(profile.key, DateFormat(epoch=epoch, missing=missing))
    if column := _date_column(profile, given):
        return column
    if not given.options and (numbers := infer_numbers(profile)[0]):
        values = profile.histogram(numbers)[0]
        if format := infer_epoch_format("time", values[0], values[-1]):
            return _dates(profile.key, replace(format, missing=numbers.missing))
        remedies = {"date:s": "for seconds since 1970", "date:ms": "for milliseconds"}
        raise ColumnError(profile.key, None, "its numbers are not dates as they stand", remedies)
    format = DateFormat(order=(order := given.options.get("order")))
    wanted = f"a date in the order {order}" if order else "a date"
    raise _unreadable(profile, lambda texts: parse_dates(texts, format), wanted)


def infer_numbers(
    profile: ColumnProfile, column_type: str = "number", decimal: str | None = None
) -> tuple[NumberFormat | None, list[str]]:
    """How the column writes numbers, and the few values in it that are not numbers."""
    try:
        return number_format_and_strays(profile.counts, decimal, column_type == "target")
    except AmbiguousValue as error:
        marks = dict(error.options).get("decimal", ())
        remedies = {f"{column_type}:{x}": f"if {x!r} is the decimal mark" for x in marks}
        raise ColumnError(profile.key, error.value, error.problem, remedies) from None


def _numbers(key: Key, column_type: str, format: NumberFormat) -> Column:
    options: dict[str, Any] = {"missing": list(format.missing)} if format.missing else {}
    if format.decimal == "," or (format.is_grouped and not format.is_guess):
        options["decimal"] = format.decimal
    note = f"{', '.join(map(show, format.missing))} read as missing" if format.missing else ""
    return Column(key, column_type, options, note, format)


def _given_number(profile: ColumnProfile, given: Column) -> Column:
    format = infer_numbers(profile, given.type, given.options.get("decimal"))[0]
    if format is None:
        format = NumberFormat(given.options.get("decimal", "."))
        error = _unreadable(profile, lambda texts: parse_numbers(texts, format), "a number")
        if error.value is not None or not profile.present:  # Booleans are 0 and 1.
            raise error
    column = _numbers(given.key, given.type, format)
    return replace(column, options={**column.options, **given.options})


def _unreadable(profile: ColumnProfile, parse: Any, wanted: str) -> ColumnError:
    texts = list(profile.present)
    try:
        parse(texts)
    except FieldError as error:
        value = texts[error.position]
        return ColumnError(profile.key, value, f"got {show(value)} in place of {wanted}", {})
    return ColumnError(profile.key, None, f"no one way of writing {wanted} fits its values", {})


def _number_column(profile: ColumnProfile) -> Column | None:
    key = profile.key
    try:
        format, strays = infer_numbers(profile)
    except ColumnError as error:
        if not error.remedies and profile.distinct <= FEW_VALUES:
            return None
        raise
    if format is None:
        return None
    if is_zero_padded(profile):
        return _skip(key, "an id") if _is_unique(profile) else _category(profile)
    if strays:
        if profile.distinct <= FEW_VALUES:
            return Column(key, "category")
        problem = f"got {show(strays[0])} among numbers"
        remedies = {"number": "to read such values as missing", "category": ""}
        raise ColumnError(key, strays[0], problem, remedies)
    values, counts = profile.histogram(format)
    if not len(values):
        return _skip(key, "empty")
    if len(values) == 1:
        return Column(key, "category")
    could_be_time = not names.is_serial(key) and (
        names.is_period(key) or not names.is_quantity(key)
    )
    if could_be_time and (epoch := infer_epoch_format(str(key), values[0], values[-1])):
        return _dates(key, replace(epoch, missing=format.missing))
    if (values == np.floor(values)).all() and _are_row_numbers(profile, values, int(counts.sum())):
        return _skip(key, "row numbers")
    return _numbers(key, "number", format)


def _are_row_numbers(profile: ColumnProfile, values: Any, count: int) -> bool:
    """Measurements are unique only by chance, which takes a range far wider than their number."""
    key = profile.key
    if isinstance(key, str) and names.is_row_index(key):
        return True
    if len(values) < max(count, _MIN_ROWS_FOR_IDS) or count < profile.rows:
        return False
    if names.is_quantity(key) or names.is_period(key) or names.is_variable(key):
        return False
    if names.is_serial(key):
        return True
    density = count / (values[-1] - values[0] + 1)
    if profile.position > 0:
        return bool(density == 1 and values[0] in (0, 1))
    return bool(density == 1 or (density > 0.7 and count > 2 * FEW_VALUES))


def _string_column(profile: ColumnProfile) -> Column:
    key, words = profile.key, profile.mean_words
    if words > 2 and _is_sparse(profile):
        return Column(key, "sparse")
    if lists := infer_list_format(profile.counts):
        return _list_column(profile, lists.separator)
    is_varied = profile.distinct > FEW_VALUES
    distinct_share = len(profile.present) / sum(profile.present.values())
    if isinstance(key, str) and names.is_row_index(key) and _is_unique(profile):
        return _skip(key, "row names")
    if words >= 3 and (
        distinct_share > 0.5 or (is_varied and (distinct_share > 0.1 or words >= 6))
    ):
        return Column(key, "text")
    if is_varied and profile.unique_share > 0.5 and _has_recurring_words(profile):
        return Column(key, "text")
    if _is_unique(profile) and profile.missing_share < 0.05:
        return _skip(key, TOO_VARIED)
    return _category(profile)


def _has_recurring_words(profile: ColumnProfile) -> bool:
    """As titles, addresses and paths have, though no two of them are the same."""
    tokenize = Tokenizer(lowercase=True).tokenize
    texts = [set(tokenize(text)) for text in list(profile.present)[:1000]]
    counts = Counter(word for text in texts for word in text)
    telling = {x for x, n in counts.items() if 1 < n < 0.9 * len(texts) and not x.isdigit()}
    is_hex = all(re.fullmatch(r"[\da-f]+", word) for word in telling)
    return not is_hex and 2 * sum(not telling.isdisjoint(text) for text in texts) > len(texts)


def _separator(profile: ColumnProfile) -> str | None:
    """Of a column that the user calls lists."""
    if profile.nesting:
        return None
    if lists := infer_list_format(profile.counts):
        return lists.separator
    return next((x for x in _SEPARATORS if any(x in text for text in profile.present)), None)


def _list_column(profile: ColumnProfile, separator: str | None) -> Column:
    key, options = profile.key, {"separator": separator} if separator else {}
    if profile.nesting in ("sparse", "arrays"):
        is_words = any(isinstance(item, str) for cell in profile.lists[:1] for item in cell)
        array_type = "categories" if is_words else "vector"
        return Column(key, "sparse" if profile.nesting == "sparse" else array_type)
    lists = _sampled_lists(profile, separator)
    if any(isinstance(cell, dict) for cell in lists):
        return _skip(key, "objects")
    lists = [cell if isinstance(cell, list | tuple) else split_list(cell) for cell in lists]
    items = [item for cell in lists for item in cell]
    if not items:
        return _skip(key, "empty")
    if any(isinstance(item, list | tuple | dict) for item in items):
        return _skip(key, "nested lists or objects")
    lengths = Counter(len(cell) for cell in lists if cell)
    try:
        numbers = parse_numbers(items[:20_000])
    except FieldError:
        is_prose = names.words_of(key) in names.TOKEN_NAMES
        return Column(key, "tokens" if is_prose else "categories", options)
    is_ids = names.words_of(key).endswith(("ids", "id"))
    if not is_ids and lengths.most_common(1)[0][1] > 0.9 * lengths.total():
        return Column(key, "vector", options)
    if (numbers == np.floor(numbers)).all():
        return Column(key, "categories", options)
    return _skip(key, "lists of numbers that differ in length")
