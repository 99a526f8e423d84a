"""The functions that layers compute with, in the manner of `torch.nn.functional`.

Each checks its arguments, adds a few nodes to the graph, and returns their outputs. The general
ones are here. Each other family is a submodule, such as `ragged`, `image` or `loops`.
"""

from paddlish.graph.functional.basic import (
    activation,
    add,
    affine,
    binary,
    concat,
    constant,
    cross_entropy,
    detach,
    dropout,
    loss,
    matmul,
    mul,
    reshape,
    row_sum,
    segment_max,
    segment_reduce,
    sequence_softmax,
    slice_columns,
    to_float,
    topk,
    transpose,
    unary,
    weight,
)
from paddlish.graph.functional.checks import check_dense, check_ids_below, check_kind, class_label

__all__ = [
    "activation",
    "add",
    "affine",
    "binary",
    "check_dense",
    "check_ids_below",
    "check_kind",
    "class_label",
    "concat",
    "constant",
    "cross_entropy",
    "detach",
    "dropout",
    "loss",
    "matmul",
    "mul",
    "reshape",
    "row_sum",
    "segment_max",
    "segment_reduce",
    "sequence_softmax",
    "slice_columns",
    "to_float",
    "topk",
    "transpose",
    "unary",
    "weight",
]
