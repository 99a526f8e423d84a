"""What a config says about training and data, apart from its layers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from paddlish.graph import Precision
from paddlish.graph.lr_schedule import Schedule
from paddlish.graph.optimizer import Optimizer

BUILT_IN_MODULE = "paddlish"
"""The `module` of a data source whose provider is built in or installed."""


@dataclass(frozen=True)
class Averaging:
    window: float
    """The fraction of all batches so far that the average covers. It is positive."""
    max_window: int | None = None


@dataclass(frozen=True)
class Settings:
    batch_size: int
    optimizer: Optimizer
    schedule: Schedule
    averaging: Averaging | None = None
    num_passes: int | None = None
    """The length of a run that has no `--num_passes`."""
    precision: Precision = "float32"
    """That of a run that has no `--precision`."""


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
