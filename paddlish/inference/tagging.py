"""A tagger's input as raw sentences, and its answers as tokens and spans."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from paddlish.caching import cached_property
from paddlish.data.chunks import Samples
from paddlish.inference.postprocess import Names, RecordLists, ResultColumn
from paddlish.inference.spans import Floats, Ints, TagScheme
from paddlish.providers.columns import Items, Key, Ragged, offsets_of, to_list
from paddlish.providers.features.category import Category
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.pretrained_text import PretrainedText
from paddlish.providers.features.sentence_tokenizer import SentenceTokenizer
from paddlish.providers.features.subwords import Subwords
from paddlish.providers.features.text import Text
from paddlish.providers.formats.memory import plain_values
from paddlish.providers.formats.table import Table, name_key
from paddlish.providers.values.categories import as_strings

_LIST_OF_WORDS = re.compile(r"""\s*\[\s*(['"].*['"]\s*)?\]\s*""", re.DOTALL)
"""As pandas writes a column of lists to CSV."""


class Sentence(NamedTuple):
    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    """Of each token in the text."""


@dataclass(frozen=True)
class SentenceSamples(Samples):
    """Samples that keep their text, for answers that quote it."""

    sentences: list[Sentence]


class SentenceReader:
    """Turns the column of a tagger's words into tokens, whether it holds those or raw text."""

    def __init__(
        self, inputs: Sequence[FeatureEncoder], encoders: Iterable[FeatureEncoder]
    ) -> None:
        """`inputs` are those of the provider's `encoders` that the model reads."""
        kinds = Category, PretrainedText, Subwords
        self._words = [x for x in inputs if isinstance(x, kinds) and x.sequence and x.type.seq_type]
        self._key = self._words[0].keys[0] if self._words else None
        self._tags = [x.keys[0] for x in encoders if x.is_target and x.type.seq_type]
        # Further columns, such as parts of speech, fix where the tokens are.
        self._may_tokenize = len(self._words) == len(inputs) and all(
            x.keys == [self._key] and not x.separator for x in inputs
        )
        has_own_tokenizer = any(isinstance(x, Text) and x.tokenize for x in inputs)
        self._takes_sentences = bool(self._tags) and self._may_tokenize and not has_own_tokenizer

    @cached_property
    def _tokenizer(self) -> SentenceTokenizer:
        categories = (x for x in self._words if isinstance(x, Category))
        whole_words = (x.names for x in categories if not (x.suffix or x.shape))
        counted = (x.words for x in self._words if isinstance(x, PretrainedText))
        return SentenceTokenizer(next(filter(None, chain(whole_words, counted)), []))

    def has_tags(self, table: Table) -> bool:
        """Then its texts are tokens already, which must stay in step with the tags."""
        if not self._takes_sentences or table.format == "text":
            return False
        names = {name_key(x) for key in self._tags for x in table.expected.names_of(key)}
        return any(name_key(str(column)) in names for column in table.first_columns)

    def read(
        self, cells: Mapping[Key, Any], keep_text: bool, is_split: bool = False
    ) -> tuple[Mapping[Key, Any], list[Sentence]]:
        """The cells with tokens for raw texts, and with `keep_text` each sample's sentence."""
        if not (keep_text or self._takes_sentences) or self._key is None:
            return cells, []
        column, may_tokenize = cells[self._key], self._may_tokenize and not is_split
        if not keep_text and (isinstance(column, Ragged) or not may_tokenize):
            return cells, []
        fields, sentences = to_list(column), []
        for number, field in enumerate(fields):
            if may_tokenize and isinstance(field, str) and not _LIST_OF_WORDS.fullmatch(field):
                found = self._tokenizer.tokenize(field)
                fields[number], starts, ends = zip(*found, strict=True) if found else ((), (), ())
                sentences.append(Sentence(field, starts, ends))
            elif keep_text:
                sentences.append(_joined(self._words[0].split(plain_values([field])).items))
        return {**cells, self._key: fields}, sentences if keep_text else []


def _joined(tokens: Items) -> Sentence:
    """Tokens that came without a text stand in one with a space between them."""
    words = as_strings(tokens)
    starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    return Sentence(" ".join(words), starts[:-1], [start - 1 for start in starts[1:]])


def token_column(sentences: list[Sentence]) -> ResultColumn:
    tokens = [
        text[start:end]
        for text, starts, ends in sentences
        for start, end in zip(starts, ends, strict=True)
    ]
    offsets = offsets_of(len(sentence.starts) for sentence in sentences)
    return ResultColumn("token", np.arange(len(tokens)), (_ranges(offsets),), tokens)


def span_records(
    sentences: list[Sentence], tags: Ints, scores: Floats, crf: Floats, scheme: TagScheme
) -> RecordLists:
    """The spans that `tags` mark. `TagScheme.probabilities` says what `scores` and `crf` are."""
    offsets = offsets_of(len(sentence.starts) for sentence in sentences)
    spans = scheme.find(tags, offsets)
    owners = offsets.searchsorted(spans.starts, "right") - 1
    firsts, lasts = (x - offsets[owners] for x in (spans.starts, spans.stops - 1))
    texts, bounds = [], []
    for owner, first, last in zip(owners.tolist(), firsts.tolist(), lasts.tolist(), strict=True):
        text, starts, ends = sentences[owner]
        texts.append(text[starts[first] : ends[last]])
        bounds.append((starts[first], ends[last]))
    start, end = np.array(bounds, np.int64).reshape(-1, 2).T

    def column(items: Any, names: Names = None) -> ResultColumn:
        return ResultColumn("value", items, (), names)

    columns = {
        "type": column(spans.types, scheme.type_names),
        "text": column(np.arange(len(texts)), texts),
        "start": column(start),
        "end": column(end),
        "confidence": column(scheme.probabilities(spans, scores, crf, offsets)),
    }
    return RecordLists(columns, _ranges(spans.starts.searchsorted(offsets)))


def _ranges(offsets: Ints) -> Ints:
    return np.column_stack([offsets[:-1], offsets[1:]])
