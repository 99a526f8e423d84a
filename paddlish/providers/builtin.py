"""The built-in providers. Each reads every format, and they differ in options and default slots."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import Key, Ragged
from paddlish.providers.features.feature_set import REST
from paddlish.providers.formats.memory import ArrayTable
from paddlish.providers.formats.table import Layout, Table
from paddlish.providers.formats.text import TextTable
from paddlish.providers.reader import Reader

_TARGET_NAMES = ("label", "labels", "tags", "target", "y")


def _specs(slots: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: x if isinstance(x, dict) else {"type": x} for name, x in slots.items()}


@dataclass(kw_only=True)
class TableReader(Reader):
    """Detects the format of each file, and whatever the options leave open."""

    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    quotes: bool | None = None
    """By default they enclose cells, but a stray one in TSV is text."""

    layout_options = ("encoding", "delimiter", "decimal", "quotes")

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, got {self.delimiter!r}")

    def _layout(self) -> Layout:
        return Layout(None, self.encoding, self.header, self.delimiter, self.quotes)

    def described_slots(self) -> dict[str, Any]:
        defaults = {"decimal": self.decimal} if self.decimal else {}
        return {
            name: defaults | spec if spec.get("type") in ("number", "target") else spec
            for name, spec in _specs(self.slots).items()
        }

    def _describe(self, table: Table) -> dict[str, Any]:
        names = [
            x for x in self.feature_set.keys(self.encoders) if isinstance(x, str) and x != REST
        ]
        if names and self.header is False and table.format == "csv":
            raise table.error(None, f"with no header, give {names[0]!r} a column by its number")
        return super()._describe(table)


@dataclass(kw_only=True)
class CsvReader(TableReader):
    header: bool | None = True

    format = "csv"

    def all_columns(self) -> list[Key]:
        """Format 1 kept "" for an unnamed column, and counted none of those beside `REST`."""
        has_rest = any(spec.get("column") == REST for spec in _specs(self.slots).values())
        return [key for key in super().all_columns() if key != "" or not has_rest]


@dataclass(kw_only=True)
class JsonLinesReader(Reader):
    format = "jsonl"


@dataclass(kw_only=True)
class TextReader(Reader):
    """Fills the slots `words` and `label`, whose options are those of a text and a label slot."""

    words: dict[str, Any] = field(default_factory=dict)
    label: dict[str, Any] = field(default_factory=dict)
    header: bool | None = None
    """Whether the first line names the columns. By default, if it reads like `label<TAB>text`."""
    column: str | None = None
    label_column: str | None = None
    """What the text and the label are called in a table."""

    format = "text"
    layout_options = ("encoding", "header", "column", "label_column")

    def _layout(self) -> Layout:
        return Layout(encoding=self.encoding, header=self.header)

    def described_slots(self) -> dict[str, Any]:
        words, label = {"type": "text", **self.words}, {"type": "label", **self.label}
        return {"words": words, "label": label, **self.slots}

    def _describe(self, table: Table) -> dict[str, Any]:
        lines = table.text.head if isinstance(table, TextTable) else []
        pairs = [line.split("\t", 1) for line in lines if "\t" in line]
        labels, texts = ({pair[side].strip() for pair in pairs} for side in (0, 1))
        is_wordy = 2 * sum(" " in label for label in labels) > len(labels)
        if is_wordy and len(labels) > len(texts) > 1 and not self.label.get("classes"):
            raise table.error(
                None,
                f"its first lines have {len(labels)} labels, such as {show(min(labels))}, for just "
                f"{len(texts)} texts. The label goes before the tab; paddlish init takes either "
                "order. If these are the labels, list them in the option classes.",
            )
        return {"columns": ["label", "words"]}

    def _aliases(self, sole_input: str | None) -> dict[Key, list[str]]:
        label = [self.label_column] if self.label_column else []
        return {"words": [self.column or "text"], "label": label}


@dataclass(kw_only=True)
class LibsvmReader(Reader):
    """Fills the slots `features` and `label`."""

    features: dict[str, Any] = field(default_factory=dict)
    label: dict[str, Any] = field(default_factory=dict)

    format = "libsvm"

    def described_slots(self) -> dict[str, Any]:
        label = {"type": "label", "separator": ",", **self.label}
        return {"features": {"type": "sparse", **self.features}, "label": label, **self.slots}


@dataclass(kw_only=True)
class ConllReader(Reader):
    """Every slot is a sequence. By default `words` is the first column and `tags` the last.

    In CoNLL-U they are `form` and `upos`.
    """

    format = "conll"

    def described_slots(self) -> dict[str, Any]:
        aliases = self.facts.get("aliases", {})
        defaults = {
            "words": {"type": "category", "column": aliases.get("form", 1)},
            "tags": {"type": "label", "column": aliases.get("upos", -1)},
        }
        return {x: {"sequence": True, **y} for x, y in _specs(self.slots or defaults).items()}

    def _describe(self, table: Table) -> dict[str, Any]:
        if len(table.columns) == 1 and not self.slots:
            problem = "expected a token and its tags, with tabs or spaces between them"
            raise table.error(None, f"its lines have one column; {problem}")
        return super()._describe(table)

    def all_columns(self) -> list[Key]:
        """Format 1 kept only their number."""
        return super().all_columns() or list(range(1, self.facts.get("width", 0) + 1))


@dataclass(kw_only=True)
class NumpyReader(Reader):
    """With no `slots`, each array of an `.npz` is a slot, and keeps its values."""

    format = "numpy"

    def _describe(self, table: Table) -> dict[str, Any]:
        if self.slots:
            return super()._describe(table)
        if not isinstance(table, ArrayTable):
            raise table.error(None, "it is not a whole .npy or .npz file")
        slots = {}
        for index, key in enumerate(table.columns):
            if isinstance(key, int):
                break
            cells = table.column(index)
            values = np.asarray(cells.items if isinstance(cells, Ragged) else cells)
            if values.dtype.kind in "USO":
                spec: dict[str, Any] = {"type": "label" if key in _TARGET_NAMES else "category"}
            elif values.dtype.kind in "biu" and values.ndim == 1:
                spec = {"type": "id"}
            else:
                spec = {"type": "number", "scale": False}
            slots[key] = spec | {"sequence": isinstance(cells, Ragged)}
        return super()._describe(table) | {"slots": slots}

    def described_slots(self) -> dict[str, Any]:
        return self.slots or dict(self.facts.get("slots", {}))

    def is_target(self, slot: str) -> bool:
        return slot in _TARGET_NAMES or super().is_target(slot)
