"""The slot type `tfidf`: a text's runs of words and of letters, weighted by TF-IDF."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import ngrams as kernels
from paddlish.providers.columns import Items, Key, Ragged, to_list
from paddlish.providers.features.derived import array_from_json, array_to_json
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.tokenizer import Tokenizer
from paddlish.providers.options import require_positive
from paddlish.providers.strings import Strings
from paddlish.providers.values.categories import as_strings

_MAX_RUN = 16
_MIN_MERGED_KEYS = 1 << 22


@dataclass(kw_only=True)
class Tfidf(FeatureEncoder):
    """A sparse vector with an id for each of the commonest n-grams of the training data."""

    lowercase: bool = True
    ngrams: int = 2
    """The longest run of words."""
    letters: list[int] = field(default_factory=list)
    """The shortest and the longest run of letters, if there are any."""
    min_count: int = 1
    """An n-gram must be in this many samples."""
    max_size: int = 1_000_000

    def __post_init__(self) -> None:
        require_positive(self, "ngrams", "min_count", "max_size")
        self._shortest, self._longest = self.letters if len(self.letters) == 2 else (0, 0)
        if self.letters and not 0 < self._shortest <= self._longest <= _MAX_RUN:
            wanted = f"two rising lengths from 1 to {_MAX_RUN}, such as [2, 5]"
            raise ValueError(f"letters must be {wanted}, got {self.letters}")
        if self.ngrams > _MAX_RUN:
            raise ValueError(f"ngrams must be at most {_MAX_RUN}, got {self.ngrams}")
        if self.sequence:
            raise ValueError("it gives one vector for a text, so it cannot be a sequence")
        self._tokenizer = Tokenizer(self.lowercase, punctuation=True)
        self._frequencies, self._samples = _KeyCounter(), 0

    @property
    def type(self) -> InputType:
        return declare(max(len(self._known.keys) - 1, 1), 0, DataType.SparseValue)

    def description(self) -> dict[str, Any]:
        """What another program needs, beside the fitted state, to compute the same vector."""
        options = {"lowercase": self.lowercase, "ngrams": self.ngrams, "letters": self.letters}
        return options | {"pattern": self._tokenizer.pattern, "separator": self.separator}

    def split(self, fields: Items | Ragged) -> Ragged:
        texts = to_list(fields)
        if set(map(type, texts)) != {str}:
            texts = list(map(self._as_text, texts))
        if self.separator:
            texts = [text.replace(self.separator, " ") for text in texts]
        return self._tokenizer.tokenize_many(texts)

    def _as_text(self, field: Any) -> str:
        is_tokens = isinstance(field, list | tuple | np.ndarray)
        return " ".join(as_strings(list(field) if is_tokens else [field]))

    def partial_fit(self, columns: list[Ragged]) -> None:
        found = self._count(columns[0])
        self._frequencies.add(found.keys.copy())
        self._samples += len(found.offsets) - 1

    def fitted_state(self) -> dict[str, Any]:
        keys, counts = self._frequencies.counts()
        common = np.flatnonzero(counts >= self.min_count)
        common = np.sort(common[np.argsort(-counts[common], kind="stable")[: self.max_size]])
        return {
            "samples": self._samples,
            "keys": array_to_json(keys[common], "<i4"),
            "counts": array_to_json(counts[common], "<u4"),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        keys = np.append(array_from_json(state["keys"], "<i4"), 1 << kernels.KEY_BITS)
        counts = np.append(array_from_json(state["counts"], "<u4"), 1)
        idf = 1 + np.log((1 + state["samples"]) / (1 + counts))
        shift = kernels.KEY_BITS - len(keys).bit_length()
        sizes = np.bincount(keys >> shift)
        directory = (np.cumsum(sizes) - sizes).astype(np.int32)
        self._known = kernels.KnownKeys(keys, idf.astype(np.float32), directory, shift)
        self._frequencies, self._samples = _KeyCounter(), 0

    def encode(self, columns: list[Ragged]) -> Column:
        found, length = self._count(columns[0]), 0.5**0.5 if self.letters else 1.0
        size = BoundKernel(kernels.weigh_ngrams, found, self._known, length)()
        return Column(found.keys[:size].copy(), (found.offsets,), found.counts[:size].copy())

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        if len(fields := by_key[self.keys[0]]) != 1:
            raise ValueError("only one text gains by it")
        column: Any = self.encode([self.split(fields)])
        return [list(zip(column.values.tolist(), column.weights.tolist(), strict=True))]

    def _count(self, column: Ragged) -> kernels.Counts:
        words, offsets = cast(Strings, column.items), column.offsets
        # Upper bounds on the n-grams up to the end of each sample.
        runs = self._longest - self._shortest + 1 if self.letters else 0
        bounds = np.zeros(len(words) + 1, np.int64)
        np.cumsum((words.stops - words.starts + 1) * runs + self.ngrams, out=bounds[1:])
        bounds = bounds[offsets]
        most = int((bounds[1:] - bounds[:-1]).max(initial=0)) + self.ngrams
        size = bounds[-1] + self.ngrams * len(offsets)
        found = kernels.Counts(
            np.empty(size, np.int32), np.empty(size, np.float32), np.zeros_like(offsets)
        )
        seen = np.full(max(2 << most.bit_length(), 1024), -1, np.int64)
        tokens = kernels.Tokens(words.text, words.starts, words.stops, offsets)
        lengths = self.ngrams, self._shortest, self._longest
        BoundKernel(kernels.count_ngrams, found, seen, tokens, *lengths)()
        return found._replace(keys=found.keys[: found.offsets[-1]])


class _KeyCounter:
    """Counts integers by sorting. Merges grow apart as the keys do, so they take linear time."""

    def __init__(self) -> None:
        self._keys, self._counts = np.empty(0, np.int32), np.empty(0, np.int64)
        self._pending: list[NDArray[np.int32]] = []
        self._pending_size = 0

    def add(self, keys: NDArray[np.int32]) -> None:
        self._pending.append(keys)
        self._pending_size += len(keys)
        if self._pending_size > max(_MIN_MERGED_KEYS, 2 * len(self._keys)):
            self.counts()

    def counts(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The distinct keys in order, and the count of each."""
        merged = np.concatenate([self._keys, *self._pending])
        keys, counts = np.unique(merged, return_counts=True)
        counts[keys.searchsorted(self._keys)] += self._counts - 1
        self._keys, self._counts, self._pending, self._pending_size = keys, counts, [], 0
        return keys, counts
