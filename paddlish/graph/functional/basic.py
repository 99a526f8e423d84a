"""Graph builders for the general ops: sources, views, matmul, elementwise ops and reductions."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.functional.checks import (
    check_dense,
    check_ids_below,
    check_kind,
    class_label,
    fixed_height,
)
from paddlish.graph.ir import Kind, Node, Rows, Value, apply
from paddlish.graph.model import Parameter
from paddlish.graph.tracing import traceable
from paddlish.kernels import formulas

# Sources and views


@traceable
def weight(parameter: Parameter) -> Value:
    """The value of a parameter."""
    rows, width = parameter.shape
    value = apply(ops.Weight(parameter), [], Rows(count=rows), width)
    return unary(formulas.KeepZeros(), value) if parameter.sparsity else value


@traceable
def constant(values: ArrayLike, rows: Rows | None = None) -> Value:
    """A constant matrix or, with `rows`, one row broadcast to them. int32 values give ids."""
    matrix = np.atleast_2d(values)
    if matrix.ndim > 2 or not matrix.size or (rows and len(matrix) not in (1, rows.count)):
        wanted = "one row to broadcast" if rows else "a number, a row or a matrix"
        raise ConfigError(f"needs {wanted} as a constant, got the shape {np.shape(values)}")
    kind = Kind.IDS if matrix.dtype == np.int32 else Kind.DENSE
    op = ops.Constant(matrix if kind is Kind.IDS else matrix.astype(np.float64))
    return apply(op, [], rows or Rows(count=len(matrix)), matrix.shape[1], kind)


@traceable
def detach(x: Value) -> Value:
    """`x`, with no gradient flowing back through it."""
    return apply(ops.Detach(), [x], x.rows, x.width) if x.kind is Kind.DENSE else x


@traceable
def slice_columns(x: Value, start: int, width: int) -> Value:
    """x[:, start : start + width], as a view."""
    if (start, width) == (0, x.width):
        return x
    if not 0 <= start < start + width <= check_kind(x, Kind.DENSE, Kind.IDS).width:
        raise ConfigError(f"cannot take {width} columns from column {start} of {x.width}")
    y = apply(ops.Slice(start), [x], x.rows, width, x.kind)
    y.id_range = x.id_range
    return y


@traceable
def reshape(x: Value, rows: int, width: int, offset: int = 0) -> Value:
    """A view of a fixed-height matrix, such as a parameter, from element `offset` on."""
    size = fixed_height(x, "what it reshapes") * x.width
    if min(rows, width) < 1 or not 0 <= offset <= size - rows * width:
        raise ConfigError(f"cannot take {rows} x {width} values from element {offset} of {size}")
    return apply(ops.Reshape(offset), [x], Rows(count=rows), width)


@traceable
def transpose(x: Value) -> Value:
    """The transpose of a fixed-height matrix, such as a parameter."""
    return apply(ops.Transpose(), [x], Rows(count=x.width), fixed_height(x, "what it transposes"))


# Matrix products


@traceable
def matmul(x: Value, w: Value, *, transposed: bool = False) -> Value:
    """x @ w, or x @ w.T, for a `w` of fixed height. A sparse `x` is never made dense."""
    shape = (fixed_height(w, "the right side of a matmul"), w.width)
    k, width = shape[::-1] if transposed else shape
    if x.kind is Kind.SPARSE:
        ids, weights = ragged.sparse_parts(x)
        check_ids_below(ids, k, "the size of the data layer")
        table = transpose(w) if transposed else w
        return apply(ops.EmbeddingBag(), [table, ids.rows.spans, ids, weights], x.rows, width)
    check_kind(x, Kind.DENSE, Kind.SPARSE, width=k if x.kind is Kind.DENSE else None)
    return apply(ops.MatMul(transposed), [x, w], x.rows, width)


# Elementwise


@traceable
def unary(formula: formulas.UnaryFormula, x: Value) -> Value:
    """The formula of each element."""
    if not (isinstance(formula, formulas.UnaryFormula) and hasattr(formula, "value")):
        raise ConfigError(f"needs a UnaryFormula that defines value, got {formula!r}")
    return apply(ops.Unary(formula), [check_dense(x)], x.rows, x.width)


@traceable
def binary(formula: formulas.BinaryFormula, a: Value, b: Value) -> Value:
    """The formula of each pair of elements. One row or column broadcasts."""
    if not (isinstance(formula, formulas.BinaryFormula) and hasattr(formula, "value")):
        raise ConfigError(f"needs a BinaryFormula that defines value, got {formula!r}")
    rows = b.rows if a.rows.count == 1 else a.rows
    if check_dense(a).width != check_dense(b).width and 1 not in (a.width, b.width):
        raise ConfigError(f"needs equal sizes, got {a.width} and {b.width}")
    return apply(ops.Binary(formula), [a, ragged.align(b, rows)], rows, max(a.width, b.width))


@traceable
def add(*terms: Value | None) -> Value:
    """The sum of the terms that are not None, on the rows of the first."""
    first, *others = (term for term in terms if term)
    return reduce(
        lambda total, term: binary(formulas.Add(), total, term), others, check_dense(first)
    )


@traceable
def mul(a: Value, b: Value) -> Value:
    return binary(formulas.Multiply(), a, b)


@traceable
def sub(a: Value, b: Value) -> Value:
    return binary(formulas.Subtract(), a, b)


@traceable
def div(a: Value, b: Value) -> Value:
    return binary(formulas.Divide(), a, b)


@traceable
def affine(x: Value, slope: float, intercept: float = 0.0) -> Value:
    """slope * x + intercept."""
    if (slope, intercept) == (1, 0):
        return check_dense(x)
    return unary(formulas.Affine(slope, intercept), x)


@traceable
def to_float(ids: Value) -> Value:
    """Cast ids to floating point."""
    return apply(ops.Cast(), [check_kind(ids, Kind.IDS)], ids.rows, ids.width)


@traceable
def dropout(x: Value, rate: float) -> Value:
    """Zero a fraction `rate` of `x` in training, and scale by 1 - rate otherwise."""
    if not 0 <= rate < 1:
        raise ConfigError(f"needs a dropout rate of at least 0 and below 1, got {rate}")
    return apply(ops.Dropout(rate), [check_dense(x)], x.rows, x.width) if rate else x


# Along each row


@traceable
def row_sum(x: Value) -> Value:
    """x.sum(dim=1, keepdim=True)."""
    return x if check_dense(x).width == 1 else apply(ops.RowSum(), [x], x.rows, 1)


@traceable
def softmax(x: Value) -> Value:
    """The softmax of each row."""
    return apply(ops.Softmax(), [check_dense(x)], x.rows, x.width)


@traceable
def concat(parts: Sequence[Value]) -> Value:
    """Concatenate along the columns."""
    rows = parts[0].rows
    aligned = [ragged.align(check_dense(part), rows) for part in parts]
    if len(aligned) == 1:
        return aligned[0]
    return apply(ops.Concat(), aligned, rows, sum(part.width for part in parts))


@traceable
def topk(x: Value, count: int = 1) -> tuple[Value, Value]:
    """(indices, values) of each row's `count` largest elements, largest first."""
    if count < 1:
        raise ConfigError(f"needs a count of at least 1 for topk, got {count}")
    node = Node(ops.TopK(), [check_dense(x)])
    ids = node.add_output(x.rows, min(count, x.width), Kind.IDS)
    ids.id_range = x.width
    return ids, node.add_output(x.rows, ids.width)


