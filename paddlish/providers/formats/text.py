"""Labelled text: `label<TAB>text`, or fastText's `__label__name text`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from paddlish.messages import show
from paddlish.providers.columns import Key, Rows
from paddlish.providers.formats.csv import CsvReader
from paddlish.providers.formats.csv_dialect import peek_header
from paddlish.providers.formats.files import DataFile
from paddlish.providers.formats.jsonl import JsonLinesReader, opens_with_key
from paddlish.providers.reader import Reader

LABEL_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"{LABEL_PREFIX}(\S+)")
_TITLE = re.compile(r"(?!__label__)[^\t]*\t+")
"""A spreadsheet pads a title with empty fields."""
_HEADER = re.compile(r"\W*(labels?|class|category|target|sentiment)\W*\t\W*\w+\W*", re.IGNORECASE)


def split_fasttext(line: str) -> tuple[list[str], str]:
    """The labels and the text of a line in fastText's format."""
    parts = _FASTTEXT_LABEL.split(line)
    return parts[1::2], " ".join(parts[::2])


@dataclass(kw_only=True)
class TextReader(Reader):
    """Fills the slots `words` and `label`, whose options are those of a text and a label slot."""

    words: dict[str, Any] = field(default_factory=dict)
    label: dict[str, Any] = field(default_factory=dict)
    header: bool | None = None
    """Whether the first line names the columns. By default, if it reads like `label<TAB>text`."""
    column: str | None = None
    """Input for prediction may also be CSV or JSON Lines, with the text under this name."""

    layout_options = ("encoding", "header", "column")

    def described_slots(self) -> dict[str, Any]:
        words, label = {"type": "text", **self.words}, {"type": "label", **self.label}
        return {"words": words, "label": label, **self.slots}

    def infer_schema(self, file: DataFile) -> None:
        pairs = [line.split("\t", 1) for line in file.peek_lines()[:-1] if "\t" in line]
        labels, texts = ({pair[side].strip() for pair in pairs} for side in (0, 1))
        is_wordy = 2 * sum(" " in label for label in labels) > len(labels)
        if is_wordy and len(labels) > len(texts) > 1 and not self.label.get("classes"):
            raise file.error(
                None,
                f"its first lines have {len(labels)} labels, such as {show(min(labels))}, for just "
                f"{len(texts)} texts. The label goes before the tab; paddlish init takes either "
                "order. If these are the labels, list them in the option classes.",
            )

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        if (
            self.column
            and "label" not in columns
            and (column_reader := self._column_reader(file, self.column))
        ):
            for rows in column_reader.rows(file, [self.column]):
                yield Rows({"words": rows.cells[self.column]}, rows.lines)
        else:
            yield from self._lines(file, columns)

    def _column_reader(self, file: DataFile, column: str) -> Reader | None:
        """The reader for a file that has `column` among others."""
        if opens_with_key(file, [column]):
            return JsonLinesReader()
        if (header := peek_header(file, column)) is None:
            return None
        if header.delimiter == "\t" and _HEADER.fullmatch("\t".join(header.first_row)):
            return None  # This format's own header.
        # In plain TSV a quote is only a character.
        column_reader = CsvReader(quotes=header.delimiter != "\t" or len(header.first_row) == 1)
        column_reader.encoders = {}  # It only splits fields, so it needs no encoders.
        return column_reader

    def _lines(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        is_first = True
        known = set(self.label_names("label") or ())
        for start, lines in file.runs():
            labels, texts, line_numbers = [], [], []
            for number, line in enumerate(lines, start):
                is_blank = not line.strip(' \t"')
                if is_first and "label" in columns and _TITLE.fullmatch(line):
                    continue
                if is_first and not is_blank:
                    is_first = False
                    if self._is_header(line, "label" in columns, known):
                        continue
                if "label" not in columns:  # Even a blank line gets a result, so that they line up.
                    texts.append(_unlabelled(line, known))
                elif is_blank:
                    continue
                else:
                    label, text = self._labelled(file, number, line)
                    labels.append(label)
                    texts.append(text)
                line_numbers.append(number)
            yield Rows({"label": labels, "words": texts}, line_numbers)

    def _is_header(self, line: str, is_labelled: bool, known: set[str]) -> bool:
        if self.header is not None:
            return self.header and (is_labelled or "\t" in line)
        return bool(_HEADER.fullmatch(line)) and line.partition("\t")[0] not in known

    def _labelled(self, file: DataFile, number: int, line: str) -> tuple[Any, str]:
        if LABEL_PREFIX in line:
            labels, text = split_fasttext(line)
            if self.encoders["label"].sequence:
                return labels, text
            if len(labels) == 1:
                return labels[0], text
            hint = 'for several, give the option {"label": {"multiple": true}}'
            raise file.error(number, f"got {len(labels)} labels; {hint}")
        label, tab, text = line.partition("\t")
        if not tab:
            raise file.error(
                number,
                f"got {show(line)}, which has no tab; expected label<TAB>text or "
                f"{LABEL_PREFIX}name text. "
                "For commas, semicolons, a title or quoted line breaks, use the provider 'csv'.",
            )
        return unquoted(label), text


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].replace('""', '"') if text[:1] == text[-1:] == '"' else text


def _unlabelled(line: str, known: set[str]) -> str:
    if LABEL_PREFIX in line:
        return split_fasttext(line)[1]
    label, tab, text = line.partition("\t")
    if tab and unquoted(label) in known:
        return text
    text, tab, label = line.rpartition("\t")
    return text if tab and unquoted(label) in known else line
