"""Cutting UTF-8 text into cells, and reading those. A cell runs from its start up to its stop."""

import math
from typing import NamedTuple

from paddlish.kernels.language import Array, inline, kernel
from paddlish.kernels.limits import LARGEST

UNREAD = math.inf
"""In place of a number that is written in some other way."""

_QUOTE, _SPACE, _PLUS, _MINUS, _ZERO, _SMALL_E = b'" +-0e'
_LOWER_CASE = 0x20
_FULL = 10**17
"""Further digits change no float64."""
_EACH_BYTE = 0x0101010101010101
_FNV_PRIME = 0x100000001B3


@kernel
def find_stops(stops: Array, text: Array, is_separator: Array, quote: int) -> int:
    """Note each separator that is not between quotes, and count them. `quote` may be -1."""
    count, is_outside = 0, 1
    for at in range(len(text)):
        stops[count] = at
        is_outside ^= text[at] == quote
        count += is_separator[text[at]] & is_outside
    return count


@kernel
def skip_spaces(starts: Array, text: Array) -> None:
    """Drop those that open cells. No separator may be a space."""
    for cell in range(len(starts)):
        while text[starts[cell]] == _SPACE:
            starts[cell] += 1


@kernel
def unquote(starts: Array, stops: Array, text: Array) -> int:
    """Drop the quotes around cells. Returns 1 at any other quote that is not doubled inside one."""
    for cell in range(len(starts)):
        at, stop = starts[cell], stops[cell]
        is_quoted = stop - at > 1 and text[at] == _QUOTE and text[stop - 1] == _QUOTE
        at, stop = at + is_quoted, stop - is_quoted
        starts[cell], stops[cell] = at, stop
        while at < stop:
            if text[at] == _QUOTE:
                at += 1
                if not is_quoted or at == stop or text[at] != _QUOTE:
                    return 1
            at += 1
    return 0


@kernel
def read_numbers(
    values: Array, text: Array, starts: Array, stops: Array, cells: Array, point: int, tens: Array
) -> int:
    """An empty cell is NaN. Returns the count of the `UNREAD`. `tens` has the powers of ten."""
    unread = 0
    for i in range(len(cells)):
        values[i] = value = _number(text, starts[cells[i]], stops[cells[i]], point, tens)
        unread += value == UNREAD
    return unread


@inline
def _number(text: Array, at: int, stop: int, point: int, tens: Array) -> float:
    """The byte at `stop` is a separator or a quote, and so is no part of a number."""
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
    if text[at] == point:
        first, at = first + 1, at + 1
        while at + 8 <= stop and whole < _FULL // 10**7:
            eight = _eight_digits(text, at)
            if eight < 0:
                break
            whole, at, exponent = 10**8 * whole + eight, at + 8, exponent - 8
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
def _eight_digits(text: Array, at: int) -> int:
    """Their value, or -1 if they are not all digits."""
    word = 0
    for place in range(8):
        word |= (text[at + place] + 0) << 8 * place
    word ^= _ZERO * _EACH_BYTE
    if (word | word + 6 * _EACH_BYTE) & ~(0xF * _EACH_BYTE):  # A byte is above 9.
        return -1
    # Neighbours merge into numbers of two digits, then of four, then of eight.
    word = (10 * word + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (100 * word + (word >> 16)) & 0x0000FFFF0000FFFF
    return (10000 * word + (word >> 32)) & 0xFFFFFFFF


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


class Known(NamedTuple):
    """Distinct texts, numbered as they first appeared."""

    texts: Array
    """End to end, each with a NUL after it."""
    starts: Array
    table: Array
    """A power of two of rows, never all in use. Each is a text's number + 1, and its hash."""


@kernel
def number_distinct(
    codes: Array, known: Known, count: int, text: Array, starts: Array, stops: Array
) -> int:
    """Give each cell its text's number. Returns the new `count` of the known, which has room."""
    table = known.table
    for i in range(len(starts)):
        cell = text[starts[i] : stops[i]]
        mixed = 1
        for at in range(len(cell)):
            mixed = (mixed ^ cell[at]) * _FNV_PRIME
        row = (mixed * _FNV_PRIME >> 32) & (len(table) - 1)
        while table[row, 0]:
            if table[row, 1] == mixed:
                start, stop = known.starts[table[row, 0] - 1], known.starts[table[row, 0]] - 1
                if _are_equal(cell, known.texts[start:stop]):
                    break
            row = (row + 1) & (len(table) - 1)
        if not table[row, 0]:
            start, count = known.starts[count], count + 1
            table[row, 0], table[row, 1] = count, mixed
            for at in range(len(cell)):
                known.texts[start + at] = cell[at]
            known.texts[start + len(cell)] = 0
            known.starts[count] = start + len(cell) + 1
        codes[i] = table[row, 0] - 1
    return count


@inline
def _are_equal(a: Array, b: Array) -> bool:
    at = 0
    while at < len(a) == len(b) and a[at] == b[at]:
        at += 1
    return at == len(a) == len(b)
