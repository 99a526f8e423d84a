"""Feature encoders that map strings to ids through a vocabulary: categories, labels and text."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.hashing import hash_id
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.messages import show
from paddlish.providers.columns import FieldError, Items, Key, Ragged, offsets_of, to_ragged
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.tokenizer import tokenize_text, tokenize_texts
from paddlish.providers.options import require_positive
from paddlish.providers.strings import Strings, StringTable, is_worth_scanning

UNKNOWN = "<unk>"
_GOLDEN_RATIO, _UINT64_MAX = 0x9E3779B97F4A7C15, 2**64 - 1
_FEW_TEXTS = 32
"""For more than these, NumPy repays its cost for each call."""
_NATIVE_THRESHOLD = 400_000
"""Python tokenizes this many characters first, so that a small job compiles nothing."""
_MIN_SUSPECT_LABELS = 10
"""Above this many unique labels, a column where nearly all differ is rejected."""

_MAX_CACHED_EXTRAS = 1 << 16
_MAX_CACHED_EXTRA_BYTES = 1 << 21

Ids = NDArray[np.int32]


def strings(items: Items) -> list[str]:
    if isinstance(items, Strings):
        return list(items)
    listed: list[Any] = items.tolist() if isinstance(items, np.ndarray) else items
    if (py_types := set(map(type, listed))) <= {str}:
        return listed
    if py_types == {int}:
        return list(map(str, listed))
    return [_string(position, item) for position, item in enumerate(listed)]


def _string(position: int, item: Any) -> str:
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, list | tuple | dict):
        raise FieldError(position, f"got {show(item)}; for a list, set the slot's option sequence")
    if not isinstance(item, str | bytes | int | float | None):
        raise FieldError(position, f"got {show(item)} in place of a string or a number")
    if item is None or item != item:
        return ""
    if isinstance(item, str | bytes):
        return item if isinstance(item, str) else item.decode(errors="replace")
    return json.dumps(int(item) if isinstance(item, float) and item.is_integer() else item)


class TokenCounter:
    """Counts strings, in order of first appearance. Python sees each scanned string only once."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._table, self._scanned = StringTable(), np.zeros(0, np.int64)

    def add(self, items: list[str] | Strings) -> None:
        if not isinstance(items, Strings):
            self.counts().update(items)
            return
        codes = self._table.add(items)
        if len(self._table) > len(self._scanned):
            self._scanned = np.pad(self._scanned, (0, len(self._table)))
        np.add.at(self._scanned, codes, 1)

    def counts(self) -> Counter[str]:
        if len(self._table):
            names = self._table.names()
            self._counts.update(dict(zip(names, self._scanned.tolist(), strict=False)))
            self._table, self._scanned = StringTable(), np.zeros(0, np.int64)
        return self._counts


class TokenIdCache:
    """Maps scanned strings to ids: the vocabulary's own, and a bounded cache of the others seen."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        if "\0" in "".join(ids):
            ids = {name: number for name, number in ids.items() if "\0" not in name}
        names = Strings.of(list(ids))
        self._table = StringTable(names)
        self._table.add(names)
        self._ids: Ids = np.fromiter(ids.values(), np.int32, len(ids))
        self._max_count = 2 * len(ids) + _MAX_CACHED_EXTRAS
        self._max_bytes = 2 * self._table.size + _MAX_CACHED_EXTRA_BYTES

    @property
    def is_full(self) -> bool:
        return len(self._table) > self._max_count or self._table.size > self._max_bytes

    def ids(self, items: Strings, on_miss: Callable[[str], int]) -> Ids:
        """`on_miss` gives the id of a string that is not cached yet."""
        codes = self._table.add(items)
        if new := self._table.names(len(self._ids)):
            self._ids = np.append(self._ids, np.fromiter(map(on_miss, new), np.int32, len(new)))
        return self._ids.take(codes)


@dataclass(kw_only=True)
class _Vocabulary(FeatureEncoder):
    lowercase: bool = False

    def __post_init__(self) -> None:
        self._counter = TokenCounter()
        self._ids: dict[str, int] = {}
        self._free_caches: list[TokenIdCache] = []
        """Each thread that reads takes one of its own."""

    @property
    def names(self) -> list[str] | None:
        return list(self._ids)

    def partial_fit(self, columns: list[Ragged]) -> None:
        items = columns[0].items
        self._counter.add(items if isinstance(items, Strings) else strings(items))

    def load_state(self, state: dict[str, Any]) -> None:
        self._ids = {name: number for number, name in enumerate(state["names"])}
        self._counter, self._free_caches = TokenCounter(), []

    def _normalize(self, name: str) -> str:
        """Applying it twice changes nothing more, so a known name can skip it."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        return name.lower() if self.lowercase else name

    def _normalized_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for name, count in self._counter.counts().items():
            counts[self._normalize(name)] += count
        return counts

    def _id_on_miss(self, name: str) -> int:
        return self._ids.get(self._normalize(name), -1)

    def _look_up(self, items: Items) -> NDArray[np.int32]:
        """Gives -1 for a name that is not known."""
        if isinstance(items, Strings):
            return self._look_up_scanned(items)
        names = strings(items)
        ids = np.fromiter(map(self._ids.get, names, repeat(-1)), np.int32, len(names))
        if missed := np.flatnonzero(ids < 0).tolist():
            ids[missed] = list(map(cache(self._id_on_miss), map(names.__getitem__, missed)))
        return ids

    def _look_up_scanned(self, items: Strings) -> NDArray[np.int32]:
        try:
            id_cache = self._free_caches.pop()
        except IndexError:
            id_cache = TokenIdCache(self._ids)
        ids = id_cache.ids(items, self._id_on_miss)
        if not id_cache.is_full:
            self._free_caches.append(id_cache)
        return ids


