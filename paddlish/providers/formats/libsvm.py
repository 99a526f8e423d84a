"""libsvm and SVMlight: `label id:value id:value ...`."""

import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from paddlish.kernels.io.limits import FLOAT32_MAX
from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged, Rows
from paddlish.providers.formats.files import DataFile, TextFile, lines_of
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.formats.table import Expected, Table, merged
from paddlish.providers.strings import Strings

_LINES_SEARCHED = 100
_LINE = re.compile(r"([-+\d.eE,]+\s)?\s*((qid|\d+):[-+\d.eE]+(\s+|$)){1,50}(\d+:|#|$)")
_IGNORED = re.compile(r"#.*|\bqid:\S+")


def is_libsvm(text: TextFile) -> bool:
    lines = [line for line in text.filled[:_LINES_SEARCHED] if not line.startswith("#")]
    return 2 * sum(bool(_LINE.match(line)) for line in lines) > len(lines)


class LibsvmTable(Table):
    """Ids stay as they are, whether from 0 or from 1. Commas part the labels of a line."""

    format = "libsvm"

    def __init__(self, text: TextFile, expected: Expected) -> None:
        super().__init__(text.file.name, expected)
        self._text, self.columns = text, ["label", "features"]

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        indices, file = merged(indices, matrices), self._text.file
        # Without labels, a sample whose features are all zero is a blank line.
        is_bare = all(":" in line.split(None, 1)[0] for line in self._text.filled if line[0] != "#")
        keeps_blanks, blanks = self.expected.is_prediction and is_bare, list[int]()
        for start, text in self._text.texts(skip=_has_sizes(self._text.filled[:2])):
            bare = _IGNORED.sub("", text) if "#" in text or "q" in text else text
            rows = _scan_rows(start, bare) or _raise_first_error(file, start, lines_of(bare))
            if keeps_blanks:
                blanks += [at for at, line in enumerate(lines_of(text), start) if not line.strip()]
                inner = bisect(blanks, rows.lines[-1]) if rows.lines else 0
                rows, blanks = _with_empty_rows(rows, blanks[:inner]), blanks[inner:]
            cells = self._labels(rows.cells["label"]), rows.cells["features"]
            yield Rows({key: cells[index] for key, index in indices.items()}, rows.lines)

    def _labels(self, labels: Strings) -> Any:
        may_be_several = not self.expected.needed or "label" in self.expected.lists
        if may_be_several and (labels.text == ord(",")).any():
            return [list(map(_canonical_label, x.split(","))) if x else [] for x in labels]
        return labels


def _with_empty_rows(rows: Rows, line_numbers: list[int]) -> Rows:
    """For input to prediction, whose labels are not read."""
    features, at = rows.cells["features"], np.searchsorted(rows.lines, line_numbers)
    features = features._replace(offsets=np.insert(features.offsets, at, features.offsets[at]))
    return Rows({**rows.cells, "features": features}, sorted([*rows.lines, *line_numbers]))


def _has_sizes(lines: list[str]) -> bool:
    """Files of extreme classification start with their numbers of rows, features and labels."""
    return len(lines) == 2 and bool(re.fullmatch(r"\d+ \d+ \d+\s*", lines[0])) and ":" in lines[1]


def _scan_rows(start: int, text: str) -> Rows | None:
    fields = ScannedFields(text, " \t:")
    is_id, ends_line = fields.terminators == ord(":"), fields.terminators == NEWLINE
    is_value, is_filled = np.append(False, is_id[:-1]), fields.stops > fields.starts
    at_ids, at_labels = np.flatnonzero(is_id), np.flatnonzero(is_filled & ~is_id & ~is_value)
    ids, values = _numbers(fields.at(at_ids)), _numbers(fields.at(at_ids + 1))
    if (is_id & is_value).any() or not (np.abs(values) <= FLOAT32_MAX).all():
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


def _numbers(fields: Strings) -> NDArray[np.float64]:
    """NaN for whatever is none. The format has one way to write them."""
    values, unparsed = fields.to_floats(".")
    for position, text in zip(unparsed, fields.at(fields.indices[unparsed]), strict=True):
        values[position] = np.nan
        with suppress(ValueError):
            values[position] = float(text)
    return values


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
