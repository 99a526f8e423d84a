"""Scanning UTF-8 text: field splitting, tokenizing, float parsing and string interning.

A field is a [start, stop) range of bytes.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Mutable,
    Out,
    blocks,
    count_trailing_zeros,
    inline,
    kernel,
    lane_bitmask,
    prefetch,
)
from paddlish.kernels.io.limits import FLOAT32_MAX

UNPARSED = math.inf
"""In place of a number whose format these kernels do not parse."""

PADDING = 64
"""The NULs that follow a text, so that kernels may read past its end."""
SEPARATOR, LETTER, STANDALONE = range(3)
"""The character classes of `find_tokens`."""
UNSPACED, MARK, BINDS_NEXT, IDEOGRAPH = 4, 8, 16, 32
"""The bits of the class of a character whose script has no spaces."""

_NEWLINE, _QUOTE, _APOSTROPHE, _SPACE, _PLUS, _MINUS, _ZERO, _SMALL_E = b"\n\"' +-0e"
_LOWER_CASE = 0x20
_MAX_MANTISSA = 10**17
"""Further digits change no float64."""
_EACH_BYTE = 0x0101010101010101
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_PREFETCH_DISTANCE = 16
_SCAN_WIDTH = BlockSize(PADDING)


class FieldRanges(NamedTuple):
    """The fields of a text that `indices` selects."""

    text: Array
    starts: Array
    stops: Array
    indices: Array


@kernel
def find_fields(starts: Out, stops: Out, text: Array, delimiters: Array, quote: int) -> int:
    """Find and count the fields: they end at an unquoted line feed or one of 3 `delimiters`."""
    count, start, quoted = 0, 0, 0
    for at in range(0, len(text) - PADDING, PADDING):
        ends = quotes = 0
        for j in blocks(PADDING, _SCAN_WIDTH):
            x = text[j + at]
            ends = lane_bitmask(
                (x == _NEWLINE) | (x == delimiters[0]) | (x == delimiters[1]) | (x == delimiters[2])
            )
            quotes = lane_bitmask(x == quote)
        # Each bit becomes the parity of the quotes up to it.
        for step in range(6):
            quotes ^= quotes << (1 << step)
        quoted = quotes ^ (quoted >> 63)
        ends &= ~quoted
        while ends:
            stop = at + count_trailing_zeros(ends)
            ends ^= 1 << count_trailing_zeros(ends)
            starts[count], stops[count] = start, stop
            count, start = count + 1, stop + 1
    return count


@kernel
def skip_spaces(starts: Out, text: Array) -> None:
    """Drop the leading spaces of fields. No delimiter may be a space."""
    for field in range(len(starts)):
        while text[starts[field]] == _SPACE:
            starts[field] += 1


@kernel
def unquote(starts: Out, stops: Out, text: Out) -> int:
    """Drop the quotes around fields, and unescape doubled ones. Returns 1 at any other quote."""
    for field in range(len(starts)):
        at, stop = starts[field], stops[field]
        is_quoted = stop - at > 1 and text[at] == _QUOTE and text[stop - 1] == _QUOTE
        at, stop = at + is_quoted, stop - is_quoted
        starts[field] = kept = at
        while at < stop:
            if text[at] == _QUOTE:
                at += 1
                if not is_quoted or at == stop or text[at] != _QUOTE:
                    return 1
            text[kept] = text[at]
            at, kept = at + 1, kept + 1
        stops[field] = kept
        if kept < stop:
            text[kept] = _QUOTE
    return 0


@kernel
def find_tokens(starts: Out, stops: Out, text: Array, classes: Array, ngrams: bool) -> int:
    """Find and count tokens: words, standalone characters, and clusters of an unspaced script.

    With `ngrams`, the pair and the triple that end with a cluster follow it. Ideographs only pair.
    `classes` has the class of each code point, and its last stands for all that are higher.
    """
    count = at = 0
    cluster_stop = pair_start = triple_start = -1
    while at < len(text) - PADDING:
        start = at
        char_class, at = _character(text, at, classes)
        if char_class & UNSPACED:
            at = _end_of_cluster(text, at, classes, char_class)
            if start != cluster_stop or not ngrams:
                pair_start = triple_start = -1
            starts[count], stops[count] = start, at
            starts[count + 1], stops[count + 1] = pair_start, at
            starts[count + 2], stops[count + 2] = triple_start, at
            count += 1 + (pair_start >= 0) + (triple_start >= 0 and not char_class & IDEOGRAPH)
            cluster_stop, pair_start, triple_start = at, start, pair_start
            continue
        is_token = char_class != SEPARATOR
        while char_class == LETTER:
            char_class, after = _character(text, at + (text[at] == _APOSTROPHE), classes)
            at = after if char_class == LETTER else at
        if is_token:
            starts[count], stops[count] = start, at
            count += 1
    return count


@inline
def _end_of_cluster(text: Array, at: int, classes: Array, before: int) -> int:
    char_class, after = _character(text, at, classes)
    while char_class & MARK or (before & BINDS_NEXT and char_class & UNSPACED):
        before, at = char_class, after
        char_class, after = _character(text, at, classes)
    return at


@inline
def _character(text: Array, at: int, classes: Array) -> tuple[int, int]:
    """Decode one character. Returns its class, and where the next one starts."""
    code_point, size = text[at] + 0, 1
    if code_point >= 0x80:
        size = 2 + (code_point >= 0xE0) + (code_point >= 0xF0)
        code_point &= 0x7F >> size
        for i in range(1, size):
            code_point = code_point << 6 | text[at + i] & 0x3F
        code_point = min(code_point, len(classes) - 1)
    return classes[code_point] + 0, at + size


@kernel
def parse_floats(values: Out, fields: FieldRanges, point: int, tens: Array) -> int:
    """values[i] = float(field i), or NaN if it is empty. Returns the count of the `UNPARSED`.

    `tens` has the powers of ten.
    """
    unparsed = 0
    for i in range(len(fields.indices)):
        start, stop = fields.starts[fields.indices[i]], fields.stops[fields.indices[i]]
        value = _parse_short(fields.text, start, stop, point, tens)
        if value == UNPARSED:
            value = _parse_general(fields.text, start, stop, point, tens)
            unparsed += value == UNPARSED
        values[i] = value
    return unparsed


@inline
def _parse_short(text: Array, at: int, stop: int, point: int, tens: Array) -> float:
    """SWAR parsing of up to eight digits, or seven and a point, with no branch on their count."""
    is_negative = text[at] == _MINUS
    size = stop - at - is_negative
    if not 0 < size <= 8:
        return UNPARSED
    digits = (_load_8_bytes(text, at + is_negative) ^ _ZERO * _EACH_BYTE) << 64 - 8 * size
    decimals, others = 0, _non_digits(digits)
    if others:
        shift = count_trailing_zeros(others) & ~7
        if digits >> shift & 0xFF != point ^ _ZERO or size == 1:
            return UNPARSED
        digits = digits & -256 << shift | (digits & ~(-1 << shift)) << 8
        decimals = 7 - (shift >> 3)
        if _non_digits(digits):
            return UNPARSED
    value: float = (1 - 2 * is_negative) * (_value_of(digits) / tens[decimals])
    return value


@inline
def _parse_general(text: Array, at: int, stop: int, point: int, tens: Array) -> float:
    """The byte at `stop` is no digit."""
    while at < stop and text[at] == _SPACE:
        at += 1
    if at == stop:
        return math.nan
    sign = 1 - 2 * (text[at] == _MINUS)
    at += (text[at] == _MINUS) | (text[at] == _PLUS)
    first, mantissa, exponent = at, 0, 0
    while _is_digit(text[at]):
        if mantissa >= _MAX_MANTISSA:
            return UNPARSED
        mantissa = 10 * mantissa + text[at] - _ZERO
        at += 1
    if at < stop and text[at] == point:
        first, at = first + 1, at + 1
        while at + 8 <= stop and mantissa < _MAX_MANTISSA // 10**7:
            digits = _load_8_bytes(text, at) ^ _ZERO * _EACH_BYTE
            if _non_digits(digits):
                break
            mantissa, at, exponent = 10**8 * mantissa + _value_of(digits), at + 8, exponent - 8
        while _is_digit(text[at]) and mantissa < _MAX_MANTISSA:
            mantissa = 10 * mantissa + text[at] - _ZERO
            at, exponent = at + 1, exponent - 1
        while _is_digit(text[at]):
            at += 1
    if at == first:
        return UNPARSED
    if at < stop and text[at] | _LOWER_CASE == _SMALL_E:
        direction = 1 - 2 * (text[at + 1] == _MINUS)
        at += 1 + ((text[at + 1] == _MINUS) | (text[at + 1] == _PLUS))
        first, power = at, 0
        while _is_digit(text[at]) and power < len(tens):
            power = 10 * power + text[at] - _ZERO
            at += 1
        exponent = exponent + direction * power if at > first else len(tens)
    while at < stop and text[at] == _SPACE:
        at += 1
    if at != stop or abs(exponent) >= len(tens):
        return UNPARSED
    size: float = mantissa / tens[-exponent] if exponent < 0 else mantissa * tens[exponent]
    return sign * size if size <= FLOAT32_MAX else UNPARSED


@inline
def _load_8_bytes(text: Array, at: int) -> int:
    """Eight bytes, with the first the lowest. They compile to one load."""
    packed = 0
    for i in range(8):
        packed |= (text[at + i] + 0) << 8 * i
    return packed


@inline
def _non_digits(digits: int) -> int:
    """Has a bit set in each byte that is above 9."""
    return (digits | (digits & 0xF * _EACH_BYTE) + 6 * _EACH_BYTE) & ~(0xF * _EACH_BYTE)


@inline
def _value_of(digits: int) -> int:
    """Neighbours merge into numbers of two digits, then of four, then of eight."""
    digits = (10 * digits + (digits >> 8)) & 0x00FF00FF00FF00FF
    digits = (100 * digits + (digits >> 16)) & 0x0000FFFF0000FFFF
    return (10000 * digits + (digits >> 32)) & 0xFFFFFFFF


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


class StringTableArrays(NamedTuple):
    """An interning hash table: unique strings, numbered in order of first appearance."""

    total: Out
    text: Out
    """Concatenated, each with a NUL after it."""
    starts: Out
    hash_table: Out
    """Linearly probed rows of (id + 1, key): a power of two, more than there are `starts`."""


@kernel
def intern_strings(codes: Out, interned: Mutable[StringTableArrays], fields: FieldRanges) -> int:
    """codes[i] = the id of field i's string. Returns how many it did before running full."""
    text, hash_table = fields.text, interned.hash_table
    for i in range(len(codes)):  # In a loop of their own, the cache misses overlap.
        codes[i] = _key(text, fields.starts[fields.indices[i]], fields.stops[fields.indices[i]])
    for i in range(len(codes)):
        prefetch(
            hash_table[_hash_row(codes[min(i + _PREFETCH_DISTANCE, len(codes) - 1)], hash_table)][
                :1
            ]
        )
        key, start, stop = (
            codes[i],
            fields.starts[fields.indices[i]],
            fields.stops[fields.indices[i]],
        )
        row = _hash_row(key, hash_table)
        while hash_table[row, 0]:
            if hash_table[row, 1] == key and (
                stop - start <= 8
                or _equals_interned(hash_table[row, 0] - 1, interned, text, start, stop)
            ):
                break
            row = (row + 1) & (len(hash_table) - 1)
        if not hash_table[row, 0]:
            count = interned.total[0] + 1
            first = interned.starts[count - 1]
            if count == len(interned.starts) or first + stop - start + PADDING >= len(
                interned.text
            ):
                return i
            for at in range(stop - start):
                interned.text[first + at] = text[start + at]
            interned.total[0], interned.starts[count] = count, first + stop - start + 1
            hash_table[row, 0], hash_table[row, 1] = count, key
        codes[i] = hash_table[row, 0] - 1
    return len(codes)


