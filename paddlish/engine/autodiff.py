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
        self.clearings: dict[Value, Call] = {}
        """On a CPU, the call that zeroes each scatter buffer."""
        self.terms: dict[Value, View] = {}
        """On a CPU, the few rows that are all that some gradients sum, each at most once per id."""
        trainable = _trainable(nodes)
        self._contributions: Counter[Value] = Counter()
        self._active = {node for node in nodes if isinstance(node.op, ops.Objective)}
        pending = [node for node in nodes if node in self._active]
        while pending:
            for value in _dense_inputs(pending.pop()):
                if value.node in trainable:
                    self._contributions[value] += 1
                    if value.node not in self._active:
                        self._active.add(value.node)
                        pending.append(value.node)

    def passes_through(self, node: Node) -> bool:
        """Whether the backward pass visits this node."""
        return node in self._active

    def wanted(self, value: Value | None) -> bool:
        return value in self._contributions

    def whole(self, value: Value) -> View:
        """Every row of a finished gradient. It is zero if nothing contributed."""
        return self._views.get(value) or self._emitter.zeros(value.rows, value.width)

    def of(self, value: Value) -> View:
        """The current step's rows of a finished gradient."""
        return self._emitter.current(self.whole(value), value.rows)

    def sink(self, value: Value) -> tuple[View, bool]:
        """Where to write a contribution to the current rows, and whether to add it.

        A kernel that always writes a gradient may ask for one that is not required.
        """
        add = value in self._views
        if not add:
            self._views[value] = self._emitter.scratch(value.rows, value.width)
        return self.of(value), add

    def accumulator(self, value: Value) -> View:
        """Every row of a gradient, to add to. Its op must list it in `scatter_inputs`."""
        if value not in self._views:
            with self._emitter.before_loops():
                call = self._emitter.call(elementwise.fill, self.sink(value)[0].flat(), 0.0)
            if not self._emitter.options.gpu:
                self.clearings[value] = call
        return self._views[value]

    def note_terms(self, value: Value, source: Value) -> None:
        """Record that a contribution to `value` only summed rows of the gradient of `source`."""
        if self._contributions[value] == 1 and not self._emitter.options.gpu:
            self.terms[value] = self.whole(source)

    def prepare_loop(self, nodes: Iterable[Node]) -> None:
        """Zero the gradients that one step adds to at the rows of another."""
        for node in filter(self.passes_through, nodes):
            for index in node.op.scatters:
                if self.wanted(node.inputs[index]):
                    self.accumulator(node.input(index))

    def pass_back(self, value: Value | None, gradient: View, rows: Rows | None = None) -> None:
        """Add `gradient` to that of `value`, summed over `rows` if `value` was broadcast."""
        emitter = self._emitter
        if value is None or not self.wanted(value):
            return
        if rows and rows is not value.rows:
            with emitter.after_loops():
                every_row = emitter.current(gradient, rows)
                sum_columns(emitter, *self.sink(value), every_row)
        elif self._contributions[value] == 1 and value not in self._views:
            self._views[value] = gradient.over(emitter.extent(value.rows).cells)
        else:
            target, add = self.sink(value)
            emitter.call(elementwise.copy, target, emitter.current(gradient, value.rows), add)


def _dense_inputs(node: Node) -> Iterator[Value]:
    return (value for value in node.inputs if value and value.kind is Kind.REAL)


def _trainable(nodes: list[Node]) -> set[Node]:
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
            if node.op.passes_gradient and any(
                value.node in trainable for value in _dense_inputs(node)
            ):
                trainable.add(node)
    return trainable
