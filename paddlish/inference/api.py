"""`paddlish.load` and `TrainedModel`: the Python API for inference."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.config.arguments import format_config_args
from paddlish.data.chunks import Samples
from paddlish.errors import ConfigError
from paddlish.graph.slots import InputType
from paddlish.inference import postprocess, preprocess
from paddlish.inference.archive import MERGED_MODEL
from paddlish.inference.heads import OutputHead, default_heads, slots_needed, upstream
from paddlish.inference.pickling import PickledModel, aligned_copies
from paddlish.inference.predictor import Predictor, find_layer
from paddlish.inference.saved_model import (
    Plugins,
    SavedModel,
    TypeSpecs,
    import_plugins,
    read_model,
)
from paddlish.messages import show
from paddlish.outputs import open_output
from paddlish.providers.formats.files import from_stream
from paddlish.runtime.options import GpuOptions
from paddlish.training.device import find_gpu
from paddlish.training.forward import Output
from paddlish.training.options import MAX_SEED, MAX_THREADS, DeviceOptions, OptionError

Layers = str | Sequence[str] | None

_BATCH_VALUES = 1 << 22
"""Activations per batch, over all layers: enough to amortise Python's overhead in little memory."""
_MAX_BATCH_SIZE = 4096


def load(
    path: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] = "",
    config_args: str | Mapping[str, object] = "",
    input_types: TypeSpecs | None = None,
    labels: Sequence[str] | None = None,
    plugins: Plugins = (),
    threads: int = 1,
    seed: int = 1,
    **device: Any,
) -> "TrainedModel":
    """Load a model's folder, or a file from `merge_model`. That runs no code.

    A `config` does run, and replaces the saved layers: to generate, or for a model of Paddle's.
    Its `input_types` are by default the saved model's, or else its provider's. `labels` names the
    classes, in order of id. `plugins` are modules to import, for layers with code of their own.
    Each call to the model uses up to `threads` threads. `device` takes `use_gpu` and the flags that
    go with it.
    """
    for name, value, maximum in (("threads", threads, MAX_THREADS), ("seed", seed, MAX_SEED)):
        if not (isinstance(value, int | np.integer) and 1 <= value <= maximum):
            raise OptionError(f"{name} must be from 1 to {maximum}; got {show(value)}")
    gpu = find_gpu(DeviceOptions(**device), threads)
    arguments = format_config_args(config_args)
    import_plugins(plugins)
    saved = read_model(os.fspath(path), os.fspath(config), arguments, input_types)
    return TrainedModel(
        saved if labels is None else _with_label_names(saved, labels), threads, seed, gpu
    )


def _with_label_names(saved: SavedModel, labels: Sequence[str]) -> SavedModel:
    heads = [x for x in default_heads(saved.model, saved.types) if x.decoding != "values"]
    named = {x.layer.name: list(map(str, labels)) for x in heads if x.num_classes == len(labels)}
    if not named:
        sizes = " or ".join(str(x.num_classes) for x in heads) or "no"
        raise OptionError(f"--labels has {len(labels)} names, but the model has {sizes} classes")
    return replace(saved, names=saved.names | named)


def _checked_encoding(name: str) -> str:
    try:
        "text".encode(name)
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"--encoding: there is no encoding called {show(name)}") from None
    return name


class _Session(NamedTuple):
    """The predictor and preprocessor for one choice of output layers."""

    heads: list[OutputHead]
    names: list[postprocess.Names]
    predictor: Predictor
    preprocessor: preprocess.Preprocessor
    width: int | None
    """Activations per row, over all layers. None if a layer makes more rows than the input has."""


