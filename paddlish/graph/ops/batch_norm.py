"""Batch normalisation."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class BatchNorm(Op):
    """x, scale, [bias], moving mean, moving variance -> x normalised, in NHWC."""

    fraction: float
    """How much of the moving statistics a training batch keeps."""
    uses_moving: bool | None
    """None uses the batch's statistics in training, and the moving ones otherwise."""
    scatters = (1, 2)
