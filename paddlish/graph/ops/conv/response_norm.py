"""Local response normalisation, as a rewrite fuses it."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class LocalResponseNorm(Op):
    """x * (1 + slope * the sum of x² over a window of channels) ** exponent, for NHWC images."""

    x = RequiredInput()

    channels: int
    before: int
    after: int
    """How many channels the window has on each side."""
    slope: float
    exponent: float
