"""A model's parameters in 8 bits, and how far that moves its answers."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from paddlish.checkpoint.parameter_file import Array
from paddlish.engine.int8 import Int8Matrix
from paddlish.engine.rewrites.int8 import scale_axes
from paddlish.graph.ir import topological_sort
from paddlish.graph.lowering import lower
from paddlish.graph.model import Model
from paddlish.graph.slots import InputType

Stored = Array | Int8Matrix


@dataclass(frozen=True, eq=False)
class QuantizedValues(Mapping[str, Array]):
    """Parameters of which some are held in 8 bits. Looking one up gives a float32 copy of it."""

    stored: dict[str, Stored]

    def __getitem__(self, name: str) -> Array:
        values = self.stored[name]
        return values.dequantized() if isinstance(values, Int8Matrix) else values

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


def as_stored(values: Mapping[str, Array]) -> Mapping[str, Stored]:
    return values.stored if isinstance(values, QuantizedValues) else values


def from_stored(stored: Mapping[str, Stored]) -> Mapping[str, Array]:
    floats = {name: x for name, x in stored.items() if not isinstance(x, Int8Matrix)}
    return floats if len(floats) == len(stored) else QuantizedValues(dict(stored))


def quantize(
    model: Model, types: Mapping[str, InputType], values: Mapping[str, Array]
) -> Mapping[str, Array]:
    graph = lower(replace(model, inputs=list(types), outputs=[], evaluators=[]), types).graph()
    axes = scale_axes(topological_sort(value.node for value in graph.values.values()))
    if not axes:
        logging.getLogger("paddlish").warning(
            "The model has no dense layer or table that is large enough to quantize"
        )
    stored = dict(as_stored(values))
    for name, by_row in axes.items():
        if not isinstance(floats := stored[name], Int8Matrix):
            stored[name] = Int8Matrix.of(floats, by_row=by_row)
    return from_stored(stored)


@dataclass(frozen=True)
class Changes:
    """How the results of a quantized model differ from those of the original."""

    samples: int
    changed: int
    """The samples in which any label, tag or generated token differs."""
    mean_change: float
    max_change: float
    """Of the probabilities, scores and values of the other samples."""

    @staticmethod
    def between(pairs: Iterable[tuple[Any, Any]]) -> "Changes":
        samples = changed = count = 0
        total = largest = 0.0
        for before, after in pairs:
            samples += 1
            if (changes := _number_changes(before, after)) is None:
                changed += 1
            else:
                count, total = count + len(changes), total + sum(changes)
                largest = max(largest, max(changes, default=0.0))
        return Changes(samples, changed, total / max(count, 1), largest)

    def __str__(self) -> str:
        parts = [f"Quantizing was compared on {self.samples:,} samples."]
        if self.changed:
            share = self.changed / self.samples
            parts.append(f"A label or tag changes in {self.changed:,} of them ({share:.2%}).")
        if self.max_change:
            parts.append(
                f"{'In the others, the' if self.changed else 'Only the'} numbers move, by "
                f"{self.mean_change:.3g} on average and {self.max_change:.3g} at most."
            )
        return " ".join(parts if len(parts) > 1 else [*parts, "No answer changes."])


def _number_changes(before: Any, after: Any) -> list[float] | None:
    """How far each float of a result has moved, or None if anything else differs."""
    if isinstance(before, float):
        is_same = before == after or (math.isnan(before) and math.isnan(after))
        return [0.0 if is_same else abs(after - before)]
    if isinstance(before, dict):
        before, after = list(before.values()), list(after.values())
    if not isinstance(before, list):
        return [] if before == after else None
    if len(before) != len(after):
        return None
    found: list[float] = []
    for changes in map(_number_changes, before, after):
        if changes is None:
            return None
        found += changes
    return found
