"""Logits for a few classes out of many, as NCE and the hierarchical sigmoid need.

Each row's candidate classes are ids one level below it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Node, Value, apply
from paddlish.graph.model import Parameter


def scores(
    ids: Value, xs: Sequence[Value], tables: Sequence[Parameter], bias: Parameter | None
) -> Value:
    """For each candidate, the sum over the inputs of x . table[id], plus bias[id]."""
    spans, terms = ragged.own_spans(ids.rows), []
    for x, table in zip(xs, tables, strict=True):
        rows = ragged.align(fn.dense(x, table.shape[1]), spans.rows)
        terms.append(apply(ops.Score(), [fn.weight(table), spans, ids, rows], ids.rows, 1))
    column = bias and fn.reshape_fixed(fn.weight(bias), bias.size, 1)
    return fn.add(*terms, column and ragged.gather(column, ids))


def tree_path(label: Value, classes: int) -> tuple[Value, Value]:
    """The inner nodes above each label in a complete binary tree, and 1 where it turns right."""
    spans = ragged.arrange("sampled_softmax.path_spans", [label], label.rows, 2, classes)
    rows = ragged.children(spans)
    nodes, turns = (
        ragged.arrange("sampled_softmax.path_steps", [spans, label], rows, 1, classes, which)
        for which in (0, 1)
    )
    nodes.id_range = classes - 1
    return nodes, fn.as_real(turns)


def with_noise(
    true_ids: Value,
    true_spans: Value,
    draws: int,
    classes: int,
    probabilities: NDArray[np.float64] | None,
) -> tuple[Value, Value]:
    """Each row's true classes and `num_negatives` random ones, and 1 for each that is true."""
    inputs = [true_spans, true_ids]
    spans = ragged.arrange("sampled_softmax.noise_spans", inputs, true_spans.rows, 2, draws)
    node = Node(ops.DrawNoise(classes, probabilities), [spans, *inputs, None])
    ids = node.add_output(ragged.children(spans), 1, Kind.IDS)
    ids.id_range = classes
    return ids, node.add_output(ids.rows, 1)
