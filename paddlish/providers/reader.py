"""The base class of providers that read columns: their options, their tables and their encoders."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, Literal, NamedTuple

from paddlish.data.collate.blocks import Block
from paddlish.errors import ConfigError
from paddlish.graph.slots import InputType
from paddlish.messages import LocatedError
from paddlish.providers.columns import Key, Rows
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.feature_set import ENCODERS, REST, FeatureSet
from paddlish.providers.features.pretrained_text import CutCounter, PretrainedText
from paddlish.providers.formats.detect import open_table
from paddlish.providers.formats.files import DataFile, open_data_file
from paddlish.providers.formats.table import Expected, Layout, RowFilter, Table

__all__ = ["Reader", "Rows"]

_USUAL_NAMES = {"text": ("text",), "tokens": ("tokens", "words", "text", "sentence")}
"""What the sole input is called in a table, where training gave it no name."""
_USUAL_TARGET_NAMES = {"text": ("label",), "tokens": ("tags", "ner_tags", "labels")}


class RowSubset(NamedTuple):
    """Some of the rows of a source, such as one fold."""

    source: Any
    keeps: RowFilter


@dataclass(kw_only=True)
class Reader:
    """A provider for a format. Its dataclass fields are the options that a config may give.

    A plugin defines `rows`. The built-in providers leave the reading to `open_table`.
    """

    slots: dict[str, Any] = field(default_factory=dict)
    skip: list[Key] = field(default_factory=list)
    """Columns to keep out of `"*"`."""
    encoding: str = "utf-8"

    format: ClassVar[str | None] = None
    """The format that its files are taken to have, unless they show another."""
    layout_options: ClassVar[tuple[str, ...]] = ("encoding",)
    """The options that say how a file is written, and so may differ from those of training."""

    def rows(self, file: DataFile, columns: list[Key]) -> Iterator[Rows]:
        """The fields of `columns` in a plugin's own format. Prediction leaves out the labels."""
        raise NotImplementedError

    def described_slots(self) -> dict[str, Any]:
        """The option `slots`, with whatever the format adds."""
        return self.slots

    def _layout(self) -> Layout:
        return Layout(encoding=self.encoding)

    def _describe(self, table: Table) -> dict[str, Any]:
        """JSON about the first training table, which is saved, and kept as `facts`."""
        keys = self.feature_set.keys(self.encoders)
        needs_all = self.skip or any(key == REST or isinstance(key, int) for key in keys)
        columns = table.columns if needs_all else table.first_columns
        # A column is spelt as the config spells it.
        spelt = {
            table.find(x): x
            for x in keys
            if isinstance(x, str) and (needs_all or table.format != "jsonl")
        }
        facts = {
            "format": table.format,
            "columns": [spelt.get(x, x) if isinstance(x, str) else x for x in columns],
            "unnamed": list(table.unnamed),
            "aliases": dict(table.aliases),
        }
        return {name: value for name, value in facts.items() if value}

    def all_columns(self) -> list[Key]:
        """Every column of the training data, where they are known."""
        return list(self.facts.get("columns", ()))

    @property
    def encoders(self) -> dict[str, FeatureEncoder]:
        return self.feature_set.encoders

    def fit(self, sources: Sequence[Any], sizes_only: bool = False) -> dict[str, Any]:
        """Fit the encoders to the training data. Returns the JSON state for `load_state`.

        With `sizes_only`, trees are hardly trained, as that is slow and changes no slot's size.
        """
        self._set_facts(None)
        with self.open(sources[0], list(self.encoders)) as table:
            facts, names = self._describe(table), [table.name]
        if "columns" not in facts and not isinstance(table, _PluginTable):
            raise table.error(None, "there are no samples to learn from")
        self._set_facts(facts)
        count = 0
        for number, source in enumerate(sources):
            with self.open(source, list(self.encoders)) as table:
                count += self.feature_set.partial_fit(table)
            names += [table.name] * bool(number)
        if not count:
            raise LocatedError(f"{', '.join(names)}: there are no samples to learn from")
        state = self.feature_set.fitted_state(names[0])
        if (derived := self.feature_set.derived).encoders:
            self.feature_set.load_state(state)
            state |= derived.fit(
                lambda slots: ((x.columns for x in self.blocks(each, slots)) for each in sources),
                count,
                sizes_only,
            )
        return {"samples": count, "facts": facts, "slots": state}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self._set_facts(state["facts"] or {})
        self.feature_set.load_state(state["slots"])
        self.types: dict[str, InputType] = {name: x.type for name, x in self.encoders.items()}
        self.types |= self.feature_set.derived.load_state(state["slots"])

    def is_target(self, slot: str) -> bool:
        return slot in self.encoders and self.encoders[slot].is_target

    def label_names(self, slot: str) -> list[str] | None:
        """The label, category or token that each id of a slot stands for, if there are any."""
        return self.encoders[slot].names if slot in self.encoders else None

    def open(
        self, source: Any, slots: Sequence[str], encoding: str | None = None
    ) -> AbstractContextManager[Table]:
        """A path, a `DataFile` or data in memory, as a table that these slots can read."""
        if isinstance(source, RowSubset):
            return self._open_subset(source, slots)
        layout = replace(self._layout(), encoding=encoding or self.encoding)
        if encoding and isinstance(source, DataFile):
            source = replace(source, encoding=encoding)
        if type(self).rows is Reader.rows or not isinstance(source, str | PathLike | DataFile):
            return open_table(source, layout, self.expected(slots))
        return self._open_own_format(source, layout)

    @contextmanager
    def _open_subset(self, subset: RowSubset, slots: Sequence[str]) -> Iterator[Table]:
        with self.open(subset.source, slots) as table:
            table.keeps = subset.keeps
            yield table

    def blocks(
        self, source: Any, slots: Sequence[str], is_training: bool = False
    ) -> Iterator[Block]:
        """The rows of a training source have folds, whether they are read to train or to test."""
        features, position, cuts = self.feature_set, 0, CutCounter()
        read = features.derived.sources(slots, is_training)
        with self.open(source, read) as table:
            for rows in features.rows(table, read):
                block, count = features.encode(table, rows, read), len(rows.lines)
                columns = features.derived.add(
                    block.columns, slots, count, position if is_training else None
                )
                cuts.add(block.columns, count)
                yield replace(block, columns=columns)
                position += count
            cuts.report(table.name)

    def expected(self, slots: Sequence[str]) -> Expected:
        """What these slots want of a table."""
        features, is_fitted = self.feature_set, hasattr(self, "types")
        targets = list(filter(self.is_target, self.encoders))
        for_training = [*targets, *features.derived.weight_slots]
        inputs = [name for name in slots if name not in for_training]
        needed = [
            x for x in features.keys(slots) if x != REST and (self.facts or isinstance(x, str))
        ]
        sole_input = self._sole_input(inputs, targets) if needed else None
        return Expected(
            format=self.format or self.facts.get("format"),
            columns=self.all_columns(),
            needed=needed,
            targets=set(features.keys(for_training)) - set(features.keys(inputs)),
            lists=set(features.keys(x for x, y in self.encoders.items() if y.sequence)),
            labels=[x for name in targets if is_fitted for x in self.label_names(name) or ()],
            aliases=self._aliases(sole_input),
            sole_input=sole_input,
            is_prediction=is_fitted and len(inputs) == len(slots),
        )

    def _sole_input(
        self, inputs: list[str], targets: list[str]
    ) -> Literal["text", "tokens"] | None:
        keys = self.feature_set.keys(inputs)
        if len(keys) != 1 or keys == [REST]:
            return None
        labels = [self.encoders[name] for name in targets]
        is_tagger = any(x.sequence and not getattr(x, "multiple", False) for x in labels)
        types = (type(self.encoders[name]) for name in inputs)
        kinds = {ENCODERS["text"] if x is PretrainedText else x for x in types}
        are_words = kinds <= {ENCODERS[x] for x in ("category", "text", "subwords")}
        if are_words and (is_tagger or self.format == "conll"):
            return "tokens"
        return "text" if kinds & {ENCODERS["text"], ENCODERS["tfidf"]} else None

    def _aliases(self, sole_input: str | None) -> dict[Key, list[str]]:
        """Names for the columns that had only numbers."""
        aliases = {key: [name] for name, key in self.facts.get("aliases", {}).items()}
        for name, encoder in self.encoders.items():
            if sole_input and self.facts and isinstance(key := encoder.keys[0], int):
                usual = (_USUAL_TARGET_NAMES if encoder.is_target else _USUAL_NAMES)[sole_input]
                aliases.setdefault(key, []).extend([name, *usual])
        return aliases

    def _set_facts(self, facts: dict[str, Any] | None) -> None:
        """With None, the slots are as the config gives them."""
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ConfigError(f"there is no encoding called {self.encoding!r}") from None
        self.facts: dict[str, Any] = facts or {}
        self.feature_set = FeatureSet(self.described_slots())
        if facts is not None:
            aliases, unnamed = facts.get("aliases", {}), facts.get("unnamed", ())
            self.feature_set.resolve(self.all_columns(), aliases, self.skip, unnamed)

    @contextmanager
    def _open_own_format(self, source: Any, layout: Layout) -> Iterator[Table]:
        if isinstance(source, DataFile):
            yield _PluginTable(self, source)
        else:
            with open_data_file(str(source), layout.encoding) as file:
                yield _PluginTable(self, file)


class _PluginTable(Table):
    """Its columns are whichever it is asked for."""

    format = "plugin"

    def __init__(self, reader: Reader, file: DataFile) -> None:
        super().__init__(file.name, Expected())
        self._reader, self._file, self.columns = reader, file, []

    def rows(self, columns: Sequence[Key], matrices: Any = None) -> Iterator[Rows]:
        keys = [*columns, *(key for group in (matrices or {}).values() for key in group)]
        return (rows for rows in self._read(dict.fromkeys(keys, 0), {}) if len(rows.lines))

    def _read(self, indices: dict[Key, int], matrices: dict[str, dict[Key, int]]) -> Iterator[Rows]:
        return self._reader.rows(self._file, list(indices))
