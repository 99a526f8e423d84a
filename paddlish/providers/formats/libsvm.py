"""libsvm and SVMlight: `label id:value id:value ...`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import FieldError, Key, Ragged, Rows
from paddlish.providers.formats.files import DataFile, lines_of
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.reader import Reader
from paddlish.providers.strings import Strings
from paddlish.providers.values.numbers import parse_numbers

_IGNORED = re.compile(r"#.*|\bqid:\S+")


@dataclass(kw_only=True)
class LibsvmReader(Reader):
    """Fills the slots `features` and `label`. Ids stay as they are, whether from 0 or from 1."""

    features: dict[str, Any] = field(default_factory=dict)
    label: dict[str, Any] = field(default_factory=dict)

    def described_slots(self) -> dict[str, Any]:
        label = {"type": "label", "separator": ",", **self.label}
        return {"features": {"type": "sparse", **self.features}, "label": label, **self.slots}

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        for start, text in file.texts():
            if "#" in text or "q" in text:
                text = _IGNORED.sub("", text)
            yield _scan_rows(start, text) or _raise_first_error(file, start, lines_of(text))


def _scan_rows(start: int, text: str) -> Rows | None:
    fields = ScannedFields(text, " \t:")
    is_id, ends_line = fields.terminators == ord(":"), fields.terminators == NEWLINE
    is_value, is_filled = np.append(False, is_id[:-1]), fields.stops > fields.starts
    at_ids, at_labels = np.flatnonzero(is_id), np.flatnonzero(is_filled & ~is_id & ~is_value)
    try:
        ids, values = parse_numbers(fields.at(at_ids)), parse_numbers(fields.at(at_ids + 1))
    except FieldError:
        return None
    if (is_id & is_value).any() or np.isnan(values).any():
        return None
    if not ((ids >= 0) & (ids == np.floor(ids))).all():
        return None
    line_ends = np.flatnonzero(ends_line)
    bounds = np.append(0, np.searchsorted(at_ids, line_ends))
    labelled = np.searchsorted(line_ends, at_labels)
    # A line has at most one label, and that before its pairs.
    if (np.diff(labelled) == 0).any() or (
        np.searchsorted(at_ids, at_labels) > bounds[labelled]
    ).any():
        return None
    names, found = fields.at(at_labels).unique()
    codes = np.full(len(line_ends), len(names))
    codes[labelled] = found
    kept = np.flatnonzero((codes < len(names)) | (np.diff(bounds) > 0))
    features = Ragged(ids, np.append(0, bounds[kept + 1]), values.astype(np.float32))
    labels = Strings.of([*map(_canonical_label, names), ""]).at(codes[kept])
    return Rows({"features": features, "label": labels}, (start + kept).tolist())


def _are_valid(lines: list[str]) -> bool:
    return _scan_rows(0, "\n".join(lines) + "\n") is not None


def _raise_first_error(file: DataFile, start: int, lines: list[str]) -> NoReturn:
    while len(lines) > 1:
        half = len(lines) // 2
        is_later = _are_valid(lines[:half])
        start, lines = (start + half, lines[half:]) if is_later else (start, lines[:half])
    first, *others = lines[0].split()
    tokens = [first] * (":" in first) + others
    bad = next((token for token in tokens if not _are_valid([f"0 {token}"])), lines[0])
    raise file.error(start, f"got {show(bad)}; expected id:number, as in 12:0.5")


def _canonical_label(label: str) -> str:
    """`+1`, `1` and `1.0` are one class."""
    with suppress(ValueError):
        if (value := float(label)).is_integer():
            return str(int(value))
    return label
