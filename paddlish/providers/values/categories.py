"""Categories and labels: which spellings are one value.

`1`, `1.0` and `01` are one value, as are `Monthly` and `monthly`, unless a column clearly tells
values apart by their case or by their zeros. Numbers are compared as digits, never as floats.
"""

import datetime
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.caching import cached_property
from paddlish.messages import show
from paddlish.providers.columns import FieldError, Items, to_list
from paddlish.providers.strings import Strings

CASE, ZEROS = "case", "zeros"
"""What a column may tell its values apart by."""
Distinctions = Collection[str]

_MISSING = {"", "none", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"}
"""What programs write for a blank. Other markers, such as `?`, are ordinary values."""
_AS_DIGITS = {"true": "1", "false": "0"}
_TRUTH = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}
_TRUTH_LETTERS = {"t": True, "f": False, "y": True, "n": False}
_ABBREVIATIONS = [{"y", "n"}, {"t", "f"}, {"m", "f"}, {"m", "w"}]
"""Letters that stand for words, and so are typed in either case. A third may mean unknown."""
_MIN_SHARE = 0.1
"""A spelling that is rarer, beside its value's commonest, is a slip."""
_MIN_IDS = 10
_NUMBER_STARTS = frozenset("0123456789+-.")
_DECIMAL = re.compile(r"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?", re.ASCII)
_SCIENTIFIC = re.compile(r"[+-]?[1-9](\.\d+)?e[+-]?\d{1,3}", re.ASCII)
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})", re.ASCII)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+", re.ASCII)
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(?:\.0+)?", re.ASCII)
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")
_ID = re.compile(r"[\w+/=-]+", re.ASCII)
_FLOAT64_DIGITS = 15


def as_strings(cells: Items) -> list[str]:
    """Each value as a text file would have it. A missing one is empty."""
    if isinstance(cells, Strings):
        return list(cells)
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "bfM":
        unique, codes = np.unique(cells, return_inverse=True)
        names = [_as_string(0, value) for value in unique]
        return list(map(names.__getitem__, codes.tolist()))
    values = to_list(cells) if isinstance(cells, np.ndarray) else cells
    if (types := set(map(type, values))) <= {str}:
        return values
    if types == {int}:
        return list(map(str, values))
    return [x if type(x) is str else _as_string(position, x) for position, x in enumerate(values)]


