"""`paddlish.load` and `TrainedModel`: the Python API for inference."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from paddlish.config.arguments import format_config_args
from paddlish.errors import DataError
from paddlish.graph import Precision
from paddlish.graph.slots import InputType
from paddlish.inference.archive import MERGED_MODEL
from paddlish.inference.decoder import Decoder
from paddlish.inference.heads import OutputHead, default_heads, with_threshold
from paddlish.inference.inputs import INPUT
from paddlish.inference.pickling import PickledModel, aligned_copies
from paddlish.inference.postprocess import Names, ResultTree
from paddlish.inference.predictor import find_layer
from paddlish.inference.quantization import Changes, QuantizedValues
from paddlish.inference.saved_model import (
    Plugins,
    SavedModel,
    TypeSpecs,
    import_plugins,
    read_model,
)
from paddlish.inference.session import Session, check_count, label_names
from paddlish.messages import show
from paddlish.outputs import open_output
from paddlish.providers.formats.files import from_stream
from paddlish.runtime.options import GpuOptions
from paddlish.training.device import find_gpu, log_precision
from paddlish.training.forward import Output
from paddlish.training.options import MAX_SEED, MAX_THREADS, DeviceOptions, OptionError

if TYPE_CHECKING:
    from paddlish.inference.evaluation.result import Evaluation

Layers = str | Sequence[str] | None
Data = Any
"""Samples in a list or another iterable, a table from any library, or the `Path` of a file."""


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
    quantize: bool = False,
    **device: Any,
) -> "TrainedModel":
    """Load a model's folder, or a file from `merge_model`. That runs no code.

    A `config` does run, and replaces the saved layers: to generate, or for a model of Paddle's.
    Its `input_types` are by default the saved model's, or else its provider's. `labels` names the
    classes, in order of id. `plugins` are modules to import, for layers with code of their own.
    Each call to the model uses up to `threads` threads. `quantize` holds large parameters in int8.
    `device` takes `precision`, and `use_gpu` with the flags that go with it.
    """
    for name, value, maximum in (("threads", threads, MAX_THREADS), ("seed", seed, MAX_SEED)):
        if not (isinstance(value, int | np.integer) and 1 <= value <= maximum):
            raise OptionError(f"{name} must be from 1 to {maximum}; got {show(value)}")
    options = DeviceOptions(**device)
    gpu = find_gpu(options, threads)
    log_precision(options.precision)
    arguments = format_config_args(config_args)
    import_plugins(plugins)
    saved = read_model(os.fspath(path), os.fspath(config), arguments, input_types)
    if quantize:
        saved = saved.quantized
    return TrainedModel(
        saved if labels is None else _with_label_names(saved, labels),
        threads,
        seed,
        gpu,
        options.precision,
    )


def _with_label_names(saved: SavedModel, labels: Sequence[str]) -> SavedModel:
    heads = [x for x in default_heads(saved.model, saved.types) if x.decoding != "values"]
    named = {x.layer.name: list(map(str, labels)) for x in heads if x.num_classes == len(labels)}
    if not named:
        sizes = " or ".join(str(x.num_classes) for x in heads) or "no"
        raise OptionError(f"--labels has {len(labels)} names, but the model has {sizes} classes")
    return replace(saved, names=saved.names | named)


class TrainedModel:
    """Thread-safe: concurrent calls run in parallel, and share the parameters.

    A copy, or one that is unpickled, is like the model when it was loaded.
    """

    def __init__(
        self,
        saved: SavedModel,
        threads: int = 1,
        seed: int = 1,
        gpu: GpuOptions | None = None,
        precision: Precision = "float32",
    ) -> None:
        if gpu and isinstance(saved.values, QuantizedValues):
            raise OptionError("a quantized model is for the CPU; leave out --use_gpu")
        self.saved = saved
        heads = default_heads(saved.model, saved.types)
        self.heads = [with_threshold(head, saved.model, saved.values) for head in heads]
        """The layers that `predict` reads by default."""
        self._options: dict[str, Any] = {
            "threads": threads,
            "seed": seed,
            "gpu": gpu,
            "precision": precision,
        }
        self._sessions: dict[tuple[tuple[str, ...], bool], Session] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (PickledModel.of(self.saved), *self._options.values())

    def __copy__(self) -> "TrainedModel":
        return TrainedModel(self.saved, **self._options)

    def __deepcopy__(self, memo: object) -> "TrainedModel":
        """Only the parameters are copied, as the layers and the fitted state never change."""
        saved = replace(self.saved, values=aligned_copies(self.saved.values))
        return TrainedModel(saved, **self._options)

    @property
    def inputs(self) -> dict[str, InputType]:
        """The slots that a sample needs by default, in order."""
        return {slot.name: slot.type for slot in self._session(None).slots}

    @property
    def columns(self) -> list[str | int] | None:
        """What a raw sample needs, in order, if the model has a built-in provider."""
        return list(self._session(None).preprocessor.opener.keys) or None

    @property
    def labels(self) -> list[str] | None:
        """The names of the first output head's classes, in order of id, if they are known."""
        return next((list(x) for x in map(self.label_names, self.heads[:1]) if x), None)

    def predict(
        self,
        samples: Data,
        *,
        top_k: int | None = None,
        layers: Layers = None,
        raw: bool | None = None,
        tokens: bool = False,
        spans: bool = False,
    ) -> list[dict[str, Any]]:
        """A result for each sample, such as `{"label": "spam", "probability": 0.93}`.

        `samples` is a list of them, a table such as a data frame, or the `Path` of a file. A sample
        is `raw` if the model has a built-in provider: a string of text, or a dict of columns.
        Otherwise it is a dict by slot, or a list with a value for each of `inputs`.

        `top_k` ranks that many results under `"top"`; `layers` gives those layers' values instead.
        A tagger can add its `tokens`, and the `spans` that its tags mark.
        """
        session = self._session(layers, spans)
        records = Decoder(session, top_k, tokens, spans).records
        if type(samples) is list or session.preprocessor.opener.is_list(samples, raw):
            return session.preprocessor.apply(samples, raw, records, tokens or spans)
        chunks = session.preprocessor.chunks(samples, raw, keep_text=tokens or spans)
        return [record for chunk in chunks for record in records(chunk)]

    def forward(
        self, samples: Data, *, layers: Layers = None, raw: bool | None = None
    ) -> list[Output]:
        """The arrays behind `predict`: each layer's rows, for the samples as one batch."""
        session = self._session(layers)
        if type(samples) is list or session.preprocessor.opener.is_list(samples, raw):
            return session.preprocessor.apply(samples, raw, session.run_all)
        return session.run_all(session.preprocessor.whole(samples, raw))

    def predict_stream(
        self,
        stream: BinaryIO,
        name: str = INPUT,
        *,
        top_k: int | None = None,
        layers: Layers = None,
        raw: bool | None = None,
        encoding: str | None = None,
        tokens: bool = False,
        spans: bool = False,
    ) -> Iterator[ResultTree]:
        """Batches of results for a file of raw samples, or JSON Lines of slots.

        Results are yielded as samples arrive. The default `encoding` is that of the training data
        for raw input, and UTF-8 for slots.
        """
        session = self._session(layers, spans)
        decoder, file = Decoder(session, top_k, tokens, spans), from_stream(stream, name)
        for samples in session.preprocessor.chunks(file, raw, encoding, tokens or spans):
            yield from decoder.results(samples)

    def evaluate(
        self,
        data: Data,
        *,
        worst: int = 0,
        importance: bool = False,
        raw: bool | None = None,
        encoding: str | None = None,
    ) -> "Evaluation":
        """The model's metrics on labelled `data`, which is a file's path or what `predict` takes.

        It can add the `worst` so many samples, and rank the columns by permutation `importance`.
        """
        from paddlish.inference.evaluation.run import evaluate  # Prediction does without it.

        check_count("--worst", worst, 0)
        return evaluate(self._session(None), data, raw, encoding, worst, importance)

    def quantization_changes(self, samples: Data, *, raw: bool | None = None) -> Changes:
        """How `quantize=True` would change what `predict` gives for these samples."""
        if isinstance(self.saved.values, QuantizedValues):
            raise OptionError("the model is quantized already, so there is nothing to compare")
        quantized = TrainedModel(self.saved.quantized, **self._options)
        sessions = self._session(None), quantized._session(None)
        before, after = (Decoder(session, None, False, False).records for session in sessions)
        chunks = sessions[0].preprocessor.chunks(samples, raw)
        changes = Changes.between(x for y in chunks for x in zip(before(y), after(y), strict=True))
        if not changes.samples:
            raise DataError("there are no samples to compare")
        return changes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, as `merge_model` does."""
        with open_output(path, MERGED_MODEL) as file:
            self.saved.merge(file)

    def is_raw(self, samples: list[Any], layers: Layers = None, raw: bool | None = None) -> bool:
        """Whether `predict` reads these as raw samples, and not as the values of slots."""
        return self._session(layers).preprocessor.opener.is_raw(samples, raw)

    def label_names(self, head: OutputHead) -> Names:
        """The name of each id that `head` outputs, if known."""
        return label_names(self.saved, head)

    def _session(self, layers: Layers, crf_scores: bool = False) -> Session:
        names: tuple[str, ...] = ()
        if layers is not None:
            names = (layers,) if isinstance(layers, str) else tuple(dict.fromkeys(layers))
        if session := self._sessions.get((names, crf_scores)):
            return session
        heads = [OutputHead(find_layer(self.saved.model, name)) for name in names] or self.heads
        session = Session(self.saved, heads, crf_scores=crf_scores, **self._options)
        return self._sessions.setdefault((names, crf_scores), session)


def _unpickle(model: PickledModel, *options: Any) -> TrainedModel:
    return TrainedModel(model.restore(), *options)
