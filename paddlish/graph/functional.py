"""What layers compute with. Each function checks its values and adds a few nodes to the graph.

An error's message continues the layer's name, as in "fc_layer 'hidden' needs dense rows".
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from paddlish.errors import ConfigError
from paddlish.graph.ir import Kind, Node, Rows, Value, apply
from paddlish.graph.model import Parameter
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged
from paddlish.graph.slots import Slot

# Checks


def expect(x: Value, *kinds: Kind, width: int | None = None, role: str = "its input") -> Value:
    if x.kind not in kinds:
        wanted = " or ".join(kind.value for kind in kinds)
        hint = ""
        if Kind.REAL in kinds and role == "its label":
            hint = "; declare it a dense_vector, or use a cost that takes classes"
        elif Kind.REAL in kinds:
            hint = (
                f"; pass it through {'embedding_layer' if x.kind is Kind.IDS else 'fc_layer'} first"
            )
        raise ConfigError(f"needs {wanted} as {role}, but {_source(x)} gives {x.kind.value}{hint}")
    if width is not None and x.width != width:
        raise ConfigError(f"needs size {width} for {role}, but {_source(x)} gives size {x.width}")
    return x


def dense(x: Value, width: int | None = None, role: str = "its input") -> Value:
    return expect(x, Kind.REAL, width=width, role=role)


def _source(x: Value) -> str:
    if isinstance(x.op, ops.Feed | ops.Sparse):
        return f"the provider's slot for {x.node.owner}"
    return str(x.node.owner or "the layer before")


def ids_below(
    ids: Value, limit: int, reason: str, *, may_skip: bool = False, role: str = "its input"
) -> Value:
    """Make sure that no id reaches `limit`: a slot's when it is read, and a layer's right now."""
    expect(ids, Kind.IDS, width=1, role=role)
    if isinstance(ids.id_range, Slot):
        ids.id_range.narrow(limit, reason, may_skip=may_skip)
    elif ids.id_range is None or ids.id_range > limit:
        raise ConfigError(
            f"needs ids below {limit}, {reason}, but {_source(ids)} has {ids.id_range} ids"
        )
    return ids


def class_label(label: Value, x: Value, classes: int | None = None) -> Value:
    """The ids of `label`, one for each row of the prediction `x`."""
    limit = classes or x.width
    ids_below(label, limit, "the number of classes that the model predicts", role="its label")
    return ragged.align(label, x.rows, "its input and its label")


# Sources and views


def weight(parameter: Parameter) -> Value:
    rows, width = parameter.shape
    return apply(ops.Weight(parameter), [], Rows(count=rows), width)


def constant(values: ArrayLike, rows: Rows | None = None) -> Value:
    """A fixed matrix or, with `rows`, one row repeated for each of them. int32 gives ids."""
    matrix = np.atleast_2d(values)
    kind = Kind.IDS if matrix.dtype == np.int32 else Kind.REAL
    op = ops.Constant(matrix if kind is Kind.IDS else matrix.astype(np.float64))
    return apply(op, [], rows or Rows(count=len(matrix)), matrix.shape[1], kind)


def detach(x: Value) -> Value:
    return apply(ops.Detach(), [x], x.rows, x.width) if x.kind is Kind.REAL else x


def columns(x: Value, start: int, width: int) -> Value:
    if (start, width) == (0, x.width):
        return x
    y = apply(ops.Columns(start), [x], x.rows, width, x.kind)
    y.id_range = x.id_range
    return y


def reshape_fixed(x: Value, rows: int, width: int, offset: int = 0) -> Value:
    """Some of the numbers of a parameter, or of another fixed matrix, in a shape of their own."""
    return apply(ops.Reshape(offset), [x], Rows(count=rows), width)


def transpose_fixed(x: Value) -> Value:
    return apply(ops.Transpose(), [x], Rows(count=x.width), x.rows.count or 0)


# Products and lookups


def matmul(x: Value, w: Value, *, transposed: bool = False) -> Value:
    """x @ w for a fixed `w`. Sparse rows stay sparse."""
    shape = (w.rows.count or 0, w.width)
    depth, width = shape[::-1] if transposed else shape
    if x.kind is Kind.SPARSE:
        ids, weights = ragged.sparse_parts(x)
        ids_below(ids, depth, "the size of the data layer")
        table = transpose_fixed(w) if transposed else w
        return apply(ops.Bag(), [table, ids.rows.spans, ids, weights], x.rows, width)
    expect(x, Kind.REAL, Kind.SPARSE, width=depth if x.kind is Kind.REAL else None)
    return apply(ops.MatMul(transposed), [x, w, None], x.rows, width)


# Element by element


def unary(formula: str, x: Value, p: float = 0.0, q: float = 0.0) -> Value:
    return apply(ops.Unary(formula, float(p), float(q)), [dense(x)], x.rows, x.width)


def binary(formula: str, a: Value, b: Value) -> Value:
    rows = b.rows if a.rows.count == 1 else a.rows
    if dense(a).width != dense(b).width and 1 not in (a.width, b.width):
        raise ConfigError(f"needs equal sizes, got {a.width} and {b.width}")
    return apply(ops.Binary(formula), [a, ragged.align(b, rows)], rows, max(a.width, b.width))


def add(*terms: Value | None) -> Value:
    """The sum of the terms that are not None, on the rows of the first."""
    first, *others = (term for term in terms if term)
    return reduce(lambda total, term: binary("add", total, term), others, dense(first))


def multiply(a: Value, b: Value) -> Value:
    return binary("multiply", a, b)


def affine(x: Value, slope: float, intercept: float = 0.0) -> Value:
    return dense(x) if (slope, intercept) == (1, 0) else unary("affine", x, slope, intercept)


def activate(name: str, x: Value) -> Value:
    if name == "linear":
        return x
    if name == "softmax":
        return apply(ops.Softmax(), [dense(x)], x.rows, x.width)
    if name == "sequence_softmax":
        return sequence_softmax(x)
    return unary(name, x)


def as_real(ids: Value) -> Value:
    return apply(ops.AsReal(), [ids], ids.rows, ids.width)


def dropout(x: Value, rate: float) -> Value:
    return apply(ops.Dropout(rate), [dense(x), None, None], x.rows, x.width) if rate else x


# Along a row


def row_sum(x: Value) -> Value:
    return x if dense(x).width == 1 else apply(ops.RowSum(), [x], x.rows, 1)


def concat(parts: Sequence[Value]) -> Value:
    rows = parts[0].rows
    aligned = [ragged.align(dense(part), rows) for part in parts]
    if len(aligned) == 1:
        return aligned[0]
    return apply(ops.Concat(), aligned, rows, sum(part.width for part in parts))


def top_ids(x: Value, count: int = 1) -> tuple[Value, Value]:
    """The columns of each row's `count` largest values, best first, and those values."""
    node = Node(ops.TopIds(), [dense(x)])
    ids = node.add_output(x.rows, min(count, x.width), Kind.IDS)
    ids.id_range = x.width
    return ids, node.add_output(x.rows, ids.width)


def cross_entropy(p: Value, label: Value) -> Value:
    return apply(ops.CrossEntropy(), [dense(p), class_label(label, p), None], p.rows, 1)


def objective(cost: Value, scale: float = 1.0) -> Value:
    return apply(ops.Objective(scale), [cost], cost.rows, cost.width)


# Along a sequence


def pool(x: Value, spans: Value, pooling: ops.Pooling) -> Value:
    return apply(ops.Bag(pooling), [dense(x), spans, None, None], spans.rows, x.width)


def max_pool(x: Value, spans: Value) -> tuple[Value, Value]:
    """The maxima over each span, and the rows of `x` that hold them; 0 and -1 if it is empty."""
    node = Node(ops.MaxPool(), [dense(x), spans, None])
    return node.add_output(spans.rows, x.width), node.add_output(spans.rows, x.width, Kind.IDS)


def sequence_softmax(x: Value) -> Value:
    spans = ragged.sequence_spans(dense(x, 1, "a sequence softmax").rows)
    return apply(ops.SpanSoftmax(), [x, spans], x.rows, 1)
