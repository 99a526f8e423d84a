"""One number as people write it, with every value that it could have."""

import re
from contextlib import suppress
from typing import NamedTuple

from paddlish.providers.values.units import CURRENCY, as_currency, as_unit

_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2019\u00a0\u202f\u2009\uff05", "--'   %")
_NUMERAL = re.compile(
    rf"""(?P<before>[-+(]?\ *(?P<currency>{CURRENCY})?\ *[-+(]?)
    (?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<exponent>e[-+]?\d+)?
    \)?\ *(?P<unit>(?:{CURRENCY}|[%‰"']|(?:°|[^\W\d_])(?:[^\W\d_]|[ ./°]){{0,11}}[23]?))?
    \)?(?P<after>-?)""",
    re.VERBOSE,
)
_DURATION = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):(?=\d\d:))?(\d+):([0-5]\d(?:\.\d+)?)")
_DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\1\d{{3}})*|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class Numeral(NamedTuple):
    by_point: float | None
    """Its value if the decimal mark is a point, or None if it cannot be."""
    by_comma: float | None
    currency: str = ""
    unit: str = ""

    def value(self, decimal: str) -> float | None:
        return self.by_point if decimal == "." else self.by_comma

    @property
    def decimal(self) -> str | None:
        """The decimal mark that it proves."""
        return "," if self.by_point is None else "." if self.by_comma is None else None

    @property
    def is_ambiguous(self) -> bool:
        """As `1,234` is."""
        return self.decimal is None and self.by_point != self.by_comma


def read_numeral(text: str) -> Numeral | None:
    text = text.translate(_PLAIN_SIGNS).strip().lower()
    if ":" in text:
        return _read_duration(text)
    if not (match := _NUMERAL.fullmatch(text)):
        return None
    before, currency, digits, exponent, unit, after = match.groups("")
    signs = before.count("-") + before.count("(") + len(after)
    if signs + before.count("+") > 1 or before.count("(") != text.count(")"):
        return None
    values: list[float | None] = [None, None]
    for index, mark in enumerate(".,"):
        is_grouped = ",."[index] in digits
        if _DIGITS[mark].fullmatch(digits) and not (exponent and is_grouped):
            with suppress(ValueError):
                values[index] = float("-" * signs + digits.translate(_TO_PYTHON[mark]) + exponent)
    if values == [None, None]:
        return None
    if not currency and as_currency(unit):
        currency, unit = unit, ""
    return Numeral(values[0], values[1], as_currency(currency) or "", as_unit(unit))


def _read_duration(text: str) -> Numeral | None:
    """In seconds, from `38:31`, `1:02:03.5` or `2 days 01:02:03`."""
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(float, match.groups("0"))
    seconds += 60 * (minutes + 60 * (hours + 24 * days))
    return Numeral(seconds, seconds, unit="s")
