"""How each op runs, a module for each family. Importing one fills in the registry."""

# ruff: noqa: F401

from paddlish.engine.ops import (
    asserts,
    batch_norm,
    bmm,
    data_parallel,
    effects,
    elementwise,
    gather_scatter,
    labels,
    matmul,
    ragged,
    sampled_softmax,
    selected_columns,
    softmax,
    sources,
    strided_copy,
    views,
)
from paddlish.engine.ops.conv import conv2d, im2col, pool2d
from paddlish.engine.ops.registry import BACKWARD, FORWARD
from paddlish.engine.ops.sequence import beam_search, crf, recurrence, segment_max, structured

__all__ = ["BACKWARD", "FORWARD"]
