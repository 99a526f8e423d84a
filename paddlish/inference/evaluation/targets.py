"""Pairs each output head with its label, and reads both as its task takes them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.errors import ConfigError, DataError
from paddlish.graph.slots import DataType, Slot
from paddlish.inference.evaluation.tasks import (
    Arrays,
    Classification,
    MultiLabel,
    Regression,
    Tagging,
    Task,
)
from paddlish.inference.heads import OutputHead
from paddlish.inference.inputs import Input, RawInput
from paddlish.inference.postprocess import Names
from paddlish.inference.session import Session
from paddlish.layers.costs.threshold import THRESHOLD
from paddlish.providers.columns import Ragged, Rows, offsets_of, take
from paddlish.providers.features.label import Label
from paddlish.providers.values.categories import as_strings, canonical
from paddlish.training.forward import Output

_TWO_CLASS_COSTS = {
    "multi_binary_label_cross_entropy": True,
    "binary_cross_entropy_with_logits": True,
    "huber_cost": False,
    "hinge_cost": False,
}
"""Those whose input may be one number for the class 1, and whether that is a probability."""


class Target:
    """One head under evaluation."""

    def __init__(self, position: int, head: OutputHead, slot: Slot, task: Task) -> None:
        self.position, self.head, self.slot, self.task = position, head, slot, task
        self._unknown: dict[str, int] = {}

    def truth(self, source: Input, rows: Rows) -> Column:
        """The labels. One that training lacked gets an id beyond the model's."""
        if isinstance(source, RawInput) and isinstance(x := source.encoders[self.slot.name], Label):
            return source.apply(rows, self.slot.name, lambda columns: self._ids(x, columns[0]))
        column = source.encode(rows, [self.slot]).columns[self.slot.name]
        values: Any = column.values
        if isinstance(self.task, Regression):
            return column
        if self.slot.type.type == DataType.Dense:
            is_true = values > THRESHOLD
            if not isinstance(self.task, MultiLabel):
                return Column(is_true[:, 0].astype(np.int32), column.offsets)
            return Column(np.nonzero(is_true)[1].astype(np.int32), (offsets_of(is_true.sum(1)),))
        if (is_new := values >= self.task.known).any():
            values = values.copy()
            values[is_new] = list(map(self._id_of_unknown, values[is_new].tolist()))
        return Column(values, column.offsets)

    def observe(self, output: Output, truth: Column, places: Sequence[int], name: str) -> Arrays:
        """`places` has the line of each sample, which follows `name` in an error."""
        answers: Any = output.values if output.ids is None else output.ids
        levels = truth.offsets[: self.slot.type.seq_type]
        if answers is None or output.spans is not None or len(levels) != len(output.sequences):
            raise ConfigError(f"{self.head.layer} does not have a row for each {self.slot.name!r}")
        for offsets, spans in zip(levels, output.sequences, strict=True):
            labels, tokens = np.diff(offsets), spans[:, 1] - spans[:, 0]
            if (labels != tokens).any():
                at = int((labels != tokens).argmax())
                sample = at if offsets is levels[0] else levels[0].searchsorted(at, "right") - 1
                problem = f"got {labels[at]} labels for {tokens[at]} tokens"
                raise DataError(f"{name} {places[int(sample)]}: {problem}")
        if not np.isfinite(answers).all():
            raise DataError(f"{self.head.layer} gives NaN or infinity, from {name} {places[0]} on")
        if self.head.layer.size == 1 and isinstance(self.task, Classification):
            other = 1 - answers if _TWO_CLASS_COSTS[self.head.cost] else -answers
            answers = np.hstack([other, answers])
        return self.task.observe(answers, truth)

    def _ids(self, encoder: Label, column: Ragged) -> Column:
        ids: NDArray[np.int32] = encoder.look_up(column.items).copy()
        if len(new := np.flatnonzero(ids < 0)):
            ids[new] = list(map(self._id_of_unknown, as_strings(take(column.items, new))))
        return Column(ids, (column.offsets,) * encoder.sequence)

    def _id_of_unknown(self, label: str | int) -> int:
        number = self._unknown.setdefault(canonical(label), len(self.task.labels))
        if number == len(self.task.labels):
            self.task.labels.append(label)
        return number


def find_targets(session: Session) -> list[Target]:
    targets, types = [], session.saved.types
    inputs = {slot.name for slot in session.predictor.slots}
    for position, (head, names) in enumerate(zip(session.heads, session.names, strict=True)):
        if (label := _label_of(head, session, inputs)) in types:
            slot = Slot(label, types[label], may_skip=False)
            if task := _task_of(head, slot, names):
                targets.append(Target(position, head, slot, task))
    if not targets:
        raise ConfigError(
            "evaluation takes a classifier, a tagger or a regression whose label is a data layer; "
            "test any other model with: paddlish train --job=test"
        )
    return targets


def _label_of(head: OutputHead, session: Session, inputs: Collection[str]) -> str:
    """What its cost compares it with, or else the one spare slot of its size."""
    types = session.saved.types
    spare = [x for x in types if x not in inputs and types[x].dim == head.layer.size]
    return head.label or (spare[0] if len(spare) == 1 and not head.cost else "")


def _task_of(head: OutputHead, slot: Slot, names: Names) -> Task | None:
    kind, size = slot.type.type, head.layer.size
    classifier = Tagging if slot.type.seq_type else Classification
    if size == 1 and head.cost in _TWO_CLASS_COSTS and not slot.type.is_sparse:
        return classifier(range(2), _TWO_CLASS_COSTS[head.cost])
    labels = names or range(size)
    if head.decoding in ("multiclass", "scores", "label_ids") and kind == DataType.Index:
        return classifier(labels, head.decoding == "multiclass") if size > 1 else None
    if head.decoding == "multilabel" and kind != DataType.Index and not slot.type.seq_type:
        return MultiLabel(labels, head.threshold)
    is_value = head.decoding in ("values", "label_ids") and kind == DataType.Dense
    return Regression() if is_value and slot.type.dim == size else None
