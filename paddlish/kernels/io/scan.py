"""Cutting UTF-8 text into cells, and reading those. A cell runs from its start up to its stop."""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    Block,
    blocks,
    inline,
    kernel,
    lane_bits,
    lowest_bit,
    prefetch,
)
from paddlish.kernels.io.limits import LARGEST

UNREAD = math.inf
"""In place of a number that is written in some other way."""

PADDING = 64
"""The NULs that follow a text, so that kernels may read past its end."""
GAP, LETTER, ALONE = range(3)
"""What a character is to `find_words`."""

_NEWLINE, _QUOTE, _APOSTROPHE, _SPACE, _PLUS, _MINUS, _ZERO, _SMALL_E = b"\n\"' +-0e"
_LOWER_CASE = 0x20
_FULL = 10**17
"""Further digits change no float64."""
_EACH_BYTE = 0x0101010101010101
_MIXER = 0x2545F4914F6CDD1D
_AHEAD = 16
_STRETCH = Block(PADDING)


class Spans(NamedTuple):
    """The cells of a text that `picks` names."""

    text: Array
    starts: Array
    stops: Array
    picks: Array


@kernel
def find_cells(starts: Array, stops: Array, text: Array, marks: Array, quote: int) -> int:
    """Count the cells that end at a line feed or one of three `marks`, outside any quotes."""
    count, start, quoted = 0, 0, 0
    for at in range(0, len(text) - PADDING, PADDING):
        ends = quotes = 0
        for j in blocks(PADDING, _STRETCH):
            x = text[j + at]
            ends = lane_bits((x == _NEWLINE) | (x == marks[0]) | (x == marks[1]) | (x == marks[2]))
            quotes = lane_bits(x == quote)
        # Each bit becomes the parity of the quotes up to it.
        for step in range(6):
            quotes ^= quotes << (1 << step)
        quoted = quotes ^ (quoted >> 63)
        ends &= ~quoted
        while ends:
            stop = at + lowest_bit(ends)
            ends ^= 1 << lowest_bit(ends)
            starts[count], stops[count] = start, stop
            count, start = count + 1, stop + 1
    return count


@kernel
def skip_spaces(starts: Array, text: Array) -> None:
    """Drop those that open cells. No separator may be a space."""
    for cell in range(len(starts)):
        while text[starts[cell]] == _SPACE:
            starts[cell] += 1


@kernel
def unquote(starts: Array, stops: Array, text: Array) -> int:
    """Drop the quotes around cells, and halve those inside. Returns 1 at any other quote."""
    for cell in range(len(starts)):
        at, stop = starts[cell], stops[cell]
        is_quoted = stop - at > 1 and text[at] == _QUOTE and text[stop - 1] == _QUOTE
        at, stop = at + is_quoted, stop - is_quoted
        starts[cell] = kept = at
        while at < stop:
            if text[at] == _QUOTE:
                at += 1
                if not is_quoted or at == stop or text[at] != _QUOTE:
                    return 1
            text[kept] = text[at]
            at, kept = at + 1, kept + 1
        stops[cell] = kept
        if kept < stop:
            text[kept] = _QUOTE
    return 0


@kernel
def find_words(starts: Array, stops: Array, text: Array, roles: Array) -> int:
    """Count the runs of letters, which an apostrophe may join, and the characters that stand alone.

    `roles` has that of each code point, and its last stands for all that are higher.
    """
    count = at = 0
    while at < len(text) - PADDING:
        start = at
        role, at = _character(text, at, roles)
        is_word = role != GAP
        while role == LETTER:
            role, after = _character(text, at + (text[at] == _APOSTROPHE), roles)
            at = after if role == LETTER else at
        if is_word:
            starts[count], stops[count] = start, at
            count += 1
    return count


@inline
def _character(text: Array, at: int, roles: Array) -> tuple[int, int]:
    """Its role, and where the next one starts."""
    point, size = text[at] + 0, 1
    if point >= 0x80:
        size = 2 + (point >= 0xE0) + (point >= 0xF0)
        point &= 0x7F >> size
        for place in range(1, size):
            point = point << 6 | text[at + place] & 0x3F
        point = min(point, len(roles) - 1)
    return roles[point] + 0, at + size


@kernel
def read_numbers(values: Array, cells: Spans, point: int, tens: Array) -> int:
    """An empty cell is NaN. Returns the count of the `UNREAD`. `tens` has the powers of ten."""
    unread = 0
    for i in range(len(cells.picks)):
        start, stop = cells.starts[cells.picks[i]], cells.stops[cells.picks[i]]
        value = _short_number(cells.text, start, stop, point, tens)
        if value == UNREAD:
            value = _number(cells.text, start, stop, point, tens)
            unread += value == UNREAD
        values[i] = value
    return unread


