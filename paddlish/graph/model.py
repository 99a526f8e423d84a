"""A model as its config records it: layers, parameters and evaluators, with no input types yet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, final

from numpy.typing import NDArray

from paddlish.graph.ir import Value
from paddlish.graph.settings import DataSource, Settings


@final
@dataclass(eq=False)
class Parameter:
    name: str
    shape: tuple[int, int]
    mean: float = 0.0
    spread: float = 0.0
    """The standard deviation of the initial values or, if `uniform`, half their range."""
    uniform: bool = False
    static: bool = False
    learning_rate: float = 1.0
    momentum: float = 0.0
    l1_rate: float = 0.0
    l2_rate: float = 0.0
    clipping_threshold: float = 0.0
    sparse_update: bool = False
    sparsity: float = 0.0
    """The share of the values that training prunes."""
    round_to: float = 0.0
    """Unless it is 0, each pass ends by rounding the values to multiples of it."""
    stream: str | None = None
    """Seeds the random initial values in place of `name`, if the config gave a seed."""
    pretrained: Callable[[NDArray[Any]], None] | None = None
    """Overwrites some or all of the initial values."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def starts_at_zero(self) -> bool:
        return not (self.mean or self.spread or self.pretrained)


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
    """If set, it seeds the layer's random numbers in place of its name."""
    stays_on_host: bool = False
    """Whether it and its parameters stay on the CPU when the rest runs on a GPU."""
    parameters: dict[int | str, str] = field(default_factory=dict)
    """The names of its parameters, by the index of their input or by `"bias"`."""

    @property
    def full_name(self) -> str:
        return self.name + self.scope

    def __str__(self) -> str:
        return f"{self.function} '{self.full_name}'"

    __repr__ = __str__


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """What an evaluator expands into: an accumulator that each batch adds to, and its log text.

    Give `sums` if sums will do, as they need no call into Python. Otherwise give `callback`.
    """

    report: Callable[[Any], str]
    """Formats the accumulator as `name=value`. It is None if `callback` never returned a result."""
    sums: Sequence[Value] = ()
    """The accumulator is a float64 array: the column sums of these values, concatenated."""
    callback_inputs: Sequence[Value] = ()
    callback: Callable[..., Any] | None = None
    """Takes an array for each of `callback_inputs`, valid during the call. `+` merges results."""
    gradients: bool = False
    """Whether `callback` gets gradients in place of values."""
    rebuild: Callable[..., Any] | None = None
    """For an accumulator that is not an array: restores it from the arrays that it was saved as."""


@dataclass(eq=False)
class Evaluator:
    name: str
    function: str
    place: str
    inputs: list[Layer]
    expand: Callable[..., MetricSpec]
    """Turns the values of `inputs` into a metric."""

    @property
    def full_name(self) -> str:
        return self.name

    def __str__(self) -> str:
        return f"{self.function} '{self.name}'"


@dataclass(eq=False)
class Call:
    """One traced call of a function or a class of the config vocabulary."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    place: str = ""
    result: Layer | list[Layer] | None = None
    callers: tuple[Call, ...] = ()
    """The calls of users' `@layer` functions that it was made in, outermost first."""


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
