"""Dropout, by Paddle's rule or by TensorFlow's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import loops
from paddlish.graph.ir import Rows, Value, apply
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Draft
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
    """Zeroes a share `dropout_rate` of x in training, and scales x by the rest in testing.

    `keep_prob` is the other way to give the rate. With `upscale_in_train`, training divides by the
    share that is kept and testing changes nothing. `noise_shape` is (samples, features), (samples,
    steps, features) or (samples, channels, height, width); a 1 shares one decision along that axis,
    and None or the axis's own length does not.
    """
    layer = Draft("dropout_layer", name, input, stem="dropout", seed=seed)
    layer.require(
        (dropout_rate is None) != (keep_prob is None), "needs either dropout_rate or keep_prob"
    )
    if keep_prob is None:
        rate = layer.number(dropout_rate, "dropout_rate", least=0, below=1)
    else:
        rate = 1 - layer.number(keep_prob, "keep_prob")
        layer.require(0 <= rate < 1, f"needs a keep_prob above 0 and at most 1, got {keep_prob}")
    shape = [None, None] if noise_shape is None else arguments.listed(noise_shape)
    layer.require(
        2 <= len(shape) <= 4, f"needs a noise_shape of 2, 3 or 4 axes, got {noise_shape!r}"
    )
    lengths = [
        None if length in (None, -1) else layer.whole(length, "each of noise_shape")
        for length in shape
    ]
    has_steps = len(lengths) == 3
    columns = _column_keys(layer, input, lengths[2 if has_steps else 1 :])

    def compute(x: Value) -> Value:
        rows = _row_keys(
            fn.dense(x, input.size).rows, lengths[0] == 1, has_steps and lengths[1] == 1, has_steps
        )
        keys = None if columns is None else fn.constant(columns)
        return (
            apply(ops.Dropout(rate, bool(upscale_in_train)), [x, rows, keys], x.rows, x.width)
            if rate
            else x
        )

    layer.output.num_filters = input.num_filters
    return layer.finish(input.size, compute)


def _column_keys(layer: Draft, input: LayerOutput, lengths: list[int | None]) -> Any:
    """For each column, the number of its decision; None if each has its own."""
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


def _row_keys(
    rows: Rows, across_samples: bool, across_steps: bool, has_steps: bool
) -> Value | None:
    """For each row, the number of its decision; None if each has its own."""
    loop = None if rows.level else rows.loop
    if has_steps and not rows.level and not loop and not rows.search:
        raise ConfigError("has a noise_shape with an axis of steps, but its input is no sequence")
    if across_samples and (across_steps or not has_steps):
        return fn.constant(np.int32(0), rows)
    if rows.search or not (across_samples or across_steps):
        return None  # A search never trains, so it draws nothing.
    tokens = loop.tokens if loop else rows
    spans = ragged.sample_spans(tokens)
    keys = (
        ragged.owners(tokens, spans)
        if across_steps
        else ragged.arrange("span_positions", [spans], tokens, 1)
    )
    return loops.enter(loop, keys) if loop else keys
