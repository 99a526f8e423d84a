"""Infers a table's schema: the user's choices first, then its label, its task and its inputs."""

import shlex
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from paddlish.errors import DataError, OptionError
from paddlish.providers.columns import FieldError, Key
from paddlish.providers.formats.detect import open_table
from paddlish.providers.formats.table import Expected, Layout, Table, column_choices
from paddlish.providers.schema import names
from paddlish.providers.schema.column_types import (
    TOO_VARIED,
    ColumnError,
    check_column,
    infer_column,
)
from paddlish.providers.schema.labels import merged_spellings
from paddlish.providers.schema.profile import ColumnProfile, profile_columns
from paddlish.providers.schema.schema import (
    LABEL_TYPES,
    Column,
    Family,
    Overrides,
    Schema,
    parse_column,
)
from paddlish.providers.schema.task import choose_label, find_named, find_tagging, infer_label
from paddlish.providers.values.categories import as_strings
from paddlish.providers.values.lists import parse_lists

_LABEL_TYPE_OF_TASK = {task: x for x, task in LABEL_TYPES.items()} | {"click": "label"}
_WITH_OWN_LABEL = ("libsvm", "text")
"""These formats call their first field `label`, whatever it holds."""


@dataclass(frozen=True)
class Source:
    """A path or a table in memory, which can be read again and again."""

    data: Any
    layout: Layout = field(default_factory=Layout)
    expected: Expected | None = None

    def open(self) -> AbstractContextManager[Table]:
        return open_table(self.data, self.layout, self.expected)


def infer_schema(source: Source, overrides: Overrides) -> Schema:
    with source.open() as table:
        inference = _Inference(table, overrides)
    try:
        return inference.schema()
    except ColumnError as error:
        raise _explained(source, error) from None


