"""Cutting texts into words: a few with a regular expression, and many with a kernel."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import Direct
from paddlish.kernels.io import scan as kernels
from paddlish.providers.features.numeric import Lists, offsets_of
from paddlish.providers.formats.scanner import Strings, padded, utf_8

# Kana, ideographs and emoji stand alone. `\w` would cut words at their combining marks.
_ALONE = "!?\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
_GAPS = r"\s\0-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f\ufe0f"
_LETTER = f"[^{_GAPS}{_ALONE}]"
_ALL_LETTERS_FROM = 0x1FB00


def words_of(text: str, lowercase: bool) -> list[str]:
    return _word().findall(_normal(text, lowercase))


def words_of_all(texts: Iterable[str], lowercase: bool) -> Lists:
    parts = [utf_8(_normal(text, lowercase)) for text in texts]
    text = padded(b" ".join(parts))
    starts, stops = np.empty((2, len(text)), np.int64)
    count = Direct(kernels.find_words, starts, stops, text, _roles())()
    bounds = offsets_of(map(len, parts)) + np.arange(len(parts) + 1)
    return Lists(Strings(text, starts[:count], stops[:count]), starts[:count].searchsorted(bounds))


def _normal(text: str, lowercase: bool) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    return text.lower() if lowercase else text


@cache
def _word() -> re.Pattern[str]:
    return re.compile(f"{_LETTER}+(?:'{_LETTER}+)*|[{_ALONE}]")


@cache
def _roles() -> NDArray[np.uint8]:
    points = np.arange(_ALL_LETTERS_FROM + 1, dtype="<u4")
    characters = points.tobytes().decode("utf-32-le", "surrogatepass")
    roles = np.full(len(points), kernels.LETTER, np.uint8)
    for role, members in ((kernels.GAP, _GAPS), (kernels.ALONE, _ALONE)):
        for run in re.finditer(f"[{members}]+", characters):
            roles[run.start() : run.end()] = role
    return roles
