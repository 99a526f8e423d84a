"""ONNX rules for attention, which pads each batch to its longest sequence, and for positions."""

import math

from onnx import TensorProto

from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, translates, translates_kernel
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence import positions

HIDDEN = -1e30
"""The score of padding. It is finite, so that a query with no keys gets the padding's zeros."""


@translates(ops.Attention)
def attention_onnx(g: Translation, node: Node, op: ops.Attention) -> Tensor:
    width = node.outputs[0].width
    size = width // op.heads
    queries, keys = g.padded_index(g[op.query_spans]), g.padded_index(g[op.key_spans])

    def by_head(x: Tensor, index: Tensor, *order: int) -> Tensor:
        padded = g.Reshape(g.gather_or_fill(x, index, 0.0), [0, 0, op.heads, size])
        return g.Transpose(padded, perm=order)

    q = by_head(g.Mul(g[op.q], 1 / math.sqrt(size)), queries, 0, 2, 1, 3)
    scores = g.MatMul(q, by_head(g[op.k], keys, 0, 2, 3, 1))
    is_hidden = g.Unsqueeze(g.Less(keys, 0), [1, 2])
    if op.causal:
        query_at, key_at = (g.arange(g.Shape(index, start=1)) for index in (queries, keys))
        is_hidden = g.Or(is_hidden, g.Greater(key_at, g.Unsqueeze(query_at, [1])))
    weights = g.Softmax(g.Add(scores, g.Where(is_hidden, HIDDEN, 0.0)), axis=3)
    heads = g.Transpose(g.MatMul(weights, by_head(g[op.v], keys, 0, 2, 1, 3)), perm=[0, 2, 1, 3])
    tokens = g.Concat(*g.segment_positions(g[op.query_spans]), axis=1)
    return g.GatherND(g.Reshape(heads, [0, 0, width]), tokens)


@translates(ops.Sinusoids)
def sinusoids_onnx(g: Translation, node: Node, op: ops.Sinusoids) -> Tensor:
    width = node.outputs[0].width
    at, base, even, size, phase = (
        g.Cast(x, to=TensorProto.DOUBLE)
        for x in (
            g[op.positions],
            op.base,
            [j - j % 2 for j in range(width)],
            width,
            [j % 2 * math.pi / 2 for j in range(width)],
        )
    )
    return g.to_float(g.Sin(g.Add(g.Div(at, g.Pow(base, g.Div(even, size))), phase)))


@translates_kernel(positions.assert_max_length)
def assert_max_length_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    return g.assert_none(g.Greater(g.lengths(spans), op.constants[0]), op.error_message)
