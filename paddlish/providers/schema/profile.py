"""Streaming statistics of a table's columns, in time that is linear in the table."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from paddlish.caching import cached_property
from paddlish.providers.columns import (
    AmbiguousValue,
    Cells,
    FieldError,
    Items,
    Key,
    Ragged,
    row_count,
    take,
    to_list,
)
from paddlish.providers.formats.table import Table
from paddlish.providers.strings import Strings
from paddlish.providers.values.categories import as_strings, factorize
from paddlish.providers.values.dates import infer_date_format
from paddlish.providers.values.lists import parse_lists
from paddlish.providers.values.numbers import (
    NumberFormat,
    infer_number_format,
    is_missing,
    parse_numbers,
)

_HEAD_ROWS = 200
_MAX_DISTINCT = 2000
"""Spellings that a column counts exactly. From there on it adds a sample of its rows."""
_MIN_DISTINCT, _DISTINCT_BUDGET = 24, 200_000
"""The columns of a wide table share the budget."""
_MAX_STRAYS = 20
_UNSPACED_LETTER = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_NESTED = (list, tuple, dict, np.ndarray)


def number_format_and_strays(
    counts: Mapping[str, int], decimal: str | None = None, is_target: bool = False
) -> tuple[NumberFormat | None, list[str]]:
    """The format that the numbers have once the few other values, the strays, count as missing."""
    strays: list[str] = []
    while True:
        try:
            return infer_number_format(counts, decimal, strays, is_target), strays
        except AmbiguousValue as error:
            is_rare = not error.options and 50 * counts[error.value] < sum(counts.values())
            more = {*dict(error.options).get("missing", [error.value] * is_rare)} - {*strays}
            if not more or len(strays) > _MAX_STRAYS:
                raise
            strays += sorted(more)


class ColumnProfile:
    """What one pass over a column shows."""

    def __init__(self, key: Key, position: int, max_distinct: int) -> None:
        self.key, self.position, self.rows = key, position, 0
        self.counts: Counter[str] = Counter()
        """By spelling: of every row, or if `is_sampled`, of the first rows and some later ones."""
        self.is_sampled = False
        self.nesting: Literal["lists", "arrays", "sparse"] | None = None
        self.lists: list[Any] = []
        """A sample of the cells that are lists."""
        self.max_length = 0
        """That of its longest list."""
        self.max_id = 0
        """The largest in its sparse vectors."""
        self._max_distinct = max_distinct
        self._head: list[Cells] = []
        self._format: NumberFormat | None = None
        self._tracks: Literal["integers", "fractions", "hashes"] | None = None
        self._tracked: list[NDArray[Any]] = []
        """Once it is sampled: each row's integer or hash, or each batch's extreme fractions."""

    def add(self, cells: Cells, random: NDArray[np.float64]) -> None:
        """`random` has a uniform number for each row, which decides whether it is sampled."""
        count = row_count(cells)
        if (room := min(_HEAD_ROWS, self._max_distinct) - self.rows) > 0:
            self._head.append(take(cells, np.arange(min(count, room))))
        self.rows += count
        if nesting := _nesting(cells):
            self.nesting = nesting
            self.max_length = max(self.max_length, np.diff(parse_lists(cells).offsets).max())
            if isinstance(cells, Ragged) and cells.weights is not None:
                self.max_id = int(np.asarray(cells.items).max(initial=self.max_id))
            sample = take(cells, np.flatnonzero(random < _HEAD_ROWS / self.rows))
            self.lists += [cell for cell in to_list(sample) if cell is not None]
        elif not isinstance(cells, Ragged):
            self._add_items(cells, random)

    def _add_items(self, items: Items, random: NDArray[np.float64]) -> None:
        if not self.is_sampled:
            # A column that will be sampled shows it within its first rows.
            first = 2 * self._max_distinct
            if not self.counts and len(items) > first:
                self._add_items(take(items, np.arange(first)), random[:first])
                self._add_items(take(items, np.arange(first, len(items))), random[first:])
                return
            self._count(items)
            if len(self.counts) > self._max_distinct:
                self._start_sampling()
            return
        if len(chosen := np.flatnonzero(random < self._max_distinct / (4 * self.rows))):
            self._count(take(items, chosen))
        if self._tracks:
            self._track(items)

    def _count(self, items: Items) -> None:
        if isinstance(items, list):
            self.counts.update(as_strings(items))
            return
        texts, codes = factorize(items)
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            self.counts[text] += count

    def _start_sampling(self) -> None:
        self.is_sampled = True
        with suppress(AmbiguousValue):  # Later rows may settle it.
            self._format = number_format_and_strays(self.counts)[0]
            if self._format:
                self._tracks = "integers"
            elif _mean_words(self.counts) < 6 and not infer_date_format(self.counts):
                self._tracks = "hashes"
        if self._tracks:
            self._track(list(self.counts.elements()))

    def _track(self, items: Items) -> None:
        if self._tracks == "hashes":
            texts, codes = factorize(items)
            self._tracked.append(np.fromiter(map(hash, texts), np.int64, len(texts))[codes])
        elif (values := self._parsed(items)) is None:
            self._tracks = None
        elif len(values := values[~np.isnan(values)]):
            if self._tracks == "fractions" or (values != np.floor(values)).any():
                self._tracks, values = "fractions", np.array([values.min(), values.max()])
            self._tracked.append(values)

    def _parsed(self, items: Items) -> NDArray[np.float64] | None:
        """Each value that the format cannot read joins the sample, so none escapes inference."""
        while self._format:
            try:
                return parse_numbers(items, self._format)
            except FieldError as error:
                self._count(take(items, [error.position]))
            tried, self._format = self._format, None
            with suppress(AmbiguousValue):
                if (found := number_format_and_strays(self.counts)[0]) != tried:
                    self._format = found
        return None

    @cached_property
    def head(self) -> list[Any]:
        """The first cells, as Python values."""
        return [cell for cells in self._head for cell in to_list(cells)]

    @cached_property
    def present(self) -> dict[str, int]:
        """`counts` without the markers of a missing value."""
        return {text: count for text, count in self.counts.items() if not is_missing(text)}

    @property
    def missing_share(self) -> float:
        return 1 - sum(self.present.values()) / max(self.counts.total(), 1)

    @property
    def mean_length(self) -> float:
        if self.lists:
            return sum(map(len, map(str, self.lists))) / len(self.lists)
        characters = sum(len(text) * count for text, count in self.counts.items())
        return characters / max(self.counts.total(), 1)

    @cached_property
    def mean_words(self) -> float:
        return _mean_words(self.present)

    @cached_property
    def frequencies(self) -> NDArray[np.int64]:
        """How often each distinct value occurs. For prose, dates and fractions, in the sample."""
        if self._tracks in ("integers", "hashes"):
            values, counts = np.unique(np.concatenate(self._tracked), return_counts=True)
            markers = self.counts.keys() - self.present.keys() if self._tracks == "hashes" else ()
            return counts[~np.isin(values, list(map(hash, markers)))]
        return np.fromiter(self.present.values(), np.int64)

    @property
    def distinct(self) -> int:
        return len(self.frequencies)

    @property
    def unique_share(self) -> float:
        """The share of the values that occur only once."""
        return np.count_nonzero(self.frequencies == 1) / max(int(self.frequencies.sum()), 1)

    def histogram(self, format: NumberFormat) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Its distinct numbers in order, and their counts. Of fractions, it may be a sample."""
        if self._tracks == "integers":
            return np.unique(np.concatenate(self._tracked), return_counts=True)
        values = parse_numbers(list(self.present), format).repeat(list(self.present.values()))
        if self._tracks == "fractions":
            values = np.concatenate([values, *self._tracked])
        return np.unique(values[~np.isnan(values)], return_counts=True)


