"""The slot type `subwords`: for each token, a bag of its affixes, letter n-grams and shape."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.columns import Key, Ragged, offsets_of, take
from paddlish.providers.features.category import UNKNOWN, word_shape
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.vocabulary import TokenCounter
from paddlish.providers.options import require_positive
from paddlish.providers.values.categories import as_strings, factorize, normalize
from paddlish.providers.values.lists import split_list

_MAX_LETTERS = 24
"""Only so many letters of a token give n-grams, so that a URL does not outweigh its sentence."""
_CACHED_TOKENS = 1 << 16


@dataclass(kw_only=True)
class Subwords(FeatureEncoder):
    """Ids for what a new word shares with known ones. The id 0 is for one that shares nothing."""

    prefix: int = 3
    suffix: int = 4
    """The longest of each. All the shorter ones count too."""
    ngram: int = 3
    """The letters in an n-gram, or 0 for none."""
    shape: bool = True
    min_count: int = 2
    """The distinct tokens that must have a feature."""
    max_size: int = 100_000

    def __post_init__(self) -> None:
        require_positive(self, "min_count", "max_size")
        if (shortest := min(self.prefix, self.suffix, self.ngram)) < 0:
            raise ValueError(f"prefix, suffix and ngram cannot be negative, got {shortest}")
        self.sequence = True
        self.load_state({"names": [UNKNOWN]})

    @property
    def names(self) -> list[str]:
        return list(self._ids)

    @property
    def type(self) -> InputType:
        return declare(len(self._ids), 1, DataType.SparseNonValue)

    def partial_fit(self, columns: list[Ragged]) -> None:
        self._counter.add(columns[0].items)

    def fitted_state(self) -> dict[str, Any]:
        tokens = dict.fromkeys(map(normalize, self._counter.counts()))
        counts = Counter(name for token in tokens for name in self._features(token))
        common = counts.most_common(self.max_size - 1)
        return {"names": [UNKNOWN, *(name for name, count in common if count >= self.min_count)]}

    def load_state(self, state: dict[str, Any]) -> None:
        self._ids = {name: number for number, name in enumerate(state["names"])}
        self._counter = TokenCounter()
        self._cached_bag = lru_cache(_CACHED_TOKENS)(self._bag)

    def encode(self, columns: list[Ragged]) -> Column:
        tokens, codes = factorize(columns[0].items)
        bags = list(map(self._cached_bag, tokens))
        ids = np.array([id for bag in bags for id in bag], np.int32)
        taken = take(Ragged(ids, offsets_of(map(len, bags))), codes)
        return Column(taken.items, (columns[0].offsets, taken.offsets))

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        sentences = (as_strings(split_list(x, self.separator)) for x in by_key[self.keys[0]])
        return [list(map(self._cached_bag, tokens)) for tokens in sentences]

    def _bag(self, token: str) -> list[int]:
        return sorted(filter(None, map(self._ids.get, self._features(normalize(token))))) or [0]

    def _features(self, token: str) -> list[str]:
        word, size = token.lower(), self.ngram
        starts = range(1, min(len(word), _MAX_LETTERS) - size) if size else ()
        return [
            *[f"shape={word_shape(token)}"] * self.shape,
            *(f"prefix={word[:n]}" for n in range(1, min(self.prefix, len(word)) + 1)),
            *(f"suffix={word[-n:]}" for n in range(1, min(self.suffix, len(word)) + 1)),
            *dict.fromkeys(f"ngram={word[at : at + size]}" for at in starts),
        ]
