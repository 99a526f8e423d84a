"""Lowering of each op to kernel calls, by family. Importing a module registers its rules."""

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
    layer_norm,
    matmul,
    ragged,
    sampled_softmax,
    selected_columns,
    softmax,
    sources,
    strided_copy,
    views,
)
from paddlish.engine.ops.conv import conv2d, im2col, pool2d, response_norm
from paddlish.engine.ops.registry import BACKWARD, FORWARD
from paddlish.engine.ops.sequence import (
    attention,
    beam_search,
    crf,
    ctc,
    metrics,
    ranking,
    recurrence,
    segment_max,
)

__all__ = ["BACKWARD", "FORWARD"]