class _Inference:
    def __init__(self, table: Table, overrides: Overrides) -> None:
        self._table, self._task = table, overrides.task
        self._given: dict[Key, Column] = {}
        for name, spec in overrides.columns.items():
            key = self._find(name, "--column")
            if self._given.setdefault(key, parse_column(key, spec)) != parse_column(key, spec):
                raise OptionError(f"--column gives two types to the column {key!r}")
        self._label = self._given_label(overrides.label)
        self._weight = self._given_weight(overrides.weight)
        self._time, self._group = (
            None if name is None else self._find(name, f"--split_by_{flag}")
            for flag, name in (("time", overrides.time), ("group", overrides.group))
        )
        self._profiles = profile_columns(table)
        if not any(profile.rows for profile in self._profiles.values()):
            raise table.error(None, "there are no samples to learn from")
        if len(self._profiles) < 2:
            problem = "expected two or more columns, with tabs, commas or semicolons between"
            raise table.error(None, problem)

    def _find(self, name: Key, flag: str) -> Key:
        key = self._table.find(str(name))
        if key is None and str(name).lstrip("-").isdecimal():
            key = self._table.find(int(name))
        if key is None:
            known = column_choices(name, [*map(str, self._table.columns), *self._table.aliases])
            raise DataError(f"{flag}: {self._table.name} has no column {name!r}; {known}")
        return key

    def _given_label(self, name: Key | None) -> Key | None:
        """Also settles its type, where `--task` implies one."""
        keys = [key for key, column in self._given.items() if column.type in LABEL_TYPES]
        keys = list(dict.fromkeys(keys if name is None else [self._find(name, "--label"), *keys]))
        if len(keys) > 1:
            raise OptionError(f"one column is predicted, but both {keys[0]!r} and {keys[1]!r} are")
        if keys and (given := self._given.get(keys[0])):
            as_label = {"category": "label", "categories": "labels", "number": "target"}
            given = self._given[keys[0]] = replace(given, type=as_label.get(given.type, given.type))
            if given.type not in LABEL_TYPES:
                raise OptionError(f"the label {keys[0]!r} cannot have the type {given.type}")
            if _LABEL_TYPE_OF_TASK.get(self._task or "", given.type) != given.type:
                raise OptionError(
                    f"--task={self._task} cannot predict a column of type {given.type}"
                )
        return keys[0] if keys else None

    def _given_weight(self, name: Key | None) -> Key | None:
        if name is not None:
            key = self._find(name, "--weight")
            given = self._given.setdefault(key, Column(key, "weight"))
            if given.type != "weight" or key == self._label:
                raise OptionError(f"the weight {key!r} cannot also be the label, or have a type")
        keys = [key for key, column in self._given.items() if column.type == "weight"]
        if len(keys) > 1:
            raise OptionError(f"a row has one weight, but both {keys[0]!r} and {keys[1]!r} are")
        if keys and self._task in ("text", "tagging"):
            raise OptionError(
                f"only the model for tables takes weights, so not --task={self._task}"
            )
        return keys[0] if keys else None

    def schema(self) -> Schema:
        family: Family
        if tagging := self._find_tagging():
            family, columns = "tagging", self._tagging_columns(*tagging)
        else:
            columns = self._table_columns()
            family = self._family(columns)
        for key in (x.key for x in list(columns.values()) if x.type in ("text", "tokens")):
            columns[key] = replace(columns[key], mean_length=self._profiles[key].mean_length)
        label = next(column for column in columns.values() if column.type in LABEL_TYPES)
        time = None if self._time is None else self._time_column(columns[self._time])
        if self._group is not None and self._profiles[self._group].nesting:
            raise OptionError(f"--split_by_group: the column {self._group!r} holds lists")
        sized = [replace(column, size=self._size(column)) for column in columns.values()]
        return Schema(self._table.format, family, sized, label, time, self._group)

    def _size(self, column: Column) -> int:
        profile = self._profiles[column.key]
        if column.type == "category":
            return profile.distinct
        if column.type == "vector":
            cells = [cell for cell in profile.head if cell is not None]
            lengths = np.diff(parse_lists(cells, column.options.get("separator")).offsets)
            return int(lengths.max(initial=profile.max_length))
        return profile.max_id + 1 if column.type == "sparse" else 0

    def _time_column(self, column: Column) -> Column:
        if column.format:
            return column
        profile = self._profiles[column.key]
        for column_type in () if profile.nesting else ("date", "number"):
            try:
                return check_column(profile, Column(column.key, column_type))
            except ColumnError as error:
                if error.value is not None and error.remedies:
                    raise
        raise OptionError(
            f"--split_by_time: the column {column.key!r} has neither dates nor numbers"
        )

    def _find_tagging(self) -> tuple[Key, Key] | None:
        label = self._given.get(self._label) if self._label is not None else None
        is_asked = self._task == "tagging" or (label is not None and label.type == "tags")
        if self._table.format == "conll" and (self._task or label) and not is_asked:
            raise OptionError(f"{self._table.name} is in CoNLL's format, which only suits tagging")
        if (self._task or label) and not is_asked:
            return None
        words = next((x.key for x in self._given.values() if x.type in ("tokens", "text")), None)
        unused = [x.key for x in self._given.values() if x.type == "skip"]
        profiles = {key: x for key, x in self._profiles.items() if key not in unused}
        if self._table.format == "conll":
            return self._conll_columns(words, list(profiles))
        if found := find_tagging(profiles, words, self._label):
            return found
        if not is_asked:
            return None
        words = words or find_named(profiles, names.TOKEN_NAMES)
        if words and (tags := self._label or find_named(profiles, names.TAG_NAMES)):
            return words, tags
        problem = "tagging needs a column of tokens and one with a tag for each"
        raise self._table.error(
            None, f"{problem}; name them with --column COLUMN=tokens and --label"
        )

    def _conll_columns(self, words: Key | None, keys: list[Key]) -> tuple[Key, Key]:
        aliases = self._table.aliases
        tags = self._label or next((x for x in [aliases.get("upos"), *keys[::-1]] if x in keys), 0)
        candidates = [key for key in (aliases.get("form"), *keys) if key in keys and key != tags]
        is_count = {
            key: all(item.isdigit() for cell in self._profiles[key].head for item in cell)
            for key in keys
        }
        words = words or min(candidates, key=is_count.__getitem__, default=None)
        if not words or words == tags:
            raise self._table.error(None, "expected a column of tokens and another of their tags")
        return words, tags

    def _tagging_columns(self, words: Key, tags: Key) -> dict[Key, Column]:
        reason = "a tagger reads only the tokens"
        columns = {key: Column(key, "skip", note=reason) for key in self._profiles}
        for key, given in self._given.items():
            if key not in (words, tags) and given.type != "skip":
                raise OptionError(f"--column {key}={given.type}: {reason}, which are in {words!r}")
        for key, column_type in ((words, "tokens"), (tags, "tags")):
            given = replace(self._given.get(key, Column(key, "")), type=column_type)
            columns[key] = check_column(self._profiles[key], given)
        return columns

    def _table_columns(self) -> dict[Key, Column]:
        columns, errors = dict[Key, Column](), dict[Key, ColumnError]()
        for key, profile in self._profiles.items():
            given = self._given.get(key)
            try:
                columns[key] = check_column(profile, given) if given else infer_column(profile)
            except ColumnError as error:
                is_date = any(remedy.startswith("date") for remedy in error.remedies)
                columns[key], errors[key] = Column(key, "date" if is_date else "number"), error
        label = self._choose_label(columns)
        if label not in self._given:
            errors.pop(label, None)
        others = {key: x for key, x in columns.items() if key not in (label, self._weight)}
        self._skip_unusable(others, self._profiles[label])
        self._choose_text(others)
        for key in errors:
            if key not in others or others[key].type != "skip":
                raise errors[key]
        if label not in self._given:
            is_text = {x.type for x in others.values()} - {"skip"} == {"text"}
            columns[label] = self._label_column(self._profiles[label], is_text)
        if all(column.type == "skip" for column in others.values()):
            reasons = "; ".join(f"{x.key!r}: {x.note or 'skipped'}" for x in [*others.values()][:5])
            problem = f"no column beside the label {label!r} is fit to learn from ({reasons})"
            raise self._table.error(None, f"{problem}. Give one a type with --column.")
        for key, column in others.items():
            if column.type == "category" and merged_spellings(self._profiles[key].counts):
                others[key] = replace(column, has_variants=True)
        return columns | others

    def _choose_label(self, columns: Mapping[Key, Column]) -> Key:
        if self._label is not None:
            return self._label
        reserved = (*self._given, self._time, self._group)
        free = {key: x for key, x in self._profiles.items() if key not in reserved}
        if self._task == "regression":
            numeric = [x for x in free if columns[x].type == "number" or find_named([x], ["label"])]
            free = {key: free[key] for key in numeric} or free
        if not free:
            raise OptionError("every column has a type, so name the one to predict with --label")
        types = {x: "text" if columns[x].note == TOO_VARIED else columns[x].type for x in free}
        return choose_label(free, types)

    def _label_column(self, profile: ColumnProfile, is_text: bool) -> Column:
        if not profile.present and not profile.lists:
            raise self._table.error(None, f"the label {profile.key!r} is empty; see --label")
        if label_type := _LABEL_TYPE_OF_TASK.get(self._task or ""):
            return check_column(profile, Column(profile.key, label_type))
        return infer_label(profile, self._table.format not in _WITH_OWN_LABEL, is_text)

    def _skip_unusable(self, columns: dict[Key, Column], label: ColumnProfile) -> None:
        stem = names.words_of(label.key)
        for key, column in columns.items():
            if key in self._given or column.type == "skip":
                continue
            if key == self._group:
                columns[key] = Column(key, "skip", note="the test's groups are all new")
            elif (
                column.type in ("category", "text")
                and self._profiles[key].distinct == label.distinct
                and names.words_of(key) in (f"{stem} text", f"{stem} name", f"{stem} str")
            ):
                columns[key] = Column(key, "skip", note="the label's own name")

    def _choose_text(self, columns: dict[Key, Column]) -> None:
        """Strings that are the only input are a text, however short."""
        strings = [
            key
            for key, x in columns.items()
            if x.type in ("text", "tokens")
            or (key not in self._given and (x.type == "category" or x.note == TOO_VARIED))
        ]
        if self._task == "text":
            if not strings:
                raise self._table.error(None, "--task=text needs a column of text; see --column")
            ranks = {x: (x in self._given, self._profiles[x].mean_words) for x in strings}
            text = max(ranks, key=ranks.__getitem__)
            for key, column in columns.items():
                if key != text and column.type != "skip":
                    if key in self._given:
                        raise OptionError(f"--task=text reads one column, so not {key!r} as well")
                    columns[key] = Column(key, "skip", note="--task=text reads one column")
        else:
            used = [key for key, x in columns.items() if x.type != "skip"] or strings[-1:]
            if (
                len(used) != 1
                or used[0] not in strings
                or not _may_be_text(self._profiles[used[0]])
            ):
                return
            text = used[0]
        if columns[text].type != "tokens":
            columns[text] = Column(text, "text")

    def _family(self, columns: Mapping[Key, Column]) -> Family:
        label = next(column for column in columns.values() if column.type in LABEL_TYPES)
        types = [x.type for x in columns.values() if x is not label and x.type != "skip"]
        if self._task in ("tabular", "click"):
            return "click" if self._task == "click" else "tabular"
        if types in (["text"], ["tokens"]):  # Not so with a weight.
            return "text"
        is_binary = label.type == "label" and self._profiles[label.key].distinct == 2
        return "click" if is_binary and find_named([label.key], names.CLICK_NAMES) else "tabular"


