"""Reads the columns that decide the split: each row's label, and its time or its group."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.messages import LocatedError, show
from paddlish.providers.columns import FieldError, Key, Rows, to_list
from paddlish.providers.features.numeric import check_weights
from paddlish.providers.formats.table import Table
from paddlish.providers.schema.infer import Source
from paddlish.providers.schema.labels import (
    Index,
    LabelReader,
    Labels,
    SpellingCoder,
    do_spellings_differ,
)
from paddlish.providers.schema.schema import Schema
from paddlish.providers.values.dates import parse_dates
from paddlish.providers.values.lists import parse_lists
from paddlish.providers.values.numbers import parse_numbers

_MIN_SUSPECT_CLASSES = 10
_MIN_GROUPS, _MIN_GROUP_SIZE = 10, 1.1


@dataclass(frozen=True)
class Outcomes:
    """Those of the labelled rows."""

    labels: Labels
    times: NDArray[Any] | None
    groups: Index | None
    exact: set[Key]
    """The categories in which two spellings of a value go with different labels."""

    def refine(self, schema: Schema) -> Schema:
        columns = [
            replace(x, options={"exact": True}, note="its spellings are kept apart")
            if x.key in self.exact
            else x
            for x in schema.columns
        ]
        is_aggregated = schema.group is None and self.groups is not None
        return replace(schema, columns=columns, is_aggregated=is_aggregated)


def read_outcomes(source: Source, schema: Schema) -> Outcomes:
    varied = [column.key for column in schema.columns if column.has_variants]
    coders = {key: SpellingCoder() for key in (*varied, schema.group) if key is not None}
    time, times = schema.time, list[NDArray[Any]]()
    reader = LabelReader(schema.label)
    with source.open() as table:
        keys = [*_label_keys(schema), *coders, *([time.key] if time else [])]
        for rows in table.rows(list(dict.fromkeys(keys))):
            _add_labels(reader, table, rows, schema)
            for key, coder in coders.items():
                coder.add(rows.cells[key])
            if time:
                parse = parse_dates if time.type == "date" else parse_numbers
                try:
                    times.append(parse(rows.cells[time.key], time.format))
                except FieldError as error:
                    raise _located(table, rows, time.key, error) from None
        labels = reader.result()
        _require_learnable(table, schema, labels)
    _require_weights(source, schema, labels)
    kept = labels.is_labelled
    groups: Index | None
    if schema.group is not None:
        groups = coders[schema.group].values()[1][kept]
    else:
        groups = _equal_rows(source, schema, labels) if schema.weight else None
    return Outcomes(
        labels,
        np.concatenate(times)[kept] if time else None,
        groups,
        {key for key in varied if do_spellings_differ(coders[key], labels)},
    )


def _equal_rows(source: Source, schema: Schema, labels: Labels) -> Index | None:
    """Groups of rows with the same inputs, if they are as in a table of counts."""
    keys, hashes = [column.key for column in schema.features], list[int]()
    with source.open() as table:
        for rows in table.rows(keys):
            cells = zip(*(to_list(rows.cells[key]) for key in keys), strict=True)
            hashes += (
                int.from_bytes(blake2b(repr(x).encode(), digest_size=7).digest()) for x in cells
            )
    distinct, groups = np.unique(np.array(hashes)[labels.is_labelled], return_inverse=True)
    is_aggregated = _MIN_GROUP_SIZE < len(groups) / len(distinct) <= max(len(labels.classes), 2)
    return groups if is_aggregated and len(distinct) >= _MIN_GROUPS else None


def read_test_labels(source: Source, schema: Schema, classes: Collection[str]) -> Labels:
    reader = LabelReader(schema.label)
    with source.open() as table:
        for rows in table.rows(_label_keys(schema)):
            _add_labels(reader, table, rows, schema)
        if not len(labels := reader.result(classes)):
            raise table.error(None, "it has no labelled sample to test on")
    _require_weights(source, schema, labels)
    return labels


def _require_weights(source: Source, schema: Schema, labels: Labels) -> None:
    """A row with no label is left out, and so needs none."""
    if not (column := schema.weight):
        return
    start = 0
    with source.open() as table:
        for rows in table.rows([column.key]):
            is_labelled = labels.is_labelled[start : (start := start + len(rows.lines))]
            try:
                weights = parse_numbers(rows.cells[column.key], column.format)
                check_weights(np.where(is_labelled, weights, 0))
            except FieldError as error:
                raise _located(table, rows, column.key, error) from None


def _label_keys(schema: Schema) -> list[Key]:
    return [schema.label.key, *[schema.features[0].key] * (schema.task == "tagging")]


def _add_labels(reader: LabelReader, table: Table, rows: Rows, schema: Schema) -> None:
    try:
        reader.add(rows.cells[schema.label.key])
        if schema.task == "tagging":
            tokens, tags = (
                np.diff(parse_lists(rows.cells[x.key], x.options.get("separator")).offsets)
                for x in (schema.features[0], schema.label)
            )
            if (differs := (tokens != tags) & (tags > 0)).any():
                at = int(differs.argmax())
                raise FieldError(at, f"got {tags[at]} tag(s) for {tokens[at]} token(s)")
    except FieldError as error:
        raise _located(table, rows, schema.label.key, error) from None


def _located(table: Table, rows: Rows, key: Key, error: FieldError) -> LocatedError:
    line = rows.lines[min(error.position, len(rows.lines) - 1)]
    return LocatedError(f"{table.name}, {table.unit} {line}, column {key!r}: {error.problem}")


def _require_learnable(table: Table, schema: Schema, labels: Labels) -> None:
    count = len(labels.classes)
    if not len(labels):
        problem = "is empty"
    elif labels.targets is not None:
        problem = "" if np.ptp(labels.targets, 0).any() else "is the same in every row"
    elif count < 2:
        problem = f"has {count} class(es), {show(labels.classes)}, which are too few to learn"
    elif schema.family == "click" and count > 2:
        problem = f"has {count} classes, but clicks are yes or no"
    elif count > max(_MIN_SUSPECT_CLASSES, 0.8 * len(labels.ids)):
        problem = f"differs in nearly every row, as in {show(labels.classes[:2])}"
    else:
        problem = ""
    if problem:
        hint = "Is it the right column? See --label."
        raise table.error(None, f"the label, column {schema.label.key!r}, {problem}. {hint}")
