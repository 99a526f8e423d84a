"""The currencies and units that may stand beside a number."""

import re

_CODES = (
    "usd eur gbp jpy cny rmb inr chf cad aud nzd sek nok dkk pln czk huf rub brl mxn zar krw hkd "
    "sgd try idr thb php aed sar ils ngn vnd rs. rs rp kr. kr zł kč fr."
)
CURRENCY = rf"[a-z]{{0,2}}[$¢£¤¥฿\u20a0-\u20bf]|{'|'.join(map(re.escape, _CODES.split()))}"
"""A pattern for lower-case text."""
_IS_CURRENCY = re.compile(CURRENCY)
_SYMBOLS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "rs": "₹"}

MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
MULTIPLES |= {"thousand": 1e3, "million": 1e6, "billion": 1e9, "lakh": 1e5, "crore": 1e7}
_DAY = 86400.0
_SIZES: list[dict[str, float]] = [
    {"mg": 1e-3, "g": 1, "gram": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048}
    | {"mi": 1609.344, "mile": 1609.344},
    {"ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l": 1},
    {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60}
    | {"h": 3600, "hr": 3600, "hour": 3600, "d": _DAY, "day": _DAY, "week": 7 * _DAY}
    | {"month": 30.4375 * _DAY, "yr": 365.25 * _DAY, "year": 365.25 * _DAY},
    {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"w": 1, "kw": 1e3},
    MULTIPLES,
]
"""For each kind of quantity, the size of its units."""


def as_currency(text: str) -> str | None:
    if not _IS_CURRENCY.fullmatch(text):
        return None
    return _SYMBOLS.get(text.rstrip("."), text.rstrip("."))


def as_unit(text: str) -> str:
    """`lbs.` and `lb` are one unit."""
    text = text.replace(" ", "").rstrip(".")
    return text.removesuffix("s") if len(text) > 2 else text


def ratio(unit: str, base: str) -> float | None:
    """How many of `base` make one `unit`. None if they are not known to measure the same thing."""
    if unit == base:
        return 1.0
    return next((x[unit] / x[base] for x in _SIZES if unit in x and base in x), None)