class TrainedModel:
    """Thread-safe: concurrent calls run in parallel, and share the parameters.

    A copy, or one that is unpickled, is like the model when it was loaded.
    """

    def __init__(
        self, saved: SavedModel, threads: int = 1, seed: int = 1, gpu: GpuOptions | None = None
    ) -> None:
        self.saved = saved
        self.heads = default_heads(saved.model, saved.types)
        """The layers that `predict` reads by default."""
        self._threads, self._seed, self._gpu = threads, seed, gpu
        self._sessions: dict[tuple[str, ...], _Session] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (PickledModel.of(self.saved), self._threads, self._seed, self._gpu)

    def __copy__(self) -> "TrainedModel":
        return TrainedModel(self.saved, self._threads, self._seed, self._gpu)

    def __deepcopy__(self, memo: object) -> "TrainedModel":
        """Only the parameters are copied, as the layers and the fitted state never change."""
        saved = replace(self.saved, values=aligned_copies(self.saved.values))
        return TrainedModel(saved, self._threads, self._seed, self._gpu)

    @property
    def inputs(self) -> dict[str, InputType]:
        """The slots that a sample needs by default, in order."""
        return {slot.name: slot.type for slot in self._session(None).predictor.slots}

    @property
    def labels(self) -> list[str] | None:
        """The names of the first output head's classes, in order of id, if they are known."""
        return next((list(x) for x in map(self.label_names, self.heads[:1]) if x), None)

    def predict(
        self,
        samples: Iterable[Any],
        *,
        top_k: int | None = None,
        layers: Layers = None,
        raw: bool | None = None,
    ) -> list[dict[str, Any]]:
        """A result for each sample, such as `{"label": "spam", "probability": 0.93}`.

        A sample is `raw` if the model has a built-in provider: a string of text, or a dict of
        columns. Otherwise it is a dict by slot, or a list with a value for each of `inputs`.
        `top_k` ranks that many results under `"top"`; `layers` gives those layers' values instead.
        """
        session = self._session(layers)

        def records(collated: Samples) -> list[dict[str, Any]]:
            found = []
            for outputs, count in self._batches(session, collated, top_k):
                if (
                    top_k is None
                    and (values := _class_probabilities(session, outputs, count)) is not None
                ):
                    found += postprocess.argmax_records(values, session.names[0])
                else:
                    found += postprocess.records(_decode(session, outputs, count, top_k))
            return found

        return session.preprocessor.apply(samples, raw, records)

    def forward(
        self, samples: Iterable[Any], *, layers: Layers = None, raw: bool | None = None
    ) -> list[Output]:
        """The arrays behind `predict`: each layer's rows, for the samples as one batch."""
        session = self._session(layers)
        return session.preprocessor.apply(samples, raw, session.predictor.run_all)

    def predict_stream(
        self,
        stream: BinaryIO,
        name: str = preprocess.INPUT,
        *,
        top_k: int | None = None,
        layers: Layers = None,
        raw: bool | None = None,
        encoding: str | None = None,
    ) -> Iterator[postprocess.ResultTree]:
        """Batches of results for a file in the format of training, or JSON Lines of slots.

        Results are yielded as samples arrive. The default `encoding` is that of the training data
        for raw input, and UTF-8 for slots.
        """
        session = self._session(layers)
        slots, reader = session.predictor.slots, session.preprocessor.reader(raw)
        slot_encoding = "utf-8" if encoding is None else _checked_encoding(encoding)
        file = from_stream(stream, name, encoding or (reader.encoding if reader else slot_encoding))
        names = [slot.name for slot in slots]
        if (
            reader
            and raw is None
            and preprocess.starts_with_slots(file, reader, names, slot_encoding)
        ):
            reader, file = None, replace(file, encoding=slot_encoding)
        if reader and encoding and self._format == "numpy":
            raise OptionError("--encoding is for text, but this model reads NumPy's files")
        chunks = (
            preprocess.raw_chunks(file, reader, slots)
            if reader
            else preprocess.slot_chunks(file, slots)
        )
        for samples in chunks:
            for outputs, count in self._batches(session, samples, top_k):
                yield _decode(session, outputs, count, top_k)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, as `merge_model` does."""
        with open_output(path, MERGED_MODEL) as file:
            self.saved.merge(file)

    def label_names(self, head: OutputHead) -> postprocess.Names:
        """The name of each id that `head` outputs, if known."""
        layer, reader = head.layer, self.saved.reader
        if head.decoding == "values":
            return None
        if layer.name in self.saved.names or reader is None:
            return self.saved.names.get(layer.name)
        slots = [head.label] if head.label else filter(reader.is_target, reader.types)
        matching = [x for x in map(reader.label_names, slots) if x and len(x) == head.num_classes]
        return matching[0] if len(matching) == 1 else None

    @property
    def _format(self) -> str | None:
        return self.saved.fitted.provider if self.saved.fitted else None

    def _session(self, layers: Layers) -> _Session:
        key: tuple[str, ...] = ()
        if layers is not None:
            key = (layers,) if isinstance(layers, str) else tuple(dict.fromkeys(layers))
        return self._sessions.get(key) or self._sessions.setdefault(key, self._new_session(key))

    def _new_session(self, layers: tuple[str, ...]) -> _Session:
        saved, model, reader = self.saved, self.saved.model, self.saved.reader
        heads = [OutputHead(find_layer(model, name)) for name in layers] or self.heads
        if not heads:
            raise ConfigError(
                "the model's cost lies inside a recurrent group, so it has no output by default; "
                "name a layer with --layer, or a config that predicts with --config"
            )
        outputs = [head.layer for head in heads]
        slots = slots_needed(model, outputs)
        if unknown := [slot for slot in slots if slot not in saved.types]:
            raise ConfigError(f"the input type of {unknown[0]!r} is unknown; see --input_types")
        added = [layer for layer in outputs if layer not in model.layers]
        predictor = Predictor(
            replace(model, layers=[*model.layers, *added], outputs=outputs),
            saved.values,
            {slot: saved.types[slot] for slot in slots},
            threads=self._threads,
            gpu=self._gpu,
            seed=self._seed,
        )
        if reader and any(reader.types.get(slot) != saved.types[slot] for slot in slots):
            reader = None
        needed = list(upstream(outputs))
        width = sum(layer.size for layer in needed if layer.expand) or 1
        # A step may generate, or attend to a whole sequence.
        adds_rows = any(x.scope or x.function == "block_expand_layer" for x in needed)
        names = list(map(self.label_names, heads))
        preprocessor = preprocess.Preprocessor(predictor.slots, reader, self._format)
        return _Session(heads, names, predictor, preprocessor, None if adds_rows else width)

    def _batches(
        self, session: _Session, samples: Samples, top_k: int | None
    ) -> Iterator[tuple[list[Output], int]]:
        """Yields each batch's outputs and its number of samples."""
        if top_k is not None and not (isinstance(top_k, int | np.integer) and top_k >= 1):
            raise OptionError(f"--top_k must be an integer of at least 1; got {show(top_k)}")
        predictor, start = session.predictor, 0
        for stop in _batch_ends(session, samples, self.saved.model.settings.batch_size):
            yield predictor.run(predictor.request_for(samples, start, stop)), stop - start
            start = stop


