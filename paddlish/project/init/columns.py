"""Works out what the columns of a user's table are for."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paddlish.errors import DataError
from paddlish.providers.features.numeric import MISSING, CellError, numbers
from paddlish.providers.formats.csv_dialect import name_key
from paddlish.providers.options import choices

_MOST_COUNTED = 100_000
_MOST_NUMBERED_CLASSES = 20
_CLICK_NAMES = ("click", "clicked", "is_click")
_LABEL_NAMES = ("label", "labels", "target", "class", *_CLICK_NAMES, "y", "sentiment")
_ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z]Id$|^index$|^$")
_NUMBER_LIKE = re.compile(r"[-+\u2212]?[$€£]?(\d[\d,'\s]*(\.\d*)?|\.\d+|[\d.]*,\d+)\s?[%€]?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(eq=False)
class Profile:
    """What has been seen of one column."""

    key: str | int
    position: int
    counts: Counter[str] = field(default_factory=Counter)
    """Of its first distinct values."""
    faults: dict[str, tuple[int, str]] = field(default_factory=dict)
    """By decimal mark, the line and the problem of its first cell that is not a number."""
    sums: dict[str, np.ndarray] = field(default_factory=dict)
    """By decimal mark, the count, sum and sum of squares of its numbers."""

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        if not self.is_vast:
            # The start of a text is enough to tell it from others.
            self.counts.update(x[:200] for x in map(str.strip, cells) if x.lower() not in MISSING)
        for mark in (mark for mark in ".," if mark not in self.faults):
            if mark == "," and "." not in self.faults:
                continue
            try:
                values = numbers(list(cells), mark)
            except CellError as error:
                self.faults[mark] = lines[error.position], error.problem
            else:
                values = values[~np.isnan(values)]
                sums = np.array([len(values), values.sum(), values @ values])
                self.sums[mark] = self.sums.get(mark, 0) + sums

    @property
    def is_vast(self) -> bool:
        return len(self.counts) > _MOST_COUNTED

    @property
    def decimal(self) -> str | None:
        """The mark with which every cell is a number, unless a comma might group thousands."""
        if "." not in self.faults:
            return "."
        has_proof = any("," in x and not _GROUPED.fullmatch(x) for x in self.counts)
        return "," if "," not in self.faults and has_proof else None

    @property
    def variety(self) -> float:
        return len(self.counts) / max(self.counts.total(), 1)

    @property
    def words(self) -> float:
        """In a cell, on average. Three bytes beyond ASCII count as one, for Chinese and its kin."""
        text = " ".join(self.counts)
        return (len(text.split()) + (len(text.encode()) - len(text)) / 3) / max(len(self.counts), 1)

    @property
    def is_whole(self) -> bool:
        return all(re.fullmatch(r"[-+]?\d+([.,]0*)?", cell) for cell in self.counts)

    @property
    def is_continuous(self) -> bool:
        most = _MOST_NUMBERED_CLASSES if self.is_whole else 2
        return self.decimal is not None and len(self.counts) > most

    @property
    def means_clicks(self) -> bool:
        return name_key(str(self.key)) in _CLICK_NAMES and len(self.counts) == 2

    def mean_and_deviation(self) -> tuple[float, float]:
        count, total, squares = self.sums[self.decimal or "."]
        mean = total / count
        return float(mean), float(max(squares / count - mean**2, 0) ** 0.5) or 1.0

    def role(self, file: str) -> str:
        is_named_id = bool(_ID_NAME.search(str(self.key)))
        is_unique = self.variety > 0.95
        if len(self.counts) <= 1 or (is_unique and is_named_id):
            return "skip"
        if self.decimal:
            is_row_number = self.variety == 1 and self.is_whole and self._counts_up()
            return "skip" if is_row_number else "category" if is_named_id else "number"
        number_like = sum(count for x, count in self.counts.items() if _NUMBER_LIKE.fullmatch(x))
        if number_like > 0.9 * self.counts.total() and not is_named_id:
            raise self.refusal(file)
        if self.words >= 3 and (self.variety > 0.1 or self.words >= 6):
            return "text"
        return "skip" if is_unique else "category"

    def refusal(self, file: str) -> DataError:
        line, problem = self.faults["."]
        return DataError(
            f"{file}, line {line}, column {self.key!r}: {problem.partition(' If the comma')[0]} "
            f"Mend the column, or give it another type, as in --column '{self.key}=category'."
        )

    def _counts_up(self) -> bool:
        values = numbers(list(self.counts), self.decimal or ".")
        return len(values) > 2 and bool((np.diff(values) == 1).all())


def find_column(profiles: Sequence[Profile], wanted: str, flag: str) -> Profile:
    named = [each for each in profiles if name_key(str(each.key)) == name_key(wanted)]
    numbered = [each for each in profiles if str(each.position + 1) == wanted]
    for each in named + numbered:
        return each
    known = choices(wanted, (str(each.key) for each in profiles))
    raise DataError(f"{flag}: there is no column {wanted!r}; {known}")


def choose_label(profiles: Sequence[Profile]) -> Profile:
    """By its name; or else the last column, unless it has too many values to be classes."""
    by_name = {name_key(str(each.key)): each for each in profiles}
    if named := [by_name[name] for name in _LABEL_NAMES if name in by_name]:
        return named[0]
    filled = [each for each in profiles if each.counts] or list(profiles)
    last = filled[-1]
    is_classes = len(last.counts) <= max(2, last.counts.total() // 20) and last.words < 6
    if is_classes or (last.decimal and len(filled) > 1):
        return last
    varied = [each for each in (filled[0], last, *filled) if len(each.counts) > 1]
    return min(varied, key=lambda each: (len(each.counts), each.words), default=last)


def choose_roles(
    profiles: Sequence[Profile], label: Profile, given: Mapping[str, str], file: str
) -> dict[Profile, str]:
    chosen = {find_column(profiles, name, "--column"): role for name, role in given.items()}
    chosen.setdefault(label, "target" if label.is_continuous else "label")
    if [each for each, role in chosen.items() if role in ("label", "target")] != [label]:
        raise DataError(f"just the column to predict, {label.key!r}, is a label or a target")
    roles = {each: chosen.get(each) or each.role(file) for each in profiles}
    for each, role in roles.items():
        if role in ("number", "target") and not each.decimal:
            raise each.refusal(file)
    return roles
