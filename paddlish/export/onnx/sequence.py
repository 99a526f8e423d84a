"""ONNX rules for gathers and pooling, and for the ops that compute indices and spans."""

import math

from paddlish.export.onnx.arithmetic import add_optional
from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, translates, translates_kernel
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import ragged


def _gather(g: Translation, x: Tensor, index: Tensor, fill: float = 0) -> Tensor:
    """The rows of `x` that a column names."""
    return g.gather_or_fill(x, g.Squeeze(index, [1]), fill)


def _pad_column(g: Translation, column: Tensor, padded_index: Tensor, fill: float) -> Tensor:
    return g.Squeeze(g.gather_or_fill(column, padded_index, fill), [2])


@translates(ops.Gather)
def gather_onnx(g: Translation, node: Node, op: ops.Gather) -> Tensor:
    return add_optional(g, g.Flatten(g.gather_rows(node[op.x], g[op.index])), g[op.base])


@translates(ops.Unique)
def unique_onnx(g: Translation, node: Node, op: ops.Unique) -> list[Tensor]:
    (ids,) = g[op.ids]
    return [ids, g.Unsqueeze(g.arange(g.height(ids)), [1])]  # Repeats cost only time.


@translates(ops.EmbeddingBag)
def embedding_bag_onnx(g: Translation, node: Node, op: ops.EmbeddingBag) -> Tensor:
    spans, ids, weights = g[op.spans], g[op.index], g[op.weights]
    padded_index = g.padded_index(spans)
    rows = g.gather_rows(node[op.x], _pad_column(g, ids, padded_index, -1) if ids else padded_index)
    if weights:
        rows = g.Mul(rows, g.gather_or_fill(weights, padded_index, 0.0))
    total = g.ReduceSum(rows, [1], keepdims=0)
    if op.pooling == "sum":
        return total
    lengths = g.to_float(g.Max(g.lengths(spans), 1))
    return g.Div(total, lengths if op.pooling == "average" else g.Sqrt(lengths))


@translates(ops.EmbeddingBagScale)
def embedding_bag_scale_onnx(g: Translation, node: Node, op: ops.EmbeddingBagScale) -> Tensor:
    counted = _pad_column(
        g,
        g.Where(g.Less(g[op.ids], 0), 0.0, g[op.weights] or 1.0),
        g.padded_index(g[op.spans]),
        0.0,
    )
    size = g.ReduceL2(counted, [1]) if op.sqrt else g.ReduceSum(counted, [1])
    return g.Where(g.Equal(size, 0.0), 0.0, g.Reciprocal(size))


@translates(ops.SegmentMax)
def segment_max_onnx(g: Translation, node: Node, op: ops.SegmentMax) -> list[Tensor]:
    spans = g[op.spans]
    rows, is_empty = (
        g.gather_or_fill(g[op.x], g.padded_index(spans), -math.inf),
        g.Equal(g.lengths(spans), 0),
    )
    argmax = g.Add(g.starts(spans), g.ArgMax(rows, axis=1, keepdims=0))
    maxima = g.ReduceMax(rows, [1], keepdims=0)
    return [g.Where(is_empty, 0.0, maxima), g.Where(is_empty, -1, argmax)]


@translates(ops.SegmentSoftmax)
def segment_softmax_onnx(g: Translation, node: Node, op: ops.SegmentSoftmax) -> Tensor:
    spans = g[op.spans]
    weights = g.Softmax(_pad_column(g, g[op.x], g.padded_index(spans), -math.inf), axis=1)
    return g.Unsqueeze(g.GatherND(weights, g.Concat(*g.segment_positions(spans), axis=1)), [1])


@translates(ops.SequenceConcat)
def sequence_concat_onnx(g: Translation, node: Node, op: ops.SequenceConcat) -> Tensor:
    a = g[op.a]
    segment_ids, positions = g.segment_positions(g[op.spans])
    row_spans = _gather(g, g[op.a_spans], segment_ids)
    beyond = g.Sub(positions, g.lengths(row_spans))
    in_b = g.Add(g.Add(_gather(g, g.starts(g[op.b_spans]), segment_ids), beyond), g.height(a))
    rows = g.Where(g.Less(beyond, 0), g.Add(g.starts(row_spans), positions), in_b)
    return g.Gather(g.Concat(a, g[op.b], axis=0), g.Squeeze(rows, [1]))


