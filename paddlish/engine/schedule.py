"""Topological sort of a graph. Its strongly connected components become step-by-step loops."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from paddlish.graph import ops
from paddlish.graph.functional.embedding import NARROW_TABLE_WIDTH
from paddlish.graph.ir import BeamSearch, Loop, Node


@dataclass(eq=False)
class Cycle:
    """Nodes that each depend on the others' results from the step before."""

    loop: Loop | BeamSearch
    body: list["Node | Cycle"]
    partner: "Cycle | None" = None
    """An independent cycle that runs beside this one, in place of its own turn."""

    def with_partner(self) -> list["Cycle"]:
        return [self, self.partner] if self.partner else [self]


Plan = list[Node | Cycle]


def plan(nodes: list[Node], running: frozenset[Loop | BeamSearch] = frozenset()) -> Plan:
    """Order `nodes`. Memories of the `running` loops read steps that are already done."""
    node_set = set(nodes)

    def dependencies(node: Node) -> Iterator[Node]:
        needed = node.dependencies()
        if _delay_loop(node) in running:
            needed = (x.node for spec, x in node.declared_inputs() if not spec.from_previous_step)
        return (other for other in needed if other in node_set)

    order: Plan = []
    for component in _strongly_connected(nodes, dependencies):
        loops = [loop for node in component if (loop := _delay_loop(node)) and loop not in running]
        if len(component) > 1 or (loops and _reads_itself(component[0])):
            outermost = min(loops, key=lambda loop: loop.rows.depth)
            order.append(Cycle(outermost, plan(component, running | {outermost})))
        else:
            order.append(component[0])
    return order


def _reads_itself(node: Node) -> bool:
    return any(x and x.node is node for x in node.inputs)


def _delay_loop(node: Node) -> Loop | BeamSearch | None:
    """The loop, if the node has an input from the previous step."""
    if isinstance(node.op, ops.BeamState):
        return node.outputs[0].rows.search
    return node.op.loop if isinstance(node.op, ops.Delay | ops.LstmStep) else None


def loop_depths(order: Plan, depth: int = 0) -> dict[Node, int]:
    """How many cycles each node lies in."""
    result: dict[Node, int] = {}
    for item in order:
        result |= loop_depths(item.body, depth + 1) if isinstance(item, Cycle) else {item: depth}
    return result


def pair_cycles(order: Plan) -> Plan:
    """Make each cycle the partner of the one before, if it needs nothing that follows from that.

    What lies between them moves before both, or else after. Side effects keep their order.
    """
    paired: Plan = []
    waiting: Plan = []  # A cycle with no partner yet, and the nodes since.
    dependent: set[Node] = set()
    for item in order:
        nodes = loop_depths([item])
        follows = any(other in dependent for node in nodes for other in node.dependencies())
        if isinstance(item, Node):
            (waiting or paired).append(item)
            dependent.update(nodes if follows else ())
        elif waiting and not follows and not any(node.op.has_side_effects for node in dependent):
            first, *between = waiting
            paired += (node for node in between if node not in dependent)
            paired.append(replace(cast(Cycle, first), partner=item))
            paired += (node for node in between if node in dependent)
            waiting, dependent = [], set()
        else:
            paired += waiting
            waiting, dependent = [item], set(nodes)
    return paired + waiting


def _strongly_connected(
    nodes: list[Node], dependencies: Callable[[Node], Iterable[Node]]
) -> Iterator[list[Node]]:
    """Tarjan's strongly connected components, each after those that it depends on."""
    index: dict[Node, int] = {}
    lowlink: dict[Node, int] = {}
    stack: list[Node] = []
    done: set[Node] = set()
    path: list[tuple[Node, Iterator[Node], int]] = []

    def visit(node: Node) -> None:
        index[node] = lowlink[node] = len(index)
        path.append((node, iter(dependencies(node)), len(stack)))
        stack.append(node)

    for root in nodes:
        if root not in index:
            visit(root)
        while path:
            node, pending, depth = path[-1]
            other = next(pending, None)
            if other is None:
                path.pop()
                if lowlink[node] == index[node]:
                    done.update(stack[depth:])
                    yield stack[depth:]
                    del stack[depth:]
                else:
                    lowlink[path[-1][0]] = min(lowlink[path[-1][0]], lowlink[node])
            elif other not in index:
                visit(other)
            elif other not in done:
                lowlink[node] = min(lowlink[node], index[other])


MIN_BRANCHES = 3
_LOOKUP_OPS = (
    ops.Input,
    ops.Unique,
    ops.Weight,
    ops.TableRows,
    ops.Gather,
    ops.EmbeddingBag,
    ops.EmbeddingBagScale,
    ops.ClipNorm,
    ops.Binary,
)


def lookup_branches(order: Plan) -> list[Plan]:
    """Independent subgraphs from a slot to its table's rows, so that threads can take one each.

    The longest come first. With only a few there are none, as threads then split each kernel.
    """
    branch_of: dict[Node, list[Node]] = {}
    for node in order:
        if not isinstance(node, Node) or not isinstance(node.op, _LOOKUP_OPS):
            continue
        needed = [other for other in node.dependencies() if not isinstance(other.op, ops.Batch)]
        if all(y.width <= NARROW_TABLE_WIDTH for y in node.outputs) and all(
            other in branch_of for other in needed
        ):
            joined = [
                *dict.fromkeys(member for other in needed for member in branch_of[other]),
                node,
            ]
            branch_of |= dict.fromkeys(joined, joined)
    branches = [
        branch
        for branch in {id(branch): branch for branch in branch_of.values()}.values()
        if any(isinstance(node.op, ops.Gather | ops.EmbeddingBag) for node in branch)
    ]
    branches.sort(key=lambda branch: -sum(y.rows.level for node in branch for y in node.outputs))
    return [list(branch) for branch in branches] if len(branches) >= MIN_BRANCHES else []
