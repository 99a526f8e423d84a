"""Reads the label of every row, as the split and the recipes need it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.columns import Cells, FieldError, Items, offsets_of, row_count, to_list
from paddlish.providers.schema.schema import Column
from paddlish.providers.values.categories import canonical, factorize, merge_spellings
from paddlish.providers.values.lists import parse_lists
from paddlish.providers.values.numbers import is_missing, parse_numbers

Index = NDArray[np.int64]

_MAY_BE_CLASSES = ("none", "nil", "unknown", "undefined", "missing", "not applicable")
"""Markers of a missing number that people also choose as the name of a class."""
_QUARTILES = (0.25, 0.5, 0.75)
_MIN_SPELLING_COUNT = 10
_MIN_SUMMED = 10


@dataclass(frozen=True)
class Labels:
    """Those of the rows that have one."""

    is_labelled: NDArray[np.bool_]
    """For every row of the table."""
    classes: list[str]
    ids: Index
    offsets: Index
    """Where each labelled row's class `ids` start."""
    targets: NDArray[np.float64] | None = None
    """For a regression, a row of numbers in place of the classes."""
    has_total: bool = False
    """Whether a row was left out, as its target is the sum of the others."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def unlabelled(self) -> int:
        return len(self.is_labelled) - len(self) - self.has_total

    @property
    def rows(self) -> Index:
        """The row of each of `ids`."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def select(self, is_chosen: NDArray[np.bool_]) -> "Labels":
        """Those of some of the labelled rows, with only the classes that they have."""
        ids = self.ids[is_chosen[self.rows]]
        is_present = np.bincount(ids, minlength=len(self.classes)) > 0
        return Labels(
            np.ones(is_chosen.sum(), np.bool_),
            list(compress(self.classes, is_present)),
            (np.cumsum(is_present) - 1)[ids],
            np.append(0, np.cumsum(np.diff(self.offsets)[is_chosen])),
            None if self.targets is None else self.targets[is_chosen],
        )

    def strata(self) -> Index:
        """For each row its rarest class, or -1; for a regression, its quartile."""
        if self.targets is not None:
            values = self.targets[:, 0]
            return np.asarray(np.digitize(values, np.quantile(values, _QUARTILES), right=True))
        if len(self.ids) == len(self) and (np.diff(self.offsets) == 1).all():
            return self.ids
        by_rarity = np.argsort(np.bincount(self.ids), kind="stable")
        ranks = np.full(len(self), len(by_rarity))
        np.minimum.at(ranks, self.rows, np.argsort(by_rarity)[self.ids])
        return np.asarray(np.append(by_rarity, -1)[ranks])


class SpellingCoder:
    """Gathers a column batch by batch, as a code for each item."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._parts = [np.empty(0, np.int64)]

    def add(self, items: Items) -> None:
        texts, codes = factorize(items)
        known = [self._codes.setdefault(text, len(self._codes)) for text in texts]
        self._parts.append(np.array(known, np.int64)[codes])

    def result(self) -> tuple[dict[str, int], Index]:
        """The count of each spelling, and each item's position among them."""
        codes = np.concatenate(self._parts)
        return dict(zip(self._codes, np.bincount(codes).tolist(), strict=True)), codes

    def values(self, missing: Collection[str] = ()) -> tuple[list[str], Index]:
        """The name of each value, and each item's position among them: -1 if it is `missing`."""
        counts, codes = self.result()
        merged = merge_spellings({x: n for x, n in counts.items() if x not in missing})
        ids = {name: id for id, name in enumerate(dict.fromkeys(merged.values()))}
        by_code = [ids[merged[text]] if text in merged else -1 for text in counts]
        return list(ids), np.array(by_code, np.int64)[codes]


