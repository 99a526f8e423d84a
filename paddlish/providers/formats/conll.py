"""CoNLL and CoNLL-U: a token on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged, Rows, offsets_of
from paddlish.providers.formats.conll_dialect import (
    LOWER_CASE,
    column_names,
    fields_of,
    has_header,
    token_lines,
)
from paddlish.providers.formats.files import TextFile, Texts, lines_of
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.formats.table import Expected, Table, merged
from paddlish.providers.strings import is_worth_scanning

_METADATA = re.compile(r"# +[^\s=]+ +=( |$)|# +new(doc|par)( id\b|$)")
_NO_WORD = re.compile(r"\d+[-.]\d+\t")
"""The numbering of multiword tokens and of empty nodes."""
_MAYBE_NO_TOKEN = re.compile(r"\n[ \t]*(?:-DOCSTART-|#|\d+[-.]\d).*")
_SKIPPED = "\0"
"""Stands for a line that holds no token. No file has it."""
_UP_TO_A_BLANK_LINE = re.compile(r"(?:.*\n)?[^\S\n]*\n", re.DOTALL)
_UNUSUAL_SPACES = [
    *"\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000",
    *map(chr, range(0x2000, 0x200B)),
]


class ConllTable(Table):
    format = "conll"

    def __init__(self, text: TextFile, expected: Expected) -> None:
        super().__init__(text.file.name, expected)
        while not token_lines(text) and text.extend_head():
            pass
        self._text, self._lines = text, token_lines(text) or text.filled
        rows = list(map(fields_of, self._lines))
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        tagged = [row for row in rows if len(row) == width > 1]
        self._tags = {field for row in tagged for field in row[1:]} | set(expected.labels)
        self._has_lower_case_tags = any(LOWER_CASE.search(row[-1]) for row in tagged)
        self._has_tabs = any("\t" in line.strip() for line in self._lines)
        self.columns = list(range(1, width + 1))
        self.aliases = dict(zip(column_names(text), self.columns, strict=False))
        self.input_column = self.aliases.get("form", 1)
        self.target_column = self.aliases.get("upos", width) if width > 1 else None
        self._is_numbered = self.aliases.get("id") == 1

    def _locate(self, key: Key) -> Key:
        """A column keeps its number, unless the file is laid out unlike the training data."""
        expected, width = self.expected, len(self.columns)
        if isinstance(key, str) or not expected.is_numbered:
            return super()._locate(key)
        if name := next((x for x in expected.names_of(key) if x in self.aliases), None):
            return self.aliases[name]
        if width == len(expected.columns):
            return key
        has_ids = self._lines[0].startswith("1\t")
        is_other_kind = self._is_numbered or (len(expected.columns) == 10 and not has_ids)
        if (is_other_kind or width == 1) and (found := self._by_role(key)):
            return found
        if expected.is_prediction and key <= width:
            return key
        number = self._text.head.index(self._lines[0]) + 1
        raise self._width_error(number, fields_of(self._lines[0]), len(expected.columns))

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        indices, width = merged(indices, matrices), len(self.columns)
        widths = range(width, width + 1)
        if self.expected.is_prediction and width > 1:  # Any token may come without its tags.
            widths = range(max(indices.values()) + 1, max(width, len(self.expected.columns)) + 1)
        for start, text in self._sentence_groups():
            if is_worth_scanning(len(text)) and (rows := _scan_rows(start, text, indices, widths)):
                yield rows
                continue
            sentences: list[list[tuple[int, list[str]]]] = [[]]
            for number, line in enumerate(lines_of(text), start):
                if not line.strip():
                    sentences += [[]] * bool(sentences[-1])
                elif line != _SKIPPED:
                    row = fields_of(line)
                    sentences[-1].append(
                        (number, row if len(row) in widths else self._mend(number, row))
                    )
            tokens, offsets = list(chain(*sentences)), offsets_of(map(len, sentences[:-1]))
            cells = {x: Ragged([row[y] for _, row in tokens], offsets) for x, y in indices.items()}
            yield Rows(cells, [each[0][0] for each in sentences[:-1]], [at for at, _ in tokens])

    def _mend(self, number: int, row: list[str]) -> list[str]:
        """Joins a token that holds spaces, in a file where they part the columns too."""
        width = len(self.columns)
        token, tags = row[: len(row) - width + 1], row[len(row) - width + 1 :]
        if width == 1 and row[-1] in self.expected.labels and "-" in row[-1]:
            return row[:1]
        has_tags = self._tags.issuperset(tags) and (width == 1 or self._tags.isdisjoint(token[1:]))
        if len(row) > width and has_tags and not self._has_tabs:
            return [" ".join(token), *tags]
        raise self._width_error(number, row, width)

    def _width_error(self, number: int, row: list[str], width: int) -> Exception:
        problem = f"got {len(row)} column(s), {show(row)}; expected {width}"
        return self.error(number, f"{problem}, for one token on each line")

    def _sentence_groups(self) -> Texts:
        """Texts that end with a blank line, each with the number of its first line."""
        pending: list[str] = []
        first = 1 + (skipped := has_header(self._text))
        for start, lines in chain(self._text.texts(skipped), [(0, "\n")]):
            has_others = self._is_numbered or "#" in lines or "-DOCSTART-" in lines
            text = _MAYBE_NO_TOKEN.sub(self._mark, "\n" + lines)[1:] if has_others else lines
            if complete := _UP_TO_A_BLANK_LINE.match(text):
                yield first, "".join([*pending, complete[0]])
                pending, first, text = [], start + complete[0].count("\n"), text[complete.end() :]
            pending.append(text)

    def _mark(self, line: re.Match[str]) -> str:
        return line[0] if self._is_token(line[0].strip()) else "\n" + _SKIPPED

    def _is_token(self, line: str) -> bool:
        if not line.startswith("#"):
            return not line.startswith("-") and not (self._is_numbered and _NO_WORD.match(line))
        if self._is_numbered or _METADATA.match(line):
            return False
        row = fields_of(line)
        if len(row) == 1:
            is_bare = len(self.columns) == 1 or (line == "#" and self.expected.is_prediction)
            return is_bare or not re.fullmatch(r"#+|#\S+=.*", line)  # Else it lacks its tags.
        if "\t" in line or row[-1] in self._tags:
            return True
        is_prose = any(map(LOWER_CASE.search, row[1:])) and not self._has_lower_case_tags
        return len(row) == len(self.columns) and not self._has_tabs and not is_prose


def _scan_rows(start: int, text: str, indices: dict[Key, int], widths: range) -> Rows | None:
    """The native path. None unless each line has one of `widths`, with single separators."""
    has_tabs = "\t" in text
    if any(space in text for space in _UNUSUAL_SPACES) or (
        has_tabs and (" \t" in text or "\t " in text)
    ):
        return None
    fields = ScannedFields(text, "\t" if has_tabs else " ")
    lasts = np.flatnonzero(fields.terminators == NEWLINE)
    firsts = np.append(0, lasts[:-1] + 1)
    first_bytes = fields.bytes[fields.starts[firsts]]
    last_bytes = fields.bytes[fields.stops[lasts] - 1]
    is_blank = first_bytes == NEWLINE
    tokens = np.flatnonzero(~is_blank & (first_bytes != ord(_SKIPPED)))
    counts = (lasts - firsts + 1)[tokens]
    if (
        np.count_nonzero(fields.starts == fields.stops) > np.count_nonzero(is_blank)
        or ((first_bytes == ord(" ")) | (last_bytes == ord(" "))).any()
        or ((counts < max(widths.start, 1 + has_tabs)) | (counts >= widths.stop)).any()
    ):
        return None
    offsets = np.unique(np.append(0, tokens.searchsorted(np.flatnonzero(is_blank))))
    found = {x: Ragged(fields.at(firsts[tokens] + y), offsets) for x, y in indices.items()}
    return Rows(found, (start + tokens[offsets[:-1]]).tolist(), (start + tokens).tolist())