@inline
def _short_number(text: Array, at: int, stop: int, point: int, tens: Array) -> float:
    """Up to eight digits, or seven and a point, with no branch that depends on how many."""
    is_negative = text[at] == _MINUS
    size = stop - at - is_negative
    if not 0 < size <= 8:
        return UNREAD
    digits = (_word(text, at + is_negative) ^ _ZERO * _EACH_BYTE) << 64 - 8 * size
    decimals, others = 0, _non_digits(digits)
    if others:
        place = lowest_bit(others) & ~7
        if digits >> place & 0xFF != point ^ _ZERO or size == 1:
            return UNREAD
        digits = digits & -256 << place | (digits & ~(-1 << place)) << 8
        decimals = 7 - (place >> 3)
        if _non_digits(digits):
            return UNREAD
    value: float = (1 - 2 * is_negative) * (_value_of(digits) / tens[decimals])
    return value


@inline
def _number(text: Array, at: int, stop: int, point: int, tens: Array) -> float:
    """The byte at `stop` is no digit."""
    while at < stop and text[at] == _SPACE:
        at += 1
    if at == stop:
        return math.nan
    sign = 1 - 2 * (text[at] == _MINUS)
    at += (text[at] == _MINUS) | (text[at] == _PLUS)
    first, whole, exponent = at, 0, 0
    while _is_digit(text[at]):
        if whole >= _FULL:
            return UNREAD
        whole = 10 * whole + text[at] - _ZERO
        at += 1
    if at < stop and text[at] == point:
        first, at = first + 1, at + 1
        while at + 8 <= stop and whole < _FULL // 10**7:
            digits = _word(text, at) ^ _ZERO * _EACH_BYTE
            if _non_digits(digits):
                break
            whole, at, exponent = 10**8 * whole + _value_of(digits), at + 8, exponent - 8
        while _is_digit(text[at]) and whole < _FULL:
            whole = 10 * whole + text[at] - _ZERO
            at, exponent = at + 1, exponent - 1
        while _is_digit(text[at]):
            at += 1
    if at == first:
        return UNREAD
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
        return UNREAD
    size: float = whole / tens[-exponent] if exponent < 0 else whole * tens[exponent]
    return sign * size if size <= LARGEST else UNREAD


@inline
def _word(text: Array, at: int) -> int:
    """Eight bytes, with the first the lowest. They compile to one load."""
    word = 0
    for place in range(8):
        word |= (text[at + place] + 0) << 8 * place
    return word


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


class Known(NamedTuple):
    """Distinct texts, numbered as they first appeared."""

    total: Array
    text: Array
    """End to end, each with a NUL after it."""
    starts: Array
    table: Array
    """A power of two of rows, more than there are `starts`. Each is a number + 1, and its key."""


@kernel
def number_distinct(codes: Array, known: Known, cells: Spans) -> int:
    """Give each cell its text's number. Returns how many it did before it ran out of room."""
    text, table = cells.text, known.table
    for i in range(len(codes)):  # In a pass of their own, the misses of the cache overlap.
        codes[i] = _key(text, cells.starts[cells.picks[i]], cells.stops[cells.picks[i]])
    for i in range(len(codes)):
        prefetch(table[_home(codes[min(i + _AHEAD, len(codes) - 1)], table)][:1])
        key, start, stop = codes[i], cells.starts[cells.picks[i]], cells.stops[cells.picks[i]]
        row = _home(key, table)
        while table[row, 0]:
            if table[row, 1] == key and (
                stop - start <= 8 or _is_known_as(table[row, 0] - 1, known, text, start, stop)
            ):
                break
            row = (row + 1) & (len(table) - 1)
        if not table[row, 0]:
            count = known.total[0] + 1
            first = known.starts[count - 1]
            if count == len(known.starts) or first + stop - start + PADDING >= len(known.text):
                return i
            for at in range(stop - start):
                known.text[first + at] = text[start + at]
            known.total[0], known.starts[count] = count, first + stop - start + 1
            table[row, 0], table[row, 1] = count, key
        codes[i] = table[row, 0] - 1
    return len(codes)


@inline
def _key(text: Array, at: int, stop: int) -> int:
    """Up to eight bytes are their own key, as none is a NUL. That of more begins 0, 1."""
    if stop - at <= 8:
        return _word(text, at) & ~(-1 << 4 * (stop - at) << 4 * (stop - at))
    key = _word(text, stop - 8) ^ stop - at
    for each in range(at, stop - 8, 8):
        key = (key ^ key >> 29) * _MIXER ^ _word(text, each)
    return (key ^ key >> 29) * _MIXER & ~0xFFFF | 0x100


@inline
def _home(key: int, table: Array) -> int:
    return ((key ^ key >> 32) * _MIXER >> 32) & (len(table) - 1)


@inline
def _is_known_as(number: int, known: Known, text: Array, start: int, stop: int) -> bool:
    """For a text of more than eight bytes."""
    first, size = known.starts[number], stop - start
    if known.starts[number + 1] - first != size + 1:
        return False
    differences = _word(text, stop - 8) ^ _word(known.text, first + size - 8)
    for at in range(0, size - 8, 8):
        differences |= _word(text, start + at) ^ _word(known.text, first + at)
    return not differences