@translates_kernel(ragged.row_numbers)
def row_numbers_onnx(g: Translation, node: Node, op: ops.IndexOp) -> Tensor:
    return g.Unsqueeze(g.arange(g.shape(g.count(node.outputs[0].rows))), [1])


@translates_kernel(ragged.unit_spans)
def unit_spans_onnx(g: Translation, node: Node, op: ops.IndexOp) -> Tensor:
    return g.Add(row_numbers_onnx(g, node, op), [0, 1])


@translates_kernel(ragged.flatten_spans)
def flatten_spans_onnx(
    g: Translation, node: Node, op: ops.IndexOp, outer: Tensor, inner: Tensor
) -> Tensor:
    return g.Squeeze(g.Gather(g.Pad(g.stops(inner), [1, 0, 0, 0]), outer), [2])


@translates_kernel(ragged.assert_equal_spans)
def assert_equal_spans_onnx(
    g: Translation, node: Node, op: ops.IndexOp, a: Tensor, b: Tensor
) -> Tensor:
    return g.assert_none(g.Not(g.Equal(a, b)), op.error_message)


@translates_kernel(ragged.spans_to_segment_ids)
def spans_to_segment_ids_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    return g.segment_positions(spans)[0]


@translates_kernel(ragged.segment_positions)
def segment_positions_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    return g.segment_positions(spans)[1]


@translates_kernel(ragged.span_ends)
def span_ends_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    ends = g.Sub(g.stops(spans), 1) if op.constants[0] else g.starts(spans)
    return g.Where(g.Equal(g.lengths(spans), 0), -1, ends)


@translates_kernel(ragged.context_window_rows)
def context_window_rows_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    (start, padded), (segment_ids, positions) = op.constants, g.segment_positions(spans)
    row_spans = _gather(g, spans, segment_ids)
    at = g.Add(positions, range(start, start + node.outputs[0].width))
    beyond, is_before = g.Sub(at, g.lengths(row_spans)), g.Less(at, 0)
    is_outside = g.Or(is_before, g.GreaterOrEqual(beyond, 0))
    if padded:
        return g.Where(is_outside, g.Add(g.Where(is_before, at, beyond), max(0, -start)), -1)
    return g.Where(is_outside, -1, g.Add(g.starts(row_spans), at))


@translates_kernel(ragged.gather_spans)
def gather_spans_onnx(
    g: Translation, node: Node, op: ops.IndexOp, spans: Tensor, index: Tensor
) -> Tensor:
    return g.spans(_gather(g, g.lengths(spans), index))


@translates_kernel(ragged.gather_span_rows)
def gather_span_rows_onnx(
    g: Translation, node: Node, op: ops.IndexOp, selected: Tensor, spans: Tensor, index: Tensor
) -> Tensor:
    segment_ids, positions = g.segment_positions(selected)
    return g.Add(_gather(g, _gather(g, g.starts(spans), index), segment_ids), positions)


@translates_kernel(ragged.concat_spans)
def concat_spans_onnx(g: Translation, node: Node, op: ops.IndexOp, a: Tensor, b: Tensor) -> Tensor:
    return g.Add(a, b)


@translates_kernel(ragged.reshaped_spans)
def reshaped_spans_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    width, new_width = op.constants
    elements = g.Mul(spans, width)
    zero = g.assert_none(g.Greater(g.Mod(elements, new_width), 0), op.error_message)
    return g.Add(g.Div(elements, new_width), zero)


@translates_kernel(ragged.offsets_in_spans)
def offsets_in_spans_onnx(
    g: Translation, node: Node, op: ops.IndexOp, rows: Tensor, spans: Tensor
) -> Tensor:
    return g.Max(g.Sub(rows, g.starts(spans)), 0)
