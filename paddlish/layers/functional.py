"""The public functions that a layer computes with, which users import as `paddlish.extend.fn`.

A saved model holds a user's layer as calls of the functions in `__all__`. So their names and
parameters must stay, and each must refuse any argument that would make a kernel read out of bounds.
"""

from typing import Literal

from paddlish.errors import ConfigError
from paddlish.graph.functional import embedding, labels, ragged
from paddlish.graph.functional.basic import (
    add,
    affine,
    binary,
    concat,
    constant,
    cross_entropy,
    detach,
    div,
    dropout,
    matmul,
    mul,
    reshape,
    row_sum,
    segment_max,
    segment_reduce,
    sequence_softmax,
    slice_columns,
    softmax,
    sub,
    to_float,
    topk,
    transpose,
    unary,
    weight,
)
from paddlish.graph.functional.checks import check_dense, check_ids_below, fixed_height
from paddlish.graph.ir import Value
from paddlish.graph.ops import Pooling
from paddlish.graph.tracing import traceable
from paddlish.kernels import formulas
from paddlish.layers import activations
from paddlish.layers.core.arguments import MAX_SIZE, choice_arg, int_arg

__all__ = [
    "abs",
    "add",
    "affine",
    "binary",
    "check_dense",
    "check_ids_below",
    "concat",
    "constant",
    "context",
    "cross_entropy",
    "dense_label",
    "detach",
    "div",
    "dropout",
    "exp",
    "expand",
    "first",
    "last",
    "log",
    "lookup",
    "matmul",
    "mul",
    "pool",
    "pow",
    "relu",
    "reshape",
    "row_sum",
    "sequence_softmax",
    "sigmoid",
    "slice_columns",
    "softmax",
    "softplus",
    "sqrt",
    "square",
    "sub",
    "tanh",
    "to_float",
    "topk",
    "transpose",
    "unary",
    "weight",
]

# Elementwise


@traceable
def abs(x: Value) -> Value:
    return activations.AbsActivation().apply(x)


@traceable
def exp(x: Value) -> Value:
    return activations.ExpActivation().apply(x)


@traceable
def log(x: Value) -> Value:
    return activations.LogActivation().apply(x)


@traceable
def relu(x: Value) -> Value:
    return activations.ReluActivation().apply(x)


@traceable
def sigmoid(x: Value) -> Value:
    return activations.SigmoidActivation().apply(x)


@traceable
def softplus(x: Value) -> Value:
    """ln(1 + exp(x)), with x clamped to [-40, 40]."""
    return activations.SoftReluActivation().apply(x)


@traceable
def square(x: Value) -> Value:
    return activations.SquareActivation().apply(x)


@traceable
def tanh(x: Value) -> Value:
    return activations.TanhActivation().apply(x)


@traceable
def sqrt(x: Value) -> Value:
    return unary(formulas.Sqrt(), x)


@traceable
def pow(a: Value, b: Value) -> Value:
    return binary(formulas.Power(), a, b)


# Sequences

_POOLING: dict[str, Pooling] = {"sum": "sum", "mean": "average", "sqrtn": "squarerootn"}


@traceable
def pool(x: Value, method: Literal["sum", "mean", "sqrtn", "max"]) -> Value:
    """Each sample's sequence as one row. An empty one gives zeros."""
    choice_arg(method, "pool's method", [*_POOLING, "max"])
    spans = ragged.sequence_spans(x.rows)
    if method == "max":
        return segment_max(x, spans)[0]
    return segment_reduce(x, spans, _POOLING[method])


@traceable
def first(x: Value) -> Value:
    """The first row of each sample's sequence."""
    return ragged.gather(x, ragged.span_ends(ragged.sequence_spans(x.rows), last=False))


@traceable
def last(x: Value) -> Value:
    """The last row of each sample's sequence."""
    return ragged.gather(x, ragged.span_ends(ragged.sequence_spans(x.rows), last=True))


@traceable
def expand(x: Value, like: Value) -> Value:
    """Each sample's row, repeated for each token of its sequence in `like`."""
    if x.rows.count:
        raise ConfigError("needs a row for each sample to expand, not a weight or a constant")
    spans = ragged.sequence_spans(like.rows)
    return ragged.gather(ragged.align(x, spans.rows), ragged.segment_ids(like.rows, spans))


@traceable
def context(x: Value, start: int, count: int) -> Value:
    """For each token, the rows of `count` tokens from the offset `start` on, side by side.

    Zeros stand for those outside its sequence. `context(x, -1, 1)` is the token before.
    """
    start, count = int_arg(start, "context's start", -MAX_SIZE), int_arg(count, "context's count")
    return ragged.gather(check_dense(x), ragged.context_index(x.rows, start, count))


# Ids and labels


@traceable
def lookup(table: Value, x: Value) -> Value:
    """The row of `table` for each id, or the weighted sum of the rows that a sparse row names."""
    fixed_height(table, "its table")
    return embedding.embedding(table, x)


@traceable
def dense_label(label: Value, like: Value) -> Value:
    """A label of any type as dense rows in the shape of `like`. An id becomes a one-hot row."""
    return labels.to_dense(label, check_dense(like))
