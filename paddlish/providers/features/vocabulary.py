"""The kinds of slot that turn strings into ids: categories, labels and text."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.faults import show
from paddlish.data.hashing import hash_id
from paddlish.data.input_types import declare
from paddlish.data.packed import Column
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.features.numeric import (
    CellError,
    Field,
    Items,
    Key,
    Lists,
    joined,
    offsets_of,
)
from paddlish.providers.features.spellings import Spellings, Tally
from paddlish.providers.features.tokenizer import words_of, words_of_all
from paddlish.providers.formats.scanner import Strings, is_worth_scanning
from paddlish.providers.options import require_positive

UNKNOWN = "<unk>"
_GOLDEN, _WORD = 0x9E3779B97F4A7C15, 2**64 - 1
_FEW_TEXTS = 32
"""For more than these, NumPy repays its cost for each call."""
_WORTH_A_KERNEL = 400_000
"""Letters. Python cuts these first ones into words, so that a small job has nothing to compile."""
_ENOUGH_TO_JUDGE = 10
"""With this many labels, it shows if they are not labels at all."""


def strings(items: Items) -> list[str]:
    if isinstance(items, Strings):
        return list(items)
    listed: list[Any] = items.tolist() if isinstance(items, np.ndarray) else items
    if (forms := set(map(type, listed))) <= {str}:
        return listed
    if forms == {int}:
        return list(map(str, listed))
    return [_string(position, item) for position, item in enumerate(listed)]


def _string(position: int, item: Any) -> str:
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, list | tuple | dict):
        raise CellError(position, f"got {show(item)}; for a list, set the slot's option sequence")
    if not isinstance(item, str | bytes | int | float | None):
        raise CellError(position, f"got {show(item)} in place of a string or a number")
    if item is None or item != item:
        return ""
    if isinstance(item, str | bytes):
        return item if isinstance(item, str) else item.decode(errors="replace")
    return json.dumps(int(item) if isinstance(item, float) and item.is_integer() else item)


@dataclass(kw_only=True)
class _Vocabulary(Field):
    lowercase: bool = False

    def __post_init__(self) -> None:
        self._tally = Tally()
        self._ids: dict[str, int] = {}
        self._idle: list[Spellings] = []
        """Each thread that reads takes one of its own."""

    @property
    def names(self) -> list[str] | None:
        return list(self._ids)

    def see(self, cells: list[Lists]) -> None:
        items = cells[0].items
        self._tally.add(items if isinstance(items, Strings) else strings(items))

    def adopt(self, learnt: dict[str, Any]) -> None:
        self._ids = {name: number for number, name in enumerate(learnt["names"])}
        self._tally, self._idle = Tally(), []

    def _normal(self, name: str) -> str:
        """Applying it twice changes nothing more, so a known name can skip it."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        return name.lower() if self.lowercase else name

    def _seen(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for name, count in self._tally.counts().items():
            counts[self._normal(name)] += count
        return counts

    def _other(self, name: str) -> int:
        return self._ids.get(self._normal(name), -1)

    def _look_up(self, items: Items) -> NDArray[np.int32]:
        """Gives -1 for a name that is not known."""
        if isinstance(items, Strings):
            return self._look_up_scanned(items)
        names = strings(items)
        ids = np.fromiter(map(self._ids.get, names, repeat(-1)), np.int32, len(names))
        if missed := np.flatnonzero(ids < 0).tolist():
            ids[missed] = list(map(cache(self._other), map(names.__getitem__, missed)))
        return ids

    def _look_up_scanned(self, items: Strings) -> NDArray[np.int32]:
        try:
            spellings = self._idle.pop()
        except IndexError:
            spellings = Spellings(self._ids)
        ids = spellings.ids(items, self._other)
        if not spellings.is_full:
            self._idle.append(spellings)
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

    def see(self, cells: list[Lists]) -> None:
        if not self.hash:
            super().see(cells)

    def learnt(self) -> dict[str, Any]:
        counts = self._seen()
        counts.pop(UNKNOWN, None)
        common = [name for name, count in counts.most_common() if count >= self.min_count]
        return {"names": [] if self.hash else [UNKNOWN, *common][: self.max_size]}

    def encode(self, cells: list[Lists]) -> Column:
        return self._column(self._look_up(cells[0].items).clip(0), cells[0])

    def encode_plain(self, cells: Mapping[Key, list[Any]]) -> Any:
        if self.sequence:
            return [self._plain_ids(self._items(cell)) for cell in cells[self.keys[0]]]
        return self._plain_ids(cells[self.keys[0]])

    def _plain_ids(self, items: list[Any]) -> list[Any]:
        ids = list(map(self._ids.get, items))
        if None in ids:
            pairs = zip(ids, strings(items), strict=True)
            return [max(self._other(name), 0) if id is None else id for id, name in pairs]
        return ids

    def _normal(self, name: str) -> str:
        name = super()._normal(name)
        if self.shape:
            name = re.sub(r"(.)\1+", r"\1", "".join(map(_shape, name)))
        return name[-self.suffix :].strip() if self.suffix else name

    def _other(self, name: str) -> int:
        return hash_id(self._normal(name), self.hash) if self.hash else super()._other(name)


def _shape(letter: str) -> str:
    if letter.isalpha():
        return "X" if letter.isupper() else "x"
    return "0" if letter.isdigit() else letter


@dataclass(kw_only=True)
class Label(_Vocabulary):
    """A class, or with `sequence` a tag for each token, or with `multiple` a set of classes."""

    classes: list[Any] | None = None
    multiple: bool = False

    is_answer = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sequence |= self.multiple

    @property
    def type(self) -> InputType:
        if self.multiple:
            return declare(len(self._ids), 0, DataType.SparseNonValue)
        return declare(len(self._ids), self.sequence, DataType.Index)

    def see(self, cells: list[Lists]) -> None:
        super().see(cells)
        names = strings(cells[0].items)
        if not all(map(str.strip, set(names))):
            raise CellError([bool(x.strip()) for x in names].index(False), "the label is missing")

    def learnt(self) -> dict[str, Any]:
        if self.classes:
            return {"names": [self._normal(str(name)) for name in self.classes]}
        counts = self._seen()
        if not counts:
            raise ValueError("it has no labels")
        if len(counts) > max(_ENOUGH_TO_JUDGE, 0.8 * counts.total()):
            raise ValueError(
                f"nearly every sample has a label of its own, such as {show(next(iter(counts)))}. "
                "Is it the right column? If so, list the labels in the option classes"
            )
        return {"names": _in_order(list(counts), self.sequence and not self.multiple)}

    def encode(self, cells: list[Lists]) -> Column:
        ids = self._look_up(cells[0].items)
        if (ids < 0).any():
            position = int(ids.argmin())
            name = strings(cells[0].items)[position]
            known = f"is not among those of the training data, {show(list(self._ids))}"
            problem = f"{show(name)} {known}" if name.strip() else "is missing"
            raise CellError(position, f"the label {problem}")
        if self.multiple:
            ids, offsets = _distinct(ids, _owners(cells[0].offsets), len(cells[0].offsets) - 1)
            return Column(ids, (offsets,))
        return self._column(ids, cells[0])


def chunk_types(tags: list[str]) -> list[str]:
    """Empty unless these are IOB tags."""
    are_iob = all(tag == "O" or tag[:2] in ("B-", "I-") for tag in tags)
    return sorted({tag[2:] for tag in tags if tag != "O"}) if are_iob else []


def _in_order(names: list[str], are_tags: bool) -> list[str]:
    """Numbers by value, and IOB tags as `chunk_evaluator` wants them."""
    if are_tags and (chunks := chunk_types(names)):
        return [f"{part}-{chunk}" for chunk in chunks for part in "BI"] + ["O"]
    with suppress(ValueError):
        return sorted(sorted(names), key=float)
    return sorted(names)


@dataclass(kw_only=True)
class Text(Category):
    """A sequence of word ids, or a bag of words and of hashed runs of them."""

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
        self._letters = 0

    @property
    def type(self) -> InputType:
        if not self.bag:
            return super().type
        size = super().type.dim + (self.buckets if self.ngrams > 1 else 0)
        return declare(size, 0, DataType.SparseValue)

    def split(self, cells: Items | Lists) -> Lists:
        if isinstance(cells, Lists):
            return cells
        if self._suits_kernel(texts := list(cells)):
            return words_of_all(texts, self.lowercase)
        return joined(list(map(self._words, texts)))

    def encode(self, cells: list[Lists]) -> Column:
        column = super().encode(cells)
        if not self.bag:
            return column
        words, owners = column.values.astype(np.uint64), _owners(cells[0].offsets)
        ids, of, mixed = [words], [owners], _longer_run(0, words + 1)
        for gap in range(1, self.ngrams):
            mixed = _longer_run(mixed[:-1], words[gap:])
            within = owners[gap:] == owners[:-gap]
            ids.append(super().type.dim + (mixed[within] >> 32) % self.buckets)
            of.append(owners[gap:][within])
        count = len(cells[0].offsets) - 1
        distinct, offsets = _distinct(np.concatenate(ids), np.concatenate(of), count)
        sizes = np.diff(offsets)
        return Column(distinct, (offsets,), np.repeat(sizes, sizes).astype(np.float32) ** -0.5)

    def encode_plain(self, cells: Mapping[Key, list[Any]]) -> Any:
        column = cells[self.keys[0]]
        if len(column) > _FEW_TEXTS and (self.bag or self._suits_kernel(column)):
            raise ValueError("there are many texts")
        texts = [self._plain_ids(self._words(cell)) for cell in column]
        return list(map(self._plain_bag, texts)) if self.bag else texts

    def _plain_bag(self, words: list[int]) -> list[tuple[int, float]]:
        ids, first = set(words), self.hash or len(self._ids)
        mixed = [_longer_run(0, word + 1) for word in words] if self.ngrams > 1 else []
        for gap in range(1, self.ngrams):
            mixed = list(map(_longer_run, mixed, words[gap:]))
            ids.update([first + (run >> 32) % self.buckets for run in mixed])
        return list(zip(sorted(ids), repeat(_bag_weight(len(ids) or 1))))

    def _words(self, cell: Any) -> list[Any]:
        if not isinstance(cell, str) or not self.tokenize or self.separator:
            return self._items(cell)
        self._letters += len(cell)
        return words_of(cell, self.lowercase)

    def _suits_kernel(self, cells: list[Any]) -> bool:
        are_prose = self.tokenize and not self.separator and set(map(type, cells)) == {str}
        letters = sum(map(len, cells)) if are_prose else 0
        return is_worth_scanning(letters) and self._letters + letters > _WORTH_A_KERNEL


@lru_cache(maxsize=1024)
def _bag_weight(size: int) -> float:
    """Rounded as in `Text.encode`."""
    return float((np.array([size], np.float32) ** -0.5)[0])


def _longer_run(mixed: Any, word: Any) -> Any:
    """The hash of a run with one more word: of Python's numbers, or of uint64 arrays."""
    return ((mixed >> 29 ^ mixed) + word) * _GOLDEN & _WORD


def _owners(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _distinct(
    ids: NDArray[Any], owners: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each of `count` samples' ids, once each, and their offsets."""
    keys = np.sort(owners << 32 | ids.astype(np.int64))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys.astype(np.int32), offsets_of(np.bincount(keys >> 32, minlength=count))
