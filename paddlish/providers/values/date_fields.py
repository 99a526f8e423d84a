"""The numbers in the text of a date, and the time that they make.

The arithmetic takes arrays for a column, and Python's integers for the speed of a single value.
"""

from typing import Any, NamedTuple

import numpy as np

from paddlish.providers.strings import Strings, utf_8
from paddlish.providers.values.date_layouts import TO_SHAPE, Field, Layout, layout_of

MINUTE = 60_000_000
DAY = 1440 * MINUTE
"""In microseconds, as all times here are."""
NOT_A_TIME = -(2**63)
_NO_LAYOUT = Layout(((0, 0),) * len(Field), 0, 0, 0, 0, 0)


class Fields(NamedTuple):
    """The `values` and `lengths` are by `Field`. The last five are the `Layout`'s."""

    is_known: Any
    values: Any
    lengths: Any
    month: Any
    separator: Any
    meridiem: Any
    zone_sign: Any
    zone_hours: Any

    @property
    def zone(self) -> Any:
        """Minutes ahead of UTC."""
        hours = self.values[Field.ZONE_HOUR] + self.zone_hours
        return self.zone_sign * (60 * hours + self.values[Field.ZONE_MINUTE])


def has_date_shape(text: str) -> bool:
    return layout_of(utf_8(text).translate(TO_SHAPE)) is not None


def fields_of(text: str) -> Fields:
    data = utf_8(text)
    layout = layout_of(data.translate(TO_SHAPE)) or _NO_LAYOUT
    values = [int(data[at : at + length]) if length else 0 for at, length in layout.spans]
    return Fields(layout is not _NO_LAYOUT, values, [x[1] for x in layout.spans], *layout[1:])


def read_fields(texts: list[str] | Strings) -> Fields:
    """As `fields_of`, for a column."""
    shapes, codes, data, starts = _shapes(texts)
    layouts = [layout_of(shape) or _NO_LAYOUT for shape in shapes] or [_NO_LAYOUT]
    spans = np.array([layout.spans for layout in layouts])
    values, lengths = [], []
    for offsets, sizes in spans.transpose(1, 2, 0):
        at, length = starts + offsets[codes], sizes[codes]
        value = np.zeros(len(codes), np.int64)
        for digit in range(sizes.max()):
            longer = 10 * value + data.take(at + digit, mode="clip") - ord("0")
            value = longer if digit < sizes.min() else np.where(digit < length, longer, value)
        values.append(value)
        lengths.append(length)
    is_known = np.array([layout is not _NO_LAYOUT for layout in layouts])[codes]
    others = (each[codes] for each in np.array([layout[1:] for layout in layouts]).T)
    return Fields(is_known, values, lengths, *others)


def _shapes(texts: list[str] | Strings) -> tuple[list[bytes], Any, Any, Any]:
    """The distinct shapes, each text's index among them, all the bytes, and each text's start."""
    if isinstance(texts, Strings):
        text = np.frombuffer(bytearray(texts.text).translate(TO_SHAPE), np.uint8)
        names, codes = Strings(text, texts.starts, texts.stops, texts.indices).unique()
        return list(map(utf_8, names)), codes, texts.text, texts.starts[texts.indices]
    data = utf_8("\0".join(texts))
    if data.count(0) >= len(texts) > 0:
        return _shapes([text.replace("\0", "?") for text in texts])
    each = data.translate(TO_SHAPE).split(b"\0")[: len(texts)]
    index = {shape: code for code, shape in enumerate(dict.fromkeys(each))}
    codes = np.fromiter(map(index.__getitem__, each), np.int64, len(each))
    sizes = np.fromiter(map(len, index), np.int64, len(index))[codes] + 1
    return list(index), codes, np.frombuffer(data, np.uint8), np.cumsum(sizes) - sizes


def to_time(
    fields: Fields, order: str, first_year: int = 1969, zones: tuple[int, ...] = ()
) -> tuple[Any, Any]:
    """The time since 1970, and whether the fields make one. The options are a `DateFormat`'s."""
    year, month, day, quarter, hour, minute, second, fraction, _, _, week = fields.values
    year_digits, _, day_digits = fields.lengths[:3]
    is_valid, is_numeric = fields.is_known, fields.separator > 0
    if order == "mdy":
        day, month = _swapped(is_numeric, day, month)
    elif order == "ymd":
        day, year = _swapped(is_numeric, day, year)
        is_valid = is_valid & ((fields.separator == 0) | ((year_digits == 2) & (day_digits == 2)))
    is_valid = is_valid & ((year_digits != 2) | (first_year > 0))
    year = year + (year_digits == 2) * (first_year + (year - first_year) % 100 - year)
    year = year + 1970 * (year_digits == 0)
    has_quarter = fields.lengths[Field.QUARTER] > 0
    has_week = fields.lengths[Field.WEEK] > 0
    month = month + fields.month + has_quarter * (3 * quarter - 2) + (has_week | (year_digits == 0))
    day = day + (day_digits == 0)
    is_valid = is_valid & (month >= 1) & (month <= 12) & (day >= 1) & (minute < 60) & (second <= 60)
    is_valid = is_valid & (day <= days_in_month(year, month)) & (60 * hour + minute <= 1440)
    is_valid = is_valid & ((fields.meridiem == 0) | (hour <= 12)) & (week <= 53)
    hour = hour + 12 * (fields.meridiem == 2) - 12 * ((fields.meridiem > 0) & (hour == 12))
    days = _days_since_1970(year, month, day)
    days = days + has_week * (7 * week - 4 - (days + 6) % 7)  # Week 1 has the 4th of January.
    time = days * DAY + (60 * hour + minute) * MINUTE
    time = time + second * 1_000_000 + fraction * 10 ** (6 - fields.lengths[Field.FRACTION])
    if zones:
        is_foreign = (fields.zone_sign != 0) & ((zone := fields.zone) != zones[-1])
        time = time + is_foreign * (zones[0] - zone) * MINUTE
    return time, is_valid


def _swapped(where: Any, a: Any, b: Any) -> tuple[Any, Any]:
    change = where * (b - a)
    return a + change, b - change


def days_in_month(year: Any, month: Any) -> Any:
    is_leap = (year & 3 == 0) & ((year // 100 * 100 != year) | (year & 15 == 0))
    return 30 + ((month + (month >> 3)) & 1) - (month == 2) * (2 - is_leap)


def _days_since_1970(year: Any, month: Any, day: Any) -> Any:
    """Years start in March here, so that a leap day is the last of its year."""
    year, month = year - (month <= 2), month - 3 + 12 * (month <= 2)
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 + day - 719469


def calendar_date(days: Any) -> tuple[Any, Any, Any]:
    """The year, month and day, from the days since 1970."""
    century, rest = divmod(4 * (days + 719468) + 3, 146097)
    year, rest = divmod(rest | 3, 1461)
    month, rest = divmod(5 * (rest // 4) + 2, 153)
    return 100 * century + year + (month >= 10), month + 3 - 12 * (month >= 10), rest // 5 + 1
