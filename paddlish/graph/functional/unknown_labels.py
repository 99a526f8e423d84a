"""Test labels that the training data lacks, and so no model can predict.

In a slot of `dim` labels, the id `dim` marks such a label, and `dim + 1` a tag that continues such
an entity. Layers never see these ids: they get the last label in their place. The cost leaves the
sample out, and evaluators ask here which labels to count as errors.
"""

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph.functional import asserts, ragged
from paddlish.graph.ir import Kind, Value
from paddlish.graph.slots import Slot
from paddlish.kernels.formulas import Greater

_MARKED = "marked_ids"


def label_value(marked: Value, slot: Slot) -> Value:
    """What layers get for a slot whose ids may be marked. A set's unknown labels weigh nothing."""
    label = ids = _replaced(marked, slot.type.dim - 1)
    if slot.type.is_sparse:
        label = ragged.sparse(ids, _by_mark(marked, 1, 0, 0), slot.type.dim)
    label.extras[_MARKED] = marked
    return label


def distinct_count(label: Value) -> int:
    """How many different unknown labels the test data has."""
    return _slot(marked).unknown_labels if (marked := label.extras.get(_MARKED)) else 0


def unknown_counts(label: Value, x: Value) -> Value | None:
    """For each row of `x`, how many of its labels are unknown. None if none can be."""
    if not (marked := label.extras.get(_MARKED)):
        return None
    counts = _by_mark(marked, 0, 1, 1)
    if label.kind is Kind.SPARSE:
        counts = fn.segment_reduce(counts, ragged.inner_spans(marked.rows), "sum")
    return ragged.align(counts, x.rows, "its input and its label")


def unknown_entities(tags: Value) -> Value | None:
    """1 for each tag that begins an entity of an unknown type."""
    marked = tags.extras.get(_MARKED)
    return marked and _by_mark(marked, 0, 1, 0)


def zero_if_unknown(x: Value, label: Value) -> Value:
    unknown = unknown_counts(label, x)
    return fn.mul(x, fn.affine(unknown, -1, 1)) if unknown else x


def wrong_if_unknown(wrong: Value, label: Value) -> Value:
    return fn.add(zero_if_unknown(wrong, label), unknown_counts(label, wrong))


def replace_unknown(label: Value, replacement: int) -> Value:
    marked = label.extras.get(_MARKED)
    return _replaced(marked, replacement) if marked else label


def unscored_samples(inputs: list[Value]) -> Value | None:
    """1 for each sample with an unknown class or tag, which has no finite cost.

    A set of labels still has a cost, over those that the model knows.
    """
    counts = [
        fn.segment_reduce(unknown, ragged.sample_spans(x.rows), "sum")
        for x in inputs
        if x.kind is Kind.IDS and (unknown := unknown_counts(x, x))
    ]
    return fn.unary(Greater(0.0), fn.add(*counts)) if counts else None


def without_samples(cost: Value, unscored: Value | None) -> Value:
    if unscored and (samples := asserts.sample_ids(cost.rows)):
        return fn.mul(cost, ragged.gather(fn.affine(unscored, -1, 1), samples))
    return cost


def _slot(marked: Value) -> Slot:
    return marked.op.slot  # type: ignore[attr-defined, no-any-return]


def _replaced(marked: Value, replacement: int) -> Value:
    slot = _slot(marked)
    table = np.append(np.arange(slot.type.dim), [replacement] * 2).astype(np.int32)
    ids = ragged.gather(fn.constant(table[:, None]), marked)
    ids.id_range = slot
    return ids


def _by_mark(marked: Value, known: float, first: float, later: float) -> Value:
    table = np.append(np.full(_slot(marked).type.dim, known, float), [first, later])
    return ragged.gather(fn.constant(table[:, None]), marked)
