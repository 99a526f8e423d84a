"""CoNLL and CoNLL-U: a token on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged, Rows, offsets_of
from paddlish.providers.formats.files import TextFile, Texts, lines_of
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.formats.table import Expected, Table, merged
from paddlish.providers.strings import is_worth_scanning

SUFFIXES = (".conll", ".conllu", ".conllup", ".conllx", ".iob", ".iob2", ".bio")

_CONLLU_COLUMNS = "id form lemma upos xpos feats head deprel deps misc".split()  # noqa: SIM905
_CONLLU_WORD = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
_COLUMNS_COMMENT = re.compile(r"#\s*global\.columns\s*=(.*)")
_METADATA = re.compile(r"# +[^\s=]+ +=( |$)|# +new(doc|par)( id\b|$)")
_NO_WORD = re.compile(r"\d+[-.]\d+\t")
"""The numbering of multiword tokens and of empty nodes."""
_MAYBE_NO_TOKEN = re.compile(r"\n[ \t]*(?:-DOCSTART-|#|\d+[-.]\d).*")
_SKIPPED = "\0"
"""Stands for a line that holds no token. No file has it."""
_UP_TO_A_BLANK_LINE = re.compile(r"(?:.*\n)?[^\S\n]*\n", re.DOTALL)
_UNUSUAL_SPACES = [x for x in map(chr, range(0x3001)) if x.isspace() and x not in "\t\n "]
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")
_WORD = re.compile(r"[a-z]{2}")
_UNSPACED_SCRIPT = re.compile(
    r"[\u3040-\u30ff\u4e00-\u9fff]{6}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{14}"
)
"""More letters on end than a word has, in a script that has no spaces."""


def fields_of(line: str) -> list[str]:
    """Tabs part them if there are any, and then a token may hold spaces, or be one."""
    if "\t" not in line.strip(" \t") and not line.startswith(" \t"):
        return [field for field in line.strip("\t").split(" ") if field]
    return [field.strip(" ") or field for field in line.strip("\t").rstrip(" \t").split("\t")]


def _token_lines(text: TextFile) -> list[str]:
    return [line for line in text.filled if not line.lstrip().startswith(("#", "-DOCSTART-"))]


def is_conllu(text: TextFile) -> bool:
    lines = _token_lines(text)[:2]
    if any(map(_COLUMNS_COMMENT.match, text.filled[:1])):
        return True
    # A table of ten columns may number its rows too, but has no `_` for what is missing.
    return bool(lines) and all(_CONLLU_WORD.fullmatch(x) and "_" in x.split("\t") for x in lines)


def is_conll(text: TextFile) -> bool:
    """Whether it has groups of lines that each hold a token and its tags."""
    if text.file.has_suffix(*SUFFIXES) or is_conllu(text):
        return True
    rows = list(map(fields_of, _token_lines(text)))
    if text.file.has_suffix(".csv") or len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    if 10 * sum(" " in "".join(row) for row in rows) > len(rows):
        return False
    tags = {row[-1] for row in rows}
    if len(tags) > 1 and all(map(_ENTITY_TAG.fullmatch, tags)):
        return True
    breaks = len(re.findall(r"\S[ \t]*\n\s*\n[ \t]*\S", "\n".join(text.head)))
    has_fractions = 2 * sum(bool(re.search(r"\d\.\d", " ".join(row))) for row in rows) > len(rows)
    return 2 <= breaks < len(rows) / 2 and not has_fractions


def has_tokens(text: TextFile, expected: Expected) -> bool:
    """Whether a tagger's input has a token on each line, and not a sentence."""
    # A pipe has not shown that yet while it holds only comments, or the first words of a column.
    while all(
        len(fields_of(x)) == 1 and not _UNSPACED_SCRIPT.search(x) for x in _token_lines(text)
    ):
        if not all(map(str.strip, text.head[1:])) or not text.extend_head():
            break
    rows = list(map(fields_of, lines := _token_lines(text)))
    if text.file.has_suffix(*SUFFIXES) or is_conllu(text) or not rows:
        return bool(rows) or text.file.has_suffix(*SUFFIXES)

    def most(count: int) -> bool:
        return 2 * count > len(rows)

    known = set(expected.labels)
    if most(sum("\t" in line.strip() for line in lines)):
        return True
    is_even = len(set(map(len, rows))) == 1
    if 5 * sum(len(row) == 1 for row in rows) >= 4 * len(rows):
        return not most(sum(bool(_UNSPACED_SCRIPT.search(line)) for line in lines))
    if most(
        sum(
            len(row) > 1 and row[-1] in known and row[-1].isalnum() | ("-" in row[-1])
            for row in rows
        )
    ):
        return True
    if not is_even or len(rows[0]) > len(expected.columns):
        return False
    has_tags = not any(_WORD.search(field) for row in rows for field in row[1:])
    has_groups = bool(re.search(r"(\S.*\n){3}\s*\n(\S.*\n){3}", "\n".join(text.head) + "\n"))
    return has_groups or (has_tags and len(rows) > 1 and any(_WORD.search(x[0]) for x in rows))