@inline
def _key(text: Array, at: int, stop: int) -> int:
    """Up to eight bytes are their own key, as none is a NUL. That of more begins 0, 1."""
    if stop - at <= 8:
        return _load_8_bytes(text, at) & ~(-1 << 4 * (stop - at) << 4 * (stop - at))
    key = _load_8_bytes(text, stop - 8) ^ stop - at
    for each in range(at, stop - 8, 8):
        key = (key ^ key >> 29) * _HASH_MULTIPLIER ^ _load_8_bytes(text, each)
    return (key ^ key >> 29) * _HASH_MULTIPLIER & ~0xFFFF | 0x100


@inline
def _hash_row(key: int, hash_table: Array) -> int:
    return ((key ^ key >> 32) * _HASH_MULTIPLIER >> 32) & (len(hash_table) - 1)


@inline
def _equals_interned(
    number: int, interned: StringTableArrays, text: Array, start: int, stop: int
) -> bool:
    """Whether the bytes equal the interned string `number`. For more than eight bytes."""
    first, size = interned.starts[number], stop - start
    if interned.starts[number + 1] - first != size + 1:
        return False
    differences = _load_8_bytes(text, stop - 8) ^ _load_8_bytes(interned.text, first + size - 8)
    for at in range(0, size - 8, 8):
        differences |= _load_8_bytes(text, start + at) ^ _load_8_bytes(interned.text, first + at)
    return not differences
