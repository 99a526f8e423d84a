"""The tables that tell the convolution kernels what to multiply."""

from collections import defaultdict
from itertools import product
from math import prod

import numpy as np

from paddlish.graph.ops.image import Convolve, Side
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS
from paddlish.kernels.cpu.conv.direct import Panels, Plan
from paddlish.kernels.cpu.conv.winograd import Edge, Tiling
from paddlish.kernels.cpu.conv.winograd_transforms import POINTS
from paddlish.runtime.buffers import View

BUNDLE_PIXELS = 400
"""Small images are convolved several at a time, so that even their corners fill a tile."""
SHORTEST_COLUMN = 96
"""The numbers in a column of a filter that repay gathering the gradients for it alone."""

_Pairs = tuple[tuple[int, int], ...]


def panels_of(op: Convolve) -> Panels:
    channels, filters = op.channels // op.groups, op.filters // op.groups
    if op.transposed:
        return Panels(op.groups, filters, channels, op.taps, channels * op.taps, op.taps)
    return Panels(op.groups, channels, filters, op.taps, op.taps, channels * op.taps)


def zones_of(side: Side, transposed: bool, *, by_tap: bool = False) -> dict[_Pairs, _Pairs]:
    """From some (tap, distance from the anchor) to each (output, anchor) that just they reach.

    With `by_tap`, each tap has a zone of its own, and those overlap.
    """
    zones = defaultdict(list)
    for output, every in enumerate(side.taps(transposed)):
        for pairs in ([pair] for pair in every) if by_tap else [every]:
            anchor = pairs[0][1] if pairs else 0
            taps = tuple((tap, source - anchor) for tap, source in pairs)
            zones[taps].append((output, anchor))
    return {taps: tuple(outputs) for taps, outputs in zones.items()}


def plan_of(op: Convolve, *, bundles: bool = False, for_gradient: bool = False) -> Plan:
    """`bundles` needs all images to have the same filters."""
    # A convolution takes a line of taps as one run. A gradient sums over a zone's pixels, of which
    # wide padding leaves too few.
    joins = not for_gradient and op.groups == 1 and not op.transposed
    column = op.down.window * op.source[0] // op.groups
    by_tap = for_gradient and op.across.padding > 1 and column >= SHORTEST_COLUMN
    (channels, _, width), (outputs, out_height, out_width) = op.source, op.target
    sizes = np.array([prod(op.target), prod(op.source)])
    bundle = max(1, BUNDLE_PIXELS // (out_height * out_width)) if bundles else 1
    if bundle > TILE_ROWS:
        bundle -= bundle % TILE_ROWS
    depth = channels // op.groups

    zones, places, placed = [], [], 0
    taps: list[tuple[int, int]] = []
    sides = zones_of(op.down, op.transposed), zones_of(op.across, op.transposed, by_tap=by_tap)
    for (down_taps, lines), (across_taps, columns) in product(*(x.items() for x in sides)):
        pixels = np.array(lines)[:, None] * [out_width, width] + np.array(columns)
        pixels = pixels.reshape(-1, 2) * [outputs, channels]
        places.append((np.arange(bundle)[:, None, None] * sizes + pixels).reshape(-1, 2))
        first_tap, joined = len(taps), len(across_taps) if joins and across_taps else 1
        taps += [
            ((down * width + across) * channels, (a * op.across.window + b) * depth * TILE_COLUMNS)
            for (a, down), (b, across) in product(down_taps, across_taps[::joined])
        ]
        zones.append((placed, len(pixels), first_tap, len(taps), joined * depth))
        placed += bundle * len(pixels)
    tables = (np.array(zones), np.concatenate(places), np.array(taps, np.int64).reshape(-1, 2))
    zones_view, places_view, taps_view = map(View.of, tables)
    bands = max(1, out_height * out_width // BUNDLE_PIXELS)
    return Plan(zones_view, places_view, taps_view, bundle, bands, prod(op.source), prod(op.target))


def tiling_of(op: Convolve) -> Tiling:
    """For a stride of 1. An adjoint then convolves with its filters flipped."""

    def edge(side: Side) -> Edge:
        size, window, _, padding, total = side
        if op.transposed:
            size, padding, total = total, window - 1 - padding, size
        return Edge(size, window, padding, total, -(-total // (POINTS + 1 - window)))

    return Tiling(edge(op.down), edge(op.across), panels_of(op), op.transposed)