class ConllTable(Table):
    format = "conll"

    def __init__(self, text: TextFile, expected: Expected) -> None:
        super().__init__(text.file.name, expected)
        while not _token_lines(text) and text.extend_head():
            pass
        self._text, lines = text, _token_lines(text) or text.filled
        rows = list(map(fields_of, lines))
        self._has_tabs = any("\t" in line.strip() for line in lines)
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        self._tags = {field for row in rows if len(row) == width for field in row[1:]}
        self._tags |= set(expected.labels)
        self._has_lower_case_tags = any(_WORD.search(x[-1]) for x in rows if len(x) == width > 1)
        self.columns = list(range(1, width + 1))
        self.declared = next(filter(None, map(_COLUMNS_COMMENT.match, text.filled[:1])), None)
        is_standard = is_conllu(text) or (width == 10 and rows[0][0] == "1")
        names = self.declared[1].lower().split() if self.declared else _CONLLU_COLUMNS * is_standard
        self.aliases = dict(zip(names, self.columns, strict=False))
        self.input_column = self.aliases.get("form", 1)
        self.target_column = self.aliases.get("upos", width) if width > 1 else None
        self._is_numbered = self.aliases.get("id") == 1

    def _locate(self, key: Key) -> Key:
        """A column keeps its number, unless the file is laid out unlike the training data."""
        expected, width = self.expected, len(self.columns)
        if isinstance(key, str) or not expected.is_numbered:
            return super()._locate(key)
        if width == len(expected.columns):
            return key
        is_target = key in expected.targets
        for name in expected.names_of(key):
            if name in self.aliases:
                return self.aliases[name]
        if expected.sole_input and (self.aliases or "form" in expected.names_of(key)):
            is_cut_short = not self.aliases and _token_lines(self._text)[0].startswith("1\t")
            if not is_cut_short and (found := self._by_role(key)):
                return found
        if expected.sole_input and not is_target and width == 1:
            return 1
        if not is_target and key <= width and expected.is_prediction:
            return key
        number = self._text.head.index((_token_lines(self._text) or self._text.filled)[0]) + 1
        raise self._width_error(
            number, fields_of(self._text.head[number - 1]), len(expected.columns)
        )

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        indices, width = merged(indices, matrices), len(self.columns)
        least = max(indices.values(), default=0) + 1 if self.expected.is_prediction else width
        widths = range(least, max(width, len(self.expected.columns) * (width > 1)) + 1)
        if not self.expected.is_prediction:
            widths = range(width, width + 1)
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
        first = 1
        for start, lines in chain(self._text.texts(), [(0, "\n")]):
            text = _MAYBE_NO_TOKEN.sub(self._mark, "\n" + lines)[1:]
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
        if len(row) == 1:  # Beside tags, such a line is a comment or a mistake.
            return (
                len(self.columns) == 1
                or not re.fullmatch(r"#+|#\S+=.*", line)
                or (line == "#" and self.expected.is_prediction)
            )
        if "\t" in line or row[-1] in self._tags:
            return True
        is_prose = any(map(_WORD.search, row[1:])) and not self._has_lower_case_tags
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
