"""Layer normalisation."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class LayerNorm(Op):
    """gain * (x - mean) / sqrt(variance + epsilon) + bias, by the statistics of each row."""

    x = RequiredInput()
    gain = RequiredInput()
    bias = OptionalInput()

    epsilon: float
    is_per_sample = True