@dataclass(kw_only=True)
class Category(_Vocabulary):
    """Ids by falling frequency. The id 0 stands for anything rare or new."""

    min_count: int = 1
    max_size: int = 1_000_000
    hash: int | None = None
    """Hash into this many ids, in place of a vocabulary."""
    suffix: int | None = None
    shape: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "min_count", "max_size", "hash", "suffix")

    @property
    def names(self) -> list[str] | None:
        return None if self.hash else list(self._ids)

    @property
    def type(self) -> InputType:
        return declare(self.hash or len(self._ids), self.sequence, DataType.Index)

    def partial_fit(self, columns: list[Ragged]) -> None:
        if not self.hash:
            super().partial_fit(columns)

    def fitted_state(self) -> dict[str, Any]:
        counts = self._normalized_counts()
        counts.pop(UNKNOWN, None)
        common = [name for name, count in counts.most_common() if count >= self.min_count]
        return {"names": [] if self.hash else [UNKNOWN, *common][: self.max_size]}

    def encode(self, columns: list[Ragged]) -> Column:
        return self._column(self._look_up(columns[0].items).clip(0), columns[0])

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        if self.sequence:
            return [self._fast_ids(self._items(field)) for field in by_key[self.keys[0]]]
        return self._fast_ids(by_key[self.keys[0]])

    def _fast_ids(self, items: list[Any]) -> list[Any]:
        ids = list(map(self._ids.get, items))
        if None in ids:
            pairs = zip(ids, strings(items), strict=True)
            return [max(self._id_on_miss(name), 0) if id is None else id for id, name in pairs]
        return ids

    def _normalize(self, name: str) -> str:
        name = super()._normalize(name)
        if self.shape:
            name = re.sub(r"(.)\1+", r"\1", "".join(map(_shape, name)))
        return name[-self.suffix :].strip() if self.suffix else name

    def _id_on_miss(self, name: str) -> int:
        return hash_id(self._normalize(name), self.hash) if self.hash else super()._id_on_miss(name)


def _shape(letter: str) -> str:
    if letter.isalpha():
        return "X" if letter.isupper() else "x"
    return "0" if letter.isdigit() else letter


@dataclass(kw_only=True)
class Label(_Vocabulary):
    """A class, or with `sequence` a tag for each token, or with `multiple` a set of classes."""

    classes: list[Any] | None = None
    multiple: bool = False

    is_target = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sequence |= self.multiple

    @property
    def type(self) -> InputType:
        if self.multiple:
            return declare(len(self._ids), 0, DataType.SparseNonValue)
        return declare(len(self._ids), self.sequence, DataType.Index)

    def partial_fit(self, columns: list[Ragged]) -> None:
        super().partial_fit(columns)
        names = strings(columns[0].items)
        if not all(map(str.strip, set(names))):
            raise FieldError([bool(x.strip()) for x in names].index(False), "the label is missing")

    def fitted_state(self) -> dict[str, Any]:
        if self.classes:
            return {"names": [self._normalize(str(name)) for name in self.classes]}
        counts = self._normalized_counts()
        if not counts:
            raise ValueError("it has no labels")
        if len(counts) > max(_MIN_SUSPECT_LABELS, 0.8 * counts.total()):
            raise ValueError(
                f"nearly every sample has a label of its own, such as {show(next(iter(counts)))}. "
                "Is it the right column? If so, list the labels in the option classes"
            )
        return {"names": _sorted_labels(list(counts), self.sequence and not self.multiple)}

    def encode(self, columns: list[Ragged]) -> Column:
        ids = self._look_up(columns[0].items)
        if (ids < 0).any():
            position = int(ids.argmin())
            name = strings(columns[0].items)[position]
            known = f"is not among those of the training data, {show(list(self._ids))}"
            problem = f"{show(name)} {known}" if name.strip() else "is missing"
            raise FieldError(position, f"the label {problem}")
        if self.multiple:
            ids, offsets = _unique_per_sample(
                ids, _segment_ids(columns[0].offsets), len(columns[0].offsets) - 1
            )
            return Column(ids, (offsets,))
        return self._column(ids, columns[0])