class LabelReader:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._coder = SpellingCoder()
        self._targets: list[NDArray[np.float64]] = []
        self._lengths = [np.empty(0, np.int64)]
        self._is_absent = [np.empty(0, np.bool_)]

    def add(self, cells: Cells) -> None:
        if self._column.type == "target" or self._column.is_multi_hot:
            self._targets.append(self._numbers(cells))
        elif self._column.type == "label":
            self._coder.add(_sole_items(cells))
        else:
            separator = self._column.options.get("separator")
            lists = parse_lists(cells, separator)
            self._coder.add(lists.items)
            self._lengths.append(lengths := np.diff(lists.offsets))
            self._is_absent.append(self._find_absent(cells, lengths == 0, separator))

    def _numbers(self, cells: Any) -> NDArray[np.float64]:
        if self._column.format:
            return parse_numbers(cells, self._column.format).reshape(row_count(cells), 1)
        lists = parse_lists(cells, self._column.options.get("separator"))
        lengths = np.diff(lists.offsets)
        width = self._targets[0].shape[1] if self._targets else int(lengths[lengths.argmax()])
        if (is_odd := (lengths > 0) & (lengths != width)).any():
            at = int(is_odd.argmax())
            raise FieldError(at, f"got {lengths[at]} numbers, and {width} in other rows")
        targets = np.full((len(lengths), width), np.nan)
        targets[lengths > 0] = parse_numbers(lists.items).reshape(-1, width)
        return targets

    def _find_absent(self, cells: Cells, is_empty: Any, separator: str | None) -> Any:
        """`[]` says that no label applies, as does a blank among `a|b`. A null says nothing."""
        if self._column.type == "tags" or not is_empty.any():
            return is_empty
        says_nothing = (
            not separator and (cell is None or (isinstance(cell, str) and is_missing(cell)))
            for cell in to_list(cells)
        )
        return is_empty & np.fromiter(says_nothing, np.bool_)

    def result(self, known: Collection[str] = ()) -> Labels:
        """For test data, the `known` classes are those of training."""
        none = np.empty(0, np.int64)
        if self._column.type == "target" or self._column.is_multi_hot:
            targets = np.concatenate(self._targets or [np.empty((0, 1))])
            is_labelled = np.asarray(~np.isnan(targets).any(1))
            if self._column.is_multi_hot:
                is_set, classes = targets[is_labelled] > 0, list(map(str, range(targets.shape[1])))
                return Labels(is_labelled, classes, is_set.nonzero()[1], offsets_of(is_set.sum(1)))
            if (total := _total_row(targets[:, 0], is_labelled)) is not None:
                is_labelled[total] = False
            offsets = np.zeros(is_labelled.sum() + 1, np.int64)
            return Labels(is_labelled, [], none, offsets, targets[is_labelled], total is not None)
        if self._column.type == "label":
            counts = self._coder.result()[0]
            classes, ids = self._coder.values(_missing_labels(counts, known))
            return Labels(ids >= 0, classes, ids[ids >= 0], np.arange((ids >= 0).sum() + 1))
        classes, ids = self._coder.values()
        is_labelled = ~np.concatenate(self._is_absent)
        return Labels(
            is_labelled, classes, ids, offsets_of(np.concatenate(self._lengths)[is_labelled])
        )


def _total_row(targets: NDArray[np.float64], is_labelled: NDArray[np.bool_]) -> int | None:
    """A spreadsheet's first or last row may add up the others, and would dwarf them."""
    rows = np.flatnonzero(is_labelled)
    values = targets[rows]
    if np.count_nonzero(values) < _MIN_SUMMED:
        return None
    for at, others in ((-1, values[:-1]), (0, values[1:])):
        is_sum = np.isclose(values[at], others.sum(), rtol=1e-3, atol=0)
        if is_sum and abs(values[at]) > 2 * np.abs(others).max():
            return int(rows[at])
    return None


def _sole_items(cells: Any) -> Any:
    """A format that allows several labels gives lists where some line has none."""
    if isinstance(cells, list) and list in set(map(type, cells)):
        return [x if type(x) is not list or len(x) > 1 else next(iter(x), None) for x in cells]
    return cells


def _missing_labels(counts: Iterable[str], known: Collection[str]) -> set[str]:
    """The spellings that stand for no label. "None" may be a class, and "NA" a code."""
    markers = {text for text in counts if is_missing(text)}
    if known:
        classes = set(map(canonical, known))
        return {text for text in markers if canonical(text) not in classes}
    others = {canonical(text) for text in counts if text not in markers}
    return {text for text in markers if not _is_class(text.strip().lower(), others)}


def _is_class(marker: str, others: set[str]) -> bool:
    has_words = any(x[:1].isalpha() for x in others - {"true", "false"})
    if marker in _MAY_BE_CLASSES:
        return has_words and (marker != "none" or others != {"yes", "no"})
    if marker == "na":
        return has_words and (
            len(others) == 1 or 2 * sum(len(x) == 2 for x in others) > len(others)
        )
    is_punctuation = len(marker) == 1 and any(len(x) == 1 and not x.isalnum() for x in others)
    return is_punctuation or (marker == "null" and has_words and len(others) == 1)


def merged_spellings(counts: Mapping[str, int]) -> list[list[str]]:
    """The groups of common spellings that would be read as one category."""
    groups: dict[str, list[str]] = {}
    for text, name in merge_spellings(counts).items():
        if counts[text] >= _MIN_SPELLING_COUNT:
            groups.setdefault(name, []).append(text)
    return [group for group in groups.values() if len(set(map(str.strip, group))) > 1]


def do_spellings_differ(coder: SpellingCoder, labels: Labels) -> bool:
    """Whether the label's distribution clearly differs between two spellings of one category."""
    counts, codes = coder.result()
    position = {text: code for code, text in enumerate(counts)}
    strata, codes = labels.strata() + 1, codes[labels.is_labelled]
    size = int(strata.max()) + 1
    for group in merged_spellings(counts)[:100]:
        commonest = Counter({text: counts[text] for text in group}).most_common(2)
        first, second = (
            np.bincount(strata[codes == position[text]], minlength=size) for text, _ in commonest
        )
        if first.sum() and second.sum() and _differ(first, second):
            return True
    return False


def _differ(first: Index, second: Index) -> bool:
    """By a wide margin, and by far more than chance in Pearson's chi-squared test."""
    table = np.array([first, second])[:, first + second > 0]
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    freedom = table.shape[1] - 1
    is_significant = ((table - expected) ** 2 / expected).sum() > freedom + 12 * freedom**0.5 + 3
    return bool(is_significant and np.abs(first / first.sum() - second / second.sum()).sum() > 0.4)
