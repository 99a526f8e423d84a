"""What stands for a missing value in a column of numbers or dates."""

from collections.abc import Collection, Mapping

MISSING = frozenset(
    {"", ".", "..", "...", "…", "-", "--", "---", "\u2013", "—", "?", "??", "???", "\\n", "(blank)"}
    | {"na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"}
    | {"missing", "unknown", "undefined", "not available", "not applicable", "not known"}
    | {"no data", "n/d", "n.d.", "(missing)", "(none)", "*", "error", "#spill!", "#calc!"}
    | {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "∞", "-∞"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#error!"}
    | {"1.#inf", "-1.#inf", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)
MAX_MARKERS = 5
"""A column with more words than this, beside those of `MISSING`, is no column of numbers."""


def marker_key(text: str) -> str:
    return text.strip().lower()


def is_missing(text: str, markers: Collection[str] = ()) -> bool:
    """`markers` are a column's own, as `marker_key` gives them."""
    key = marker_key(text)
    return key in MISSING or key in markers


def is_word(text: str) -> bool:
    return not any(map(str.isdigit, text))


def find_markers(others: Mapping[str, int], values: Mapping[str, int]) -> set[str] | None:
    """The words among `others`, if they plainly stand for the absence of `values`; else None.

    Beside a few values, as in `1`, `2` and `more`, a frequent word is a category like them.
    """
    words = {text: count for text, count in others.items() if is_word(text)}
    markers = set(map(marker_key, words))
    is_rare = sum(words.values()) < 0.05 * sum(values.values())
    if not markers or (len(markers) <= MAX_MARKERS and len(values) >= (10 if is_rare else 25)):
        return markers
    return None
