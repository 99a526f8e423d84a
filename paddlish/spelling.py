"""Spelling hints. A name that merely resembles another gets none, as a wrong hint misleads."""

import re
from collections.abc import Iterable

_SEPARATORS = re.compile(r"[\s_-]")
_MIN_LENGTHS = (3, 7, 14)
"""The length from which a name may have one slip of the keys, two and three."""
_MAX_LENGTH = 100


def nearest(name: str, known: Iterable[object]) -> str | None:
    """The one of `known` that `name` is a misspelling of, or most of. None if that is in doubt."""
    typed = _plain(name)
    candidates = {x: _plain(x) for x in known if isinstance(x, str) and x != name}
    edits = {x: count for x, plain in candidates.items() if (count := _slips(typed, plain)) >= 0}
    fewest = min(edits.values(), default=0)
    found = [x for x, count in edits.items() if count == fewest]
    found = found or [x for x, plain in candidates.items() if _is_most_of(typed, plain)]
    return found[0] if len({candidates[x] for x in found}) == 1 else None


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def _is_most_of(typed: str, meant: str) -> bool:
    """As `shuffle` is of `should_shuffle`. A start must be longer, as it often is another thing."""
    if meant.startswith(typed):
        return 3 * len(typed) >= 2 * len(meant) > 0
    return meant.endswith(typed) and 2 * len(typed) > len(meant)


def _slips(typed: str, meant: str) -> int:
    """How many turn one into the other, or -1 if they are different words."""
    if typed == meant:
        return 0
    length = max(len(typed), len(meant))
    limit = sum(length >= x for x in _MIN_LENGTHS)
    numbers = re.findall(r"\d+", typed), re.findall(r"\d+", meant)
    is_sibling = all(numbers) and numbers[0] != numbers[1]  # As `hidden1` is of `hidden2`.
    if is_sibling or length > _MAX_LENGTH or abs(len(typed) - len(meant)) > limit:
        return -1
    distance = _edit_distance(typed, meant)
    return distance if distance <= limit else -1


def _edit_distance(a: str, b: str) -> int:
    """Insertions, deletions, substitutions, and swaps of neighbours (optimal string alignment)."""
    rows = [list(range(len(b) + 1))]
    for i, x in enumerate(a, 1):
        above, row = rows[-1], [i]
        for j, y in enumerate(b, 1):
            cost = min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y))
            if i > 1 and j > 1 and x == b[j - 2] and a[i - 2] == y:
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
