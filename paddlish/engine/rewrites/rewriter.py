"""The graph rewriter: applies rules, tracks the users of each value, and removes dead nodes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from paddlish.graph.ir import Node, Op, Value, topological_sort
from paddlish.graph.lowering import Graph

_O = TypeVar("_O", bound=Op)

Rule = Callable[["Rewriter", Node], Value | Sequence[Value] | None]
"""Returns new values for a node's outputs, or None to leave it."""


class Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._users: defaultdict[Value, list[Node]] = defaultdict(list)
        self._live: set[Node] = set()
        for node in graph.nodes():
            self._add(node)

    def users(self, value: Value) -> list[Node]:
        return self._users[value]

    def single_use_op(self, value: Value | None, op: type[_O]) -> _O | None:
        """The op of `value`, if it is of this class and only one node reads any of its outputs."""
        if (
            value
            and isinstance(value.op, op)
            and sum(len(self.users(y)) for y in value.node.outputs) == 1
        ):
            return value.op
        return None

    def sweep(self, *rules: Rule) -> bool:
        """Offer each node to the rules once. Says whether any changed the graph."""
        changed = False
        for node in self.graph.nodes():
            for rule in rules:
                if node in self._live and (replacement := rule(self, node)):
                    self.replace(
                        node, [replacement] if isinstance(replacement, Value) else replacement
                    )
                    changed = True
        return changed

    def run_to_fixpoint(self, *rules: Rule) -> None:
        """Apply the rules until none applies."""
        while self.sweep(*rules):
            pass

    def replace(self, node: Node, values: Sequence[Value]) -> None:
        readers = [list(self._users[old]) for old in node.outputs]
        for new in topological_sort(
            (value.node for value in values), known=self._live.__contains__
        ):
            new.owner = new.owner or node.owner
            self._add(new)
        for old, value, users in zip(node.outputs, values, readers, strict=True):
            for user in users:
                user.inputs[user.inputs.index(old)] = value
                self._users[old].remove(user)
                self._users[value].append(user)
        self._remove_if_dead(node)

    def _add(self, node: Node) -> None:
        self._live.add(node)
        for value in filter(None, node.inputs):
            self._users[value].append(node)

    def _remove_if_dead(self, node: Node) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            if (
                node in self._live
                and not node.op.has_side_effects
                and not any(map(self.users, node.outputs))
            ):
                self._live.remove(node)
                for value in filter(None, node.inputs):
                    self._users[value].remove(node)
                    pending.append(value.node)
