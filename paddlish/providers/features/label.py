"""The slot type `label`: a class, a tag for each token, or a set of classes."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.data.chunks import Column
from paddlish.data.collate.unknown_labels import MarkedLabels
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.messages import show
from paddlish.providers.columns import Cells, FieldError, Items, Ragged
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.vocabulary import (
    Ids,
    TokenCounter,
    Vocabulary,
    segment_ids_of,
    unique_per_sample,
)
from paddlish.providers.values.categories import (
    CASE,
    ZEROS,
    SpellingIndex,
    add_variants,
    as_strings,
    find_variants,
    normalize,
    normalized_counts,
)
from paddlish.providers.values.lists import parse_sets
from paddlish.providers.values.tags import ordered_tags, parse_tag

_MIN_SUSPECT_LABELS = 10
"""Above this many unique labels, a column where nearly all differ is rejected."""


@dataclass(kw_only=True)
class Label(FeatureEncoder):
    """A class, or with `sequence` a tag for each token, or with `multiple` a set of classes."""

    lowercase: bool = False
    exact: bool = False
    """Merge no spellings of the training data."""
    classes: list[Any] | None = None
    multiple: bool = False

    is_target = True

    def __post_init__(self) -> None:
        self.sequence |= self.multiple
        self.load_state({"names": []})

    @property
    def names(self) -> list[str]:
        return list(self._vocabulary.names)

    @property
    def type(self) -> InputType:
        if self.multiple:
            return declare(len(self._vocabulary.names), 0, DataType.SparseNonValue)
        return declare(len(self._vocabulary.names), self.sequence, DataType.Index)

    def split(self, fields: Cells) -> Ragged:
        return parse_sets(fields, self.separator) if self.multiple else super().split(fields)

    def partial_fit(self, columns: list[Ragged]) -> None:
        self._counter.add(columns[0].items)
        _require_labels(columns[0].items)

    def fitted_state(self) -> dict[str, Any]:
        if self.classes:
            return {"names": [self._normalize(str(name)) for name in self.classes]}
        counts = normalized_counts(self._counter.counts(), self._normalize)
        if not counts:
            raise ValueError("it has no labels")
        variants, distinctions = ({}, [CASE, ZEROS]) if self.exact else find_variants(counts)
        counts = add_variants(counts, variants)
        if len(counts) > max(_MIN_SUSPECT_LABELS, 0.8 * counts.total()):
            raise ValueError(
                f"nearly every sample has a label of its own, such as {show(next(iter(counts)))}. "
                "Is it the right column? If so, list the labels in the option classes"
            )
        tags = self.sequence and not self.multiple and ordered_tags(list(counts))
        return {"names": tags or _sorted_labels(list(counts)), "distinctions": distinctions}

    def load_state(self, state: dict[str, Any]) -> None:
        index = SpellingIndex(state["names"], state.get("distinctions"))
        self._counter = TokenCounter()
        self._vocabulary = Vocabulary(
            state["names"], lambda text: index.find(self._normalize(text)) if text.strip() else -1
        )

    def _normalize(self, name: str) -> str:
        return normalize(name).lower() if self.lowercase else normalize(name)

    def look_up(self, items: Items) -> Ids:
        """Gives -1 for a label that the training data lacks. A missing one is an error."""
        ids = self._vocabulary.look_up(items)
        if (ids < 0).any():
            _require_labels(items)
        return ids

    def encode(self, columns: list[Ragged]) -> Column:
        items, offsets, _ = columns[0]
        ids = self.look_up(items)
        if (ids < 0).any():
            return self._encode_with_marks(ids, as_strings(items), offsets)
        if self.multiple:
            ids, offsets = unique_per_sample(ids, segment_ids_of(offsets), len(offsets) - 1)
        return Column(ids, (offsets,) * self.sequence)

    def _encode_with_marks(self, ids: Ids, names: list[str], offsets: Any) -> MarkedLabels:
        size, samples = self.type.dim, segment_ids_of(offsets)
        positions = np.flatnonzero(ids < 0)
        unknown = [self._normalize(names[at]) for at in positions]
        known = show(self.names)
        problem = f"the label {show(unknown[0])} is not among those of the training data, {known}"
        ids = np.where(ids < 0, size, ids).astype(np.int32)
        if self.multiple:  # Each label of a set counts once.
            distinct, numbers = np.unique(unknown, return_inverse=True)
            ids[positions] += numbers
            ids, offsets = unique_per_sample(ids, samples, len(offsets) - 1)
            rest = distinct[ids[ids >= size] - size].tolist()
            rest.remove(unknown[0])
            unknown, ids = [unknown[0], *rest], np.minimum(ids, size)
        elif self.sequence:
            for at in positions[positions > offsets[samples[positions]]]:
                ids[at] += _continues_entity(names[at - 1], names[at])
        bounds = (offsets,) * self.sequence
        return MarkedLabels(ids, bounds, None, unknown, int(positions[0]), problem=problem)


def _continues_entity(previous: str, name: str) -> bool:
    before, tag = parse_tag(previous), parse_tag(name)
    if not (before and tag):
        return False
    return before.type == tag.type and before.position in "BI" and tag.position in "IE"


def _require_labels(items: Items) -> None:
    names = as_strings(items)
    if not all(map(str.strip, set(names))):
        raise FieldError([bool(x.strip()) for x in names].index(False), "the label is missing")


def _sorted_labels(names: list[str]) -> list[str]:
    """Numbers by value."""
    with suppress(ValueError):
        return sorted(sorted(names), key=float)
    return sorted(names)
