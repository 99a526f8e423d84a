"""Cuts a raw sentence into a tagger's tokens, as its training data was cut."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from paddlish.providers.features.tokenizer import cluster_pattern

_CLITIC = re.compile(r"(?<=\w)(n't|'s|'re|'ve|'ll|'d|'m)$", re.IGNORECASE)
_ELISION = re.compile(r"\w+'(?=\w)")
_FUSED = {"cannot": 3, "gonna": 3, "wanna": 3, "gotta": 3}
"""Words that treebanks split, and where."""
_TITLES = {"mr.", "mrs.", "ms.", "dr.", "prof.", "st.", "jr.", "sr.", "vs.", "etc.", "inc."}
_TITLES |= {"capt.", "col.", "gen.", "gov.", "lt.", "maj.", "rep.", "rev.", "sen.", "sgt.", "ltd."}
_INITIALS = re.compile(r"(?:[^\W\d_]\.){2,}|[A-Z]\.")
_ADDRESS = r"""(?:https?://|www\.)[^\s<>"]*[\w/=]|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"""
_SPACED_STOP = re.compile(r"\s[.,](?!\S)")
_ATTACHED_STOP = re.compile(r"\w[,;:!?)](?!\S)|\w\.\s*$")
"""A sentence with the first and not the second is cut into tokens already."""
_PLAIN = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2011", "'''\"\"--")
_OPENING_QUOTES = {'"': "``", "'": "`"}
_TREEBANK = {'"': "''", "(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-"}
_TREEBANK |= {"}": "-RCB-", "\u2014": "--", "\u2013": "-", "\u2026": "..."}
_MAX_WORD = 24
"""In character clusters, for scripts without spaces."""


class Token(NamedTuple):
    """`text` is spelt as in the training data, so it may differ from `sentence[start:end]`."""

    text: str
    start: int
    end: int


@cache
def _piece_pattern() -> re.Pattern[str]:
    """Addresses, runs of a script without spaces, words, and single marks."""
    cluster = cluster_pattern()
    marks = "".join(x for x in map(chr, range(0x300, 0x2000)) if unicodedata.category(x)[0] == "M")
    letter = rf"(?:(?!{cluster})[\w{marks}\xad\u200c\u200d])"
    joint = r"(?:[-'&]|(?<=\d)[.,:/](?=\d)|(?<!\w\w)\.(?=[^\W\d_]\b)|\.(?=[a-z]{2,3}\b))"
    return re.compile(
        rf"(?P<address>{_ADDRESS})|(?P<unspaced>(?:{cluster})+)"
        rf"|(?P<word>{letter}+(?:{joint}{letter}+)*)|\.{{2,}}|-{{2,}}|``|''"
        r"|[^\s\u200b\ufeff](?:[\ufe0f\U0001f3fb-\U0001f3ff]|\u200d\S)*"
    )


class SentenceTokenizer:
    """Keeps punctuation as tokens. The vocabulary shows what else to split, and what to keep."""

    def __init__(self, vocabulary: Iterable[str]) -> None:
        self._words = set(vocabulary)
        self._folded = folded = {word.translate(_PLAIN).lower() for word in self._words}
        self._prefixes = {word[0] for word in folded if re.fullmatch(r"[@#]\w\w+", word)}
        self._splits_clitics = bool({"n't", "'s"} & folded) or not any(map(_CLITIC.search, folded))
        # Where hyphens are tokens, only a few prefixes keep theirs.
        hyphenated = sum(bool(re.fullmatch(r"[^\W\d]{4,}-[^\W\d]{3,}", word)) for word in folded)
        self._splits_hyphens = "-" in folded and hyphenated <= len(folded) / 1000

    def tokenize(self, text: str) -> list[Token]:
        plain = text.translate(_PLAIN)
        spans = self._spans(plain)
        return [Token(self._spelling(text, plain, start, end), start, end) for start, end in spans]

    def _knows(self, word: str) -> bool:
        return word.lower() in self._folded

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        if _SPACED_STOP.search(text) and not _ATTACHED_STOP.search(text):
            yield from (match.span() for match in re.finditer(r"\S+", text))
            return
        pieces, at = list(_piece_pattern().finditer(text)), 0
        while at < len(pieces):
            piece, count = pieces[at], self._joined_count(text, pieces, at)
            start, end = piece.start(), pieces[at + count - 1].end()
            lengths = [end - start]
            if count == 1 and piece.lastgroup == "word":
                lengths = list(map(len, self._split_word(piece[0])))
            elif piece.lastgroup == "unspaced":
                lengths = list(map(len, self._split_unspaced(piece[0])))
            for length in lengths:
                yield start, start + length
                start += length
            at += count

    def _joined_count(self, text: str, pieces: list[re.Match[str]], first: int) -> int:
        """How many pieces make one token from `first` on, as in `U.S.`, `C++` and `:-)`."""
        start, count = pieces[first].start(), 1
        if pieces[first].lastgroup == "unspaced":
            return count
        for last in range(first + 1, min(first + 8, len(pieces))):
            piece = pieces[last]
            if piece.start() != pieces[last - 1].end() or piece.lastgroup == "unspaced":
                break
            word = text[start : piece.end()]
            if piece[0] == "." and pieces[last - 1].lastgroup == "word":
                is_final = all(not x.lastgroup for x in pieces[last + 1 : last + 4])
                is_token = self._is_abbreviation(word, is_final and last + 4 >= len(pieces))
            elif piece[0] in ",;:!?" and pieces[last - 1].lastgroup:
                break  # Few vocabularies are free of such slips.
            else:
                is_tag = last == first + 1 and piece.lastgroup and word[0] in self._prefixes
                is_token = bool(is_tag) or self._knows(word)
            count = last - first + 1 if is_token else count
        return count

    def _is_abbreviation(self, word: str, is_final: bool) -> bool:
        """The full stop of a sentence is a token, unless the word before is only known with it."""
        if is_final and (self._knows(word[:-1]) or len(word) == 2):
            return False
        if word in self._words or word.lower() in _TITLES or _INITIALS.fullmatch(word):
            return word != "I." or word in self._words
        return self._knows(word) and (word[0].isupper() or not self._knows(word[:-1]))

    def _split_word(self, word: str) -> list[str]:
        if self._knows(word):
            return [word]
        if (at := _FUSED.get(word.lower())) and self._knows(word[:at]) and self._knows(word[at:]):
            return [word[:at], word[at:]]
        if self._splits_hyphens and re.search(r"[^\W\d]-|-[^\W\d]", word):
            return [x for part in re.split("(-)", word) for x in self._split_apostrophes(part)]
        return self._split_apostrophes(word)

    def _split_apostrophes(self, word: str) -> list[str]:
        if self._knows(word):
            return [word]
        if clitic := _CLITIC.search(word):
            return [word[: clitic.start()], clitic[0]] if self._splits_clitics else [word]
        if (elision := _ELISION.match(word)) and self._knows(elision[0]):
            return [elision[0], word[elision.end() :]]
        return [word]

    def _split_unspaced(self, run: str) -> Iterator[str]:
        """The longest known word at each place, or else one character cluster."""
        clusters, at = re.findall(cluster_pattern(), run), 0
        while at < len(clusters):
            ends = range(min(at + _MAX_WORD, len(clusters)), at + 1, -1)
            end = next((x for x in ends if "".join(clusters[at:x]) in self._words), at + 1)
            yield "".join(clusters[at:end])
            at = end

    def _spelling(self, text: str, plain: str, start: int, end: int) -> str:
        written, token = text[start:end], plain[start:end]
        is_opening = start == 0 or plain[start - 1].isspace() or plain[start - 1] in "([{"
        treebank = (is_opening and _OPENING_QUOTES.get(token)) or _TREEBANK.get(token, token)
        # A treebank's closing quote ' is a token too, so its opening one must be tried first.
        first = treebank if treebank == "`" and "``" in self._words else written
        spellings = [first, token, token.replace("'", "\u2019"), treebank]
        return next((x for x in spellings if {x, x.lower()} & self._words), written)
