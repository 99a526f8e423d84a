"""Dropout, scaled in testing as in Paddle, or in training (inverted dropout)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import loops, ragged
from paddlish.graph.ir import Kind, Rows, Value, apply
from paddlish.kernels.cpu import ragged as kernels
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["dropout_layer"]


def dropout_layer(
    input: LayerOutput,
    dropout_rate: float | None = None,
    name: str | None = None,
    *,
    keep_prob: float | None = None,
    upscale_in_train: bool = False,
    noise_shape: Sequence[int | None] | None = None,
    seed: int | None = None,
) -> LayerOutput:
    """Zeroes a fraction `dropout_rate` of x in training, and scales x by the rest in testing.

    `keep_prob` is the other way to give the rate. With `upscale_in_train`, training divides by the
    fraction kept and testing changes nothing. `noise_shape` is (samples, features), (samples,
    steps, features) or (samples, channels, height, width); a 1 broadcasts the mask along that axis,
    and None or the axis's own length does not. A sparse input takes no `noise_shape`, and stays
    sparse.

    PyTorch's `nn.Dropout` is `upscale_in_train=True`.
    """
    layer = LayerBuilder("dropout_layer", name, input, name_prefix="dropout", seed=seed)
    layer.require(
        (dropout_rate is None) != (keep_prob is None), "needs either dropout_rate or keep_prob"
    )
    if keep_prob is None:
        rate = layer.float_arg(dropout_rate, "dropout_rate", minimum=0, below=1)
    else:
        rate = 1 - layer.float_arg(keep_prob, "keep_prob")
        layer.require(0 <= rate < 1, f"needs a keep_prob above 0 and at most 1, got {keep_prob}")
    shape = [None, None] if noise_shape is None else arguments.as_list(noise_shape)
    layer.require(
        2 <= len(shape) <= 4, f"needs a noise_shape of 2, 3 or 4 axes, got {noise_shape!r}"
    )
    lengths = [
        None if length in (None, -1) else layer.int_arg(length, "each of noise_shape")
        for length in shape
    ]
    has_steps = len(lengths) == 3
    columns = _column_mask_indices(layer, input, lengths[2 if has_steps else 1 :])

    def drop(x: Value, *keys: Value | None) -> Value:
        op = ops.Dropout(rate, bool(upscale_in_train))
        return apply(op, [x, *keys], x.rows, x.width) if rate else x

    def compute(x: Value) -> Value:
        if x.kind is Kind.SPARSE and noise_shape is None:
            ids, weights = ragged.sparse_parts(x)
            kept = drop(weights or fn.constant(1.0, ids.rows), None, None)
            return ragged.sparse(ids, kept, x.width)
        rows = _row_mask_indices(
            fn.check_dense(x, input.size).rows,
            lengths[0] == 1,
            has_steps and lengths[1] == 1,
            has_steps,
        )
        return drop(x, rows, None if columns is None else fn.constant(columns))

    layer.output.num_filters = input.num_filters
    return layer.finish(input.size, compute)


def _column_mask_indices(layer: LayerBuilder, input: LayerOutput, lengths: list[int | None]) -> Any:
    """For each column, its index in the dropout mask; None if the mask is not broadcast."""
    axes = [input.size]
    if len(lengths) == 3:
        if not input.height or not input.width:
            raise layer.error(f"has a noise_shape for images, but {input} has no height and width")
        axes = [input.size // (input.height * input.width), input.height, input.width]
    wanted = [length or axis for length, axis in zip(lengths, axes, strict=True)]
    fits = all(length in (1, axis) for length, axis in zip(wanted, axes, strict=True))
    layer.require(
        fits, f"has a noise_shape that ends in {wanted}, but its rows have the shape {axes}"
    )
    if wanted == axes:
        return None
    return np.broadcast_to(np.arange(np.prod(wanted), dtype=np.int32).reshape(wanted), axes).ravel()


def _row_mask_indices(
    rows: Rows, across_samples: bool, across_steps: bool, has_steps: bool
) -> Value | None:
    """For each row, its index in the dropout mask; None if the mask is not broadcast."""
    loop = None if rows.level else rows.loop
    if has_steps and not rows.level and not loop and not rows.search:
        raise ConfigError("has a noise_shape with an axis of steps, but its input is no sequence")
    if across_samples and (across_steps or not has_steps):
        return fn.constant(np.int32(0), rows)
    if rows.search or not (across_samples or across_steps):
        return None  # Beam search never trains, so it draws nothing.
    tokens = loop.tokens if loop else rows
    spans = ragged.sample_spans(tokens)
    indices = (
        ragged.segment_ids(tokens, spans)
        if across_steps
        else ragged.index_op(kernels.segment_positions, [spans], tokens, 1)
    )
    return loops.to_time_major(loop, indices) if loop else indices
