"""A model made ready for one choice of output layers, and the batches that it runs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from paddlish.data.chunks import Column, Samples
from paddlish.errors import ConfigError, OptionError
from paddlish.inference import postprocess
from paddlish.inference.heads import OutputHead, slots_needed, upstream
from paddlish.inference.predictor import Predictor
from paddlish.inference.preprocess import Preprocessor
from paddlish.inference.saved_model import SavedModel
from paddlish.messages import show
from paddlish.training.forward import Output

_BATCH_VALUES = 1 << 22
"""Activations per batch, over all layers: enough to amortise Python's overhead in little memory."""
_MAX_BATCH_SIZE = 4096


class Session:
    """The preprocessor and the predictor for some output heads."""

    def __init__(
        self, saved: SavedModel, heads: list[OutputHead], *, crf_scores: bool, **options: Any
    ) -> None:
        """With `crf_scores`, what each CRF decodes follows the outputs of the heads."""
        if not heads:
            raise ConfigError(
                "the model's cost lies inside a recurrent group, so it has no output by default; "
                "name a layer with --layer, or a config that predicts with --config"
            )
        model, reader = saved.model, saved.reader
        outputs = [head.layer for head in heads]
        outputs += [head.layer.inputs[0] for head in heads if crf_scores and head.transitions]
        slots = slots_needed(model, outputs)
        if unknown := [slot for slot in slots if slot not in saved.types]:
            raise ConfigError(f"the input type of {unknown[0]!r} is unknown; see --input_types")
        added = [layer for layer in outputs if layer not in model.layers]
        self.saved, self.heads = saved, heads
        self.names = [label_names(saved, head) for head in heads]
        self.predictor = Predictor(
            replace(model, layers=[*model.layers, *added], outputs=outputs),
            saved.values,
            {slot: saved.types[slot] for slot in slots},
            **options,
        )
        if reader and any(reader.types.get(slot) != saved.types[slot] for slot in slots):
            reader = None
        provider = saved.fitted.provider if saved.fitted else None
        self.slots, self._derived = saved.slots_to_feed(self.predictor.slots), saved.derived
        """`slots` are what a sample gives. The provider derives the predictor's others."""
        self.preprocessor = Preprocessor(self.slots, reader, provider)
        needed = list(upstream(outputs))
        # A step may generate, or attend to a whole sequence.
        adds_rows = any(x.scope or x.function == "block_expand_layer" for x in needed)
        self._width = None if adds_rows else sum(x.size for x in needed if x.expand) or 1
        """Activations per row, over all layers. None if a layer makes more rows than it gets."""

    def batches(self, samples: Samples) -> Iterator[tuple[list[Output], int, int]]:
        """Yields each batch's outputs, and the range of its samples."""
        predictor, samples, start = self.predictor, self._with_derived(samples), 0
        for stop in self._batch_ends(samples):
            yield predictor.run(predictor.request_for(samples, start, stop)), start, stop
            start = stop

    def run_all(self, samples: Samples) -> list[Output]:
        """The outputs of the samples as one batch."""
        return self.predictor.run_all(self._with_derived(samples))

    def _with_derived(self, samples: Samples) -> Samples:
        if self._derived is None:
            return samples
        names = [slot.name for slot in self.predictor.slots]
        # A collator's buffers are longer than what they hold.
        columns = {x: _first_rows(y, samples.count) for x, y in samples.columns.items()}
        return replace(samples, columns=self._derived.add(columns, names, samples.count))

    def _batch_ends(self, samples: Samples) -> list[int]:
        """Batches have the config's size, or are larger if `_BATCH_VALUES` allows."""
        count, min_size = samples.count, self.saved.model.settings.batch_size
        if count <= min_size or self._width is None:
            return [*range(min_size, count, min_size), count] if count else []
        rows = np.ones(count, np.int64)
        for slot in (slot for slot in self.predictor.slots if slot.type.seq_type):
            bounds = np.arange(count + 1)
            for offsets in samples.columns[slot.name].offsets[: slot.type.seq_type]:
                bounds = offsets[bounds]
            rows = np.maximum(rows, np.diff(bounds))
        cumulative = np.append(0, rows.cumsum()) * self._width
        stop, stops = 0, []
        while stop < count:
            within_budget = (
                int(cumulative.searchsorted(cumulative[stop] + _BATCH_VALUES, "right")) - 1 - stop
            )
            stop = min(stop + max(min_size, min(within_budget, _MAX_BATCH_SIZE)), count)
            stops.append(stop)
        return stops


def _first_rows(column: Column, count: int) -> Column:
    offsets = []
    for bounds in column.offsets:
        offsets.append(bounds[: count + 1])
        count = bounds[count]
    weights = None if column.weights is None else column.weights[:count]
    return Column(column.values[:count], tuple(offsets), weights)


def label_names(saved: SavedModel, head: OutputHead) -> postprocess.Names:
    """The name of each id that `head` outputs, if known."""
    layer, reader = head.layer, saved.reader
    if head.decoding == "values":
        return None
    if layer.name in saved.names or reader is None:
        return saved.names.get(layer.name)
    slots = [head.label] if head.label else filter(reader.is_target, reader.types)
    matching = [x for x in map(reader.label_names, slots) if x and len(x) == head.num_classes]
    return matching[0] if len(matching) == 1 else None


def check_count(flag: str, value: object, minimum: int) -> None:
    if not (isinstance(value, int | np.integer) and value >= minimum):
        raise OptionError(f"{flag} must be an integer of at least {minimum}; got {show(value)}")