def chunk_types(tags: list[str]) -> list[str]:
    """Empty unless these are IOB tags."""
    are_iob = all(tag == "O" or tag[:2] in ("B-", "I-") for tag in tags)
    return sorted({tag[2:] for tag in tags if tag != "O"}) if are_iob else []


def _sorted_labels(names: list[str], are_tags: bool) -> list[str]:
    """Numbers by value, and IOB tags as `chunk_evaluator` wants them."""
    if are_tags and (chunks := chunk_types(names)):
        return [f"{part}-{chunk}" for chunk in chunks for part in "BI"] + ["O"]
    with suppress(ValueError):
        return sorted(sorted(names), key=float)
    return sorted(names)


@dataclass(kw_only=True)
class Text(Category):
    """A sequence of token ids, or a bag of tokens and hashed n-grams."""

    lowercase: bool = True
    tokenize: bool = True
    bag: bool = False
    ngrams: int = 1
    buckets: int = 1 << 20

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "ngrams", "buckets")
        if self.ngrams > 1 and not self.bag:
            raise ValueError("ngrams have no order, so they need the option bag")
        self.sequence = True
        self._characters = 0

    @property
    def type(self) -> InputType:
        if not self.bag:
            return super().type
        size = super().type.dim + (self.buckets if self.ngrams > 1 else 0)
        return declare(size, 0, DataType.SparseValue)

    def split(self, fields: Items | Ragged) -> Ragged:
        if isinstance(fields, Ragged):
            return fields
        if self._can_use_native(texts := list(fields)):
            return tokenize_texts(texts, self.lowercase)
        return to_ragged(list(map(self._tokenize, texts)))

    def encode(self, columns: list[Ragged]) -> Column:
        column = super().encode(columns)
        if not self.bag:
            return column
        tokens, segment_ids = column.values.astype(np.uint64), _segment_ids(columns[0].offsets)
        ids, segments, hashes = [tokens], [segment_ids], _extend_hash(0, tokens + 1)
        for gap in range(1, self.ngrams):
            hashes = _extend_hash(hashes[:-1], tokens[gap:])
            within = segment_ids[gap:] == segment_ids[:-gap]
            ids.append(super().type.dim + (hashes[within] >> 32) % self.buckets)
            segments.append(segment_ids[gap:][within])
        count = len(columns[0].offsets) - 1
        unique, offsets = _unique_per_sample(np.concatenate(ids), np.concatenate(segments), count)
        sizes = np.diff(offsets)
        return Column(unique, (offsets,), np.repeat(sizes, sizes).astype(np.float32) ** -0.5)

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        column = by_key[self.keys[0]]
        if len(column) > _FEW_TEXTS and (self.bag or self._can_use_native(column)):
            raise ValueError("there are many texts")
        texts = [self._fast_ids(self._tokenize(field)) for field in column]
        return list(map(self._fast_bag, texts)) if self.bag else texts

    def _fast_bag(self, tokens: list[int]) -> list[tuple[int, float]]:
        ids, first = set(tokens), self.hash or len(self._ids)
        hashes = [_extend_hash(0, token + 1) for token in tokens] if self.ngrams > 1 else []
        for gap in range(1, self.ngrams):
            hashes = list(map(_extend_hash, hashes, tokens[gap:]))
            ids.update([first + (ngram_hash >> 32) % self.buckets for ngram_hash in hashes])
        return list(zip(sorted(ids), repeat(_bag_weight(len(ids) or 1))))

    def _tokenize(self, field: Any) -> list[Any]:
        if not isinstance(field, str) or not self.tokenize or self.separator:
            return self._items(field)
        self._characters += len(field)
        return tokenize_text(field, self.lowercase)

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


def _segment_ids(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _unique_per_sample(
    ids: NDArray[Any], segment_ids: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The unique ids of each of `count` samples, and their offsets."""
    keys = np.sort(segment_ids << 32 | ids.astype(np.int64))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys.astype(np.int32), offsets_of(np.bincount(keys >> 32, minlength=count))
