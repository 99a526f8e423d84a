"""The indirection buffers of indirect convolution, and the tiling of Winograd convolution.

A region is a set of output pixels whose windows have the same taps inside the image.
"""

from collections import defaultdict
from itertools import product
from math import prod

import numpy as np

from paddlish.graph import ops
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS
from paddlish.kernels.cpu.conv.direct import FilterPanels, Indirection
from paddlish.kernels.cpu.conv.winograd import Tiling, TilingAxis
from paddlish.kernels.cpu.conv.winograd_transforms import POINTS
from paddlish.runtime.buffers import View

STACKED_PIXELS = 400
"""Small images are convolved several at a time, so that even corners fill a microkernel tile."""
MIN_COLUMN_SIZE = 96
"""The fewest elements in a filter's column that repay a gradient pass for that column alone."""

_Pairs = tuple[tuple[int, int], ...]


def panels_of(op: ops.Conv2d) -> FilterPanels:
    channels, filters = op.channels // op.groups, op.filters // op.groups
    if op.transposed:
        return FilterPanels(op.groups, filters, channels, op.taps, channels * op.taps, op.taps)
    return FilterPanels(op.groups, channels, filters, op.taps, op.taps, channels * op.taps)


def rounded_size(op: ops.Conv2d) -> tuple[int, int]:
    """The inputs and outputs that decide on bfloat16: none if a group's cannot pair into words."""
    channels, filters = op.channels // op.groups, op.filters // op.groups
    return (0, 0) if channels % 2 or filters % 2 else (channels, filters)


def regions_of(
    axis: ops.ConvAxis, transposed: bool, *, by_tap: bool = False
) -> dict[_Pairs, _Pairs]:
    """Maps each region's (tap, offset from the anchor) pairs to its (output, anchor) pairs.

    With `by_tap`, each tap has a region of its own, and those overlap.
    """
    regions = defaultdict(list)
    for output, window_taps in enumerate(axis.taps(transposed)):
        for pairs in ([pair] for pair in window_taps) if by_tap else [window_taps]:
            anchor = pairs[0][1] if pairs else 0
            taps = tuple((tap, source - anchor) for tap, source in pairs)
            regions[taps].append((output, anchor))
    return {taps: tuple(outputs) for taps, outputs in regions.items()}


def plan_of(
    op: ops.Conv2d, *, stacks_images: bool = False, for_gradient: bool = False
) -> Indirection:
    """The indirection buffers. `stacks_images` needs all images to have the same filters."""
    # A convolution reads a line of taps contiguously. A gradient sums over a region's pixels, of
    # which wide padding leaves too few.
    merges_taps = not for_gradient and op.groups == 1 and not op.transposed
    column = op.y_axis.kernel_size * op.input_shape[0] // op.groups
    by_tap = for_gradient and op.x_axis.padding > 1 and column >= MIN_COLUMN_SIZE
    (channels, _, width), (outputs, out_height, out_width) = op.input_shape, op.output_shape
    sizes = np.array([prod(op.output_shape), prod(op.input_shape)])
    stack = max(1, STACKED_PIXELS // (out_height * out_width)) if stacks_images else 1
    if stack > TILE_ROWS:
        stack -= stack % TILE_ROWS
    group_channels = channels // op.groups

    regions, offsets, offset_count = [], [], 0
    taps: list[tuple[int, int]] = []
    axes = regions_of(op.y_axis, op.transposed), regions_of(op.x_axis, op.transposed, by_tap=by_tap)
    for (y_taps, lines), (x_taps, columns) in product(*(x.items() for x in axes)):
        pixels = np.array(lines)[:, None] * [out_width, width] + np.array(columns)
        pixels = pixels.reshape(-1, 2) * [outputs, channels]
        offsets.append((np.arange(stack)[:, None, None] * sizes + pixels).reshape(-1, 2))
        first_tap, merged = len(taps), len(x_taps) if merges_taps and x_taps else 1
        taps += [
            (
                (dy * width + dx) * channels,
                (a * op.x_axis.kernel_size + b) * group_channels * TILE_COLUMNS,
            )
            for (a, dy), (b, dx) in product(y_taps, x_taps[::merged])
        ]
        regions.append((offset_count, len(pixels), first_tap, len(taps), merged * group_channels))
        offset_count += stack * len(pixels)
    arrays = (np.array(regions), np.concatenate(offsets), np.array(taps, np.int64).reshape(-1, 2))
    regions_view, offsets_view, taps_view = map(View.of, arrays)
    bands = max(1, out_height * out_width // STACKED_PIXELS)
    return Indirection(
        regions_view,
        offsets_view,
        taps_view,
        stack,
        bands,
        prod(op.input_shape),
        prod(op.output_shape),
    )


def tiling_of(op: ops.Conv2d) -> Tiling:
    """For a stride of 1. An adjoint then convolves with its filters flipped."""

    def edge(axis: ops.ConvAxis) -> TilingAxis:
        input_size, kernel_size, _, padding, output_size = axis
        if op.transposed:
            input_size, padding, output_size = output_size, kernel_size - 1 - padding, input_size
        tiles = -(-output_size // (POINTS + 1 - kernel_size))
        return TilingAxis(input_size, kernel_size, padding, output_size, tiles)

    return Tiling(edge(op.y_axis), edge(op.x_axis), panels_of(op), op.transposed)
