"""`ModelBuilder`: the names, layers, parameters and settings of the config that is running."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from traceback import FrameSummary
from typing import Any

from paddlish.errors import ConfigError
from paddlish.graph.model import Call, Evaluator, Layer, Model
from paddlish.graph.settings import DataSource, Settings
from paddlish.layers.activations import BaseActivation, LinearActivation
from paddlish.layers.core.parameters import ParameterRegistry
from paddlish.paths import CommandLinePath, beside_first, find_file, is_yaml
from paddlish.user_code import format_location

_PACKAGE = str(Path(__file__).parents[2] / "_")[:-1]


class _ByName(type):
    def __call__(
        cls,
        name: str,
        layer_type: str | None = None,
        parents: object = None,
        activation: object = None,
        num_filters: int | None = None,
        img_norm_type: object = None,
        size: int | None = None,
        outputs: object = None,
        reverse: object = None,
    ) -> Any:
        builder = current_builder()
        layer = builder.find(builder.resolve_name(name, "layer"), builder.place())
        if size not in (None, layer.size):
            raise ConfigError(f"{layer} has the size {layer.size}, but LayerOutput says {size}")
        return layer


@dataclass(eq=False, repr=False)
class LayerOutput(Layer, metaclass=_ByName):
    """A layer as a config sees it, with `name`, `size`, and for images `num_filters`.

    `LayerOutput(name, LayerType.FC_LAYER, ...)` gives the existing layer of that name.
    """

    parents: list["LayerOutput"] = field(default_factory=list)
    """The layers that `outputs` walks through to put the data layers in order."""
    activation: BaseActivation = field(default_factory=LinearActivation)
    num_filters: int | None = None
    height: int | None = None
    width: int | None = None
    reverse: bool | None = None
    builder_call: Call | None = None
    """For a user's own layer: what its function asked of `LayerBuilder`."""
    learnt_arguments: dict[str, Any] = field(default_factory=dict)
    """Those that came from the training data. A saved model has them as if they were given."""

    @property
    def depth(self) -> int:
        return 1

    @property
    def layer_type(self) -> str:
        return self.function.removesuffix("_layer")


@dataclass
class Scope:
    """The top level of a config, or the step of a recurrent group."""

    suffix: str = ""
    layers: dict[str, LayerOutput] = field(default_factory=dict)
    group: Any = None
    """The `StepScope` of a recurrent group's step."""


@dataclass
class Member:
    """The member of an ensemble whose layers are being made."""

    prefix: str
    """It starts the name of each of them."""
    weight: LayerOutput | None
    """It scales each cost: 0 for the samples of the member's own fold, and else 1."""
    counts: Counter[str] = field(default_factory=Counter)


