"""How the engine runs a model. Only the seed, precision and Paddle's own flags change results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from paddlish.graph import Precision

if TYPE_CHECKING:  # The command line imports this for --help.
    from numpy.typing import DTypeLike

MIN_ROUNDED_SIZE = 32
"""Rounding a product with fewer inputs or outputs would cost as much time as it saves."""


@dataclass(frozen=True)
class Tuning:
    """Overrides of the engine's own choices, so that tests reach every path on tiny models."""

    rewrites: bool = True
    always_split: bool = False
    """Split every kernel among all threads, however small."""
    always_lazy: bool = False
    """Update embedding tables row by row wherever that gives the dense result."""
    never_lazy: bool = False
    emulate_bfloat16: bool = False
    """Do without the processor's bfloat16 instructions."""


@dataclass(frozen=True)
class GpuOptions:
    device_id: int = 0
    allow_growth: bool = True
    memory_fraction: float | None = None
    log_placement: bool = False
    soft_placement: bool = False
    """Whether a layer runs on the host if one of its kernels cannot be built for the GPU."""


@dataclass(frozen=True)
class EngineOptions:
    threads: int = 1
    seed: int = 1
    carry_state: bool = False
    """Stateful RNNs: sequence i starts from the final state of the previous batch's sequence i."""
    beam_size: int = 1
    """How many ids `maxid_layer` gives for each row."""
    dtype: "DTypeLike" = "float32"
    precision: Precision = "float32"
    tuning: Tuning = Tuning()
    gpu: GpuOptions | None = None

    def rounds(self, inputs: int, outputs: int) -> bool:
        """Whether a product with weights of this size, and its gradients, round their factors."""
        return self.precision == "bfloat16" and min(inputs, outputs) >= MIN_ROUNDED_SIZE
