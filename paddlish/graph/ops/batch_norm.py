"""Batch normalisation."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class BatchNorm(Op):
    """x normalised, in NHWC."""

    x = RequiredInput()
    scale = RequiredInput(scatter_gradient=True)
    bias = OptionalInput(scatter_gradient=True)
    moving_mean = RequiredInput()
    moving_variance = RequiredInput()

    momentum: float
    """How much of the moving statistics a training batch keeps."""
    use_global_stats: bool | None
    """None uses the batch's statistics in training, and the moving ones otherwise."""
    epsilon: float
