"""The tokenizer: a regular expression for a few texts, and an equivalent kernel for many."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import scan as kernels
from paddlish.providers.columns import Ragged, offsets_of
from paddlish.providers.strings import Strings, padded, utf_8

# Kana, ideographs and emoji stand alone. `\w` would cut words at their combining marks.
_KANA_AND_HAN = "\u3040-\u30ff\u3400-\u9fff"
_STANDALONE = f"!?\u2600-\u27bf{_KANA_AND_HAN}\U0001f300-\U0001faff"
_SEPARATORS = r"\s\0-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f\ufe0f"
_BLANKS = r"\s\0-\x1f\x7f-\x9f\ufe0f"
_ALL_LETTERS_FROM = 0x1FB00

_SYLLABIC_BLOCKS = [
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x0F00, 0x109F),  # Tibetan and Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # Tai Le, New Tai Lue, Buginese and Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0xA980, 0xA9FF),  # Javanese and more Burmese
    (0xAA60, 0xAADF),  # More Burmese, and Tai Viet
]
_IDEOGRAPHS = _KANA_AND_HAN + "\ua000-\ua48f"
_FOLLOWING_VOWELS = "\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3"
_BINDS_NEXT = "\u0e40-\u0e44\u0ec0-\u0ec4\u1039\u17d2\u1a60\u1b44\ua9c0"
"""Vowels that are written before their consonant, and the signs that stack consonants."""


@dataclass(frozen=True)
class Tokenizer:
    """Words, which an apostrophe may join, without most punctuation.

    A script without spaces is cut into character clusters: a letter with its vowels and marks.
    """

    lowercase: bool
    cluster_ngrams: bool = False
    """Add each pair and triple of adjacent clusters, which stand in for words in a bag."""
    clusters: bool = True
    """False in format 1, which cut only kana and ideographs apart."""
    punctuation: bool = False
    """Keep each mark as a token."""

    @property
    def pattern(self) -> str:
        """A regular expression for a token of the normalized text."""
        return (_unspaced_pattern if self.clusters else _spaced_pattern)(self.punctuation).pattern

    def tokenize(self, text: str) -> list[str]:
        text = self._normalize(text)
        if text.isascii() or not self.clusters or not _any_unspaced().search(text):
            return _spaced_pattern(self.punctuation).findall(text)
        tokens, cluster_stop, earlier = [], -1, list[int]()
        for match in _unspaced_pattern(self.punctuation).finditer(text):
            tokens.append(match[0])
            if self.cluster_ngrams and match["cluster"]:
                start, stop = match.span()
                earlier = earlier if start == cluster_stop else []
                firsts = earlier[:1] if match["ideograph"] else earlier
                tokens += [text[first:stop] for first in firsts]
                cluster_stop, earlier = stop, [start, *earlier[:1]]
        return tokens

    def tokenize_many(self, texts: Iterable[str]) -> Ragged:
        parts = [utf_8(self._normalize(text)) for text in texts]
        text = padded(b" ".join(parts))
        starts, stops = np.empty((2, len(text)), np.int64)
        classes = _character_classes(self.clusters, self.punctuation)
        count = BoundKernel(
            kernels.find_tokens, starts, stops, text, classes, self.cluster_ngrams
        )()
        starts, stops = starts[:count], stops[:count]
        bounds = offsets_of(map(len, parts)) + np.arange(len(parts) + 1)
        return Ragged(Strings(text, starts, stops), stops.searchsorted(bounds))

    def _normalize(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
        return text.lower() if self.lowercase else text


@cache
def _syllabic(categories: str) -> str:
    """The characters of the syllabic scripts that are in these of Unicode's major categories."""
    characters = (chr(x) for first, last in _SYLLABIC_BLOCKS for x in range(first, last + 1))
    return "".join(x for x in characters if unicodedata.category(x)[0] in categories)


def _unspaced() -> str:
    return _syllabic("LMNSC") + _IDEOGRAPHS


def _marks() -> str:
    return _syllabic("M") + _FOLLOWING_VOWELS


@cache
def cluster_pattern() -> str:
    """A regular expression for one character cluster of a script without spaces."""
    return f"[{_unspaced()}](?:[{_marks()}]|(?<=[{_BINDS_NEXT}])[{_unspaced()}])*"


def _word_or_standalone(others: str, punctuation: bool) -> str:
    letter = f"[^{_SEPARATORS}{_STANDALONE}{others}]"
    single = f"[^{_BLANKS}]" if punctuation else f"[{_STANDALONE}]"
    return f"{letter}+(?:'{letter}+)*|{single}"


@cache
def _spaced_pattern(punctuation: bool) -> re.Pattern[str]:
    return re.compile(_word_or_standalone("", punctuation))


@cache
def _any_unspaced() -> re.Pattern[str]:
    return re.compile(f"[{_unspaced()}{_syllabic('P')}]")


@cache
def _unspaced_pattern(punctuation: bool) -> re.Pattern[str]:
    cluster = f"(?=(?P<ideograph>[{_IDEOGRAPHS}])?){cluster_pattern()}"
    spaced = _word_or_standalone(_unspaced() + _syllabic("P"), punctuation)
    return re.compile(f"(?P<cluster>{cluster})|{spaced}")


@cache
def _character_classes(clusters: bool, punctuation: bool) -> NDArray[np.uint8]:
    points = np.arange(_ALL_LETTERS_FROM + 1, dtype="<u4")
    characters = points.tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.full(len(points), kernels.LETTER, np.uint8)

    def ranges(members: str) -> list[slice]:
        return [slice(*match.span()) for match in re.finditer(f"[{members}]+", characters)]

    mark = kernels.STANDALONE if punctuation else kernels.SEPARATOR
    kinds = [(mark, _SEPARATORS), (kernels.SEPARATOR, _BLANKS), (kernels.STANDALONE, _STANDALONE)]
    bits = []
    if clusters:
        kinds += [(mark, _syllabic("P")), (kernels.UNSPACED, _unspaced())]
        bits = [(kernels.MARK, _marks()), (kernels.BINDS_NEXT, _BINDS_NEXT)]
        bits += [(kernels.IDEOGRAPH, _IDEOGRAPHS)]
    for char_class, members in kinds:
        for each in ranges(members):
            classes[each] = char_class
    for bit, members in bits:
        for each in ranges(members):
            classes[each] |= bit
    return classes
