"""`paddlish.load`, and the model that it gives."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.config.arguments import spell_config_args
from paddlish.data.faults import show
from paddlish.data.packed import Samples
from paddlish.errors import ConfigError
from paddlish.graph.slots import InputType
from paddlish.inference import postprocess, preprocess
from paddlish.inference.config_facts import TypeSpecs
from paddlish.inference.heads import Answer, default_answers, slots_needed, upstream
from paddlish.inference.predictor import Predictor, find_layer
from paddlish.inference.saved_model import SavedModel, read_model
from paddlish.providers.formats.files import from_stream
from paddlish.runtime.options import Gpu
from paddlish.training.device import DeviceOptions, find_gpu
from paddlish.training.evaluation import Output
from paddlish.training.options import MAX_SEED, MAX_THREADS, OptionError

Layers = str | Sequence[str] | None

_BATCH_VALUES = 1 << 22
"""Over all layers. Such a batch hides the Python around it, and takes little memory."""
_LARGEST_BATCH = 4096


def load(
    path: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] = "",
    config_args: str | Mapping[str, object] = "",
    input_types: TypeSpecs | None = None,
    labels: Sequence[str] | None = None,
    threads: int = 1,
    seed: int = 1,
    **device: Any,
) -> "TrainedModel":
    """Load a model's folder, or a file from `merge_model`. That runs no code.

    A `config` does run, and replaces the saved layers: to generate, or for a model of Paddle's.
    Its `input_types` are by default the saved model's, or else its provider's. `labels` names the
    classes, in order of id. Each call to the model uses up to `threads` threads. `device` takes
    `use_gpu` and the flags that go with it.
    """
    for name, value, most in (("threads", threads, MAX_THREADS), ("seed", seed, MAX_SEED)):
        if not (isinstance(value, int | np.integer) and 1 <= value <= most):
            raise OptionError(f"{name} must be from 1 to {most}; got {show(value)}")
    gpu = find_gpu(DeviceOptions(**device), threads)
    arguments = spell_config_args(config_args)
    saved = read_model(os.fspath(path), os.fspath(config), arguments, input_types)
    return TrainedModel(saved if labels is None else _named(saved, labels), threads, seed, gpu)


def _named(saved: SavedModel, labels: Sequence[str]) -> SavedModel:
    answers = [x for x in default_answers(saved.model) if x.reading != "values"]
    named = {x.layer.name: list(map(str, labels)) for x in answers if x.classes == len(labels)}
    if not named:
        sizes = " or ".join(str(x.classes) for x in answers) or "no"
        raise OptionError(f"--labels has {len(labels)} names, but the model has {sizes} classes")
    return replace(saved, names=saved.names | named)


def _text_encoding(name: str) -> str:
    try:
        "text".encode(name)
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"--encoding: there is no encoding called {show(name)}") from None
    return name


class _Question(NamedTuple):
    """Some layers, with all that it takes to answer with them."""

    answers: list[Answer]
    names: list[postprocess.Names]
    predictor: Predictor
    intake: preprocess.Intake
    width: int | None
    """The numbers in a row of all their layers. None if they make rows that the input lacks."""


class TrainedModel:
    """Several threads may use one at once. They run side by side, and share its parameters."""

    def __init__(
        self, saved: SavedModel, threads: int = 1, seed: int = 1, gpu: Gpu | None = None
    ) -> None:
        self.saved = saved
        self.answers = default_answers(saved.model)
        """The layers that `predict` reads by default."""
        self._threads, self._seed, self._gpu = threads, seed, gpu
        self._questions: dict[tuple[str, ...], _Question] = {}

    @property
    def inputs(self) -> dict[str, InputType]:
        """The slots that a sample needs by default, in order."""
        return {slot.name: slot.type for slot in self._question(None).predictor.slots}

    @property
    def labels(self) -> list[str] | None:
        """The names of the first answer's classes, in order of id, if they are known."""
        return next((list(x) for x in map(self.names_of, self.answers[:1]) if x), None)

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
        question = self._question(layers)

        def records(packed: Samples) -> list[dict[str, Any]]:
            found = []
            for outputs, count in self._batches(question, packed, top_k):
                if (
                    top_k is None
                    and (values := _class_scores(question, outputs, count)) is not None
                ):
                    found += postprocess.likeliest(values, question.names[0])
                else:
                    found += postprocess.records(_part(question, outputs, count, top_k))
            return found

        return question.intake.answer(samples, raw, records)

    def forward(
        self, samples: Iterable[Any], *, layers: Layers = None, raw: bool | None = None
    ) -> list[Output]:
        """The arrays behind `predict`: each layer's rows, for the samples as one batch."""
        question = self._question(layers)
        return question.intake.answer(samples, raw, question.predictor.run_all)

    def predict_stream(
        self,
        stream: BinaryIO,
        name: str = preprocess.INPUT,
        *,
        top_k: int | None = None,
        layers: Layers = None,
        raw: bool | None = None,
        encoding: str | None = None,
    ) -> Iterator[postprocess.Part]:
        """Batches of results for a file in the format of training, or JSON Lines of slots.

        Samples are answered as they arrive. The `encoding` is by default that of the training data
        for raw input, and UTF-8 for slots.
        """
        question = self._question(layers)
        slots, reader = question.predictor.slots, question.intake.reader(raw)
        of_slots = "utf-8" if encoding is None else _text_encoding(encoding)
        file = from_stream(stream, name, encoding or (reader.encoding if reader else of_slots))
        names = [slot.name for slot in slots]
        if reader and raw is None and preprocess.opens_with_slots(file, reader, names, of_slots):
            reader, file = None, replace(file, encoding=of_slots)
        if reader and encoding and self._format == "numpy":
            raise OptionError("--encoding is for text, but this model reads NumPy's files")
        runs = (
            preprocess.raw_runs(file, reader, slots)
            if reader
            else preprocess.slot_runs(file, slots)
        )
        for samples in runs:
            for outputs, count in self._batches(question, samples, top_k):
                yield _part(question, outputs, count, top_k)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, as `merge_model` does."""
        self.saved.merge(path)

    def names_of(self, answer: Answer) -> postprocess.Names:
        """What the ids of an answer stand for."""
        layer, reader = answer.layer, self.saved.reader
        if answer.reading == "values":
            return None
        if layer.name in self.saved.names or reader is None:
            return self.saved.names.get(layer.name)
        slots = [answer.label] if answer.label else filter(reader.is_answer, reader.types)
        fitting = [x for x in map(reader.label_names, slots) if x and len(x) == answer.classes]
        return fitting[0] if len(fitting) == 1 else None

    @property
    def _format(self) -> str | None:
        return self.saved.learnt.provider if self.saved.learnt else None

    def _question(self, layers: Layers) -> _Question:
        key: tuple[str, ...] = ()
        if layers is not None:
            key = (layers,) if isinstance(layers, str) else tuple(dict.fromkeys(layers))
        return self._questions.get(key) or self._questions.setdefault(key, self._prepare(key))

    def _prepare(self, layers: tuple[str, ...]) -> _Question:
        saved, model, reader = self.saved, self.saved.model, self.saved.reader
        answers = [Answer(find_layer(model, name)) for name in layers] or self.answers
        if not answers:
            raise ConfigError(
                "the model's cost lies inside a recurrent group, so it has no answer by default; "
                "name a layer with --layer, or a config that predicts with --config"
            )
        outputs = [answer.layer for answer in answers]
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
        names = list(map(self.names_of, answers))
        intake = preprocess.Intake(predictor.slots, reader, self._format)
        return _Question(answers, names, predictor, intake, None if adds_rows else width)

    def _batches(
        self, question: _Question, samples: Samples, top_k: int | None
    ) -> Iterator[tuple[list[Output], int]]:
        """The outputs of each, and its number of samples."""
        if top_k is not None and not (isinstance(top_k, int | np.integer) and top_k >= 1):
            raise OptionError(f"--top_k must be at least 1, and whole; got {show(top_k)}")
        predictor, start = question.predictor, 0
        for stop in _batch_ends(question, samples, self.saved.model.settings.batch_size):
            yield predictor.run(predictor.request_for(samples, start, stop)), stop - start
            start = stop


def _batch_ends(question: _Question, samples: Samples, least: int) -> list[int]:
    """A batch is no less than training could afford, and more where its samples are light."""
    count = samples.count
    if count <= least or question.width is None:
        return [*range(least, count, least), count] if count else []
    rows = np.ones(count, np.int64)
    for slot in (slot for slot in question.predictor.slots if slot.type.seq_type):
        edges = np.arange(count + 1)
        for offsets in samples.columns[slot.name].offsets[: slot.type.seq_type]:
            edges = offsets[edges]
        rows = np.maximum(rows, np.diff(edges))
    before = np.append(0, rows.cumsum()) * question.width
    stop, stops = 0, []
    while stop < count:
        affordable = int(before.searchsorted(before[stop] + _BATCH_VALUES, "right")) - 1 - stop
        stop = min(stop + max(least, min(affordable, _LARGEST_BATCH)), count)
        stops.append(stop)
    return stops


def _part(
    question: _Question, outputs: list[Output], count: int, top_k: int | None
) -> postprocess.Part:
    parts = {}
    for output, answer, names in zip(outputs, question.answers, question.names, strict=True):
        parts[answer.name] = postprocess.decode(output, answer, names, top_k, count)
    if top_k:
        postprocess.require_ranks(list(parts.values()))
    return parts if len(parts) > 1 else parts.popitem()[1]


def _class_scores(question: _Question, outputs: list[Output], count: int) -> NDArray[Any] | None:
    """If the only answer is a row of probabilities for each sample."""
    _, values, _, spans, _, sequences = outputs[0]
    if len(outputs) > 1 or question.answers[0].reading != "classes" or values is None:
        return None
    return values if spans is None and not sequences and len(values) == count else None
