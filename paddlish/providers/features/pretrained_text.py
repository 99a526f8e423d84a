"""The slot type `text` with a `tokenizer`: the ids that a pretrained encoder reads."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.errors import ConfigError
from paddlish.graph.slots import DataType, InputType
from paddlish.pretrained.architecture import read_architecture
from paddlish.pretrained.files import open_model
from paddlish.pretrained.tokenizer import SubwordTokenizer, load_tokenizer, read_tokenizer
from paddlish.providers.columns import Items, Key, Ragged, offsets_of, to_list
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.vocabulary import TokenCounter
from paddlish.providers.values.categories import as_strings

_MIN_LENGTH = 8
"""Room for the special tokens of a pair, and for something of each text."""
_MAX_WORDS = 50_000
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class CutTexts(Column):
    """A column in which `count` samples were cut to `length` tokens."""

    count: int = 0
    length: int = 0


class CutCounter:
    """Counts the samples of one input that were cut, for the log."""

    def __init__(self) -> None:
        self._samples = 0
        self._counts: Counter[tuple[str, int]] = Counter()

    def add(self, columns: Mapping[str, Any], samples: int) -> None:
        self._samples += samples
        for slot, column in columns.items():
            if isinstance(column, CutTexts) and column.count:
                self._counts[slot, column.length] += column.count

    def report(self, origin: str) -> None:
        for (slot, length), count in self._counts.items():
            logging.getLogger("paddlish").warning(
                "%s: %d of %d texts were cut to %d tokens, the max_length of slot %r",
                *(origin, count, self._samples, length, slot),
            )


@dataclass(kw_only=True)
class PretrainedText(FeatureEncoder):
    """One column gives a sequence, and two give a nested one with a part for each token type.

    With `sequence` the column holds words, and each word or special token is an inner sequence.
    """

    tokenizer: str
    """A model's name on the Hub, or its folder."""
    max_length: int | None = None

    multi_column = True

    def __post_init__(self) -> None:
        if self.sequence and self.max_length is not None:
            raise ValueError("words are never cut, so it takes no max_length with sequence")
        if self.max_length is not None and self.max_length < _MIN_LENGTH:
            raise ValueError(f"max_length must be at least {_MIN_LENGTH}, got {self.max_length}")
        if self.separator and not self.sequence:
            raise ValueError("a separator parts words, so it needs the option sequence")
        self._counter = TokenCounter()

    @property
    def type(self) -> InputType:
        is_nested = self.sequence or len(self.keys) > 1
        return declare(self._size, 1 + is_nested, DataType.Index)

    def partial_fit(self, columns: list[Ragged]) -> None:
        if len(columns) > 2:
            raise ConfigError(f"a tokenizer reads one text or a pair, but got {self.keys}")
        if self.sequence:
            self._counter.add(columns[0].items)

    def fitted_state(self) -> dict[str, Any]:
        files = open_model(self.tokenizer)
        architecture, text = read_architecture(files), read_tokenizer(files)
        if (self.max_length or 0) > architecture.positions:
            raise ValueError(
                f"its max_length is {self.max_length}, but {self.tokenizer} has only "
                f"{architecture.positions} positions"
            )
        length = self.max_length or architecture.max_length
        state = {"size": architecture.vocabulary_size, "max_length": length, "tokenizer": text}
        return state | {"words": [x for x, _ in self._counter.counts().most_common(_MAX_WORDS)]}

    def load_state(self, state: dict[str, Any]) -> None:
        self._size, self._length = state["size"], state["max_length"]
        self._text = state["tokenizer"]
        self.words: list[str] = state["words"]
        """Those of the training data, which show how to cut a raw sentence into more."""

    def split(self, fields: Items | Ragged) -> Ragged:
        if isinstance(fields, Ragged) and not self.sequence:
            fields = to_list(fields)
        return super().split(fields)

    def encode(self, columns: list[Ragged]) -> Column:
        samples, cut = self._words(columns[0]) if self.sequence else self._texts(columns)
        offsets = [offsets_of(map(len, samples))]
        if self.type.depth > 1:
            samples = list(chain.from_iterable(samples))
            offsets.append(offsets_of(map(len, samples)))
        ids = np.fromiter(chain.from_iterable(samples), np.int32, offsets[-1][-1])
        return CutTexts(ids, tuple(offsets), None, cut, self._length)

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        columns = [self.split(by_key[key]) for key in self.keys]
        samples, cut = self._words(columns[0]) if self.sequence else self._texts(columns)
        if cut:
            raise ValueError("cut texts must be counted")
        return samples

    def _texts(self, columns: list[Ragged]) -> tuple[list[Any], int]:
        """Each sample's ids, and how many samples were cut."""
        tokenizer = load_tokenizer(self._text)
        texts = [tokenizer.encode(plain_texts(column.items)) for column in columns]
        if len(texts) == 1:
            room = self._length - 2
            samples = [[tokenizer.first, *ids[:room], tokenizer.last] for ids in texts[0]]
            return samples, sum(len(ids) > room for ids in texts[0])
        room, pairs = self._length - 2 - len(tokenizer.middle), list(zip(*texts, strict=True))
        cut = sum(len(a) + len(b) > room for a, b in pairs)
        return [_joined(tokenizer, a, b, room) for a, b in pairs], cut

    def _words(self, column: Ragged) -> tuple[list[Any], int]:
        tokenizer, words = load_tokenizer(self._text), plain_texts(column.items)
        unique = list(dict.fromkeys(words))
        # RoBERTa has other tokens for a word after a space than for the rest of one.
        by_word = dict(zip(unique, tokenizer.encode([f" {x}" for x in unique]), strict=True))
        ids = [by_word[word] or [tokenizer.unknown] for word in words]
        spans = pairwise(column.offsets.tolist())
        return [[[tokenizer.first], *ids[a:b], [tokenizer.last]] for a, b in spans], 0


def _joined(tokenizer: SubwordTokenizer, a: list[int], b: list[int], room: int) -> list[list[int]]:
    """The longer text is cut first, and has the odd token if both are, as in transformers."""
    half = room // 2 + (room % 2 and len(a) > len(b))
    a = a[: max(room - len(b), half)]
    parts = [[tokenizer.first, *a, *tokenizer.middle], [*b[: room - len(a)], tokenizer.last]]
    return parts if tokenizer.marks_second_text else [parts[0] + parts[1]]


def plain_texts(items: Items) -> list[str]:
    """A list stands for its words. JSON can hold half a character, which UTF-8 cannot."""
    fields = [
        " ".join(as_strings(list(x))) if isinstance(x, list | tuple | np.ndarray) else x
        for x in (to_list(items) if isinstance(items, np.ndarray) and items.ndim > 1 else items)
    ]
    return [x if x.isascii() else _SURROGATE.sub("\ufffd", x) for x in as_strings(fields)]
