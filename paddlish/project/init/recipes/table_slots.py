"""The slots that read a table's columns. There are few, however many columns it has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paddlish.project.init.recipes.recipe import label_slot, slot_for
from paddlish.providers.schema.schema import Column, Schema

MAX_IDS = 500_000
"""In one slot. Each id costs every network a row of weights."""

_GROUPS = {"numbers": "number", "dates": "date", "categories": "category"}
"""The slots that read every column of a type."""
_MAX_LISTED = 12
_MAX_WORDS = 50_000
_FEATURES_PER_DATE = 24
# Rare values share the unknown id, so its embedding is trained for unseen values.
_OPTIONS: dict[str, dict[str, Any]] = {
    "number": {"scale": "quantile", "flag_missing": True},
    "category": {"min_count": 2},
    "categories": {"min_count": 2, "max_size": _MAX_WORDS},
    "text": {"bag": True, "min_count": 2, "max_size": _MAX_WORDS},
    "tokens": {"bag": True, "min_count": 2, "max_size": _MAX_WORDS},
    "sparse": {"scale": True},
}


@dataclass(frozen=True)
class Input:
    """A slot of features."""

    name: str
    options: dict[str, Any]
    columns: list[Column]

    @property
    def is_dense(self) -> bool:
        return self.options["type"] in ("number", "date")

    @property
    def is_one_id(self) -> bool:
        return self.name == "categories" and len(self.columns) == 1

    @property
    def size(self) -> int:
        """An estimate of its numbers or ids."""
        if self.name == "dates":
            return _FEATURES_PER_DATE * len(self.columns)
        limit = self.options.get("max_size")
        return sum(min(x.size, limit or x.size) if x.size else limit or 1 for x in self.columns)


def table_inputs(schema: Schema) -> list[Input]:
    inputs = {}
    for name, column_type in _GROUPS.items():
        if columns := schema.of_type(column_type):
            options: dict[str, Any] = {"type": column_type, "column": [x.key for x in columns]}
            options |= _OPTIONS.get(column_type, {}) | _joint_options(columns)
            if column_type == "category" and sum(x.size for x in columns) > MAX_IDS:
                options["max_size"] = _size_limit(columns)
            inputs[name] = Input(name, options, columns)
    for position, column in enumerate(schema.columns, 1):
        if column.type in ("text", "tokens", "vector", "categories", "sparse"):
            stem = re.sub(r"[^a-z0-9]+", "_", str(column.key).lower()).strip("_")[:40]
            name = f"in_{stem}" if stem and f"in_{stem}" not in inputs else f"column_{position}"
            name = "features" if column.type == "sparse" and len(schema.features) == 1 else name
            inputs[name] = Input(name, slot_for(column, **_OPTIONS.get(column.type, {})), [column])
    return list(inputs.values())


def provider_options(
    schema: Schema, inputs: Sequence[Input], derived: Mapping[str, Any]
) -> dict[str, Any]:
    """The slot with the most columns reads them as "*", where that is shorter."""
    slots, args = {x.name: x.options for x in inputs}, {}
    largest = max(inputs, key=lambda x: len(x.columns))
    skipped = [column.key for column in schema.of_type("skip")]
    is_shared = any(column.key == schema.group for column in largest.columns)
    if len(largest.columns) > max(_MAX_LISTED, len(skipped)) and not is_shared:
        slots[largest.name] = largest.options | {"column": "*"}
        args = {"skip": skipped} if skipped else {}
    return {**args, "slots": slots | label_slot(schema) | dict(derived)}


def _size_limit(columns: Sequence[Column]) -> int:
    """The most ids that each column can keep, given that the small ones need fewer."""
    limit = MAX_IDS
    while limit > 100 and sum(min(column.size, limit) for column in columns) > MAX_IDS:
        limit //= 2
    return limit


def _joint_options(columns: Sequence[Column]) -> dict[str, Any]:
    """An option that holds for all the columns is written once, and any other by column."""
    by_option: dict[str, dict[Any, Any]] = {}
    for column in columns:
        for name, value in column.options.items():
            by_option.setdefault(name, {})[column.key] = value
    options: dict[str, Any] = {}
    for name, values in by_option.items():
        if name == "missing":
            options[name] = sorted({marker for markers in values.values() for marker in markers})
        elif len(values) == len(columns) and len(set(values.values())) == 1:
            options[name] = next(iter(values.values()))
        else:
            options[name] = list(values) if name == "exact" else values
    return options
