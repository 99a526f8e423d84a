"""A source of named columns, and how the columns that a model needs are found among them."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from paddlish.caching import cached_property
from paddlish.messages import LocatedError, choices, show
from paddlish.providers.columns import Key, Rows, take_rows
from paddlish.providers.strings import Index
from paddlish.providers.values.categories import canonical

RowFilter = Callable[[Index], NDArray[np.bool_]]
"""Given the positions of consecutive rows, says which of them to keep."""

MIN_BATCH_ROWS = 256
"""Each column of a batch has a fixed cost, so even a very wide table gives this many rows."""
_MAX_COLUMNS_SHOWN = 30


@dataclass(frozen=True)
class Layout:
    """How a file is written. Whatever is None is detected."""

    format: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None


@dataclass(frozen=True)
class Expected:
    """What a model wants of a table, which settles what the table alone leaves open."""

    format: str | None = None
    """That of the training data."""
    columns: Sequence[Key] = ()
    """Those of the training data, in order."""
    needed: Sequence[Key] = ()
    targets: Collection[Key] = ()
    lists: Collection[Key] = ()
    """The columns that hold a list for each sample."""
    labels: Collection[str] = ()
    aliases: Mapping[Key, Sequence[str]] = field(default_factory=dict)
    """Other names that a column may have, which go before its own."""
    sole_input: Literal["text", "tokens"] | None = None
    is_prediction: bool = False
    """Whether every sample must give a row, even one with no values."""

    @cached_property
    def inputs(self) -> list[Key]:
        return [key for key in self.needed if key not in self.targets]

    @property
    def is_numbered(self) -> bool:
        """Whether the columns of the training data had no names."""
        return bool(self.columns) and isinstance(self.columns[0], int)

    def is_label(self, cell: str) -> bool:
        return canonical(cell) in self._canonical_labels

    @cached_property
    def _canonical_labels(self) -> set[str]:
        return set(map(canonical, self.labels))

    def names_of(self, key: Key) -> list[str]:
        return [name for name in (*self.aliases.get(key, ()), key) if isinstance(name, str)]

    def columns_at_width(self, width: int) -> Sequence[Key] | None:
        """What the columns of a table with no names are: all, all but the labels, or the needed."""
        needed = set(self.needed)
        unlabelled = [key for key in self.columns if key in needed or key not in self.targets]
        in_order = dict.fromkeys([*(key for key in self.columns if key in needed), *self.needed])
        return next(
            (x for x in (self.columns, unlabelled, list(in_order)) if len(x) == width), None
        )


def name_key(name: str) -> str:
    """Column names that differ only in case or spacing are the same."""
    if name.isascii() and name.isidentifier():
        return name.lower()
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def unique_names(header: Sequence[str]) -> list[Key]:
    """Names blank and repeated cells as pandas does, so that a file and its frame agree."""
    taken, repeats, names = set(header), Counter[str](), list[Key]()
    if len(taken) == len(header) and "" not in taken:
        return list(header)
    for index, cell in enumerate(header):
        name = cell or f"Unnamed: {index}"
        if cell and repeats[cell]:
            while (name := f"{cell}.{repeats[cell]}") in taken:
                repeats[cell] += 1
        repeats[cell] += 1
        names.append(name)
    return names


class Table(ABC):
    format: str
    unit = "line"
    """What `Rows.lines` counts."""
    columns: list[Key]
    """Their names, or their numbers from 1 if they have none."""
    unnamed: Sequence[Key] = ()
    """The columns that are blank in the header."""
    aliases: Mapping[str, Key] = {}
    """Other names that the format gives its columns."""
    input_column: Key | None = None
    target_column: Key | None = None
    """Where the format itself says which column is the text and which the label."""
    header_line: int | None = None

    def __init__(self, name: str, expected: Expected) -> None:
        self.name, self.expected = name, expected
        self.keeps: RowFilter | None = None

    @abstractmethod
    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        """As `rows`, given the index of each column."""

    def rows(
        self, columns: Sequence[Key], matrices: Mapping[str, Sequence[Key]] | None = None
    ) -> Iterator[Rows]:
        """One pass over the table, in batches that are never empty.

        Each group of columns in `matrices` comes as one matrix where that is quicker, and is
        otherwise among the cells.
        """
        if not self.columns:
            return iter(())
        groups = {name: self._indices(keys) for name, keys in (matrices or {}).items()}
        batches = (x for x in self._read(self._indices(columns), groups) if len(x.lines))
        return _filtered(batches, self.keeps) if self.keeps else batches

    @property
    def first_columns(self) -> list[Key]:
        """Those of `columns` that are known without reading the whole table."""
        return self.columns

    def find(self, key: Key) -> Key | None:
        """The entry of `columns` for a name, an alias or a position."""
        if isinstance(key, int):
            is_within = 0 < abs(key) <= len(self.columns)
            return self.columns[key - (key > 0)] if is_within else None
        if key in self._index_of:
            return key
        found = self._by_name_key.get(name_key(key), []) if key else self.unnamed
        if len(found) > 1:
            raise self.error(self.header_line, f"several columns are called {key!r}")
        return found[0] if found else None

    def error(self, line: int | None, problem: str) -> LocatedError:
        return LocatedError(f"{self.name}{f', {self.unit} {line}' if line else ''}: {problem}")

    @cached_property
    def _index_of(self) -> dict[Key, int]:
        return {key: index for index, key in enumerate(self.columns)}

    @cached_property
    def _by_name_key(self) -> dict[str, list[Key]]:
        found: dict[str, list[Key]] = {name: [key] for name, key in self.aliases.items()}
        for key in self.columns:
            if isinstance(key, str):
                found.setdefault(name_key(key), []).append(key)
        return found

    @cached_property
    def _by_position(self) -> dict[Key, Key]:
        keys = self.expected.columns_at_width(len(self.columns)) or ()
        return dict(zip(keys, self.columns, strict=False))

    def _indices(self, keys: Sequence[Key]) -> dict[Key, int]:
        index_of, aliases = self._index_of, self.expected.aliases
        return {
            key: index_of[
                key
                if key in index_of and type(key) is str and key not in aliases
                else self._locate(key)
            ]
            for key in keys
        }

    def _locate(self, key: Key) -> Key:
        """The column that stands for `key` of the training data."""
        expected = self.expected
        for name in expected.names_of(key):
            if (found := self.find(name)) is not None:
                return found
        if (found := self._by_role(key)) is not None:
            return found
        if expected.needed and (expected.is_numbered or isinstance(self.columns[0], int)):
            if key in self._by_position:
                return self._by_position[key]
            wanted = show(list(expected.columns or expected.needed))
            problem = f"got {len(self.columns)} column(s); the training data has {wanted}"
            raise self.error(self.header_line, problem)
        if isinstance(key, int) and (found := self.find(key)) is not None:
            return found
        raise self.error(self.header_line, self._lacks(key, self.columns))

    def _by_role(self, key: Key) -> Key | None:
        if not self.expected.sole_input:
            return None
        if key in self.expected.targets:
            return self.target_column
        return self.columns[0] if len(self.columns) == 1 else self.input_column

    def _lacks(self, key: Key, columns: Collection[Key]) -> str:
        names = self.expected.names_of(key) or [str(key)]
        wanted = " or ".join(map(repr, dict.fromkeys(names)))
        return f"it has no column {wanted}; {column_choices(names[0], list(map(str, columns)))}"


def column_choices(wrong: Key, names: Sequence[str]) -> str:
    hint = choices(wrong, names)
    if len(names) <= _MAX_COLUMNS_SHOWN or hint.endswith("?"):
        return hint
    return (
        f"{choices(wrong, names[:_MAX_COLUMNS_SHOWN])} and {len(names) - _MAX_COLUMNS_SHOWN} more"
    )


def merged(indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> dict[Key, int]:
    """Every column, for a table that gives no matrices."""
    return indices | {key: index for group in matrices.values() for key, index in group.items()}


def matrix_indices(matrices: dict[str, dict[Key, int]]) -> dict[str, Index]:
    return {name: np.array(list(group.values())) for name, group in matrices.items()}


def _filtered(batches: Iterator[Rows], keeps: RowFilter) -> Iterator[Rows]:
    start = 0
    for rows in batches:
        is_kept = keeps(np.arange(start, start := start + len(rows.lines)))
        if is_kept.any():
            yield take_rows(rows, np.flatnonzero(is_kept))