class ModelBuilder:
    """Collects what one config declares. `finish` returns the `Model`."""

    def __init__(self, arguments: Mapping[str, str], path: str, embedding_mode: str | None) -> None:
        self.arguments = arguments
        self.path = path
        self.embedding_mode = embedding_mode
        """If set, the mode of every embedding table."""
        self.given_entries: Sequence[tuple[str, ...] | None] = None, None
        """What the caller gave in place of the config's training and test lists."""
        self.slot_size: Callable[[str, DataSource | None, DataSource | None], int] | None = None
        """Asks the provider of the training and test data for the size of a slot."""
        self.slot_names: Callable[..., list[str] | None] | None = None
        """Asks it, likewise, what each id of a slot stands for."""
        self.slot_summary: Callable[..., dict[str, Any]] | None = None
        """Asks it for the mean, deviation and bounds of a regression's target."""
        self.saved_architecture: Callable[[str], Mapping[str, Any] | None] = lambda name: None
        """That of a pretrained encoder, as the model that the run starts from recorded it."""
        self.callers: tuple[Call, ...] = ()
        """The users' `@layer` functions that are running, outermost first."""
        self.line = ""
        """The config's `file:line`, in a YAML config or while one of `callers` runs."""
        self.key: str | None = None
        """The key under `layers` of the call that a YAML config is about to make."""
        self.on_call: Callable[[Any, inspect.BoundArguments], AbstractContextManager[None]] = (
            lambda function, arguments: nullcontext()
        )
        """Surrounds each traced call, and may first edit its arguments."""
        self.search_space: dict[str, tuple[Any, str]] = {}
        """For `paddlish tune`: by path, a range and the place that gave it."""
        self.reset()

    def reset(self) -> None:
        """Forget all that the config has declared."""
        self.parameters = ParameterRegistry(
            lambda file: find_file(self.with_origin(file), beside_first(self.path))
        )
        self.table_modes: dict[str, str] = {}
        self.scopes = [Scope()]
        self.member: Member | None = None
        self.layers: list[LayerOutput] = []
        self.unfinished: list[LayerOutput] = []
        self.evaluators: list[Evaluator] = []
        self.settings: Settings | None = None
        self.train_data: DataSource | None = None
        self.test_data: DataSource | None = None
        self.inputs: list[tuple[str, str]] = []
        """The names that `inputs` gave, each with its place."""
        self.outputs: list[tuple[LayerOutput | str, str]] = []
        self.calls: list[Call] | None = []
        """Where the config's calls are traced to. None while a traced function is running."""
        self._counts: Counter[str] = Counter()

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    def resolve_name(self, name: str | None, prefix: str) -> str:
        """`name`, or else the next automatic one."""
        if name is None:
            counts = self.member.counts if self.member else self._counts
            counts[prefix] += 1
            name = f"__{prefix}_{counts[prefix] - 1}__"
        elif not isinstance(name, str) or not name or "@" in name:
            raise ConfigError(f"a name must be a string without '@', got {name!r}")
        return name if name.startswith(self.name_prefix) else self.name_prefix + name

    @property
    def name_prefix(self) -> str:
        """Tells apart the members of an ensemble. In a recurrent group, its own name does that."""
        return self.member.prefix if self.member and not self.scope.suffix else ""

    def with_origin(self, path: Any) -> Any:
        """`path`, marked if it is a config argument or lies in one. YAML marks its own."""
        if is_yaml(self.path) or not isinstance(path, str | os.PathLike):
            return path
        folders = tuple(f"{os.path.normpath(x)}/" for x in self.arguments.values() if x)
        is_given = folders and f"{os.path.normpath(path)}/".startswith(folders)
        return CommandLinePath(os.fspath(path)) if is_given else path

    def place(self) -> str:
        """The `file:line` of the user's innermost frame."""
        if self.line:
            return self.line
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        if frame is None:
            return self.path
        return format_location(
            FrameSummary(frame.f_code.co_filename, frame.f_lineno, "", lookup_line=False)
        )

    def add(self, layer: LayerOutput, *, register_name: bool = True) -> None:
        if (
            register_name
            and (other := self.scope.layers.setdefault(layer.name, layer)) is not layer
        ):
            raise ConfigError(f"{layer} has the name of the {other.function} at {other.place}")
        self.layers.append(layer)

    def finish(self) -> Model:
        for layer in self.unfinished:
            raise ConfigError(
                f"{layer} has no input; give it one, or use it in a `with` block", layer.place
            )
        if self.settings is None:
            raise ConfigError("the config never calls settings(batch_size=...)", self.path)
        if not self.outputs:
            raise ConfigError("the config never calls outputs(...)", self.path)
        outputs = [self.find(layer, place) for layer, place in self.outputs]
        return Model(
            self.settings,
            list(self.layers),
            self.parameters.finish(spare_biases=self.settings.optimizer.has_own_decay),
            self._input_order(outputs),
            list(outputs),
            self.evaluators,
            self.train_data,
            self.test_data,
            self.calls or [],
        )

    def find(self, layer: LayerOutput | str, place: str) -> LayerOutput:
        if isinstance(layer, LayerOutput):
            return layer
        if layer not in self.scope.layers:
            raise ConfigError(f"there is no layer called '{layer}'", place)
        return self.scope.layers[layer]

    def _input_order(self, outputs: list[LayerOutput]) -> list[str]:
        for name, place in self.inputs:
            if (layer := self.find(name, place)).expand:
                raise ConfigError(f"inputs() takes data layers, but got {layer}", place)
        if self.inputs:
            return list(dict.fromkeys(name for name, _ in self.inputs))
        evaluated = [layer for evaluator in self.evaluators for layer in evaluator.inputs]
        # Those that only a memory or an evaluator reads come after the others.
        order = [*_depth_first(outputs, lambda layer: layer.parents)]
        order += _depth_first([*outputs, *evaluated], lambda layer: layer.inputs)
        return list(dict.fromkeys(layer.name for layer in order if layer.expand is None))


def _depth_first(roots: list[Any], inputs_of: Callable[[Any], Iterable[Layer]]) -> Iterator[Layer]:
    seen, pending = set(), roots[::-1]
    while pending:
        if (layer := pending.pop()) not in seen:
            seen.add(layer)
            yield layer
            pending += reversed(list(inputs_of(layer)))


_current: ContextVar[ModelBuilder] = ContextVar("builder")


@contextmanager
def building(
    arguments: Mapping[str, str], path: str, embedding_mode: str | None = None
) -> Iterator[ModelBuilder]:
    """Layer functions record into the builder that this yields, until the block ends."""
    token = _current.set(ModelBuilder(arguments, path, embedding_mode))
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def current_builder() -> ModelBuilder:
    if builder := _current.get(None):
        return builder
    raise ConfigError(
        "layers can be made only while a config is read; run it with `paddlish train --config=...`"
    )


def tracing_builder() -> ModelBuilder | None:
    """The current builder, unless the call comes from inside another layer function."""
    builder = _current.get(None)
    return builder if builder and builder.calls is not None else None
