"""Autoregressive generation by beam search, and the printer of its results."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from paddlish.errors import ConfigError, DataError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import loops, ragged
from paddlish.graph.ir import BeamSearch, Kind, Value
from paddlish.graph.model import MetricSpec
from paddlish.graph.settings import DataSource
from paddlish.kernels.cpu import ragged as kernels
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Layers, check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.basic import maxid_layer
from paddlish.layers.dense.embedding import embedding_layer
from paddlish.layers.evaluators.basic import declare_evaluator
from paddlish.layers.sequence.recurrent_group import Memory, StaticInput, StepScope, loop_of, memory
from paddlish.outputs import OutputFile, OutputKind, starts_with
from paddlish.paths import find_file, project_folders

__all__ = ["BaseGeneratedInput", "GeneratedInput", "beam_search", "seqtext_printer_evaluator"]

PREDICTION = "__beam_search_predict__"


class BaseGeneratedInput(ABC):
    """The input of a `beam_search` that comes from the last id. The search sets both ids."""

    bos_id: int | None = None
    eos_id: int | None = None

    @abstractmethod
    def before_real_step(self) -> LayerOutput:
        """The step's argument, from an id memory of the layer that `after_real_step` returns."""

    @abstractmethod
    def after_real_step(self, *results: LayerOutput) -> LayerOutput:
        """A `maxid_layer` over the probability of each id."""


class GeneratedInput(BaseGeneratedInput):
    """The last id's row in the table `embedding_name`, which is `size` by `embedding_size`."""

    def __init__(self, size: int, embedding_name: str, embedding_size: int) -> None:
        self.size, self.embedding_name, self.embedding_size = size, embedding_name, embedding_size

    def before_real_step(self) -> LayerOutput:
        last = memory(PREDICTION, self.size, boot_with_const_id=self.bos_id)
        return embedding_layer(
            last, self.embedding_size, param_attr=ParamAttr(name=self.embedding_name)
        )

    def after_real_step(self, *results: LayerOutput) -> LayerOutput:
        return maxid_layer(results[0], PREDICTION)


def beam_search(
    step: Callable[..., Layers],
    input: Sequence[StaticInput | BaseGeneratedInput],
    bos_id: int,
    eos_id: int,
    beam_size: int,
    max_length: int = 500,
    name: str | None = None,
    num_results_per_sample: int | None = None,
) -> LayerOutput:
    """Generate the likeliest id sequences, each ending in `eos_id` or at `max_length` ids.

    `input` holds `StaticInput`s and one generated input, and `step` returns each id's probability,
    or a list of layers that starts with that.
    To use a trained group's parameters, give it that group's `name`. A sample's results are one id
    sequence: for each its length, its ids and -1; or with a `beam_size` of 1 just the ids.

    A `beam_size` of 1 is greedy decoding.
    """
    group = StepScope("beam_search", current_builder().resolve_name(name, "beam_search"))
    layer = group.loop_layer
    beam = ops.BeamState(
        layer.int_arg(bos_id, "bos_id", minimum=0),
        layer.int_arg(eos_id, "eos_id", minimum=0),
        layer.int_arg(beam_size, "beam_size"),
        layer.int_arg(max_length, "max_length"),
    )
    count = (
        beam.beam_size
        if num_results_per_sample is None
        else layer.int_arg(num_results_per_sample, "num_results_per_sample")
    )
    layer.require(
        count <= beam.beam_size, f"cannot give {count} results from a beam of {beam.beam_size}"
    )
    items: list[Any] = arguments.as_list(input)
    generated = [item for item in items if not isinstance(item, StaticInput)]
    if len(generated) != 1 or not isinstance(source := generated[0], BaseGeneratedInput):
        raise layer.error(
            "needs exactly one GeneratedInput, and every other input to be a StaticInput"
        )
    source.bos_id, source.eos_id = beam.bos_id, beam.eos_id

    layer.finish(0, lambda x: loops.beam_search(x.rows.root, beam).sample_ids, register_name=False)
    with group.entered():
        step_inputs = [
            group.import_static(item)
            if isinstance(item, StaticInput)
            else source.before_real_step()
            for item in items
        ]
        results = group.check_results(step(*step_inputs))
        choice = check_layer(source.after_real_step(results[0]), layer.output)
        layer.require(
            choice.function == "maxid_layer",
            f"needs after_real_step to return a maxid_layer, got {choice}",
        )
        layer.require(
            beam.eos_id < choice.size,
            f"has eos_id {beam.eos_id}, but its step scores only {choice.size} ids",
        )
        for mem in group.memories:
            if group.source_of(mem) is choice:
                _read_last_id(mem, beam.bos_id)
            else:
                group.connect_memory(mem)

    outer = [item.input for item in items if isinstance(item, StaticInput)]
    outer += [mem.boot_layer for mem in group.memories if mem.boot_layer]
    layer.require(
        bool(outer),
        "needs a StaticInput or a memory with a boot_layer, to know how many samples there are",
    )
    layer.output.inputs = [outer[0]]

    def finalize(search: BeamSearch, probabilities: Value) -> Value:
        ids, best = fn.topk(
            ragged.align(fn.check_dense(probabilities, choice.size), search.rows), beam.beam_size
        )
        # A framed result is its length, its ids and -1.
        framed = beam.beam_size > 1 and not search.samples.loop  # In a group, just the best one.
        result = loops.finalize(search, ids, best, ops.BeamResult(count if framed else 1, framed))
        if not framed:
            result.extras.clear()
            result.id_range = choice.size
        return result

    return group.export_layer(choice.name, [choice.parents[0]], finalize)


