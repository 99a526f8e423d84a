"""Gives each thread whole submodels, such as the members of an ensemble, if their layers are small.

A submodel is a connected part of what the backward pass visits, so no two share a gradient. Its
thread also checks and updates its parameters, which then never leave that core's cache.
"""

from dataclasses import dataclass

from paddlish.engine.autodiff import trainable_nodes
from paddlish.engine.schedule import Plan, loop_depths
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.runtime.executor import GRAIN_SIZE
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import WORK_PER_ELEMENT, WORK_PER_FMA

TOKENS, LOOKUPS = 32, 128
"""Guesses at a sample's tokens, and at the rows that it reads of a table."""
TABLE_ROW_WORK = 5_000
"""Picoseconds to reach a row of a table."""
SPLIT_COST = 10 * GRAIN_SIZE
"""Picoseconds that a split kernel loses to its barrier, and to operands in other cores' caches."""
FORKS_COST = 4 * GRAIN_SIZE
"""Of the four in a step: forward, backward, the check for NaN and the update."""
BRANCH_WORK = GRAIN_SIZE
"""For each sample: enough that a batch of any size wakes the threads."""


@dataclass
class Stages:
    """A plan in three parts. The branches need only what comes before, and not each other."""

    before: Plan
    branches: list[Plan]
    after: Plan


def divide(order: Plan, nodes: list[Node], options: EngineOptions, batch_size: int) -> Stages:
    """`order` may lack some of `nodes`, which then run before it."""
    if (threads := options.threads) == 1:
        return Stages(order, [], [])
    trainable = trainable_nodes(nodes)
    # Side effects all come after the fork, and so keep their order.
    dependent = _dependent_on(trainable | {x for x in nodes if x.op.has_side_effects}, nodes)
    plain = {item for item in order if isinstance(item, Node)}
    planned = set(loop_depths(order))
    submodels = []
    for component in map(_with_own_detached, _components([x for x in nodes if x in trainable])):
        own = [x for x in component if x in planned]
        needed = {y for x in own for y in x.dependencies()}.difference(component)
        if plain.issuperset(own) and dependent.isdisjoint(needed):
            submodels.append(own)
    work = {node: _work(node) * batch_size for submodel in submodels for node in submodel}
    branch_of: dict[Node, int] = {}
    loads = [0] * min(threads, len(submodels))
    for submodel in sorted(submodels, key=lambda own: -sum(map(work.__getitem__, own))):
        branch_of |= dict.fromkeys(submodel, least := loads.index(min(loads)))
        loads[least] += sum(map(work.__getitem__, submodel))
    split = sum(min(each, each / threads + SPLIT_COST) for each in work.values())
    if len(loads) < 2 or not (max(loads) + FORKS_COST < split or options.tuning.always_split):
        return Stages(order, [], [])
    stages = Stages([], [[] for _ in loads], [])
    for item in order:
        if isinstance(item, Node) and item in branch_of:
            stages.branches[branch_of[item]].append(item)
        elif dependent.isdisjoint(loop_depths([item])):
            stages.before.append(item)
        else:
            stages.after.append(item)
    return stages


def _dependent_on(sources: set[Node], nodes: list[Node]) -> set[Node]:
    found, size = set(sources), -1
    while size != len(found):  # Once more for each memory on the way.
        size = len(found)
        found.update(x for x in nodes if not found.isdisjoint(x.dependencies()))
    return found


def _components(nodes: list[Node]) -> list[list[Node]]:
    """The connected components. Side effects, such as adding to the loss, belong to none."""
    component_of = {node: [node] for node in nodes if not node.op.has_side_effects}
    for node in component_of:
        for other in filter(component_of.__contains__, node.dependencies()):
            small, large = sorted((component_of[node], component_of[other]), key=len)
            if small is not large:
                large += small
                component_of.update(dict.fromkeys(small, large))
    return list({id(component): component for component in component_of.values()}.values())


def _with_own_detached(component: list[Node]) -> list[Node]:
    """A submodel may read its own values with no gradient, as a fused cross entropy does."""
    inside = set(component)
    read = dict.fromkeys(y for x in component for y in x.dependencies())
    detached = [x for x in read if isinstance(x.op, ops.Detach) and x[x.op.x].node in inside]
    return component + detached


def _work(node: Node) -> int:
    """A guess at the picoseconds of its forward pass for one sample."""
    total = 0
    for y in node.outputs:
        is_lookup = isinstance(node.op, ops.EmbeddingBag) or y.rows.is_unique
        rows = 0 if y.rows.count else TOKENS**y.rows.level * LOOKUPS**is_lookup
        terms = node[node.op.x].width if isinstance(node.op, ops.MatMul) else 0
        total += rows * (
            is_lookup * TABLE_ROW_WORK + y.width * (WORK_PER_ELEMENT + WORK_PER_FMA * terms)
        )
    return total
