"""Draws a model's diagram as SVG, in a layered (Sugiyama) layout from top to bottom."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from paddlish.report.diagram import Arrow, Box, Diagram
from paddlish.report.markup import Markup, shortened, svg, tag

_WIDTH, _HEIGHT, _GAP, _PITCH, _MARGIN = 160, 40, 14, 60, 24
_MAX_ROUTED_RANKS = 16
"""An arrow across more ranks than this gets no dummy nodes."""
_SWEEPS = 4


@dataclass(eq=False)
class _Node:
    """A box, or a dummy node where an arrow passes through a rank."""

    rank: int
    width: int = 0
    x: float = 0.0
    above: list["_Node"] = field(default_factory=list)
    below: list["_Node"] = field(default_factory=list)

    @property
    def top(self) -> float:
        return 2 + self.rank * _PITCH


def render(diagram: Diagram) -> Markup:
    forward = [arrow for arrow in diagram.arrows if arrow.source < arrow.target]
    nodes = [_Node(rank, _WIDTH) for rank in _ranks(len(diagram.boxes), forward)]
    routes = [_route(nodes[arrow.source], nodes[arrow.target]) for arrow in forward]
    all_nodes = [*nodes, *(node for route in routes for node in route[1:-1])]
    _arrange(all_nodes)

    parts = [_arrow(arrow, route) for arrow, route in zip(forward, routes, strict=True)]
    parts += [
        _back_arrow(nodes[x.source], nodes[x.target])
        for x in diagram.arrows
        if x.source >= x.target
    ]
    parts += map(_box, diagram.boxes, nodes)
    width = max(node.x + node.width / 2 for node in all_nodes) + _MARGIN
    height = max(node.top for node in nodes) + _HEIGHT + 2
    return svg("diagram", "The model's layers", width, height, *parts)


def _ranks(count: int, arrows: list[Arrow]) -> list[int]:
    """Each box lies below its inputs, and as near as it can to its consumers."""
    ranks = [0] * count
    consumers = defaultdict(list)
    for arrow in sorted(arrows, key=lambda arrow: arrow.target):
        ranks[arrow.target] = max(ranks[arrow.target], ranks[arrow.source] + 1)
        consumers[arrow.source].append(arrow.target)
    for box in sorted(consumers, reverse=True):
        ranks[box] = min(ranks[consumer] for consumer in consumers[box]) - 1
    return ranks


def _route(source: _Node, target: _Node) -> list[_Node]:
    between = range(source.rank + 1, target.rank)
    route = [source, *map(_Node, between if len(between) <= _MAX_ROUTED_RANKS else ()), target]
    for upper, lower in pairwise(route):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _arrange(nodes: list[_Node]) -> None:
    """Barycentre heuristic: sweep down and up, moving each node to the mean of its neighbours."""
    by_rank = defaultdict(list)
    for node in nodes:
        by_rank[node.rank].append(node)
    for sweep in range(2 * _SWEEPS):
        is_upward = sweep % 2 == 1
        for rank in sorted(by_rank, reverse=is_upward):
            for node in by_rank[rank]:
                if neighbours := node.below if is_upward else node.above:
                    node.x = fmean(other.x for other in neighbours)
            _separate(by_rank[rank])
    left = min(node.x - node.width / 2 for node in nodes)
    for node in nodes:
        node.x += _MARGIN - left


def _separate(rank: list[_Node]) -> None:
    """Push the nodes of a rank apart, and leave their centre where it was."""
    rank.sort(key=lambda node: round(node.x))
    centre = fmean(node.x for node in rank)
    for left, right in pairwise(rank):
        right.x = max(right.x, left.x + (left.width + right.width) / 2 + _GAP)
    shift = centre - fmean(node.x for node in rank)
    for node in rank:
        node.x += shift


def _arrow(arrow: Arrow, route: list[_Node]) -> Markup:
    path = f"M{route[0].x:.0f} {route[0].top + _HEIGHT}"
    for upper, lower in pairwise(route):
        middle = (upper.top + _HEIGHT + lower.top) / 2
        path += f"C{upper.x:.0f} {middle} {lower.x:.0f} {middle} {lower.x:.0f} {lower.top}"
        path += "m-3.5-5l3.5 5l3.5-5" if lower.width else f"v{_HEIGHT}"
    return tag("path.arrow" + ".memory" * arrow.is_memory, tag("title", arrow.parameter), d=path)


def _back_arrow(source: _Node, target: _Node) -> Markup:
    start, end = source.x + _WIDTH / 2, target.x + _WIDTH / 2
    low, high, side = source.top + _HEIGHT / 2, target.top + _HEIGHT / 2, max(start, end) + _MARGIN
    path = f"M{start:.0f} {low}C{side:.0f} {low} {side:.0f} {high} {end:.0f} {high}"
    return tag("path.arrow.memory", tag("title", "The step before"), d=path)


def _box(box: Box, node: _Node) -> Markup:
    attributes = [box.type, f"{box.size:,}", *[box.activation] * (box.activation != "linear")]
    style = "g.box" + ".data" * (box.type == "data") + ".output" * box.is_output
    details = [box.name, " · ".join(attributes), *(f"in {group}" for group in box.groups)]
    return tag(
        style + ".stepped" * bool(box.groups),
        tag("title", "\n".join([*details, *box.parameters.values()])),
        tag("rect", x=node.x - _WIDTH / 2, y=node.top, width=_WIDTH, height=_HEIGHT, rx=8),
        tag("text.name", shortened(box.name, 22), x=node.x, y=node.top + 17),
        tag("text.facts", shortened(" · ".join(attributes), 28), x=node.x, y=node.top + 31),
    )
