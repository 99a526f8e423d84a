"""What a config says about training and data, apart from its layers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Method = Literal["momentum", "adagrad", "decayed_adagrad", "rmsprop", "adadelta", "adam", "adamax"]
EmbeddingMode = Literal["training", "inference", "backward_pass_only"]


@dataclass(frozen=True)
class Optimizer:
    method: Method = "momentum"
    rho: float = 0.95
    epsilon: float = 1e-6
    beta1: float = 0.9
    beta2: float = 0.999
    sparse_momentum: bool = False
    """Whether momentum keeps moving a `sparse_update` row in batches that do not read it."""


@dataclass(frozen=True)
class Schedule:
    name: str = "poly"
    rate: float = 1e-3
    a: float = 0.0
    b: float = 0.0
    steps: tuple[tuple[int, float], ...] = ()
    """The (bound, factor) pairs of `manual` and `pass_manual`."""


@dataclass(frozen=True)
class Averaging:
    window: float
    """The fraction of all batches so far that the average covers. It is positive."""
    max_window: int | None = None


@dataclass(frozen=True)
class Settings:
    batch_size: int
    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    averaging: Averaging | None = None


@dataclass(frozen=True)
class DataSource:
    """Where the training or the test samples come from."""

    files: str | tuple[str, ...]
    """The name of a list file, or the entries themselves."""
    module: str | None
    obj: str | Callable[..., Any]
    """The provider's name in `module`, or the provider itself."""
    args: dict[str, Any] = field(default_factory=dict)
    place: str = ""
    """The config line that declared it."""
