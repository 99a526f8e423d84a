"""Batch normalisation."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class BatchNorm(Op):
    """x, scale, [bias], moving mean, moving variance -> x normalised, in NHWC."""

    momentum: float
    """How much of the moving statistics a training batch keeps."""
    use_global_stats: bool | None
    """None uses the batch's statistics in training, and the moving ones otherwise."""
    scatter_inputs = (1, 2)
