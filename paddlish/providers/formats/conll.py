"""CoNLL columns: a token on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, starmap
from typing import Any

import numpy as np

from paddlish.data.faults import show
from paddlish.providers.features.numeric import Key, Lists, offsets_of
from paddlish.providers.formats.files import DataFile, lines_of
from paddlish.providers.formats.scanner import NEWLINE, Cells, is_worth_scanning
from paddlish.providers.reader import Reader, Rows

Sentence = list[tuple[int, list[str]]]
"""The line and the cells of each token."""

# A lone "#" is a token of the Penn Treebank, so only these forms are comments. The last is the
# numbering of CoNLL-U's multiword tokens and empty nodes, which have ten columns.
_NO_TOKEN = re.compile(
    r"-DOCSTART-|#\s*[\w.-]+\s*=|# (new(doc|par)|\w+ \w+ \w+)|\d+[-.]\d+(\t[^\t]*){9}$"
)
_SUSPECT = re.compile(r"\n[^\S\n]*(?:-D|#|\d+[-.]\d).*")
"""A quick way to find the lines that `_NO_TOKEN` may match."""
_SKIPPED = "\0"
"""Stands for such a line. No file has it."""
_UP_TO_A_BLANK_LINE = re.compile(r"(?:.*\n)?[^\S\n]*\n", re.DOTALL)
_ODD_SPACES = [x for x in map(chr, range(0x3001)) if x.isspace() and x not in "\t\n "]


def sentences(file: DataFile) -> Iterator[list[Sentence]]:
    return starmap(_sentences_in, _passages(file))


def _passages(file: DataFile) -> Iterator[tuple[int, str]]:
    """Runs of lines that end with a blank one, each with the number of its first."""
    held: list[str] = []
    first = 1
    for start, text in chain(file.texts(), [(0, "\n")]):
        text = _SUSPECT.sub(_skipped, "\n" + text)[1:]
        if whole := _UP_TO_A_BLANK_LINE.match(text):
            yield first, "".join([*held, whole[0]])
            held, first, text = [], start + whole[0].count("\n"), text[whole.end() :]
        held.append(text)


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


def _scanned(start: int, text: str, columns: list[Key], widths: range) -> Rows | None:
    """None unless each token has one of `widths`, with a single tab or space between its cells."""
    has_tabs = "\t" in text
    if any(space in text for space in _ODD_SPACES):
        return None
    cells = Cells(text, "\t" if has_tabs else " ")
    lasts = np.flatnonzero(cells.closers == NEWLINE)
    firsts = np.append(0, lasts[:-1] + 1)
    opening, closing = cells.bytes[cells.starts[firsts]], cells.bytes[cells.stops[lasts] - 1]
    is_blank = opening == NEWLINE
    tokens = np.flatnonzero(~is_blank & (opening != ord(_SKIPPED)))
    counts = (lasts - firsts + 1)[tokens]
    if (
        np.count_nonzero(cells.starts == cells.stops) > np.count_nonzero(is_blank)
        or ((opening == ord(" ")) | (closing == ord(" "))).any()
        or ((counts < max(widths.start, 1 + has_tabs)) | (counts >= widths.stop)).any()
    ):
        return None
    offsets = np.unique(np.append(0, tokens.searchsorted(np.flatnonzero(is_blank))))
    found = {x: Lists(cells.at(firsts[tokens] + int(x) - 1), offsets) for x in columns}
    return Rows(found, (start + tokens[offsets[:-1]]).tolist(), (start + tokens).tolist())


@dataclass(kw_only=True)
class ConllReader(Reader):
    """Every slot is a sequence. By default `words` is the first column and `tags` the last."""

    def described_slots(self) -> dict[str, Any]:
        usual = {
            "words": {"type": "category", "column": 1},
            "tags": {"type": "label", "column": -1},
        }
        slots = self.slots or usual
        specs = {name: x if isinstance(x, dict) else {"type": x} for name, x in slots.items()}
        return {name: {"sequence": True, **spec} for name, spec in specs.items()}

    def survey(self, file: DataFile) -> Any:
        for sentence in chain.from_iterable(sentences(file)):
            number, cells = sentence[0]
            if len(cells) < 2:
                problem = "expected a token and its tags, with tabs or spaces between them"
                raise file.error(number, f"got {show(cells[0])}; {problem}")
            return {"width": len(cells)}
        raise file.error(None, "there are no samples to learn from")

    def all_columns(self) -> list[Key]:
        return list(range(1, self.facts["width"] + 1))

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        if named := [key for key in columns if isinstance(key, str)]:
            raise file.error(None, f"its columns have numbers, so none is called {named[0]!r}")
        most = self.facts["width"]
        is_labelled = any(x.is_answer and x.keys[0] in columns for x in self.fields.values())
        widths = range(most if is_labelled else max(map(int, columns)), most + 1)
        for start, text in _passages(file):
            if is_worth_scanning(len(text)) and (rows := _scanned(start, text, columns, widths)):
                yield rows
                continue
            run = _sentences_in(start, text)
            tokens = list(chain.from_iterable(run))
            for number, row in tokens:
                if len(row) not in widths:
                    problem = f"got {len(row)} column(s), {show(row)}; the training data has {most}"
                    raise file.error(number, f"{problem}, for one token on each line")
            offsets = offsets_of(map(len, run))
            cells = {x: Lists([row[int(x) - 1] for _, row in tokens], offsets) for x in columns}
            yield Rows(cells, [each[0][0] for each in run], [number for number, _ in tokens])
