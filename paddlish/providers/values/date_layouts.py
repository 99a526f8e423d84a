"""Where the year, month, day and time stand in the usual spellings of a date.

A *shape* is a text with every digit made 0. A column has few shapes, so each is matched just once.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

TO_SHAPE = bytes.maketrans(b"123456789", b"000000000")

_MONTH_NAMES = (
    "january jan januar janvier janv enero ene gennaio gen janeiro januari",
    "february feb februar février févr febrero febbraio fevereiro fev februari",
    "march mar märz mär mrz mars marzo março maart mrt",
    "april apr avril avr abril abr aprile",
    "may mai mayo maggio mag maio mei",
    "june jun juni juin junio giugno giu junho",
    "july jul juli juillet juil julio luglio lug julho",
    "august aug août agosto ago augustus",
    "september sep sept septembre septiembre settembre set setembro",
    "october oct oktober okt octobre octubre ottobre ott outubro out",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dic dicembre dezembro",
)
_MONTHS = {x.encode(): n for n, names in enumerate(_MONTH_NAMES, 1) for x in names.split()}
_ZONES = {b"z": 0, b"ut": 0, b"utc": 0, b"gmt": 0, b"wet": 0, b"cet": 1, b"cest": 2, b"eet": 2}
_ZONES |= {b"est": -5, b"edt": -4, b"cst": -6, b"cdt": -5, b"mst": -7, b"mdt": -6, b"pst": -8}
_ZONES |= {b"pdt": -7, b"bst": 1, b"eest": 3, b"msk": 3, b"jst": 9, b"kst": 9, b"aest": 10}


class Field(IntEnum):
    YEAR = 0
    MONTH = 1
    DAY = 2
    QUARTER = 3
    HOUR = 4
    MINUTE = 5
    SECOND = 6
    FRACTION = 7
    ZONE_HOUR = 8
    ZONE_MINUTE = 9
    WEEK = 10


class Layout(NamedTuple):
    spans: tuple[tuple[int, int], ...]
    """The start and length of each `Field`'s digits. A field that is absent has length 0."""
    month: int
    """From its name, or else 0."""
    separator: int
    """The byte between the numbers of a date such as 1/2/2024, or else 0.

    Its first number is given as the day, its second as the month and its third as the year.
    """
    meridiem: int
    """0, or 1 for AM and 2 for PM."""
    zone_sign: int
    """0 if it has no zone."""
    zone_hours: int
    """From the zone's name."""


_NAME = r"(?P<name>[a-z\x80-\xff]{3,10})\.?"
_DAY = r"(?P<day>00?)(?:st|nd|rd|th|er|\.)?"
_YEAR = r"'?(?P<year>0000|00)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_CLOCK = (
    r"(?P<hour>00?)(?:(?::|\.(?=00\.00))(?P<minute>00)"
    r"(?:[:.](?P<second>00)(?:[.,:](?P<fraction>0{1,6})0*)?)?|(?= ?[ap]))"
    r"(?:(?: |\xe2\x80\xaf|\xc2\xa0)?(?P<meridiem>[ap])\.?m\.?)?"
)
_COMPACT_CLOCK = r"(?P<hour>00)(?P<minute>00)(?:(?P<second>00)(?:\.(?P<fraction>0{1,6})0*)?)?"
_ZONE = (
    r"(?: ?(?P<zone>[a-z]{1,4}))?(?: ?(?P<sign>[-+])(?P<zone_hour>00?):?(?P<zone_minute>00)?)?"
    r"(?: ?\([a-z ]+\)|\[[a-z_/]+\]|(?<=0) [a-z]{3,4})?"
)
_TIME = rf"(?:(?:t|,? +|,? at | - |[_:]){_CLOCK}{_ZONE}|z)?"
_DATES = [
    r"(?P<year>0000)(?P<mark>[-/. _])(?P<month>00?)(?P=mark)(?P<day>00?)\.?",
    r"(?P<day>00?)(?P<separator>[-/.]) ?(?P<month>00?)(?P=separator) ?(?P<year>0000|00)",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    "(?P<year>0000)年(?P<month>00?)月(?P<day>00?)日",
    rf"(?P<year>0000)[-/ ]{_NAME}[-/ ](?P<day>00?)",
    rf"{_DAY}(?:[-/ ]?| of | de ){_NAME}(?:[-/ ]?|, | de ){_YEAR}",
    rf"{_NAME}[-/ ]+{_DAY}(?:[-/ ]|, ?){_YEAR}",
]
_OTHERS = [
    rf"(?P<year>0000)-?(?P<month>00)-?(?P<day>00)[t_ ]?{_COMPACT_CLOCK}{_ZONE}",
    rf"{_WEEKDAY}{_NAME} +(?P<day>00?) {_CLOCK}{_ZONE} (?P<year>0000)",
    r"(?P<year>0000)(?:[-/]|m)(?P<month>00?)",
    r"(?P<month>00?)[-/](?P<year>0000)",
    "(?P<year>0000)年(?P<month>00?)月",
    rf"{_NAME}(?:[-/]|,? ?(?='|0000)){_YEAR}",
    rf"(?P<year>0000)[-/ ]{_NAME}",
    r"(?P<year>0000)[- ]?q(?P<quarter>0)",
    r"(?P<year>0000)[- ]?w(?P<week>00?)",
    r"q(?P<quarter>0)[-/ ](?P<year>0000)",
    rf"(?!00\.){_CLOCK}{_ZONE}",
]


@lru_cache(1)
def _patterns() -> list[re.Pattern[bytes]]:
    patterns = [*(_WEEKDAY + date + _TIME for date in _DATES), *_OTHERS]
    return [re.compile(rf"\s*{pattern}\s*".encode()) for pattern in patterns]


@lru_cache(1 << 14)
def layout_of(shape: bytes) -> Layout | None:
    if len(shape) > 100:
        return None
    for pattern in _patterns():
        if not (match := pattern.fullmatch(shape.lower())):
            continue
        found = {name: text for name, text in match.groupdict().items() if text is not None}
        month, zone = _MONTHS.get(found.get("name", b""), 0), found.get("zone")
        if ("name" in found and not month) or (zone and zone not in _ZONES):
            continue
        if "hour" in found and "minute" not in found and "meridiem" not in found:
            continue
        names = [field.name.lower() for field in Field]
        return Layout(
            spans=tuple((match.start(x), len(found[x])) if x in found else (0, 0) for x in names),
            month=month,
            separator=found.get("separator", b"\0")[0],
            meridiem=b" ap".index(found.get("meridiem", b" ")),
            zone_sign=-1 if found.get("sign") == b"-" else int(bool(zone or "sign" in found)),
            zone_hours=_ZONES[zone] if zone and "sign" not in found else 0,
        )
    return None