def factorize(items: Items) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct spellings in order of appearance, and each item's index among them."""
    if isinstance(items, Strings):
        return items.unique()
    if isinstance(items, np.ndarray) and items.dtype != object:
        values, firsts, codes = np.unique(items, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return as_strings(values[order]), np.argsort(order)[codes]
    texts = as_strings(items)
    index = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return list(index), np.fromiter(map(index.__getitem__, texts), np.int64, len(texts))


def _as_string(position: int, value: Any) -> str:
    if isinstance(value, str | bytes):
        return str(value) if isinstance(value, str) else value.decode(errors="replace")
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    # pandas marks a missing value with objects of its own.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, datetime.date | datetime.time | Decimal):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, list | tuple | dict | np.ndarray):
        raise FieldError(position, f"got {show(value)}; for a list, set the slot's option sequence")
    raise FieldError(position, f"got {show(value)} in place of a string or a number")


def normalize(text: str) -> str:
    """In Unicode's composed form, with single spaces and none at the ends."""
    if text.isascii() and text.isalnum():
        return text
    return " ".join(unicodedata.normalize("NFC", text).split())


def hashed_form(text: str, distinctions: Distinctions) -> str:
    """With no vocabulary to tell what is in use, all blanks are one, and true is 1."""
    key = canonical(text, distinctions)
    return "" if key.lower() in _MISSING else _AS_DIGITS.get(key, key)


def canonical(value: Any, distinctions: Distinctions = ()) -> str:
    """The form that all spellings of a value share. That of a missing value is empty."""
    text = value if type(value) is str else _as_string(0, value)
    if not (text.isascii() and text.isalnum()):
        text = normalize(text)
    elif not distinctions and (text.isdigit() or text[0].isalpha()):  # Most ids, and quickly.
        return text.lower().lstrip("0") or "0"
    folded = text.casefold()
    if folded[:1] in _NUMBER_STARTS and (number := _canonical_number(folded)):
        if ZEROS not in distinctions:
            return number
        return number if folded == number + ".0" else folded
    return text if CASE in distinctions else folded


def _canonical_number(text: str) -> str | None:
    if text.isdigit():
        return text.lstrip("0") or "0"
    if _SCIENTIFIC.fullmatch(text):
        text = format(Decimal(text), "f")
    if not (match := _DECIMAL.fullmatch(text)):
        time = _TIMESTAMP.fullmatch(text)
        return f"{time[1]} {time[2]}".removesuffix(" 00:00:00") if time else None
    sign, whole, fraction = match[1].strip("+"), match[2].lstrip("0"), (match[3] or "").rstrip("0")
    if not fraction:
        return sign + whole if whole else "0"
    text = f"{sign}{whole or 0}.{fraction}"
    if len(whole) < 8 and len(whole + fraction) >= _FLOAT64_DIGITS:
        single = np.float32(text)
        if repr(float(single)) == text:  # A float32 that was printed as a float64.
            return np.format_float_positional(single)
    return text


def merge_spellings(counts: Mapping[str, int], exact: bool = False) -> dict[str, str]:
    """The name of each spelling's value, which is its commonest spelling.

    With `exact`, only spaces and Unicode's forms are merged.
    """
    totals = normalized_counts(counts)
    names = {} if exact else find_variants(totals)[0]
    return {spelling: names.get(text := normalize(spelling), text) for spelling in counts}


def merged_counts(counts: Mapping[str, int], exact: bool = False) -> Counter[str]:
    """The count of each value, by its name."""
    totals = normalized_counts(counts)
    return totals if exact else add_variants(totals, find_variants(totals)[0])


def normalized_counts(
    counts: Mapping[str, int], normalizer: Callable[[str], str] = normalize
) -> Counter[str]:
    if normalizer is normalize and normalize(joined := " ".join(counts)) == joined:
        return Counter(counts)
    totals: dict[str, int] = {}
    for text, count in zip(map(normalizer, counts), counts.values(), strict=True):
        totals[text] = totals.get(text, 0) + count
    return Counter(totals)


def add_variants(counts: Counter[str], names: Mapping[str, str]) -> Counter[str]:
    """Counts each variant under its name, keeping the order of first appearance."""
    if not names:
        return counts
    totals: Counter[str] = Counter()
    for text, count in counts.items():
        totals[names.get(text, text)] += count
    return totals


def find_variants(counts: Mapping[str, int]) -> tuple[dict[str, str], list[str]]:
    """The name for each normalized spelling that shares its value, and the distinctions."""
    groups = _groups(counts, ())
    numbers = [group for group in groups if _canonical_number(group[0].casefold())]
    words = [group for group in groups if not _canonical_number(group[0].casefold())]
    distinctions = [CASE] * _is_case_meaningful(words, counts)
    distinctions += [ZEROS] * _are_zeros_meaningful(numbers, counts)
    if distinctions:
        groups = _groups(counts, distinctions)
    names = {}
    for group in groups:
        name = min(group, key=lambda text: (-counts[text], len(text), text))
        names.update(dict.fromkeys(group, name))
    return names, distinctions


def _groups(spellings: Collection[str], distinctions: Distinctions) -> list[list[str]]:
    """The spellings of each value that has several."""
    keys = [canonical(text, distinctions) for text in spellings]
    if (distinct := set(keys)) - _MISSING <= {"true", "false", "1", "0"}:
        keys = [_AS_DIGITS.get(key, key) for key in keys]
    elif len(distinct) == len(keys):
        return []
    groups = defaultdict(list)
    for key, text in zip(keys, spellings, strict=True):
        groups[key].append(text)
    return [group for group in groups.values() if len(group) > 1]


def _deliberate(group: list[str], counts: Mapping[str, int]) -> list[str]:
    least = _MIN_SHARE * max(map(counts.__getitem__, group))
    return [text for text in group if counts[text] >= least]


def _has_mixed_case(text: str) -> bool:
    """Whether its case is none that a person or a spreadsheet would give to a word."""
    if text in (text.lower(), text.upper(), text.capitalize()):
        return False
    return not text.istitle() or text.isalnum()


def _is_code(text: str) -> bool:
    """Whether it is unlike a word, so that its case may be part of it."""
    return len(text) <= 2 or _has_mixed_case(text) or bool(_GENOTYPE.fullmatch(text.lower()))


def _are_case_sensitive_ids(spellings: Collection[str]) -> bool:
    """Random ids have capitals anywhere. Names in camel case have few, and start alike."""
    sample = [text for text, _ in zip(spellings, range(1000), strict=False)]
    mixed = [text for text in sample if _ID.fullmatch(text) and _has_mixed_case(text)]
    if len(mixed) < max(_MIN_IDS, len(sample) / 5):
        return False
    letters = "".join(filter(str.isalpha, "".join(text[-8:] for text in mixed)))
    return sum(map(str.isupper, letters)) > len(letters) / 3


def _is_case_meaningful(groups: list[list[str]], counts: Mapping[str, int]) -> bool:
    if _are_case_sensitive_ids(counts):
        return True
    groups = [_deliberate(group, counts) for group in groups]
    groups = [group for group in groups if len(group) > 1]
    if not groups:
        return False
    letters = {text.lower() for text in counts if len(text) == 1 and text.isalpha()}
    if letters - set("uox") in _ABBREVIATIONS:
        return False
    # Where words come in several cases, the column was typed freely, and so were its codes.
    return 2 * sum(map(_differ_as_codes, groups)) > len(groups)


def _differ_as_codes(group: list[str]) -> bool:
    """True of `a` and `A`, `Aa` and `AA`, `mW` and `MW`, and `aB3x` and `Ab3X`."""
    folded = group[0].lower()
    if len(folded) == 1 or _GENOTYPE.fullmatch(folded):
        return True
    mixed = sum(map(_has_mixed_case, group))
    if len(folded) > 2:
        return mixed > 1 and bool(_ID.fullmatch(folded))
    is_symbol = folded not in ("no", "ok", "na", "mr", "ms", "dr") and folded not in group
    return folded.isalpha() and (is_symbol or mixed > 0)


def _are_zeros_meaningful(groups: list[list[str]], counts: Mapping[str, int]) -> bool:
    """True of the codes `01` and `001`, and of the versions `1.1` and `1.10`."""
    endings, twinned = set(), set()
    for group in groups:
        group = _deliberate(group, counts)
        if sum(text.isdigit() and text[0] == "0" and text.strip("0") != "" for text in group) > 1:
            return True
        fractions = {text.partition(".")[2] for text in group}
        if padded := {x + "0" for x in fractions if len(x) == 1 and x != "0"} & fractions:
            endings |= padded
            twinned.update(group)
    if "10" not in endings:
        return False
    # A fixed count of decimals would have padded the other numbers too.
    plain = {text for text in counts if re.fullmatch(r"\d+\.[1-9]", text)}
    return endings == {"10"} or (endings <= {"10", "20", "30"} and bool(plain - twinned))


class SpellingIndex:
    """Finds the known name that a text spells. A name's own spelling always finds it."""

    def __init__(self, names: Sequence[str], distinctions: Distinctions | None = None) -> None:
        """By default, the distinctions are those that `names` shows."""
        self._names, self._given = names, distinctions

    def find(self, text: str) -> int:
        """A position among the names, or -1."""
        text = normalize(text)
        if (position := self._exact.get(text)) is not None:
            return position
        if (position := self._distinct.get(canonical(text, self._distinctions))) is not None:
            return position
        key = canonical(text)
        if key in self._loose and self._may_be_respelt(text, key):
            return self._loose[key]
        if key in _MISSING:
            return self._missing
        if _DECIMAL_COMMA.fullmatch(text):
            return self.find(text.replace(",", "."))
        if _THOUSANDS.fullmatch(text):
            return self.find(text.replace(",", ""))
        return self._booleans.get(key, -1)

    def _may_be_respelt(self, text: str, key: str) -> bool:
        """In a column with distinctions, a word may still change case, and a number lose zeros."""
        if _canonical_number(key):
            return text in (key, key + ".0")
        return not (_is_code(text) or _is_code(self._names[self._loose[key]]))

    def _positions(self, keys: Iterable[str]) -> dict[str, int]:
        """The first position of each key."""
        return dict(zip(reversed(list(keys)), reversed(range(len(self._names))), strict=True))

    @cached_property
    def _distinctions(self) -> Distinctions:
        if self._given is not None:
            return self._given
        return find_variants(dict.fromkeys(self._names, 1))[1]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return self._positions(self._names)

    @cached_property
    def _distinct(self) -> dict[str, int]:
        return self._positions(canonical(name, self._distinctions) for name in self._names)

    @cached_property
    def _loose(self) -> dict[str, int]:
        if not self._distinctions:
            return self._distinct
        return self._positions(map(canonical, self._names))

    @cached_property
    def _missing(self) -> int:
        """pandas turns None and NA into NaN, and writes that as a blank."""
        found = [self._loose[key] for key in _MISSING if key in self._loose]
        return self._loose.get("", min(found, default=-1))

    @cached_property
    def _booleans(self) -> dict[str, int]:
        """In a column of booleans, the other ways to write them."""
        keys = self._loose.keys() - _MISSING - {"<unk>"}
        if not keys <= _TRUTH.keys() and keys not in ({"f", "t"}, {"n", "y"}):
            return {}
        truth = _TRUTH | _TRUTH_LETTERS
        positions = {truth[key]: self._loose[key] for key in sorted(keys)}
        # Beside 0 and 1, a letter is as likely to be of another coding, such as a sex.
        spellings = _TRUTH if keys <= {"0", "1"} else truth
        return {text: positions[value] for text, value in spellings.items() if value in positions}
