"""The slot type `text`: a sequence or a bag of a text's tokens."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.columns import Items, Key, Ragged, to_ragged
from paddlish.providers.features.category import Category
from paddlish.providers.features.tokenizer import Tokenizer
from paddlish.providers.features.vocabulary import segment_ids_of, unique_per_sample
from paddlish.providers.options import require_positive
from paddlish.providers.strings import is_worth_scanning
from paddlish.providers.values.categories import as_strings

_GOLDEN_RATIO, _UINT64_MAX = 0x9E3779B97F4A7C15, 2**64 - 1
_FEW_TEXTS = 32
"""For more than these, NumPy repays its cost for each call."""
_NATIVE_THRESHOLD = 400_000
"""Python tokenizes this many characters first, so that a small job compiles nothing."""


@dataclass(kw_only=True)
class Text(Category):
    """A sequence of token ids, or a bag of tokens and hashed n-grams."""

    lowercase: bool = True
    tokenize: bool = True
    bag: bool = False
    ngrams: int = 1
    buckets: int = 1 << 20

    multi_column = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "ngrams", "buckets")
        if self.ngrams > 1 and not self.bag:
            raise ValueError("ngrams have no order, so they need the option bag")
        if self.multiple:
            raise ValueError("for a set of words, use the option bag in place of multiple")
        self.sequence = True
        self._characters = 0
        self._tokenizer = Tokenizer(self.lowercase, cluster_ngrams=self.bag)

    @property
    def type(self) -> InputType:
        if not self.bag:
            return super().type
        size = self.size + (self.buckets if self.ngrams > 1 else 0)
        return declare(size, 0, DataType.SparseValue)

    def fitted_state(self) -> dict[str, Any]:
        return {**super().fitted_state(), "clusters": True}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._tokenizer = replace(self._tokenizer, clusters=state.get("clusters", False))

    def description(self) -> dict[str, Any]:
        """What another program needs, beside the fitted state, to compute the same ids."""
        options = {"lowercase": self.lowercase, "ngrams": self.ngrams, "buckets": self.buckets}
        pattern = self._tokenizer.pattern if self.tokenize else r"\S+"
        return options | {"pattern": pattern, "separator": self.separator}

    def split(self, fields: Items | Ragged) -> Ragged:
        if isinstance(fields, Ragged):
            return fields
        if self._can_use_native(texts := list(fields)):
            return self._tokenizer.tokenize_many(texts)
        return to_ragged(list(map(self._tokenize, texts)))

    def encode(self, columns: list[Ragged]) -> Column:
        column = super().encode(columns)
        if not self.bag:
            return column
        tokens, segment_ids = column.values.astype(np.uint64), segment_ids_of(columns[0].offsets)
        ids, segments, hashes = [tokens], [segment_ids], _extend_hash(0, tokens + 1)
        for gap in range(1, self.ngrams):
            hashes = _extend_hash(hashes[:-1], tokens[gap:])
            within = segment_ids[gap:] == segment_ids[:-gap]
            ids.append(self.size + (hashes[within] >> 32) % self.buckets)
            segments.append(segment_ids[gap:][within])
        count = len(columns[0].offsets) - 1
        unique, offsets = unique_per_sample(np.concatenate(ids), np.concatenate(segments), count)
        sizes = np.diff(offsets)
        return Column(unique, (offsets,), np.repeat(sizes, sizes).astype(np.float32) ** -0.5)

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        column = by_key[self.keys[0]]
        if len(column) > _FEW_TEXTS and (self.bag or self._can_use_native(column)):
            raise ValueError("there are many texts")
        look_up = self._vocabularies[0].look_up_few
        texts = [look_up(self._tokenize(field)) for field in column]
        return list(map(self._fast_bag, texts)) if self.bag else texts

    def _fast_bag(self, tokens: list[int]) -> list[tuple[int, float]]:
        ids, first = set(tokens), self.size
        hashes = [_extend_hash(0, token + 1) for token in tokens] if self.ngrams > 1 else []
        for gap in range(1, self.ngrams):
            hashes = list(map(_extend_hash, hashes, tokens[gap:]))
            ids.update([first + (ngram_hash >> 32) % self.buckets for ngram_hash in hashes])
        return list(zip(sorted(ids), repeat(_bag_weight(len(ids) or 1))))

    def _tokenize(self, field: Any) -> list[Any]:
        if not isinstance(field, str):
            if isinstance(field, list | tuple | np.ndarray):
                return list(field)
            field = as_strings([field])[0]
        if not self.tokenize or self.separator:
            return field.split(self.separator or None) if field.strip() else []
        self._characters += len(field)
        return self._tokenizer.tokenize(field)

    def _can_use_native(self, fields: list[Any]) -> bool:
        are_prose = self.tokenize and not self.separator and set(map(type, fields)) == {str}
        characters = sum(map(len, fields)) if are_prose else 0
        return is_worth_scanning(characters) and self._characters + characters > _NATIVE_THRESHOLD


@lru_cache(maxsize=1024)
def _bag_weight(size: int) -> float:
    """Rounded as in `Text.encode`."""
    return float((np.array([size], np.float32) ** -0.5)[0])


def _extend_hash(hashes: Any, token: Any) -> Any:
    """Extend an n-gram's hash by one token. Takes Python ints or uint64 arrays."""
    return ((hashes >> 29 ^ hashes) + token) * _GOLDEN_RATIO & _UINT64_MAX