def _read_last_id(mem: Memory, bos_id: int) -> None:
    """Make the memory read each hypothesis's last id, which no row of the step before holds."""
    if mem.first_id != bos_id:
        raise ConfigError(
            f"{mem} needs boot_with_const_id={bos_id}, the search's bos_id", mem.place
        )

    def expand(loop_value: Value) -> Value:
        token: Value = loop_of(loop_value).token
        token.id_range = mem.size
        return token

    mem.expand = expand


class _TextPrinter:
    def __init__(self, result_file: str, dict_file: str | None, delimited: bool) -> None:
        self._path, self._dict_file = Path(result_file), dict_file
        self._separator = " " if delimited else ""
        self._tokens: list[str] | None = None
        self._output: OutputFile | None = None
        self._inputs: list[str | Path] = []

    def prepare(self, folders: Sequence[Path], sources: Sequence[DataSource | None]) -> None:
        # Without spaces between the tokens, results look like lines of labelled text.
        names = [name for x in sources if x for name in arguments.as_list(x.files)]
        self._inputs = [Path(folder, str(name)) for folder in folders for name in names]
        if self._dict_file is None or self._tokens is not None:
            return
        path = find_file(self._dict_file, folders)
        try:
            self._tokens = (
                path.read_text("utf-8-sig", "surrogateescape").removesuffix("\n").split("\n")
            )
        except OSError as error:
            raise ConfigError(f"cannot read its dict_file {path}: {error.strerror}") from None

    def format_ids(self, ids: Sequence[int]) -> str:
        tokens = self._tokens
        if tokens is None:
            return "".join(f"{self._separator}{id_}" for id_ in ids)
        if unknown := [id_ for id_ in ids if not 0 <= id_ < len(tokens)]:
            raise DataError(
                f"{self._dict_file} has {len(tokens)} lines, so none for the id {unknown[0]}"
            )
        return "".join(self._separator + tokens[id_] for id_ in ids)

    def format_beam(self, framed: list[int], scores: list[float]) -> str:
        lines: list[str] = []
        at = 0
        while at < len(framed):
            rank, length = len(lines), framed[at]
            lines.append(
                f"{rank}\t{scores[rank]:g}\t{self.format_ids(framed[at + 1 : at + 1 + length])}\n"
            )
            at += length + 2
        return "\n" + "".join(lines) + "\n"

    def write(self, sample_ids: NDArray[Any], texts: list[str]) -> None:
        text = "".join(
            f"{sample}{text}" for sample, text in zip(sample_ids[:, 0].tolist(), texts, strict=True)
        )
        self._output = self._output or self._open()
        self._output.write(text.encode(errors="surrogateescape"))

    def publish(self) -> None:
        """The results of an earlier run stay until this one has metrics to log."""
        if self._output:
            self._output.publish()

    def _open(self) -> OutputFile:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DataError(f"cannot write {self._path}: {error.strerror}") from None
        sequence, beam = rf"-?\d+\t({self._separator}|\n)", r"0\t[^\t\n]+\t"
        first_result = starts_with(rf"(-?\d+\n+)*({sequence}|(?<=\n){beam})".encode())
        kind = OutputKind("result_file of a text printer", first_result)
        output = OutputFile(self._path, kind, self._inputs)
        weakref.finalize(self, output.close)
        return output


def seqtext_printer_evaluator(
    input: LayerOutput,
    result_file: str,
    id_input: LayerOutput | None = None,
    dict_file: str | None = None,
    delimited: bool | None = None,
    name: str | None = None,
) -> None:
    """Write id sequences to `result_file`, as numbers or as the lines of `dict_file`.

    Each sample begins with its value in `id_input`, or else its position in its batch. A beam has a
    line for each result, with its rank and score. A space precedes each token unless `delimited`
    is False.
    """
    printer = _TextPrinter(result_file, dict_file, delimited is None or bool(delimited))
    builder = current_builder()

    def report(name: str, _: None) -> str:
        printer.publish()
        return f"{name}=0"

    def expand(name: str, x: Value, sample_ids: Value | None = None) -> MetricSpec:
        printer.prepare(project_folders(builder.path), [builder.train_data, builder.test_data])
        samples, scores = fn.check_kind(x, Kind.IDS).rows.root, x.extras.get("scores")
        numbers = ragged.index_op(kernels.row_numbers, [], samples, 1)
        if sample_ids:
            numbers = ragged.align(
                fn.check_kind(sample_ids, Kind.IDS, role="its id_input"),
                samples,
                "its id_input and the samples",
            )
        nested = x.rows.parent if x.rows.level > 1 else None
        spans = ragged.inner_spans(x.rows) if nested else ragged.sample_spans(x.rows)

        def watch(numbers: Any, ids: Any, spans: Any, more: Any = None) -> None:
            sequences = [ids[start:stop].ravel().tolist() for start, stop in spans.tolist()]
            if scores:
                texts = list(map(printer.format_beam, sequences, more.tolist()))
            else:
                texts = [f"\t{printer.format_ids(sequence)}\n" for sequence in sequences]
            if nested:
                texts = ["".join(texts[start:stop]) + "\n" for start, stop in more.tolist()]
            printer.write(numbers, texts)

        more = ragged.inner_spans(nested) if nested else scores
        return MetricSpec(
            partial(report, name),
            callback_inputs=[numbers, x, spans, *filter(None, [more])],
            callback=watch,
        )

    declare_evaluator("seqtext_printer_evaluator", name, [input, *filter(None, [id_input])], expand)
