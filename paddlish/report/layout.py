"""A model's diagram as SVG: ranks from top to bottom, ordered so that few arrows cross."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from paddlish.report.diagram import Arrow, Box, Diagram
from paddlish.report.markup import Markup, shortened, svg, tag

_WIDTH, _HEIGHT, _GAP, _PITCH, _MARGIN = 160, 40, 14, 60, 24
_LONGEST_ROUTED = 16
"""An arrow over more ranks than this is given no lane between the boxes."""
_SWEEPS = 4


@dataclass(eq=False)
class _Spot:
    """A box, or a place where an arrow passes through a rank."""

    rank: int
    width: int = 0
    x: float = 0.0
    above: list["_Spot"] = field(default_factory=list)
    below: list["_Spot"] = field(default_factory=list)

    @property
    def top(self) -> float:
        return 2 + self.rank * _PITCH


def drawn(diagram: Diagram) -> Markup:
    forward = [arrow for arrow in diagram.arrows if arrow.source < arrow.target]
    spots = [_Spot(rank, _WIDTH) for rank in _ranks(len(diagram.boxes), forward)]
    routes = [_route(spots[arrow.source], spots[arrow.target]) for arrow in forward]
    everything = [*spots, *(spot for route in routes for spot in route[1:-1])]
    _arrange(everything)

    parts = [_arrow(arrow, route) for arrow, route in zip(forward, routes, strict=True)]
    parts += [
        _arrow_back(spots[x.source], spots[x.target])
        for x in diagram.arrows
        if x.source >= x.target
    ]
    parts += map(_box, diagram.boxes, spots)
    width = max(spot.x + spot.width / 2 for spot in everything) + _MARGIN
    height = max(spot.top for spot in spots) + _HEIGHT + 2
    return svg("diagram", "The model's layers", width, height, *parts)


def _ranks(count: int, arrows: list[Arrow]) -> list[int]:
    """Each box lies below its inputs, and as near as it can to those that read it."""
    ranks = [0] * count
    readers = defaultdict(list)
    for arrow in sorted(arrows, key=lambda arrow: arrow.target):
        ranks[arrow.target] = max(ranks[arrow.target], ranks[arrow.source] + 1)
        readers[arrow.source].append(arrow.target)
    for box in sorted(readers, reverse=True):
        ranks[box] = min(ranks[reader] for reader in readers[box]) - 1
    return ranks


def _route(source: _Spot, target: _Spot) -> list[_Spot]:
    between = range(source.rank + 1, target.rank)
    route = [source, *map(_Spot, between if len(between) <= _LONGEST_ROUTED else ()), target]
    for upper, lower in pairwise(route):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _arrange(spots: list[_Spot]) -> None:
    """Sweep down and up, drawing each spot towards its neighbours in the rank before."""
    by_rank = defaultdict(list)
    for spot in spots:
        by_rank[spot.rank].append(spot)
    for sweep in range(2 * _SWEEPS):
        is_upward = sweep % 2 == 1
        for rank in sorted(by_rank, reverse=is_upward):
            for spot in by_rank[rank]:
                if neighbours := spot.below if is_upward else spot.above:
                    spot.x = fmean(other.x for other in neighbours)
            _spread(by_rank[rank])
    left = min(spot.x - spot.width / 2 for spot in spots)
    for spot in spots:
        spot.x += _MARGIN - left


def _spread(rank: list[_Spot]) -> None:
    """Push the spots of a rank apart, and leave their centre where it was."""
    rank.sort(key=lambda spot: round(spot.x))
    centre = fmean(spot.x for spot in rank)
    for left, right in pairwise(rank):
        right.x = max(right.x, left.x + (left.width + right.width) / 2 + _GAP)
    shift = centre - fmean(spot.x for spot in rank)
    for spot in rank:
        spot.x += shift


def _arrow(arrow: Arrow, route: list[_Spot]) -> Markup:
    path = f"M{route[0].x:.0f} {route[0].top + _HEIGHT}"
    for upper, lower in pairwise(route):
        middle = (upper.top + _HEIGHT + lower.top) / 2
        path += f"C{upper.x:.0f} {middle} {lower.x:.0f} {middle} {lower.x:.0f} {lower.top}"
        path += "m-3.5-5l3.5 5l3.5-5" if lower.width else f"v{_HEIGHT}"
    return tag("path.arrow" + ".memory" * arrow.is_memory, tag("title", arrow.parameter), d=path)


def _arrow_back(source: _Spot, target: _Spot) -> Markup:
    start, end = source.x + _WIDTH / 2, target.x + _WIDTH / 2
    low, high, side = source.top + _HEIGHT / 2, target.top + _HEIGHT / 2, max(start, end) + _MARGIN
    path = f"M{start:.0f} {low}C{side:.0f} {low} {side:.0f} {high} {end:.0f} {high}"
    return tag("path.arrow.memory", tag("title", "The step before"), d=path)


def _box(box: Box, spot: _Spot) -> Markup:
    facts = [box.type, f"{box.size:,}", *[box.activation] * (box.activation != "linear")]
    style = "g.box" + ".data" * (box.type == "data") + ".output" * box.is_output
    details = [box.name, " · ".join(facts), *(f"in {group}" for group in box.groups)]
    return tag(
        style + ".stepped" * bool(box.groups),
        tag("title", "\n".join([*details, *box.parameters.values()])),
        tag("rect", x=spot.x - _WIDTH / 2, y=spot.top, width=_WIDTH, height=_HEIGHT, rx=8),
        tag("text.name", shortened(box.name, 22), x=spot.x, y=spot.top + 17),
        tag("text.facts", shortened(" · ".join(facts), 28), x=spot.x, y=spot.top + 31),
    )
