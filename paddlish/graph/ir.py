"""The dataflow IR that layers expand into: nodes, the values between them, and their rows.

A value is a matrix with a fixed width. Its height depends on the batch, and is a symbolic
dimension, a `Rows`. Sequences are ragged, never padded: each token is a row, and each sample has a
span of them, which is a [start, stop) range of rows.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, ClassVar, Protocol, TypeVar, final, overload

from paddlish.errors import ConfigError
from paddlish.graph.slots import Slot

_T = TypeVar("_T")


class Kind(Enum):
    """The element type and layout of a value."""

    DENSE = "dense rows"
    IDS = "ids"
    """int32: the ids of a provider, or row numbers and spans."""
    SPARSE = "sparse rows"
    """A pair of ids and weights (CSR). Only graph builders see it; no kernel does."""


class Coverage(IntEnum):
    """Which rows of its source an index reads. Composing two indices gives the larger member."""

    ONCE = 0
    """Every row exactly once."""
    MANY = 1
    """Most rows several times."""
    MANY_OR_NONE = 2
    """The same, and negative entries read nothing."""
    SOME = 3
    """Perhaps just a few rows, or nothing."""


@dataclass(eq=False)
class Rows:
    """A symbolic height. The rows of two values correspond if they have the same `Rows`."""

    count: int | None = None
    """Set if the height is the same in every batch, as a parameter's is."""
    parent: Rows | None = None
    spans: Value | None = None
    """For each row of `parent`, the [start, stop) of its rows here. The spans are contiguous."""
    height_source: Value | None = None
    """The value whose node computes the height."""
    loop: Loop | None = None
    """Set on the rows of a loop's steps, which the layers inside it see as samples."""
    search: BeamSearch | None = None
    """Set on the live hypotheses of a beam search, which the layers inside it see as samples."""
    is_unique: bool = False
    """Whether these are the unique ids of a lookup."""
    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def level(self) -> int:
        """0 for samples, 1 for the tokens of sequences, 2 for those of nested sequences."""
        return self.parent.level + 1 if self.parent else 0

    @property
    def root(self) -> Rows:
        """The samples that these rows belong to."""
        return self.parent.root if self.parent else self

    @property
    def depth(self) -> int:
        """How many loops and beam searches these rows are nested in."""
        steps = self.root.loop or self.root.search
        return steps.samples.depth + 1 if steps else 0

    def cached(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Memoize `make()` by `key`, so that layers which need the same index build it once."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]  # type: ignore[no-any-return]


@dataclass(eq=False)
class Loop:
    """The time steps of a recurrence. `graph.functional.loops` explains them."""

    rows: Rows
    """One row for each step of each sequence, in time-major order."""
    tokens: Rows
    """The same rows in batch-major order."""
    spans: Value
    """For each sample, the span of its `tokens`."""
    reverse: bool
    order: Value
    """For each of `rows`, its row of `tokens`."""
    position: Value
    """For each of `tokens`, its row of `rows`."""
    sample_ids: Value
    """For each of `rows`, its sample."""
    previous: Value
    """For each of `rows`, the row of the step before, or -1."""
    boot_index: Value
    """For each of `rows`, its sample if this is the first step, or -1."""
    steps: Value
    """The span of `rows` that each step covers."""
    step_ranges: Value
    """The span of `steps` for each step of the enclosing loop; one span if there is none."""

    @property
    def samples(self) -> Rows:
        return self.tokens.root

    @property
    def outer(self) -> Loop | None:
        return self.samples.loop


@dataclass(eq=False)
class BeamSearch:
    """A beam search. Unlike a loop's, its rows are those of the current step alone."""

    rows: Rows
    """One row for each live hypothesis."""
    samples: Rows
    sample_ids: Value
    """For each hypothesis, its sample."""
    previous: Value
    """For each hypothesis, the row of its parent in the step before, or -1."""
    boot_index: Value
    """For each hypothesis, its sample if this is the first step, or -1."""
    token: Value
    """For each hypothesis, its last token: at first `bos_id`."""


@dataclass(eq=False, kw_only=True)
class InputSpec:
    """Declares an input in an op's class: `x = RequiredInput()`. Rules read it as `node[op.x]`."""

    scatter_gradient: bool = False
    """Whether it is read at other rows than the output's, so that its gradient is a scatter."""
    from_previous_step: bool = False
    """Whether a loop reads it one step late. It may close a cycle, and is None until it does."""

    def __set_name__(self, op_class: type[Op], name: str) -> None:
        self.op_class, self.name = op_class, name
        op_class.input_specs = op_class.input_specs | {name: self}
        self.position = list(op_class.input_specs).index(name)


class RequiredInput(InputSpec):
    """One value."""


class OptionalInput(InputSpec):
    """One value, or None."""


class VariadicInput(InputSpec):
    """Any number of values. It is the op's last input."""


@dataclass(frozen=True)
class Op:
    """A primitive operation. Subclasses are plain data; the engine lowers each to kernel calls."""

    input_specs: ClassVar[dict[str, InputSpec]] = {}
    """The inputs that the class declares, in order, after those that it inherits."""
    differentiable: ClassVar[bool] = True
    is_per_sample: ClassVar[bool] = False
    """Whether its kernels touch only the current samples' rows, so threads may run them apart."""
    is_index_op: ClassVar[bool] = False
    """Whether its ids depend on no parameter, as long as its inputs do not."""
    has_side_effects: ClassVar[bool] = False
    """Whether it runs even if nothing reads its outputs."""
    onnx: ClassVar[Any] = None
    """For a user's op: a method `(self, g, *inputs)` that builds its outputs in ONNX."""


class Owner(Protocol):
    """The layer or evaluator that a node was expanded from. Errors and profiles name it."""

    function: str
    """The config function that made it, such as `fc_layer`."""
    place: str
    """The config's `file:line`."""

    @property
    def full_name(self) -> str: ...


@dataclass(eq=False, repr=False)
class Node:
    op: Op
    inputs: list[Value | None]
    """In the order that the op declares. Absent ones are None, or are left off the end."""
    outputs: list[Value] = field(default_factory=list)
    owner: Owner | None = None

    def __post_init__(self) -> None:
        specs = self.op.input_specs
        if len(self.inputs) == len(specs):
            return
        absent = list(specs.values())[len(self.inputs) :]
        is_variadic = any(isinstance(spec, VariadicInput) for spec in specs.values())
        if any(isinstance(spec, RequiredInput) for spec in absent) or not (absent or is_variadic):
            raise ConfigError(
                f"gives {len(self.inputs)} input(s) to {type(self.op).__name__}, whose class "
                f"declares {', '.join(specs) or 'none, such as `x = RequiredInput()`'}"
            )
        self.inputs += [None for spec in absent if isinstance(spec, OptionalInput)]

    @overload
    def __getitem__(self, spec: RequiredInput) -> Value: ...
    @overload
    def __getitem__(self, spec: OptionalInput) -> Value | None: ...
    @overload
    def __getitem__(self, spec: VariadicInput) -> list[Value]: ...
    def __getitem__(self, spec: InputSpec) -> Value | list[Value] | None:
        position = self._position(spec)
        if isinstance(spec, VariadicInput):
            return list(filter(None, self.inputs[position:]))
        if self.inputs[position] is None and isinstance(spec, RequiredInput):
            raise LookupError(f"{self} lacks its input {spec.name}")
        return self.inputs[position]

    def __setitem__(self, spec: RequiredInput | OptionalInput, value: Value | None) -> None:
        self.inputs[self._position(spec)] = value

    def _position(self, spec: InputSpec) -> int:
        if not isinstance(self.op, spec.op_class):
            raise LookupError(f"{self} has no input {spec.op_class.__name__}.{spec.name}")
        return spec.position

    def declared_inputs(self) -> Iterator[tuple[InputSpec, Value]]:
        """Each input that is present, with its declaration."""
        specs = list(self.op.input_specs.values())
        return ((specs[min(at, len(specs) - 1)], x) for at, x in enumerate(self.inputs) if x)

    def scattered_inputs(self) -> Iterator[Value]:
        return (x for spec, x in self.declared_inputs() if spec.scatter_gradient)

    def with_inputs(self, changes: Mapping[RequiredInput | OptionalInput, Value]) -> list[Value]:
        """The outputs of a copy of this node, in which some inputs are replaced."""
        copy = Node(self.op, list(self.inputs))
        for spec, value in changes.items():
            copy[spec] = value
        return copy.add_outputs_like(self)

    def add_outputs_like(self, other: Node) -> list[Value]:
        return [self.add_output(y.rows, y.width, y.kind) for y in other.outputs]

    def add_output(self, rows: Rows, width: int, kind: Kind = Kind.DENSE) -> Value:
        self.outputs.append(Value(self, rows, width, kind))
        return self.outputs[-1]

    def dependencies(self) -> Iterator[Node]:
        """The nodes that compute this one's inputs, and the heights of its outputs."""
        heights = (value.rows.height_source for value in self.outputs)
        return (
            value.node for value in (*self.inputs, *heights) if value and value.node is not self
        )

    def __repr__(self) -> str:
        return f"{type(self.op).__name__} of {self.owner}"


@final
@dataclass(eq=False, repr=False)
class Value:
    node: Node
    rows: Rows
    width: int
    kind: Kind = Kind.DENSE
    id_range: Slot | int | None = None
    """For ids: the slot that they come from, or an exclusive upper bound."""
    coverage: Coverage = Coverage.SOME
    """For an index: which rows of its source it reads."""
    extras: dict[str, Value] = field(default_factory=dict)
    """A layer's other outputs, such as the cell of an LSTM step."""

    @property
    def op(self) -> Op:
        return self.node.op

    def __repr__(self) -> str:
        return f"{self.kind.value} of width {self.width} from {self.node}"


def apply(
    op: Op, inputs: Iterable[Value | None], rows: Rows, width: int, kind: Kind = Kind.DENSE
) -> Value:
    """Add a node with a single output, and return that. `inputs` are in the op's own order."""
    return Node(op, list(inputs)).add_output(rows, width, kind)


def topological_sort(
    roots: Iterable[Node], known: Callable[[Node], bool] = lambda _: False
) -> list[Node]:
    """Every node that `roots` depend on, by a depth-first search that stops at `known` nodes.

    Outside cycles, a node comes after its inputs.
    """
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while path:
        node, pending = path[-1]
        unseen = next((other for other in pending if other not in seen and not known(other)), None)
        if unseen:
            seen.add(unseen)
            path.append((unseen, unseen.dependencies()))
        else:
            path.pop()
            if node:
                order.append(node)
    return order