def profile_columns(table: Table) -> dict[Key, ColumnProfile]:
    share = _DISTINCT_BUDGET // max(len(table.columns), 1)
    max_distinct = min(max(share, _MIN_DISTINCT), _MAX_DISTINCT)
    profiles = {key: ColumnProfile(key, at, max_distinct) for at, key in enumerate(table.columns)}
    generator = np.random.RandomState(0)
    for rows in table.rows(table.columns):
        random = generator.random_sample(len(rows.lines))
        for key, profile in profiles.items():
            profile.add(rows.cells[key], random)
    return profiles


def _nesting(cells: Cells) -> Literal["lists", "arrays", "sparse"] | None:
    if isinstance(cells, Ragged):
        return "lists" if cells.weights is None else "sparse"
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return "arrays" if cells.ndim > 1 else None
    if isinstance(cells, Strings) or not any(issubclass(x, _NESTED) for x in {*map(type, cells)}):
        return None
    return "lists"


def _mean_words(counts: Mapping[str, int]) -> float:
    """Over the distinct values. In a script without spaces, a word is taken to be three letters."""
    text = " ".join(value[:400] for value in counts)
    unspaced = 0 if text.isascii() else len(_UNSPACED_LETTER.findall(text))
    return (len(text.split()) + unspaced / 3) / max(len(counts), 1)