@traceable
def cross_entropy(p: Value, label: Value) -> Value:
    """-ln p[label] for each row. `p` holds probabilities, not logits."""
    return apply(ops.CrossEntropy(), [check_dense(p), class_label(label, p)], p.rows, 1)


def loss(cost: Value, scale: float = 1.0) -> Value:
    """Add scale * cost.sum() to what training minimises. Returns `cost`, detached."""
    return apply(ops.Loss(scale), [cost], cost.rows, cost.width)


# Along each span


def segment_reduce(x: Value, spans: Value, pooling: ops.Pooling) -> Value:
    """The sum of the rows in each span, divided as `pooling` says."""
    return apply(ops.EmbeddingBag(pooling), [check_dense(x), spans], spans.rows, x.width)


def segment_max(x: Value, spans: Value) -> tuple[Value, Value]:
    """(maxima, argmax rows of `x`) for each span; 0 and -1 for an empty one."""
    node = Node(ops.SegmentMax(), [check_dense(x), spans])
    return node.add_output(spans.rows, x.width), node.add_output(spans.rows, x.width, Kind.IDS)


@traceable
def sequence_softmax(x: Value) -> Value:
    """The softmax of a single column over each sequence."""
    spans = ragged.sequence_spans(check_dense(x, 1, "a sequence softmax").rows)
    return apply(ops.SegmentSoftmax(), [x, spans], x.rows, 1)
