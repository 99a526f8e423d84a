"""The state of a translation to ONNX, and the registry of each op's rule.

Every value keeps the engine's form: a matrix with no padding, or int64 spans and indices.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.export.onnx.builder import GraphBuilder, Tensor
from paddlish.graph import ops
from paddlish.graph.ir import (
    Kind,
    Node,
    Op,
    OptionalInput,
    RequiredInput,
    Rows,
    Value,
    VariadicInput,
)
from paddlish.jit.language import Kernel

_O = TypeVar("_O", bound=Op)

Rule: TypeAlias = Callable[["Translation", Node, _O], Tensor | Sequence[Tensor]]
"""Gives the node's outputs. It reads an input's tensor by name, as `g[op.x]`."""
_KernelRule = TypeVar("_KernelRule", bound=Callable[..., Tensor | Sequence[Tensor]])

RULES: dict[type[Op] | Kernel, Rule[Any]] = {}
"""By the op's class or, for an `IndexOp`, by its kernel."""


def translates(op_class: type[_O]) -> Callable[[Rule[_O]], Rule[_O]]:
    def register(rule: Rule[_O]) -> Rule[_O]:
        RULES[op_class] = rule
        return rule

    return register


def translates_kernel(kernel: Kernel) -> Callable[[_KernelRule], _KernelRule]:
    """Register the rule of an `IndexOp`. After the op, it takes the inputs that the kernel does."""

    def register(rule: _KernelRule) -> _KernelRule:
        RULES[kernel] = lambda g, node, op: rule(g, node, op, *g.input_tensors())
        return rule

    return register


def rule_of(node: Node) -> Rule[Any] | None:
    if node.op.onnx:
        return lambda g, node, op: op.onnx(g, *g.input_tensors())
    return RULES.get(node.op.kernel if isinstance(node.op, ops.IndexOp) else type(node.op))


def unsupported(node: Node, reason: str = "") -> ConfigError:
    return ConfigError(f"{node.owner} cannot be exported to ONNX{reason and ': '}{reason}")


class Translation(GraphBuilder):
    _current: Node
    """The node that is being translated."""

    def __init__(self, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.parameters = parameters
        self.tensors: dict[Value, Tensor] = {}
        self.heights: dict[Rows, Tensor] = {}

    @overload
    def __getitem__(self, spec: RequiredInput) -> Tensor: ...
    @overload
    def __getitem__(self, spec: OptionalInput) -> Tensor | None: ...
    @overload
    def __getitem__(self, spec: VariadicInput) -> list[Tensor]: ...
    def __getitem__(self, spec: RequiredInput | OptionalInput | VariadicInput) -> object:
        """The tensor of an input of the node that is being translated."""
        x = self._current[spec]
        return [self.tensors[each] for each in x] if isinstance(x, list) else x and self.tensors[x]

    def input_tensors(self) -> list[Tensor | None]:
        return [x and self.tensors[x] for x in self._current.inputs]

    def translate(self, node: Node) -> None:
        if (rule := rule_of(node)) is None:
            raise unsupported(node)
        self.prefix = node.owner.full_name if node.owner else ""
        self._current = node
        outputs = rule(self, node, node.op)
        self.tensors |= zip(
            node.outputs, [outputs] if isinstance(outputs, str) else outputs, strict=False
        )

    def count(self, rows: Rows) -> Tensor | int:
        """How many `rows` there are in a batch."""
        if rows in self.heights:
            return self.heights[rows]
        if rows.spans:
            return self.total(self.tensors[rows.spans])
        return (
            self.height(self.tensors[rows.height_source]) if rows.height_source else rows.count or 0
        )

    def filled(self, y: Value, row: Any) -> Tensor:
        """One row, or one number, repeated to the shape of `y`."""
        return self.Expand(row, self.shape(self.count(y.rows), y.width))

    def gather_rows(self, source: Value, index: Tensor) -> Tensor:
        """The rows that `index` names, along a new last axis. -1 reads zeros, or else the id -1."""
        x, fill = self.tensors[source], 0.0 if source.kind is Kind.DENSE else -1
        if not source.rows.count:
            return self.gather_or_fill(x, index, fill)
        skipped = self.Unsqueeze(self.Less(index, 0), [-1])  # A table is too large to copy.
        return self.Where(skipped, fill, self.Gather(x, index))

    def gather_or_fill(self, x: Tensor, index: Tensor, fill: float) -> Tensor:
        """In ONNX the index -1 is the last row, so a row of `fill` is put there."""
        return self.Gather(self.Pad(x, [0, 0, 1, 0], fill), index)

    # Spans. Each result is a column, unless it says otherwise.

    def starts(self, spans: Tensor) -> Tensor:
        return self.columns(spans, 0)

    def stops(self, spans: Tensor) -> Tensor:
        return self.columns(spans, 1)

    def lengths(self, spans: Tensor) -> Tensor:
        return self.Sub(self.stops(spans), self.starts(spans))

    def total(self, spans: Tensor) -> Tensor:
        return self.reshape(self.ReduceSum(self.lengths(spans)), 1)

    def spans(self, lengths: Tensor) -> Tensor:
        stops = self.CumSum(lengths, 0)
        return self.Concat(self.Sub(stops, lengths), stops, axis=1)

    def padded_index(self, spans: Tensor, *, reverse: bool = False) -> Tensor:
        """A padded index: the rows of each span side by side, then -1. It has at least 1 column."""
        lengths = self.lengths(spans)
        steps = self.arange(self.ReduceMax(self.Pad(lengths, [0, 0, 1, 0], 1)))
        if reverse:
            rows = self.Sub(self.stops(spans), self.Add(steps, 1))
        else:
            rows = self.Add(self.starts(spans), steps)
        return self.Where(self.Less(steps, lengths), rows, -1)

    def segment_positions(self, spans: Tensor) -> list[Tensor]:
        """For each row under `spans`, its segment id and its position in that span."""
        inside = self.GreaterOrEqual(self.padded_index(spans), 0)
        return self.split(self.Transpose(self.NonZero(inside)), 2)
