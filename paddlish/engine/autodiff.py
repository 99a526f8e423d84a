"""Reverse-mode autodiff: which values require a gradient, and the buffers that hold those."""

from collections import Counter
from collections.abc import Iterable, Iterator

from paddlish.engine.emitter import Emitter
from paddlish.engine.split_k import sum_columns
from paddlish.graph import ops
from paddlish.graph.ir import Kind, Node, Rows, Value
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Call


class Gradients:
    """The first contribution to a gradient replaces its buffer's contents, and later ones add."""

    def __init__(self, emitter: Emitter, nodes: list[Node]) -> None:
        self._emitter = emitter
        self._views: dict[Value, View] = {}
        self.zero_calls: dict[Value, Call] = {}
        """On a CPU, the call that zeroes each scatter buffer."""
        self.terms: dict[Value, View] = {}
        """On a CPU, the few rows that are all that some gradients sum, each at most once per id."""
        trainable = trainable_nodes(nodes)
        self._contributions: Counter[Value] = Counter()
        self._active = {node for node in nodes if isinstance(node.op, ops.Loss)}
        pending = [node for node in nodes if node in self._active]
        while pending:
            for value in _dense_inputs(pending.pop()):
                if value.node in trainable:
                    self._contributions[value] += 1
                    if value.node not in self._active:
                        self._active.add(value.node)
                        pending.append(value.node)

    def is_active(self, node: Node) -> bool:
        """Whether the backward pass visits this node."""
        return node in self._active

    def requires_grad(self, value: Value | None) -> bool:
        return value in self._contributions

    def all_rows(self, value: Value) -> View:
        """Every row of a finished gradient. It is zero if nothing contributed."""
        return self._views.get(value) or self._emitter.zeros(value.rows, value.width)

    def of(self, value: Value) -> View:
        """The current step's rows of a finished gradient."""
        return self._emitter.current(self.all_rows(value), value.rows)

    def output_buffer(self, value: Value) -> tuple[View, bool]:
        """Where to write a contribution to the current rows, and whether to add it.

        A kernel that always writes a gradient may ask for one that is not required.
        """
        add = value in self._views
        if not add:
            self._views[value] = self._emitter.scratch(value.rows, value.width)
        return self.of(value), add

    def scatter_buffer(self, value: Value) -> View:
        """Every row of a gradient, to add to. Its op must declare `scatter_gradient` for it."""
        if value not in self._views:
            with self._emitter.before_loops():
                call = self._emitter.call(
                    elementwise.fill, self.output_buffer(value)[0].flat(), 0.0
                )
            if not self._emitter.options.gpu:
                self.zero_calls[value] = call
        return self._views[value]

    def record_terms(self, value: Value, source: Value) -> None:
        """Record that a contribution to `value` only summed rows of the gradient of `source`."""
        if self._contributions[value] == 1 and not self._emitter.options.gpu:
            self.terms[value] = self.all_rows(source)

    def prepare_loop(self, nodes: Iterable[Node]) -> None:
        """Zero the gradients that one step adds to at the rows of another."""
        for node in filter(self.is_active, nodes):
            for x in filter(self.requires_grad, node.scattered_inputs()):
                self.scatter_buffer(x)

    def accumulate(self, value: Value | None, gradient: View, rows: Rows | None = None) -> None:
        """Add `gradient` to that of `value`, summed over `rows` if `value` was broadcast."""
        emitter = self._emitter
        if value is None or not self.requires_grad(value):
            return
        if rows and rows is not value.rows:
            with emitter.after_loops():
                every_row = emitter.current(gradient, rows)
                sum_columns(emitter, *self.output_buffer(value), every_row)
        elif self._contributions[value] == 1 and value not in self._views:
            self._views[value] = gradient.with_window(emitter.extent(value.rows).descriptor)
        else:
            target, add = self.output_buffer(value)
            emitter.call(elementwise.copy, target, emitter.current(gradient, value.rows), add)


def _dense_inputs(node: Node) -> Iterator[Value]:
    return (value for value in node.inputs if value and value.kind is Kind.DENSE)


def trainable_nodes(nodes: list[Node]) -> set[Node]:
    """The nodes whose outputs change with some parameter that is being trained."""
    trainable = {
        node
        for node in nodes
        if isinstance(node.op, ops.Weight | ops.TableRows) and not node.op.parameter.static
    }
    size = -1
    while size != len(trainable):  # Once more for each memory that a gradient comes through.
        size = len(trainable)
        for node in nodes:
            if node.op.differentiable and any(
                value.node in trainable for value in _dense_inputs(node)
            ):
                trainable.add(node)
    return trainable
