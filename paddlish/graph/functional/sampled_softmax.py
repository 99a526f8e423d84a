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
from paddlish.kernels.cpu import sampled_softmax as kernels


def sampled_logits(
    ids: Value, xs: Sequence[Value], tables: Sequence[Parameter], bias: Parameter | None
) -> Value:
    """For each candidate, the sum over the inputs of x . table[id], plus bias[id]."""
    spans, terms = ragged.inner_spans(ids.rows), []
    for x, table in zip(xs, tables, strict=True):
        rows = ragged.align(fn.check_dense(x, table.shape[1]), spans.rows)
        terms.append(apply(ops.SampledDot(), [fn.weight(table), spans, ids, rows], ids.rows, 1))
    column = bias and fn.reshape(fn.weight(bias), bias.size, 1)
    return fn.add(*terms, column and ragged.gather(column, ids))


def tree_path(label: Value, classes: int) -> tuple[Value, Value]:
    """The inner nodes above each label in a complete binary tree, and 1 where it turns right."""
    spans = ragged.index_op(kernels.tree_path_spans, [label], label.rows, 2, classes)
    rows = ragged.child_rows(spans)
    nodes, turns = (
        ragged.index_op(kernels.tree_path_nodes, [spans, label], rows, 1, classes, which)
        for which in (0, 1)
    )
    nodes.id_range = classes - 1
    return nodes, fn.to_float(turns)


def negative_sample(
    true_ids: Value,
    true_spans: Value,
    num_negatives: int,
    classes: int,
    probabilities: NDArray[np.float64] | None,
) -> tuple[Value, Value]:
    """Each row's true classes and `num_negatives` random ones, and 1 for each that is true."""
    inputs = [true_spans, true_ids]
    spans = ragged.index_op(
        kernels.negative_sample_spans, inputs, true_spans.rows, 2, num_negatives
    )
    node = Node(ops.NegativeSample(classes, probabilities), [spans, *inputs])
    ids = node.add_output(ragged.child_rows(spans), 1, Kind.IDS)
    ids.id_range = classes
    return ids, node.add_output(ids.rows, 1)
