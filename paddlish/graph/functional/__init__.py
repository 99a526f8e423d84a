"""The functions that layers compute with, in the manner of `torch.nn.functional`.

Each checks its arguments, adds a few nodes to the graph, and returns their outputs. The general
ones are here. Each other family is a submodule, such as `ragged`, `image` or `loops`.
"""

from paddlish.graph.functional.basic import (
    activate,
    add,
    affine,
    as_real,
    binary,
    columns,
    concat,
    constant,
    cross_entropy,
    detach,
    dropout,
    matmul,
    max_pool,
    multiply,
    objective,
    pool,
    reshape_fixed,
    row_sum,
    sequence_softmax,
    top_ids,
    transpose_fixed,
    unary,
    weight,
)
from paddlish.graph.functional.checks import class_label, dense, expect, ids_below

__all__ = [
    "activate",
    "add",
    "affine",
    "as_real",
    "binary",
    "class_label",
    "columns",
    "concat",
    "constant",
    "cross_entropy",
    "dense",
    "detach",
    "dropout",
    "expect",
    "ids_below",
    "matmul",
    "max_pool",
    "multiply",
    "objective",
    "pool",
    "reshape_fixed",
    "row_sum",
    "sequence_softmax",
    "top_ids",
    "transpose_fixed",
    "unary",
    "weight",
]
