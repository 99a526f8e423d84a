"""CoNLL columns: a token on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, starmap
from typing import Any

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged, Rows, offsets_of
from paddlish.providers.formats.files import DataFile, lines_of
from paddlish.providers.formats.scanner import NEWLINE, ScannedFields
from paddlish.providers.reader import Reader
from paddlish.providers.strings import is_worth_scanning

Sentence = list[tuple[int, list[str]]]
"""The line number and the fields of each token."""

# A lone "#" is a token of the Penn Treebank, so only these forms are comments. The last is the
# numbering of CoNLL-U's multiword tokens and empty nodes, which have ten columns.
_NO_TOKEN = re.compile(
    r"-DOCSTART-|#\s*[\w.-]+\s*=|# (new(doc|par)|\w+ \w+ \w+)|\d+[-.]\d+(\t[^\t]*){9}$"
)
_MAYBE_NO_TOKEN = re.compile(r"\n[^\S\n]*(?:-D|#|\d+[-.]\d).*")
"""A quick way to find the lines that `_NO_TOKEN` may match."""
_SKIPPED = "\0"
"""Stands for such a line. No file has it."""
_UP_TO_A_BLANK_LINE = re.compile(r"(?:.*\n)?[^\S\n]*\n", re.DOTALL)
_UNUSUAL_SPACES = [x for x in map(chr, range(0x3001)) if x.isspace() and x not in "\t\n "]


def sentences(file: DataFile) -> Iterator[list[Sentence]]:
    return starmap(_sentences_in, _sentence_groups(file))


def _sentence_groups(file: DataFile) -> Iterator[tuple[int, str]]:
    """Texts that end with a blank line, each with the number of its first line."""
    pending: list[str] = []
    first = 1
    for start, text in chain(file.texts(), [(0, "\n")]):
        text = _MAYBE_NO_TOKEN.sub(_skipped, "\n" + text)[1:]
        if complete := _UP_TO_A_BLANK_LINE.match(text):
            yield first, "".join([*pending, complete[0]])
            pending, first, text = [], start + complete[0].count("\n"), text[complete.end() :]
        pending.append(text)


def _skipped(line: re.Match[str]) -> str:
    return "\n" + _SKIPPED if _NO_TOKEN.match(line[0].strip()) else line[0]


def _sentences_in(start: int, text: str) -> list[Sentence]:
    found: list[Sentence] = [[]]
    for number, line in enumerate(map(str.strip, lines_of(text)), start):
        if line and line != _SKIPPED:
            found[-1].append((number, line.split("\t" if "\t" in line else None)))
        elif found[-1] and not line:
            found.append([])
    return found[:-1]


def _scan_rows(start: int, text: str, columns: list[Key], widths: range) -> Rows | None:
    """The native path. None unless each line has one of `widths`, with single separators."""
    has_tabs = "\t" in text
    if any(space in text for space in _UNUSUAL_SPACES):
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
    found = {x: Ragged(fields.at(firsts[tokens] + int(x) - 1), offsets) for x in columns}
    return Rows(found, (start + tokens[offsets[:-1]]).tolist(), (start + tokens).tolist())


@dataclass(kw_only=True)
class ConllReader(Reader):
    """Every slot is a sequence. By default `words` is the first column and `tags` the last."""

    def described_slots(self) -> dict[str, Any]:
        defaults = {
            "words": {"type": "category", "column": 1},
            "tags": {"type": "label", "column": -1},
        }
        slots = self.slots or defaults
        specs = {name: x if isinstance(x, dict) else {"type": x} for name, x in slots.items()}
        return {name: {"sequence": True, **spec} for name, spec in specs.items()}

    def infer_schema(self, file: DataFile) -> Any:
        for sentence in chain.from_iterable(sentences(file)):
            number, fields = sentence[0]
            if len(fields) < 2:
                problem = "expected a token and its tags, with tabs or spaces between them"
                raise file.error(number, f"got {show(fields[0])}; {problem}")
            return {"width": len(fields)}
        raise file.error(None, "there are no samples to learn from")

    def all_columns(self) -> list[Key]:
        return list(range(1, self.inferred_schema["width"] + 1))

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        if named := [key for key in columns if isinstance(key, str)]:
            raise file.error(None, f"its columns have numbers, so none is called {named[0]!r}")
        width = self.inferred_schema["width"]
        is_labelled = any(x.is_target and x.keys[0] in columns for x in self.encoders.values())
        widths = range(width if is_labelled else max(map(int, columns)), width + 1)
        for start, text in _sentence_groups(file):
            if is_worth_scanning(len(text)) and (rows := _scan_rows(start, text, columns, widths)):
                yield rows
                continue
            group = _sentences_in(start, text)
            tokens = list(chain.from_iterable(group))
            for number, row in tokens:
                if len(row) not in widths:
                    problem = (
                        f"got {len(row)} column(s), {show(row)}; the training data has {width}"
                    )
                    raise file.error(number, f"{problem}, for one token on each line")
            offsets = offsets_of(map(len, group))
            fields = {x: Ragged([row[int(x) - 1] for _, row in tokens], offsets) for x in columns}
            yield Rows(fields, [each[0][0] for each in group], [number for number, _ in tokens])
