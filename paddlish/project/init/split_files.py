"""Copies the user's rows into the project's files, in their own format wherever that will do."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import numpy as np

from paddlish.project.init.recipes.text import is_labelled_lines
from paddlish.project.init.split import Mask
from paddlish.providers.columns import Key, take_rows
from paddlish.providers.formats.table import Expected, Table
from paddlish.providers.formats.writers import suffix_of, table_writer
from paddlish.providers.schema import names
from paddlish.providers.schema.infer import Source
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema

_LABEL_FIRST = ("text", "libsvm")
_SOLE_INPUTS: dict[str, Literal["text", "tokens"]] = {"text": "text", "tagging": "tokens"}


def write_parts(
    folder: Path, source: Source, schema: Schema, labels: Labels, parts: Mapping[str, Mask | None]
) -> dict[str, str]:
    """Writes each part's choice of the labelled rows, or all of them. Returns the files' names."""
    masks = {name: labels.is_labelled.copy() for name in parts}
    for name, is_chosen in parts.items():
        masks[name][labels.is_labelled] = True if is_chosen is None else is_chosen
    with source.open() as table, ExitStack() as stack:
        like, keys = _format_and_columns(table, schema)
        # These must not be the names of a user's own files.
        files = {name: f"{name}-split{suffix_of(like)}" for name in parts}
        writers = {
            x: stack.enter_context(table_writer(folder / files[x], like, keys)) for x in parts
        }
        start = 0
        for rows in table.rows(keys):
            stop = start + len(rows.lines)
            for name, write in writers.items():
                write(take_rows(rows, np.flatnonzero(masks[name][start:stop])))
            start = stop
        if start != len(labels.is_labelled):
            raise table.error(None, "it changed while it was being read")
    return files


def _format_and_columns(table: Table, schema: Schema) -> tuple[Table | str, list[Key]]:
    pair = [schema.label.key, schema.features[0].key]
    if is_labelled_lines(schema):
        return table if table.format == "text" else "text", pair
    if table.format in _LABEL_FIRST and table.format == schema.format:
        return table, pair
    keys = [column.key for column in schema.columns]
    if keys == table.columns and table.format not in _LABEL_FIRST:
        return table, keys
    # Test data may lack the columns that are skipped.
    present = {x for x in keys if isinstance(x, str) and table.find(x) is not None}
    keys = [x.key for x in schema.columns if x.type != "skip" or x.key in present]
    return "jsonl" if table.format in (*_LABEL_FIRST, "conll") else table, keys


def expected_from(schema: Schema, labels: Labels) -> Expected:
    """How to find the training data's columns in the test data."""
    is_numbered = isinstance(schema.label.key, int)
    aliases: dict[Key, list[str]] = {}
    if schema.family in _SOLE_INPUTS and (schema.format == "text" or is_numbered):
        label_names = names.TAG_NAMES if schema.task == "tagging" else names.LABEL_NAMES
        aliases[schema.label.key] = [name.replace(" ", "_") for name in label_names]
        aliases[schema.features[0].key] = list(names.TOKEN_NAMES)
    return Expected(
        format=schema.format,
        columns=[column.key for column in schema.columns],
        needed=[column.key for column in schema.columns if column.type != "skip"],
        targets=[schema.label.key],
        lists=[x.key for x in schema.of_type("tokens", "tags", "labels", "categories")],
        labels=labels.classes,
        aliases=aliases,
        sole_input=_SOLE_INPUTS.get(schema.family),
    )


def layout_options(schema: Schema, train: Path) -> dict[str, Any]:
    """The provider's options for whatever the project's files do not show by themselves."""
    has_no_header = train.suffix == ".csv" and isinstance(schema.label.key, int)
    return {"header": False} if has_no_header else {}
