"""Put a graph's nodes in running order, and find the cycles that must run step by step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from paddlish.graph.ir import Loop, Node, Search
from paddlish.graph.ops import core as ops
from paddlish.graph.ops.embedding import NARROW


@dataclass(eq=False)
class Cycle:
    """Nodes that each depend on the others' results from the step before."""

    loop: Loop | Search
    body: list["Node | Cycle"]


Plan = list[Node | Cycle]


def plan(nodes: list[Node], running: frozenset[Loop | Search] = frozenset()) -> Plan:
    """Order `nodes`. Memories of the `running` loops read steps that are already done."""
    among = set(nodes)

    def needs(node: Node) -> Iterator[Node]:
        needed = node.needs()
        if _looks_back(node) in running:
            needed = (value.node for value in node.inputs[1:] if value)
        return (other for other in needed if other in among)

    order: Plan = []
    for group in _components(nodes, needs):
        loops = [loop for node in group if (loop := _looks_back(node)) and loop not in running]
        if len(group) > 1 or (loops and group[0].input(0).node is group[0]):
            outermost = min(loops, key=lambda loop: loop.rows.depth)
            order.append(Cycle(outermost, plan(group, running | {outermost})))
        else:
            order.append(group[0])
    return order


def _looks_back(node: Node) -> Loop | Search | None:
    """The loop, if the node's first input comes from the step before."""
    if isinstance(node.op, ops.Paths):
        return node.outputs[0].rows.search
    return node.op.loop if isinstance(node.op, ops.Recall | ops.LstmStep) else None


def depths(order: Plan, depth: int = 0) -> dict[Node, int]:
    """How many cycles each node lies in."""
    found: dict[Node, int] = {}
    for item in order:
        found |= depths(item.body, depth + 1) if isinstance(item, Cycle) else {item: depth}
    return found


def _components(nodes: list[Node], needs: Callable[[Node], Iterable[Node]]) -> Iterator[list[Node]]:
    """Tarjan's strongly connected components, each after those that it needs."""
    number: dict[Node, int] = {}
    lowest: dict[Node, int] = {}
    waiting: list[Node] = []
    done: set[Node] = set()
    path: list[tuple[Node, Iterator[Node], int]] = []

    def visit(node: Node) -> None:
        number[node] = lowest[node] = len(number)
        path.append((node, iter(needs(node)), len(waiting)))
        waiting.append(node)

    for root in nodes:
        if root not in number:
            visit(root)
        while path:
            node, pending, depth = path[-1]
            other = next(pending, None)
            if other is None:
                path.pop()
                if lowest[node] == number[node]:
                    done.update(waiting[depth:])
                    yield waiting[depth:]
                    del waiting[depth:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
            elif other not in number:
                visit(other)
            elif other not in done:
                lowest[node] = min(lowest[node], number[other])


FEWEST_BRANCHES = 3
_LOOKING_UP = (
    ops.Feed,
    ops.Distinct,
    ops.Weight,
    ops.TableRows,
    ops.Gather,
    ops.Bag,
    ops.BagScale,
    ops.ClipNorm,
    ops.Binary,
)


def lookup_branches(order: Plan) -> list[Plan]:
    """Stretches from a slot to its table's rows that share nothing, so threads can take one each.

    The longest come first. With only a few there are none, as threads then share each kernel.
    """
    branch_of: dict[Node, list[Node]] = {}
    for node in order:
        if not isinstance(node, Node) or not isinstance(node.op, _LOOKING_UP):
            continue
        needed = [other for other in node.needs() if not isinstance(other.op, ops.Batch)]
        if all(y.width <= NARROW for y in node.outputs) and all(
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
        if any(isinstance(node.op, ops.Gather | ops.Bag) for node in branch)
    ]
    branches.sort(key=lambda branch: -sum(y.rows.level for node in branch for y in node.outputs))
    return [list(branch) for branch in branches] if len(branches) >= FEWEST_BRANCHES else []
