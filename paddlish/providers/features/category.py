"""The slot type `category`: ids for the values of columns, or for tokens."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.hashing import hash_id
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.columns import Cells, Key, Ragged, take
from paddlish.providers.features.encoder import FeatureEncoder, in_column
from paddlish.providers.features.vocabulary import (
    Ids,
    TokenCounter,
    Vocabulary,
    segment_ids_of,
    unique_per_sample,
)
from paddlish.providers.options import require_positive
from paddlish.providers.values.categories import (
    CASE,
    ZEROS,
    SpellingIndex,
    add_variants,
    find_variants,
    hashed_form,
    normalize,
    normalized_counts,
)
from paddlish.providers.values.lists import parse_sets, split_list, split_set

UNKNOWN = "<unk>"
_HASHED_SAMPLE = 5000
"""The first values of a hashed column, which show whether its case and zeros have a meaning."""


@dataclass(kw_only=True)
class Category(FeatureEncoder):
    """Ids by falling frequency. The id 0 stands for anything rare or new.

    Several columns give a sparse vector, in which each has a range of ids of its own.
    """

    lowercase: bool = False
    exact: bool | list[Key] = False
    """Merge no spellings of the training data: in any column, or in those listed."""
    multiple: bool = False
    """A field is a set of values."""
    min_count: int = 1
    max_size: int = 1_000_000
    hash: int | None = None
    """Hash into this many ids, in place of a vocabulary."""
    suffix: int | None = None
    shape: bool = False

    multi_column = True

    def __post_init__(self) -> None:
        require_positive(self, "min_count", "max_size", "hash", "suffix")
        self.sequence |= self.multiple
        self._counters: list[TokenCounter] = []
        self._counted = 0
        self._vocabularies: list[Vocabulary] = []

    @property
    def are_tokens(self) -> bool:
        """Tokens keep their spelling, while the spellings of a value share its id."""
        return (self.sequence and not self.multiple) or self.shape or bool(self.suffix)

    @property
    def names(self) -> list[str] | None:
        if self.hash:
            return None
        if len(self._vocabularies) == 1:
            return list(self._vocabularies[0].names)
        columns = zip(self.keys, self._vocabularies, strict=False)
        return [f"{key}={name}" for key, vocabulary in columns for name in vocabulary.names]

    @property
    def expected_unknown(self) -> list[float] | None:
        return None if None in self._unknown_shares else self._unknown_shares

    @property
    def size(self) -> int:
        return self.hash or self._starts[-1]

    @property
    def type(self) -> InputType:
        if self.multiple or len(self.keys) > 1:
            return declare(self.size, 0, DataType.SparseNonValue)
        return declare(self.size, self.sequence, DataType.Index)

    def split(self, fields: Cells) -> Ragged:
        return parse_sets(fields, self.separator) if self.multiple else super().split(fields)

    def partial_fit(self, columns: list[Ragged]) -> None:
        self._counters = self._counters or [TokenCounter() for _ in columns]
        count = len(columns[0].items)
        if self.hash:
            count = 0 if self.are_tokens else min(count, _HASHED_SAMPLE - self._counted)
            self._counted += count
        if not count:
            return
        for number, (items, _, _) in enumerate(columns):
            with in_column(number):
                self._counters[number].add(take(items, range(count)) if self.hash else items)

    def fitted_state(self) -> dict[str, Any]:
        listed = self.exact if isinstance(self.exact, list) else self.keys * self.exact
        if strangers := set(listed).difference(self.keys):
            raise ValueError(f"exact lists {min(strangers, key=str)!r}, which it does not read")
        exact, counters = set(listed), self._counters or [TokenCounter() for _ in self.keys]
        states = [
            self._fit_column(counter.counts(), key in exact)
            for key, counter in zip(self.keys, counters, strict=True)
        ]
        return states[0] if len(states) == 1 else {"columns": states}

    def _fit_column(self, spellings: Counter[str], is_exact: bool) -> dict[str, Any]:
        is_plain = not (self.lowercase or self.shape or self.suffix)
        counts = normalized_counts(spellings, normalize if is_plain else self._normalize)
        total, distinctions = counts.total(), [CASE, ZEROS]
        counts.pop(UNKNOWN, None)
        if not (is_exact or self.are_tokens):
            variants, distinctions = find_variants(counts)
            counts = add_variants(counts, variants)
        if self.hash:
            return {"names": [], "distinctions": distinctions}
        common = [
            pair for pair in counts.most_common(self.max_size - 1) if pair[1] >= self.min_count
        ]
        # Good and Turing's estimate: how many values would be unknown if each were left out.
        known = sum(count for _, count in common if count > self.min_count)
        return {
            "names": [UNKNOWN, *(name for name, _ in common)],
            "distinctions": distinctions,
            "unknown_share": round(1 - known / total, 4) if total else 0.0,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        states = state.get("columns", [state])
        self._vocabularies = list(map(self._vocabulary, range(len(states)), states))
        self._starts = list(accumulate((len(each["names"]) for each in states), initial=0))
        self._unknown_shares: list[Any] = [each.get("unknown_share") for each in states]
        self._counters, self._counted = [], 0

    def _vocabulary(self, number: int, state: dict[str, Any]) -> Vocabulary:
        names, distinctions = state["names"], state.get("distinctions")
        if self.hash:
            # In format 1 a value was hashed as it was spelt.
            distinctions = None if self.are_tokens else distinctions
            return Vocabulary([], partial(self._hashed, f"{number}=" * (number > 0), distinctions))
        if self.are_tokens:
            tokens: Vocabulary = Vocabulary(names, lambda x: tokens.ids.get(self._normalize(x), -1))
            return tokens
        index = SpellingIndex(names, distinctions)
        return Vocabulary(names, lambda text: index.find(self._normalize(text)))

    def _hashed(self, prefix: str, distinctions: list[str] | None, text: str) -> int:
        if distinctions is None:
            text = self._normalize(text)
        else:
            text = hashed_form(text.lower() if self.lowercase else text, distinctions)
        return hash_id(prefix + text, self.hash or 1)

    def _normalize(self, name: str) -> str:
        """Applying it twice changes nothing more, so a known name can skip it."""
        name = normalize(name).lower() if self.lowercase else normalize(name)
        if self.shape:
            name = word_shape(name)
        return name[-self.suffix :].strip() if self.suffix else name

    def spellings(self) -> Iterator[tuple[int, dict[str, int]]]:
        """For each column: its first id, and from there the id of each usual spelling."""
        for start, vocabulary in zip(self._starts, self._vocabularies, strict=False):
            cases = (str, str.lower, str.upper, str.title)
            names = ["", *vocabulary.names]
            wholes = [found[1] for x in names if (found := re.fullmatch(r"(-?\d+)(\.0+)?", x))]
            names += [x + ending for x in wholes for ending in ("", ".0")]
            texts = list({case(x): None for x in names for case in cases})
            yield start, dict(zip(texts, vocabulary.look_up(texts).clip(0).tolist(), strict=True))

    def _look_up(self, columns: list[Ragged]) -> list[Ids]:
        ids: list[Ids] = []
        for vocabulary, column in zip(self._vocabularies, columns, strict=True):
            with in_column(len(ids)):
                ids.append(vocabulary.look_up(column.items).clip(0))
        return ids

    def unknown(self, columns: list[Ragged]) -> list[NDArray[np.bool_]]:
        return [] if self.hash else [ids == 0 for ids in self._look_up(columns)]

    def encode(self, columns: list[Ragged]) -> Column:
        ids, offsets = self._look_up(columns), columns[0].offsets
        if len(ids) > 1:
            joint = np.stack(ids, axis=1) + np.array(self._starts[:-1], np.int32)
            return Column(joint.ravel(), (offsets * len(ids),))
        if self.multiple:
            unique, offsets = unique_per_sample(ids[0], segment_ids_of(offsets), len(offsets) - 1)
            return Column(unique, (offsets,))
        return self._column(ids[0], columns[0])

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        if len(self.keys) > 1:
            columns = zip(self.keys, self._vocabularies, self._starts, strict=False)
            ids = [[start + id for id in x.look_up_few(by_key[key])] for key, x, start in columns]
            return list(map(list, zip(*ids, strict=True)))
        look_up, fields = self._vocabularies[0].look_up_few, by_key[self.keys[0]]
        if self.multiple:
            return [sorted(set(look_up(split_set(field, self.separator)))) for field in fields]
        if self.sequence:
            return [look_up(split_list(field, self.separator)) for field in fields]
        return look_up(fields)


def word_shape(word: str) -> str:
    """`McKay-9` becomes `XxXx-0`."""
    return re.sub(r"(.)\1+", r"\1", "".join(map(_shape, word)))


def _shape(letter: str) -> str:
    if letter.isalpha():
        return "X" if letter.isupper() else "x"
    return "0" if letter.isdigit() else letter