def _may_be_text(profile: ColumnProfile) -> bool:
    """Not so `A+` and `A-`, which have the same words."""
    has_words = profile.mean_words > 1 or profile.unique_share > 0.5 or isinstance(profile.key, int)
    is_named = find_named([profile.key], names.TOKEN_NAMES) is not None
    return (has_words or is_named) and any(map(str.isalpha, "".join(profile.present)))


def _explained(source: Source, error: ColumnError) -> DataError:
    """With the place of the value, and the flags that settle it."""
    remedies = error.remedies or {"category": ""}
    flags = [
        f"--column {shlex.quote(f'{error.key}={column_type}')} {effect}".rstrip()
        for column_type, effect in {**remedies, "skip": ""}.items()
    ]
    with source.open() as table:
        line = next(iter(_lines_with(table, error.key, error.value)), None)
        place = f"{table.name}, {table.unit} {line}" if line else table.name
    problem = f"{error.problem.rstrip('.')}. Mend the column, or give {', or '.join(flags)}"
    return DataError(f"{place}, column {error.key!r}: {problem}")


def _lines_with(table: Table, key: Key, value: str | None) -> Iterable[int]:
    for rows in table.rows([key]) if value is not None else ():
        with suppress(ValueError, FieldError):
            yield rows.lines[as_strings(rows.cells[key]).index(value or "")]
