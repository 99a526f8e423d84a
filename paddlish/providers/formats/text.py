"""A text on each line: bare, after `label<TAB>`, or with fastText's `__label__name`."""

import re
from collections.abc import Iterator
from typing import Any

from paddlish.caching import cached_property
from paddlish.messages import show
from paddlish.providers.columns import Key, Rows
from paddlish.providers.formats.csv_records import unquoted
from paddlish.providers.formats.files import TextFile, lines_of
from paddlish.providers.formats.table import Expected, Table, merged

LABEL_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"{LABEL_PREFIX}(\S+)")
_TITLE = re.compile(r"(?!__label__)[^\t]*\t+")
"""A spreadsheet pads a title with empty fields."""
_HEADER = re.compile(r"\W*(labels?|class|category|target|sentiment)\W*\t\W*\w+\W*", re.IGNORECASE)


def split_fasttext(line: str) -> tuple[list[str], str]:
    """The labels and the text of a line in fastText's format."""
    parts = _FASTTEXT_LABEL.split(line)
    return parts[1::2], " ".join(parts[::2])


class TextTable(Table):
    format = "text"
    input_column, target_column = "words", "label"

    def __init__(self, text: TextFile, header: bool | None, expected: Expected) -> None:
        super().__init__(text.file.name, expected)
        self.text, self._header, self.columns = text, header, ["label", "words"]
        self.is_fasttext = any(LABEL_PREFIX in line for line in text.filled[:1])

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        indices, is_first = merged(indices, matrices), True
        is_labelled = not self.expected.is_prediction
        for start, text in self.text.texts():
            labels, texts, line_numbers = [], [], []
            for number, line in enumerate(lines_of(text), start):
                is_blank = not line.strip(' \t"')
                if is_first and is_labelled and self._is_title(line):
                    continue
                if is_first and not is_blank:
                    is_first = False
                    if self._is_header(line, is_labelled):
                        continue
                if not is_labelled:  # Even a blank line gets a result, so that they line up.
                    texts.append(self._unlabelled(line))
                elif is_blank:
                    continue
                else:
                    label, words = self._labelled(number, line)
                    labels.append(label)
                    texts.append(words)
                line_numbers.append(number)
            cells = self._as_expected(labels, line_numbers), texts
            yield Rows({key: cells[index] for key, index in indices.items()}, line_numbers)

    def _is_title(self, line: str) -> bool:
        """A first text that is empty looks the same, but other lines have its label."""
        label = line.rstrip("\t") + "\t"
        return bool(_TITLE.fullmatch(line)) and not (
            self._is_label(label) or sum(x.startswith(label) for x in self.text.head) > 1
        )

    def _is_header(self, line: str, is_labelled: bool) -> bool:
        if self._header is not None:
            return self._header and (is_labelled or "\t" in line)
        return bool(_HEADER.fullmatch(line)) and not self._is_label(line.partition("\t")[0])

    def _labelled(self, number: int, line: str) -> tuple[Any, str]:
        if LABEL_PREFIX in line or (self.is_fasttext and not self.expected.needed):
            return split_fasttext(line)
        label, tab, text = line.partition("\t")
        if not tab:
            raise self.error(
                number,
                f"got {show(line)}, which has no tab; expected label<TAB>text or "
                f"{LABEL_PREFIX}name text. "
                "For commas, semicolons, a title or quoted line breaks, use the provider 'table'.",
            )
        return unquoted(label.strip()), text

    def _as_expected(self, labels: list[Any], line_numbers: list[int]) -> list[Any]:
        """fastText's labels stay lists only if several are allowed, and for a guess, if any has."""
        expected = self.expected
        if list not in map(type, labels) or any(key in expected.lists for key in expected.targets):
            return labels
        for number, each in zip(line_numbers, labels, strict=True):
            if isinstance(each, list) and len(each) != 1:
                if not expected.needed:
                    return labels
                hint = 'for several, give the label the option {"multiple": true}'
                raise self.error(number, f"got {len(each)} labels; {hint}")
        return [each[0] if isinstance(each, list) else each for each in labels]

    def _unlabelled(self, line: str) -> str:
        if LABEL_PREFIX in line:
            return split_fasttext(line)[1]
        if "\t" not in line:
            return line
        label, _, text = line.partition("\t")
        if self._is_label(label) or self._has_labels_at == 0:
            return text
        text, _, label = line.rpartition("\t")
        return text if self._is_label(label) or self._has_labels_at == -1 else line

    @cached_property
    def _has_labels_at(self) -> int | None:
        """The field where most lines have a known label. A new label there is no text either."""
        rows = [line.split("\t") for line in self.text.filled]
        for at in (0, -1):
            if 2 * sum(len(row) > 1 and self._is_label(row[at]) for row in rows) >= len(rows) > 0:
                return at
        return None

    def _is_label(self, cell: str) -> bool:
        return self.expected.is_label(unquoted(cell.strip()))
