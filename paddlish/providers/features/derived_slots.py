"""A provider's derived slots: fitted in a second pass, and added to the slots that it reads."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from paddlish.data.chunks import Chunk, Column, concatenate
from paddlish.errors import ConfigError
from paddlish.graph.slots import DataType, InputType
from paddlish.messages import choices
from paddlish.providers.features.category import Category
from paddlish.providers.features.derived import DerivedEncoder, Fold, TrainingData
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.numeric import Weight
from paddlish.providers.features.target_statistics import TargetStatistics
from paddlish.providers.features.term_statistics import NaiveBayes, Reweighted
from paddlish.providers.features.trees import Trees
from paddlish.providers.options import from_options

Columns = Mapping[str, Column]
ReadAll = Callable[[Sequence[str]], Iterable[Iterable[Columns]]]
"""For some slots: each training file, a group of rows at a time."""

DERIVED: dict[str, type[DerivedEncoder]] = {
    "fold": Fold,
    "statistics": TargetStatistics,
    "trees": Trees,
    "naive_bayes": NaiveBayes,
    "reweighted": Reweighted,
}
_MAX_ROWS = 1_000_000
_MAX_BYTES = 1 << 28
"""Of the encoded training data that is held. Beyond either limit, every nth row is."""


class DerivedSlots:
    def __init__(self, slots: Mapping[str, Any], read: Mapping[str, FeatureEncoder]) -> None:
        """`slots` has the options of the derived slots, and `read` the encoders of the others."""
        self.encoders: dict[str, DerivedEncoder] = {}
        self._read = read
        self.weight_slots = [name for name, x in read.items() if isinstance(x, Weight)]
        if len(self.weight_slots) > 1:
            raise ConfigError("a row has one weight, so a provider has one slot of that type")
        for name, spec in slots.items():
            options = dict(spec) if isinstance(spec, dict) else {"type": spec}
            slot_type = options.pop("type")
            owner = f"the {slot_type} slot {name!r}"
            encoder = from_options(DERIVED[slot_type], options, owner)
            inputs = [
                x for x in [*read, *self.encoders] if x not in self._targets + self.weight_slots
            ]
            for source in [*encoder.sources, *(encoder.keys if isinstance(encoder, Fold) else ())]:
                if source not in inputs:
                    problem = f"{owner} reads {source!r}, which is no input slot before it"
                    raise ConfigError(f"{problem}; {choices(source, inputs)}")
            if encoder.uses_target and len(self._targets) != 1:
                raise ConfigError(f"{owner} needs exactly one slot of the type label or target")
            self.encoders[name] = encoder
        folds = [x for x in self.encoders.values() if isinstance(x, Fold)]
        if len(folds) > 1:
            raise ConfigError("a provider has one set of folds, so one slot of the type fold")
        self._fold = folds[0] if folds else Fold()

    @property
    def _targets(self) -> list[str]:
        return [name for name, encoder in self._read.items() if encoder.is_target]

    def read_types(self) -> dict[str, InputType]:
        """Those of the slots that are not derived."""
        return {name: encoder.type for name, encoder in self._read.items()}

    def sources(self, slots: Iterable[str], is_training: bool = False) -> list[str]:
        """The slots to read for these, in order. Only training rows need the folds' group."""
        found = dict[str, None]()
        for slot in slots:
            if encoder := self.encoders.get(slot):
                group = self._fold.keys if is_training else []
                found |= dict.fromkeys(self.sources([*encoder.sources, *group]))
            else:
                found[slot] = None
        return list(found)

    def add(
        self, columns: Columns, slots: Iterable[str], count: int, position: int | None = None
    ) -> dict[str, Column]:
        """`columns` with these slots too. `position` is the first row's, in a training file."""
        found, slots = dict(columns), [x for x in slots if x in self.encoders]
        if position is None or not slots:
            folds = np.full(count, self._fold.count, np.int32)
        else:
            folds = self._fold.assign(np.arange(position, position + count), columns)
        for slot in slots:
            self._derive(slot, found, folds)
        return found

    def _derive(self, slot: str, found: dict[str, Column], folds: Any) -> None:
        """A method, since a recursive closure would hold every batch until a garbage collection."""
        if slot not in found:
            encoder = self.encoders[slot]
            for source in encoder.sources:
                self._derive(source, found, folds)
            is_empty = not len(folds) and encoder.type.type == DataType.Dense
            found[slot] = (
                Column(np.empty((0, encoder.type.dim), np.float32))
                if is_empty
                else encoder.derive(found, folds)
            )

    def fit(self, read_all: ReadAll, samples: int, sizes_only: bool) -> dict[str, Any]:
        """The JSON state of each. The other slots' encoders must have theirs loaded."""
        types = self.read_types()
        id_columns = {name: len(x.keys) for name, x in self._read.items() if _has_one_id_each(x)}
        if (group := self._fold.group) and id_columns.get(group) != 1:
            raise ConfigError(f"the folds' group {group!r} must be a slot of one category")
        state: dict[str, Any] = {name: {} for name in self.encoders}
        if not (fitted := {x: y for x, y in self.encoders.items() if y.uses_target}):
            return state
        (target,) = self._targets
        if types[target].seq_type:
            raise ConfigError(
                f"the slot {next(iter(fitted))!r} cannot learn from a tag for each token"
            )
        slots = [*fitted, target, *self.weight_slots]
        sample = concatenate(list(self._sample(read_all, slots, samples)))
        columns, folds = dict(sample.columns), sample.origins.astype(np.int32)
        weights = next((columns[x].values.astype("f4") for x in self.weight_slots), None)
        for name, encoder in fitted.items():
            data = TrainingData(
                columns, types, id_columns, target, folds, self._fold.count, weights
            )
            if sizes_only and isinstance(encoder, Trees):
                encoder.rounds = 1
            try:
                state[name] = encoder.fit(data)
            except ValueError as error:
                raise ConfigError(f"the slot {name!r}: {error}") from None
            if any(name in other.sources for other in fitted.values()):
                encoder.load_state(state[name])
                columns[name], types[name] = encoder.derive(columns, folds), encoder.type
        return state

    def load_state(self, state: Mapping[str, Any]) -> dict[str, InputType]:
        for name, encoder in self.encoders.items():
            encoder.load_state(state[name])
        return {name: encoder.type for name, encoder in self.encoders.items()}

    def _sample(self, read_all: ReadAll, slots: list[str], samples: int) -> Iterator[Chunk]:
        """Chunks that hold each row's fold in place of its origin."""
        random, fraction = np.random.default_rng(0), 0.0
        for file in read_all(self.sources(slots, is_training=True)):
            position = 0
            for columns in file:
                count = row_count(columns)
                folds = self._fold.assign(np.arange(position, position + count), columns)
                chunk, position = Chunk(dict(columns), folds.astype(np.int64)), position + count
                rows = min(_MAX_ROWS, math.ceil(_MAX_BYTES * count / chunk.footprint))
                fraction = fraction or rows / samples
                yield (
                    chunk
                    if fraction >= 1
                    else chunk.take(np.flatnonzero(random.random(count) < fraction))
                )


def row_count(columns: Columns) -> int:
    column = next(iter(columns.values()))
    return len(column.offsets[0]) - 1 if column.offsets else len(column.values)


def _has_one_id_each(encoder: FeatureEncoder) -> bool:
    """Whether each of its columns gives each row one id."""
    is_joint = isinstance(encoder, Category) and len(encoder.keys) > 1
    return is_joint or (encoder.type.type == DataType.Index and not encoder.type.seq_type)
