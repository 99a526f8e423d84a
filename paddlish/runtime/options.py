"""How the engine runs a model. Only the seed and Paddle's own flags change results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line imports this for --help.
    from numpy.typing import DTypeLike


@dataclass(frozen=True)
class Tuning:
    """Overrides of the engine's own choices, so that tests reach every path on tiny models."""

    rewrites: bool = True
    always_split: bool = False
    """Split every kernel among all threads, however small."""
    always_lazy: bool = False
    """Update embedding tables row by row wherever that gives the dense result."""
    never_lazy: bool = False


@dataclass(frozen=True)
class GpuOptions:
    device_id: int = 0
    allow_growth: bool = True
    memory_fraction: float | None = None
    log_placement: bool = False


@dataclass(frozen=True)
class EngineOptions:
    threads: int = 1
    seed: int = 1
    carry_state: bool = False
    """Stateful RNNs: sequence i starts from the final state of the previous batch's sequence i."""
    beam_size: int = 1
    """How many ids `maxid_layer` gives for each row."""
    dtype: "DTypeLike" = "float32"
    tuning: Tuning = Tuning()
    gpu: GpuOptions | None = None