def _unpickle(model: PickledModel, threads: int, seed: int, gpu: GpuOptions | None) -> TrainedModel:
    return TrainedModel(model.restore(), threads, seed, gpu)


def _batch_ends(session: _Session, samples: Samples, min_size: int) -> list[int]:
    """Splits the samples into batches of `min_size`, or larger ones if `_BATCH_VALUES` allows."""
    count = samples.count
    if count <= min_size or session.width is None:
        return [*range(min_size, count, min_size), count] if count else []
    rows = np.ones(count, np.int64)
    for slot in (slot for slot in session.predictor.slots if slot.type.seq_type):
        bounds = np.arange(count + 1)
        for offsets in samples.columns[slot.name].offsets[: slot.type.seq_type]:
            bounds = offsets[bounds]
        rows = np.maximum(rows, np.diff(bounds))
    cumulative = np.append(0, rows.cumsum()) * session.width
    stop, stops = 0, []
    while stop < count:
        within_budget = (
            int(cumulative.searchsorted(cumulative[stop] + _BATCH_VALUES, "right")) - 1 - stop
        )
        stop = min(stop + max(min_size, min(within_budget, _MAX_BATCH_SIZE)), count)
        stops.append(stop)
    return stops


def _decode(
    session: _Session, outputs: list[Output], count: int, top_k: int | None
) -> postprocess.ResultTree:
    results = {}
    for output, head, names in zip(outputs, session.heads, session.names, strict=True):
        results[head.name] = postprocess.decode(output, head, names, top_k, count)
    if top_k:
        postprocess.require_top_k(list(results.values()))
    return results if len(results) > 1 else results.popitem()[1]


def _class_probabilities(
    session: _Session, outputs: list[Output], count: int
) -> NDArray[Any] | None:
    """The (samples, classes) probabilities, if those are the only output."""
    _, values, _, spans, _, sequences = outputs[0]
    if len(outputs) > 1 or session.heads[0].decoding != "multiclass" or values is None:
        return None
    return values if spans is None and not sequences and len(values) == count else None
