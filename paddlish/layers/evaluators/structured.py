"""Metrics that compare entire sequences: chunk F1 and edit distance."""

from collections.abc import Sequence

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged, unknown_labels
from paddlish.graph.ir import Kind, Value, apply
from paddlish.graph.model import MetricSpec
from paddlish.graph.slots import Slot
from paddlish.layers.core import arguments
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.costs.ctc import label_spans
from paddlish.layers.evaluators.basic import declare_evaluator

__all__ = ["chunk_evaluator", "ctc_error_evaluator"]

_MAX_CHUNK_TYPES = 1_000_000
_SCHEMES = {"plain": "I", "IOB": "BI", "IOE": "IE", "IOBES": "BIES"}
_EDITS = ("deletions", "insertions", "substitutions", "sequences")


def _tags(ids: Value, outside: int, role: str) -> Value:
    """Only a slot's range is checked here: a layer may have spare ids that it never outputs."""
    if isinstance(ids.id_range, Slot):
        fn.check_ids_below(ids, outside + 1, "the number of tags in the chunk scheme", role=role)
    return fn.check_kind(ids, Kind.IDS, width=1, role=role)


def chunk_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    chunk_scheme: str,
    num_chunk_types: int,
    name: str | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
) -> None:
    """The F1 of the chunks in a sequence of tags. A correct one has the label's extent and type.

    The positions of a scheme are: one for "plain"; begin and inside for "IOB"; inside and end for
    "IOE"; begin, inside, end and single for "IOBES". With m of them, a tag stands for the type
    tag // m and the position tag % m, and the tag m * num_chunk_types is outside all chunks.

    This is entity-level F1, as in conlleval and seqeval.
    """
    if not isinstance(chunk_scheme, str) or chunk_scheme not in _SCHEMES:
        raise ConfigError(f"chunk_scheme is one of {', '.join(_SCHEMES)}; got {chunk_scheme!r}")
    types = arguments.int_arg(num_chunk_types, "num_chunk_types")
    if types > _MAX_CHUNK_TYPES:
        raise ConfigError(f"num_chunk_types can be at most {_MAX_CHUNK_TYPES}, got {types}")
    given: list[int] = (
        [] if excluded_chunk_types is None else arguments.as_list(excluded_chunk_types)
    )
    excluded = {
        arguments.int_arg(chunk_type, "each of excluded_chunk_types", 0) for chunk_type in given
    }
    if excluded and max(excluded) >= types:
        raise ConfigError(
            f"excluded_chunk_types must be below num_chunk_types, {types}, got {max(excluded)}"
        )
    positions = tuple(_SCHEMES[chunk_scheme])
    op = ops.ChunkCounts(
        positions, tuple(chunk_type not in excluded for chunk_type in range(types))
    )

    def expand(name: str, ids: Value, labels: Value) -> MetricSpec:
        def report(sums: Sequence[float]) -> str:
            true, found, correct, *missed = map(int, sums)
            true += sum(missed)
            return (
                f"{name}={2 * correct / (true + found) if correct else 0:g} "
                f"true_chunks={true} result_chunks={found} correct_chunks={correct}"
            )

        outside = len(positions) * types
        unknown = unknown_labels.unknown_entities(labels)
        labels = unknown_labels.replace_unknown(labels, outside)
        spans = label_spans(_tags(labels, outside, "its label"))
        tags = ragged.align(_tags(ids, outside, "its input"), labels.rows, "its input and label")
        counts = apply(op, [tags, spans, labels], spans.rows, 3)
        return MetricSpec(report, sums=[counts, unknown] if unknown else [counts])

    declare_evaluator("chunk_evaluator", name, [input, label], expand)


def ctc_error_evaluator(input: LayerOutput, label: LayerOutput, name: str | None = None) -> None:
    """The mean edit distance from the likeliest frames to the label, over the longer length.

    Repeated frames are merged, and then the blank, which is the last class, is removed. It also
    shows the fraction of each type of edit, and of the sequences with any.

    This is a label error rate, under greedy CTC decoding.
    """

    def expand(name: str, x: Value, labels: Value) -> MetricSpec:
        def report(sums: Sequence[float]) -> str:
            *means, _ = (total / max(sums[-1], 1) for total in sums)
            parts = [f"{edit} error={mean:g}" for edit, mean in zip(_EDITS, means, strict=True)]
            return "  ".join([f"{name}={sum(means[:3]):g}", *parts])

        frames, _ = fn.topk(x)
        fn.check_ids_below(labels, x.width, "the number of classes of its input", role="its label")
        spans = ragged.sequence_spans(x.rows)
        labels = unknown_labels.replace_unknown(labels, x.width - 1)  # No output has the blank.
        inputs = [frames, spans, labels, label_spans(labels)]
        errors = apply(ops.EditDistance(x.width - 1), inputs, spans.rows, len(_EDITS))
        return MetricSpec(report, sums=[errors, fn.constant(1.0, spans.rows)])

    declare_evaluator("ctc_error_evaluator", name, [input, label], expand)
