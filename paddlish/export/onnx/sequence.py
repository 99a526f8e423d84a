"""Ops that move or pool rows, and the indices and spans that guide them."""

import math
from typing import Any

from paddlish.export.onnx.arithmetic import plus
from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, translates
from paddlish.graph.ir import Node
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import strided_copy


def _pick(g: Translation, x: Tensor, index: Tensor, nothing: float = 0) -> Tensor:
    """The rows of `x` that a column names."""
    return g.padded_rows(x, g.Squeeze(index, [1]), nothing)


def _on_grid(g: Translation, column: Tensor, grid: Tensor, nothing: float) -> Tensor:
    return g.Squeeze(g.padded_rows(column, grid, nothing), [2])


@translates(ops.Gather)
def _(g: Translation, node: Node, x: Tensor, index: Tensor, base: Tensor | None) -> Tensor:
    return plus(g, g.Flatten(g.look_up(node.input(0), index)), base)


@translates(ops.Distinct)
def _(g: Translation, node: Node, ids: Tensor) -> list[Tensor]:
    return [ids, g.Unsqueeze(g.counting(g.height(ids)), [1])]  # Repeats cost only time.


@translates(ops.Bag)
def _(
    g: Translation, node: Any, x: Tensor, spans: Tensor, ids: Tensor | None, weights: Tensor | None
) -> Tensor:
    grid = g.grid(spans)
    rows = g.look_up(node.input(0), _on_grid(g, ids, grid, -1) if ids else grid)
    if weights:
        rows = g.Mul(rows, g.padded_rows(weights, grid, 0.0))
    total = g.ReduceSum(rows, [1], keepdims=0)
    if node.op.pooling == "sum":
        return total
    lengths = g.real(g.Max(g.lengths(spans), 1))
    return g.Div(total, lengths if node.op.pooling == "average" else g.Sqrt(lengths))


@translates(ops.BagScale)
def _(g: Translation, node: Any, spans: Tensor, ids: Tensor, weights: Tensor | None) -> Tensor:
    counted = _on_grid(g, g.Where(g.Less(ids, 0), 0.0, weights or 1.0), g.grid(spans), 0.0)
    size = g.ReduceL2(counted, [1]) if node.op.root else g.ReduceSum(counted, [1])
    return g.Where(g.Equal(size, 0.0), 0.0, g.Reciprocal(size))


@translates(ops.MaxPool)
def _(g: Translation, node: Node, x: Tensor, spans: Tensor, index: None) -> list[Tensor]:
    rows, is_empty = g.padded_rows(x, g.grid(spans), -math.inf), g.Equal(g.lengths(spans), 0)
    winners = g.Add(g.starts(spans), g.ArgMax(rows, axis=1, keepdims=0))
    maxima = g.ReduceMax(rows, [1], keepdims=0)
    return [g.Where(is_empty, 0.0, maxima), g.Where(is_empty, -1, winners)]


@translates(ops.SpanSoftmax)
def _(g: Translation, node: Node, x: Tensor, spans: Tensor) -> Tensor:
    shares = g.Softmax(_on_grid(g, x, g.grid(spans), -math.inf), axis=1)
    return g.Unsqueeze(g.GatherND(shares, g.Concat(*g.places(spans), axis=1)), [1])


@translates(strided_copy.Join)
def _(
    g: Translation, node: Node, a: Tensor, b: Tensor, a_spans: Tensor, b_spans: Tensor, both: Tensor
) -> Tensor:
    owners, places = g.places(both)
    own = _pick(g, a_spans, owners)
    beyond = g.Sub(places, g.lengths(own))
    in_b = g.Add(g.Add(_pick(g, g.starts(b_spans), owners), beyond), g.height(a))
    rows = g.Where(g.Less(beyond, 0), g.Add(g.starts(own), places), in_b)
    return g.Gather(g.Concat(a, b, axis=0), g.Squeeze(rows, [1]))


# Each of the rest is the kernel of its name in `kernels.cpu.indexing`.


@translates("row_numbers")
def _row_numbers(g: Translation, node: Node) -> Tensor:
    return g.Unsqueeze(g.counting(g.shape(g.count(node.outputs[0].rows))), [1])


@translates("unit_spans")
def _(g: Translation, node: Node) -> Tensor:
    return g.Add(_row_numbers(g, node), [0, 1])


@translates("join_spans")
def _(g: Translation, node: Node, outer: Tensor, inner: Tensor) -> Tensor:
    return g.Squeeze(g.Gather(g.Pad(g.stops(inner), [1, 0, 0, 0]), outer), [2])


@translates("compare_spans")
def _(g: Translation, node: Any, a: Tensor, b: Tensor) -> Tensor:
    return g.refusing(g.Not(g.Equal(a, b)), node.op.complaint)


@translates("span_owners")
def _(g: Translation, node: Node, spans: Tensor) -> Tensor:
    return g.places(spans)[0]


@translates("span_positions")
def _(g: Translation, node: Node, spans: Tensor) -> Tensor:
    return g.places(spans)[1]


@translates("span_ends")
def _(g: Translation, node: Any, spans: Tensor) -> Tensor:
    ends = g.Sub(g.stops(spans), 1) if node.op.constants[0] else g.starts(spans)
    return g.Where(g.Equal(g.lengths(spans), 0), -1, ends)


@translates("neighbour_rows")
def _(g: Translation, node: Any, spans: Tensor) -> Tensor:
    (start, padded), (owners, places) = node.op.constants, g.places(spans)
    own = _pick(g, spans, owners)
    at = g.Add(places, range(start, start + node.outputs[0].width))
    beyond, is_before = g.Sub(at, g.lengths(own)), g.Less(at, 0)
    is_outside = g.Or(is_before, g.GreaterOrEqual(beyond, 0))
    if padded:
        return g.Where(is_outside, g.Add(g.Where(is_before, at, beyond), max(0, -start)), -1)
    return g.Where(is_outside, -1, g.Add(g.starts(own), at))


@translates("selected_spans")
def _(g: Translation, node: Node, spans: Tensor, index: Tensor) -> Tensor:
    return g.spans(_pick(g, g.lengths(spans), index))


@translates("selected_rows")
def _(g: Translation, node: Node, selected: Tensor, spans: Tensor, index: Tensor) -> Tensor:
    owners, places = g.places(selected)
    return g.Add(_pick(g, _pick(g, g.starts(spans), index), owners), places)


@translates("summed_spans")
def _(g: Translation, node: Node, a: Tensor, b: Tensor) -> Tensor:
    return g.Add(a, b)


@translates("reshaped_spans")
def _(g: Translation, node: Any, spans: Tensor) -> Tensor:
    width, new_width = node.op.constants
    numbers = g.Mul(spans, width)
    zero = g.refusing(g.Greater(g.Mod(numbers, new_width), 0), node.op.complaint)
    return g.Add(g.Div(numbers, new_width), zero)


@translates("offsets_in_spans")
def _(g: Translation, node: Node, rows: Tensor, spans: Tensor) -> Tensor:
    return g.Max(g.Sub(rows, g.starts(spans)), 0)
