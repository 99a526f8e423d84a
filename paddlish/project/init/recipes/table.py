"""Tables: scaled numbers and embedded categories, into one hidden layer."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from paddlish.project.init.recipes.recipe import (
    EARLY_STOPPING,
    Effort,
    Recipe,
    adam_settings,
    bag_learning_rate,
    bag_model,
    data_layers,
    embedding,
    head,
    label_slot,
    slot_for,
)
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Column, Schema

_GROUPS = {"numbers": "number", "dates": "date", "categories": "category"}
"""The slots that read every column of a type."""
_MAX_LISTED = 12
# Rare values share the unknown id, so its embedding is trained for unseen values.
_OPTIONS: dict[str, dict[str, Any]] = {
    "category": {"min_count": 2},
    "categories": {"min_count": 2},
    "text": {"bag": True, "min_count": 2},
    "tokens": {"bag": True, "min_count": 2},
    "sparse": {"scale": True},
}


def table_recipe(schema: Schema, labels: Labels, effort: Effort) -> Recipe:
    if [column.type for column in schema.features] == ["sparse"]:
        slots = {"features": slot_for(schema.features[0], **_OPTIONS["sparse"])}
        return Recipe(
            {"slots": slots | label_slot(schema)},
            bag_model("features", schema, labels),
            adam_settings(len(labels), bag_learning_rate(schema, labels)),
            "a linear model",
            flags=EARLY_STOPPING,
        )

    slots, args = _feature_slots(schema), {}
    largest = max(slots.values(), key=lambda slot: len(_keys(slot)))
    skipped = [column.key for column in schema.of_type("skip")]
    if len(_keys(largest)) > max(_MAX_LISTED, len(skipped)):
        largest["column"], args = "*", {"skip": skipped} if skipped else {}

    layers, inputs = data_layers(list(slots)), []
    for name, slot in slots.items():
        is_dense = slot["type"] in ("number", "date")
        inputs.append(name if is_dense else f"embedded_{name}")
        if not is_dense:
            layers.append(embedding(inputs[-1], name, 32 if name == "categories" else 16))
    layers.append(f"hidden: {{fc: [{', '.join(inputs)}], size: 64, act: relu}}")
    layers += head("hidden", schema, labels)
    return Recipe(
        {**args, "slots": slots | label_slot(schema)},
        layers,
        adam_settings(len(labels), 0.003),
        "one hidden layer",
        flags=EARLY_STOPPING,
    )


def _keys(slot: Mapping[str, Any]) -> list[Any]:
    return slot["column"] if isinstance(slot["column"], list) else [slot["column"]]


def _feature_slots(schema: Schema) -> dict[str, dict[str, Any]]:
    slots = {}
    for name, column_type in _GROUPS.items():
        if columns := schema.of_type(column_type):
            keys = [column.key for column in columns]
            options = _OPTIONS.get(column_type, {}) | _joint_options(columns)
            slots[name] = {"type": column_type, "column": keys, **options}
    for position, column in enumerate(schema.columns, 1):
        if column.type in ("text", "tokens", "vector", "categories", "sparse"):
            stem = re.sub(r"[^a-z0-9]+", "_", str(column.key).lower()).strip("_")[:40]
            name = f"in_{stem}" if stem and f"in_{stem}" not in slots else f"column_{position}"
            slots[name] = slot_for(column, **_OPTIONS.get(column.type, {}))
    return slots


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
