"""Schema inference: guesses the role of each column of a user's file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paddlish.errors import DataError
from paddlish.messages import choices
from paddlish.providers.columns import FieldError
from paddlish.providers.formats.table import name_key
from paddlish.providers.values.missing import MISSING
from paddlish.providers.values.numbers import NumberFormat, parse_numbers

_MAX_UNIQUE = 100_000
_MAX_INTEGER_CLASSES = 20
_CLICK_NAMES = ("click", "clicked", "is_click")
_LABEL_NAMES = ("label", "labels", "target", "class", *_CLICK_NAMES, "y", "sentiment")
_ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z]Id$|^index$|^$")
_NUMBER_LIKE = re.compile(r"[-+\u2212]?[$€£]?(\d[\d,'\s]*(\.\d*)?|\.\d+|[\d.]*,\d+)\s?[%€]?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(eq=False)
class ColumnProfile:
    """Statistics of one column."""

    key: str | int
    position: int
    counts: Counter[str] = field(default_factory=Counter)
    """Of its first unique values."""
    parse_errors: dict[str, tuple[int, str]] = field(default_factory=dict)
    """By decimal mark, the line and the problem of its first value that is not a number."""
    sums: dict[str, np.ndarray] = field(default_factory=dict)
    """By decimal mark, the count, sum and sum of squares of its numbers."""

    def add(self, values: Sequence[str], lines: Sequence[int]) -> None:
        if not self.is_high_cardinality:
            # The start of a text is enough to tell it from others.
            self.counts.update(x[:200] for x in map(str.strip, values) if x.lower() not in MISSING)
        for mark in (mark for mark in ".," if mark not in self.parse_errors):
            if mark == "," and "." not in self.parse_errors:
                continue
            try:
                parsed = parse_numbers(list(values), NumberFormat(mark))
            except FieldError as error:
                self.parse_errors[mark] = lines[error.position], error.problem
            else:
                parsed = parsed[~np.isnan(parsed)]
                sums = np.array([len(parsed), parsed.sum(), parsed @ parsed])
                self.sums[mark] = self.sums.get(mark, 0) + sums

    @property
    def is_high_cardinality(self) -> bool:
        return len(self.counts) > _MAX_UNIQUE

    @property
    def decimal(self) -> str | None:
        """The decimal mark with which every value parses, unless a comma might group thousands."""
        if "." not in self.parse_errors:
            return "."
        is_unambiguous = any("," in x and not _THOUSANDS.fullmatch(x) for x in self.counts)
        return "," if "," not in self.parse_errors and is_unambiguous else None

    @property
    def unique_ratio(self) -> float:
        return len(self.counts) / max(self.counts.total(), 1)

    @property
    def mean_words(self) -> float:
        """Mean words per value. Three extra bytes of UTF-8 count as a word, for CJK text."""
        text = " ".join(self.counts)
        return (len(text.split()) + (len(text.encode()) - len(text)) / 3) / max(len(self.counts), 1)

    @property
    def is_integer(self) -> bool:
        return all(re.fullmatch(r"[-+]?\d+([.,]0*)?", value) for value in self.counts)

    @property
    def is_continuous(self) -> bool:
        max_classes = _MAX_INTEGER_CLASSES if self.is_integer else 2
        return self.decimal is not None and len(self.counts) > max_classes

    @property
    def is_click_label(self) -> bool:
        return name_key(str(self.key)) in _CLICK_NAMES and len(self.counts) == 2

    def mean_and_deviation(self) -> tuple[float, float]:
        count, total, squares = self.sums[self.decimal or "."]
        mean = total / count
        return float(mean), float(max(squares / count - mean**2, 0) ** 0.5) or 1.0

    def role(self, file: str) -> str:
        is_named_id = bool(_ID_NAME.search(str(self.key)))
        is_unique = self.unique_ratio > 0.95
        if len(self.counts) <= 1 or (is_unique and is_named_id):
            return "skip"
        if self.decimal:
            is_row_number = self.unique_ratio == 1 and self.is_integer and self._is_consecutive()
            return "skip" if is_row_number else "category" if is_named_id else "number"
        number_like = sum(count for x, count in self.counts.items() if _NUMBER_LIKE.fullmatch(x))
        if number_like > 0.9 * self.counts.total() and not is_named_id:
            raise self.parse_error(file)
        if self.mean_words >= 3 and (self.unique_ratio > 0.1 or self.mean_words >= 6):
            return "text"
        return "skip" if is_unique else "category"

    def parse_error(self, file: str) -> DataError:
        line, problem = self.parse_errors["."]
        return DataError(
            f"{file}, line {line}, column {self.key!r}: {problem.partition(' If the comma')[0]} "
            f"Mend the column, or give it another type, as in --column '{self.key}=category'."
        )

    def _is_consecutive(self) -> bool:
        parsed = parse_numbers(list(self.counts), NumberFormat(self.decimal or "."))
        return len(parsed) > 2 and bool((np.diff(parsed) == 1).all())


def find_column(profiles: Sequence[ColumnProfile], wanted: str, flag: str) -> ColumnProfile:
    named = [each for each in profiles if name_key(str(each.key)) == name_key(wanted)]
    numbered = [each for each in profiles if str(each.position + 1) == wanted]
    for each in named + numbered:
        return each
    known = choices(wanted, (str(each.key) for each in profiles))
    raise DataError(f"{flag}: there is no column {wanted!r}; {known}")


def choose_label(profiles: Sequence[ColumnProfile]) -> ColumnProfile:
    """By its name; or else the last column, unless it has too many values to be classes."""
    by_name = {name_key(str(each.key)): each for each in profiles}
    if named := [by_name[name] for name in _LABEL_NAMES if name in by_name]:
        return named[0]
    nonempty = [each for each in profiles if each.counts] or list(profiles)
    last = nonempty[-1]
    is_classes = len(last.counts) <= max(2, last.counts.total() // 20) and last.mean_words < 6
    if is_classes or (last.decimal and len(nonempty) > 1):
        return last
    varied = [each for each in (nonempty[0], last, *nonempty) if len(each.counts) > 1]
    return min(varied, key=lambda each: (len(each.counts), each.mean_words), default=last)


def choose_roles(
    profiles: Sequence[ColumnProfile], label: ColumnProfile, given: Mapping[str, str], file: str
) -> dict[ColumnProfile, str]:
    chosen = {find_column(profiles, name, "--column"): role for name, role in given.items()}
    chosen.setdefault(label, "target" if label.is_continuous else "label")
    if [each for each, role in chosen.items() if role in ("label", "target")] != [label]:
        raise DataError(f"just the column to predict, {label.key!r}, is a label or a target")
    roles = {each: chosen.get(each) or each.role(file) for each in profiles}
    for each, role in roles.items():
        if role in ("number", "target") and not each.decimal:
            raise each.parse_error(file)
    return roles
