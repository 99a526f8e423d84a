"""The schema of a table, and the user's choices that override what would be inferred."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from paddlish.errors import OptionError
from paddlish.messages import choices
from paddlish.providers.columns import Key

Task = Literal["classification", "multilabel", "regression", "tagging"]
Family = Literal["text", "tabular", "tagging", "click"]
"""The kind of input, which decides the kind of model."""

LABEL_TYPES: dict[str, Task] = {
    "label": "classification",
    "labels": "multilabel",
    "target": "regression",
    "tags": "tagging",
}
FEATURE_TYPES = ("number", "category", "text", "date", "vector", "categories", "tokens", "sparse")
COLUMN_TYPES = (*FEATURE_TYPES, *LABEL_TYPES, "weight", "skip")
TASKS = ("classification", "multilabel", "regression", "tagging", "text", "tabular", "click")

_DECIMAL = {mark: {"decimal": mark} for mark in ".,"}
_VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "number": _DECIMAL,
    "target": _DECIMAL,
    "weight": _DECIMAL,
    "category": {"exact": {"exact": True}},
    "date": {order: {"order": order} for order in ("dmy", "mdy", "ymd")}
    | {unit: {"epoch": unit} for unit in ("s", "ms", "us", "ns")},
}
"""What may follow a type and a colon, and the slot options that it stands for."""
_LIST_TYPES = ("vector", "categories", "tokens", "labels", "tags")
"""What follows these is a separator."""


@dataclass(frozen=True)
class Column:
    key: Key
    type: str
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those of its slot's options that the training split alone might not settle."""
    note: str = ""
    """Why it is skipped, or what else the user should know of it."""
    format: Any = None
    """The `NumberFormat` or `DateFormat` of a column that has one."""
    is_multi_hot: bool = False
    """Whether its labels are a vector with a 0 or a 1 for each class, and not a list of names."""
    has_variants: bool = False
    """Whether some category is often spelt in more than one way."""
    size: int = 0
    """About how many values a category has, or how wide a vector is. 0 for any other type."""
    mean_length: float = 0
    """Of a text, in characters."""


@dataclass(frozen=True)
class Schema:
    format: str
    family: Family
    columns: list[Column]
    """Every column of the table, in order."""
    label: Column
    time: Column | None = None
    """The dates or numbers that order the rows for the split, if the user named any."""
    group: Key | None = None
    """The column whose values the split keeps whole."""
    is_aggregated: bool = False
    """Whether it is a table of counts, with a weighted row for each label of the same inputs."""

    @property
    def task(self) -> Task:
        return LABEL_TYPES[self.label.type]

    @property
    def features(self) -> list[Column]:
        return self.of_type(*FEATURE_TYPES)

    @property
    def weight(self) -> Column | None:
        """The column that says how much each row counts."""
        return next(iter(self.of_type("weight")), None)

    def of_type(self, *types: str) -> list[Column]:
        return [column for column in self.columns if column.type in types]


@dataclass(frozen=True)
class Overrides:
    """The flags of `init`. Columns are named as the user wrote them."""

    task: str | None = None
    label: Key | None = None
    columns: Mapping[Key, str] = field(default_factory=dict)
    time: Key | None = None
    group: Key | None = None
    weight: Key | None = None

    def __post_init__(self) -> None:
        if self.task is not None and self.task not in TASKS:
            raise OptionError(f"there is no task {self.task!r}; {choices(self.task, TASKS)}")
        for key, spec in self.columns.items():
            parse_column(key, spec)


def parse_column(key: Key, spec: str) -> Column:
    """From a type as `--column` spells it, such as `date:dmy`."""
    name, colon, variant = str(spec).partition(":")
    if name not in COLUMN_TYPES:
        raise OptionError(f"--column {key}: no type is {name!r}; {choices(name, COLUMN_TYPES)}")
    if not colon:
        return Column(key, name)
    if name in _LIST_TYPES and variant:
        return Column(key, name, {"separator": variant})
    if variant not in (variants := _VARIANTS.get(name, {})):
        known = ", ".join([name, *(f"{name}:{each}" for each in variants)])
        raise OptionError(f"--column {key}: no type is {spec!r}; there are {known}")
    return Column(key, name, variants[variant])
