"""The tokenizer: a regular expression for a few texts, and an equivalent kernel for many."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import scan as kernels
from paddlish.providers.columns import Ragged, offsets_of
from paddlish.providers.strings import Strings, padded, utf_8

# Kana, ideographs and emoji stand alone. `\w` would cut words at their combining marks.
_STANDALONE = "!?\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
_SEPARATORS = r"\s\0-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f\ufe0f"
_LETTER = f"[^{_SEPARATORS}{_STANDALONE}]"
_ALL_LETTERS_FROM = 0x1FB00


def tokenize_text(text: str, lowercase: bool) -> list[str]:
    return _token_pattern().findall(_normalize(text, lowercase))


def tokenize_texts(texts: Iterable[str], lowercase: bool) -> Ragged:
    parts = [utf_8(_normalize(text, lowercase)) for text in texts]
    text = padded(b" ".join(parts))
    starts, stops = np.empty((2, len(text)), np.int64)
    count = BoundKernel(kernels.find_tokens, starts, stops, text, _character_classes())()
    bounds = offsets_of(map(len, parts)) + np.arange(len(parts) + 1)
    return Ragged(Strings(text, starts[:count], stops[:count]), starts[:count].searchsorted(bounds))


def _normalize(text: str, lowercase: bool) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    return text.lower() if lowercase else text


@cache
def _token_pattern() -> re.Pattern[str]:
    return re.compile(f"{_LETTER}+(?:'{_LETTER}+)*|[{_STANDALONE}]")


@cache
def _character_classes() -> NDArray[np.uint8]:
    points = np.arange(_ALL_LETTERS_FROM + 1, dtype="<u4")
    characters = points.tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.full(len(points), kernels.LETTER, np.uint8)
    for char_class, members in (
        (kernels.SEPARATOR, _SEPARATORS),
        (kernels.STANDALONE, _STANDALONE),
    ):
        for match in re.finditer(f"[{members}]+", characters):
            classes[match.start() : match.end()] = char_class
    return classes
