"""Counting the n-grams of tokenized UTF-8 text, and weighing them by TF-IDF.

An n-gram is known by its key: a hash of 30 bits, with `LETTERS` added for a run of letters.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import Array, Mutable, Out, inline, kernel, prefetch

KEY_BITS = 31
LETTERS = 1 << KEY_BITS - 1

_MULTIPLIER = 0x2545F4914F6CDD1D
_SPACE, _BOUNDARY = 0x20, 1
_PREFETCH_DISTANCE = 16


class Tokens(NamedTuple):
    """Byte ranges of a text, and where each sample's tokens start."""

    text: Array
    starts: Array
    stops: Array
    offsets: Array


class Counts(NamedTuple):
    """The distinct keys of each sample, and how often each occurs in it."""

    keys: Out
    counts: Out
    offsets: Out


class KnownKeys(NamedTuple):
    keys: Array
    """Sorted, and then one that is above them all."""
    idf: Array
    """For each of the keys. The last is that of an unknown one."""
    directory: Array
    """Where the keys start that have each value of `key >> shift`."""
    shift: int


@kernel
def count_ngrams(
    out: Mutable[Counts], seen: Out, tokens: Tokens, words: int, shortest: int, longest: int
) -> None:
    """Runs of up to `words` tokens, and of `shortest` to `longest` letters between white space.

    A sample's start and end count as tokens, and a space at each side of a word as letters.
    `seen` is a hash table of positions in `out`. It starts as -1, and its length is a power of
    two, more than any sample has n-grams.
    """
    text, starts, stops, size = tokens.text, tokens.starts, tokens.stops, 0
    for sample in range(len(tokens.offsets) - 1):
        first, last, base = tokens.offsets[sample], tokens.offsets[sample + 1], size
        for token in range(first - 1, last):
            state = 0
            for each in range(token, min(token + words, last + 1)):
                if first <= each < last:
                    for at in range(starts[each], stops[each]):
                        state = _extend(state, text[at])
                state = _extend(state, _SPACE if first <= each < last else _BOUNDARY)
                if each >= first:
                    size = _count(out, seen, base, size, _key(state))
        token = first
        while longest and token < last:
            start = starts[token]
            token += 1
            while token < last and starts[token] == stops[token - 1]:
                token += 1
            stop = stops[token - 1]
            for at in range(start - 1, stop):
                if at >= start and _is_continuation(text[at]):
                    continue
                state = length = 0
                for each in range(at, stop + 1):
                    state = _extend(state, text[each] if start <= each < stop else _SPACE)
                    if each + 1 >= stop or not _is_continuation(text[each + 1]):
                        length += 1
                        if length >= shortest:
                            size = _count(out, seen, base, size, _key(state) + LETTERS)
                        if length == longest:
                            break
        out.offsets[sample + 1] = size


@inline
def _is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@inline
def _extend(state: int, byte: int) -> int:
    return ((state ^ state >> 29) + byte + 1) * _MULTIPLIER


@inline
def _key(state: int) -> int:
    return (state ^ state >> 29) * _MULTIPLIER >> 33 & LETTERS - 1


@inline
def _count(out: Counts, seen: Array, base: int, size: int, key: int) -> int:
    """Returns the new `size`. Entries of `seen` from before the sample's `base` are free."""
    row = key & len(seen) - 1
    while seen[row] >= base:
        if out.keys[seen[row]] == key:
            out.counts[seen[row]] += 1
            return size
        row = row + 1 & len(seen) - 1
    seen[row], out.keys[size], out.counts[size] = size, key, 1
    return size + 1


@kernel
def weigh_ngrams(found: Mutable[Counts], known: KnownKeys, length: float) -> int:
    """In place, keys become ids and counts become (1 + log(count)) * idf. Returns how many.

    A sample's words are scaled to this Euclidean `length`, and so are its letters. Unknown n-grams
    are dropped only then, so that a new sample is scaled as those of training were.
    """
    keys, weights, unknown = found.keys, found.counts, len(known.keys) - 1
    size = start = 0
    for sample in range(len(found.offsets) - 1):
        base, words, letters = size, 0.0, 0.0
        for i in range(start, found.offsets[sample + 1]):
            ahead = keys[min(i + _PREFETCH_DISTANCE, len(keys) - 1)] >> known.shift
            prefetch(known.keys[known.directory[ahead] :][:1])
            key, count = keys[i], weights[i]
            id = known.directory[key >> known.shift] + 0
            while known.keys[id] < key:
                id += 1
            id = id if known.keys[id] == key else unknown
            weight = known.idf[id] * (1.0 if count == 1 else 1 + math.log(count))
            words += weight * weight * (key < LETTERS)
            letters += weight * weight * (key >= LETTERS)
            keys[size], weights[size] = id, weight
            size += id != unknown
        for i in range(base, size):
            weights[i] *= length / math.sqrt(words if known.keys[keys[i]] < LETTERS else letters)
        start, found.offsets[sample + 1] = found.offsets[sample + 1], size
    return size
