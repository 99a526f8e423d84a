"""Entity tags in the usual schemes: IOB1, IOB2, IOE, BIOES, BILOU and BMES."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_POSITIONS = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S", "W": "S"}
"""Each letter's place in an entity: begin, inside, end or single."""
_SCHEMES = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES"}
_LETTER = f"(?P<letter>[{''.join(_POSITIONS)}])"
_PREFIXED = re.compile(rf"{_LETTER}(?:[-_](?P<type>.+))?", re.IGNORECASE)
_SUFFIXED = re.compile(rf"(?P<type>.+)[-_]{_LETTER}", re.IGNORECASE)
_OUTSIDE = ("O", "o")


class Tag(NamedTuple):
    type: str
    """Empty for a bare `B` or `I`."""
    position: str
    """One of B, I, E and S, whatever the scheme calls it."""
    letter_at: int


@lru_cache(maxsize=4096)
def parse_tag(tag: str) -> Tag | None:
    """None for a tag that is outside all entities."""
    if not (match := _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)):
        return None
    return Tag(match["type"] or "", _POSITIONS[match["letter"].upper()], match.start("letter"))


def _scheme(tags: Iterable[str]) -> tuple[str, dict[tuple[str, str], str]] | None:
    """The scheme's name, and the tag for each type and position."""
    tags = set(tags)
    inside = sorted(tags.difference(_OUTSIDE))
    found = {tag[:2]: name for name in inside if (tag := parse_tag(name))}
    if not found or len(found) < len(inside) or len(tags) > len(inside) + 1:
        return None
    positions, has_outside = {position for _, position in found}, len(tags) > len(inside)
    if any(not type for type, _ in found):  # Letters alone may be any classes, such as S, M, L.
        is_scheme = "B" in positions or (has_outside and "I" in positions)
    else:
        is_scheme = has_outside or bool(positions & {"B", "I"})
    name = next(name for name, members in _SCHEMES.items() if positions <= set(members))
    return (name, found) if is_scheme else None


def chunk_arguments(tags: Iterable[str]) -> dict[str, Any] | None:
    """The arguments of `chunk_evaluator` for a label slot's tags. None if they are no scheme."""
    if not (scheme := _scheme(tags)):
        return None
    return {"chunk_scheme": scheme[0], "num_chunk_types": len({type for type, _ in scheme[1]})}


def ordered_tags(tags: Sequence[str]) -> list[str] | None:
    """The tags in `chunk_evaluator`'s order, with those of the scheme that the data lacks."""
    if not (scheme := _scheme(tags)):
        return None
    name, found = scheme
    letters, examples = {}, {}
    for (type, position), tag in found.items():
        at = parse_tag(tag).letter_at  # type: ignore[union-attr]
        letters[position], examples[type] = tag[at], (tag[:at], tag[at + 1 :])
    usual = "BILU" if {"L", "U"} & set(map(str.upper, letters.values())) else "BIES"
    usual = usual.lower() if "".join(letters.values()).islower() else usual
    letters = dict(zip("BIES", usual, strict=True)) | letters
    ordered = [
        found.get((type, position)) or letters[position].join(examples[type])
        for type in sorted(examples)
        for position in _SCHEMES[name]
    ]
    return [*ordered, "o" if "o" in tags else "O"]
