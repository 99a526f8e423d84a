"""ONNX rules for the overlapping windows in which an encoder reads a long sequence of words."""

from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, translates_kernel
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence import windows as kernels


def _at(g: Translation, x: Tensor, index: Tensor) -> Tensor:
    return g.Gather(x, g.Squeeze(index, [1]))


def _shift(g: Translation, op: ops.IndexOp, number: Tensor, spans: Tensor) -> Tensor:
    size, stride = op.constants
    return g.Max(g.Min(g.Mul(number, stride), g.Sub(g.lengths(spans), size)), 0)


@translates_kernel(kernels.window_spans)
def window_spans_onnx(g: Translation, node: Node, op: ops.IndexOp, spans: Tensor) -> Tensor:
    size, stride = op.constants
    excess = g.Max(g.Sub(g.lengths(spans), size), 0)
    return g.spans(g.Div(g.Add(excess, 2 * stride - 1), stride))


@translates_kernel(kernels.window_token_spans)
def window_token_spans_onnx(
    g: Translation, node: Node, op: ops.IndexOp, windows: Tensor, spans: Tensor
) -> Tensor:
    lengths = _at(g, g.lengths(spans), g.segment_positions(windows)[0])
    return g.spans(g.Min(lengths, op.constants[0]))


@translates_kernel(kernels.window_tokens)
def window_tokens_onnx(
    g: Translation, node: Node, op: ops.IndexOp, tokens: Tensor, windows: Tensor, spans: Tensor
) -> Tensor:
    window, position = g.segment_positions(tokens)
    sample, number = (_at(g, x, window) for x in g.segment_positions(windows))
    spans, last = _at(g, spans, sample), g.Sub(_at(g, g.lengths(tokens), window), 1)
    rows = g.Add(g.Add(g.starts(spans), _shift(g, op, number, spans)), position)
    rows = g.Where(g.Equal(position, last), g.Sub(g.stops(spans), 1), rows)
    return g.Where(g.Equal(position, 0), g.starts(spans), rows)


@translates_kernel(kernels.word_spans)
def word_spans_onnx(g: Translation, node: Node, op: ops.IndexOp, outer: Tensor) -> Tensor:
    counts = g.Sub(g.lengths(outer), 2)
    return g.spans(g.Add(counts, g.assert_none(g.Less(counts, 0), op.error_message)))


@translates_kernel(kernels.word_rows)
def word_rows_onnx(g: Translation, node: Node, op: ops.IndexOp, *inputs: Tensor) -> Tensor:
    (words, outer, inner, spans, windows, tokens), (size, stride) = inputs, op.constants
    sample, k = g.segment_positions(words)
    outer, spans, windows = (_at(g, x, sample) for x in (outer, spans, windows))
    word = _at(g, inner, g.Add(g.Add(g.starts(outer), k), 1))
    position = g.Sub(g.starts(word), g.starts(spans))
    number = g.Div(g.Max(g.Sub(position, (size - stride) // 2), 0), stride)
    number = g.Min(number, g.Sub(g.lengths(windows), 1))
    row = g.Add(_at(g, g.starts(tokens), g.Add(g.starts(windows), number)), position)
    return g.Where(g.Equal(g.lengths(word), 0), -1, g.Sub(row, _shift(g, op, number, spans)))
