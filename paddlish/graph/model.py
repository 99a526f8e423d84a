"""A model as its config records it: layers, parameters and evaluators, with no input types yet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any, final

from paddlish.graph.settings import DataSource, Settings

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from paddlish.graph.ir import Value
    from paddlish.graph.measures import Measure


@final
@dataclass(eq=False)
class Parameter:
    name: str
    shape: tuple[int, int]
    mean: float = 0.0
    spread: float = 0.0
    """The deviation of the initial values or, if `uniform`, their distance from `mean`."""
    uniform: bool = False
    static: bool = False
    learning_rate: float = 1.0
    momentum: float = 0.0
    l1_rate: float = 0.0
    l2_rate: float = 0.0
    clipping_threshold: float = 0.0
    sparse_update: bool = False
    stream: str | None = None
    """What keys its initial values in place of its name, if it has a seed of its own."""
    pretrained: Callable[[NDArray[Any]], None] | None = None
    """Overwrites some or all of the initial values."""

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(eq=False, repr=False)
class Layer:
    name: str
    """Unique within its `scope`."""
    function: str
    """The function that made it, such as `fc_layer`."""
    place: str
    """The config's `file:line`."""
    size: int
    inputs: list[Layer]
    expand: Callable[..., Value] | None
    """Turns the values of `inputs` into ops. A data layer has none."""
    takes_beam_size: bool = False
    """Whether `expand` also takes the trainer's `beam_size`."""
    scope: str = ""
    """`@group` for each recurrent group that it lies in, innermost first."""
    is_cost: bool = False
    seed: int | None = None
    """If set, it keys the layer's random draws in place of its name."""
    stays_on_host: bool = False
    """Whether it and its parameters keep to the CPU when the rest runs on a GPU."""
    parameters: dict[int | str, str] = field(default_factory=dict)
    """The names of those that it uses, by the number of their input or by `"bias"`."""

    @property
    def full_name(self) -> str:
        return self.name + self.scope

    def __str__(self) -> str:
        return f"{self.function} '{self.full_name}'"

    __repr__ = __str__


@dataclass(eq=False)
class Evaluator:
    name: str
    function: str
    place: str
    inputs: list[Layer]
    expand: Callable[..., Measure]
    """Turns the values of `inputs` into something to add up or to watch."""

    @property
    def full_name(self) -> str:
        return self.name

    def __str__(self) -> str:
        return f"{self.function} '{self.name}'"


@dataclass(eq=False)
class Call:
    """One use of a function or a class of the vocabulary."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    place: str = ""
    result: Layer | list[Layer] | None = None


@dataclass
class Model:
    settings: Settings
    layers: list[Layer]
    """In order of creation."""
    parameters: dict[str, Parameter]
    """In order of creation."""
    inputs: list[str]
    """The data layers that a provider feeds, in slot order."""
    outputs: list[Layer]
    evaluators: list[Evaluator] = field(default_factory=list)
    train_data: DataSource | None = None
    test_data: DataSource | None = None
    calls: list[Call] = field(default_factory=list)
    """What the config called to make all this, in order."""
