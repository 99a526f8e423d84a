"""Direct convolution through an indirection buffer (indirect GEMM), for NHWC images.

Arrays of offsets say what to multiply, so one loop serves every stride, padding and direction.
Output pixels that the same filter taps reach form a region. Padding is never stored, read or
multiplied.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    Array,
    Bfloat16,
    BlockSize,
    Out,
    Part,
    as_matrix,
    blocks,
    indirect_gemm_microkernel,
    inline,
    kernel,
    stack_array,
    subroutine,
    thread_bounds,
    thread_range,
)
from paddlish.kernels.cpu.bfloat16 import word_count
from paddlish.kernels.cpu.gather_scatter import transpose
from paddlish.kernels.cpu.split_k import assign_evenly, assign_splits

PANEL = BlockSize(TILE_COLUMNS)
PIXEL_BLOCK = 128
"""How many pixels' gradients, a panel wide, stay in the L1 cache."""
PIXEL_BLOCK_PANEL = BlockSize(PIXEL_BLOCK * TILE_COLUMNS)
PIXEL_BLOCK_PAIRS = BlockSize(PIXEL_BLOCK * 2)
TILE_PAIRS = BlockSize(TILE_ROWS * 2)
UNITS_PER_PART = 4
"""With fewer work units per thread, an uneven split would leave threads idle."""


class FilterPanels(NamedTuple):
    """Filters in panels of TILE_COLUMNS outputs, each [tap][input channel][output]."""

    groups: int
    inputs: int
    outputs: int
    """Like `inputs`, the channels of one group."""
    taps: int
    input_step: int
    output_step: int
    """The distance between two outputs in the parameter, where taps are neighbours."""


class Indirection(NamedTuple):
    regions: Array
    """Each region's first entry in `pixels`, pixels per image, span of `taps` and tap length."""
    pixels: Array
    """A pixel's offset in y and its base offset in x, by region and then by image of a block."""
    taps: Array
    """The offset of a tap, or of a line of them, from the base offset in x and in a panel."""
    image_block: int
    bands: int
    """The most images that are convolved together, and the bands that a large one is split into."""
    x_size: int
    y_size: int


@inline
def panel_count(panels: FilterPanels) -> int:
    return panels.groups * ((panels.outputs + TILE_COLUMNS - 1) // TILE_COLUMNS)


@inline
def panel_size(panels: FilterPanels) -> int:
    return panels.taps * panels.inputs * TILE_COLUMNS


@inline
def _panel(panels: FilterPanels, p: int) -> tuple[int, int, int]:
    """A panel's group, its first output within the group, and its number of outputs."""
    in_group = (panels.outputs + TILE_COLUMNS - 1) // TILE_COLUMNS
    first = p % in_group * TILE_COLUMNS
    return p // in_group, first, min(TILE_COLUMNS, panels.outputs - first)


@inline
def _tile_height(remaining: int) -> int:
    """A last tile of 1 or 2 rows is bound by FMA latency, so it takes rows from the one before."""
    return 4 if TILE_ROWS < remaining < TILE_ROWS + 3 else min(remaining, TILE_ROWS)


@kernel
def repack(part: Part, packed: Out, w: Out, panels: FilterPanels, unpack: bool) -> None:
    """Copy each row of w into panels, or back."""
    count, taps, inputs = panel_count(panels), panels.taps, panels.inputs
    if taps == 1 and panels.output_step == inputs:  # Then the inputs lie just as taps would.
        taps, inputs = inputs, taps
    for unit in thread_range(part, len(w) * count):
        i, p = unit // count, unit % count
        group, first, columns = _panel(panels, p)
        panel = as_matrix(packed[i, p * panel_size(panels) :], taps, inputs * TILE_COLUMNS)
        start = group * inputs * panels.outputs * taps + first * panels.output_step
        for k in range(inputs):
            filters = as_matrix(w[i, start + k * panels.input_step :], columns, panels.output_step)
            by_tap = panel[:, k * TILE_COLUMNS : k * TILE_COLUMNS + columns]
            target, source = (filters[:, :taps], by_tap) if unpack else (by_tap, filters[:, :taps])
            transpose(Part(0, 1), target, source)


@kernel
def convolve(
    part: Part,
    y: Out,
    add: bool,
    x: Array,
    w: Array,
    bias: Array,
    panels: FilterPanels,
    indirection: Indirection,
    rounding: Bfloat16 | None,
) -> None:
    """y = bias + x * w, for flat images. w has a row of panels for each image.

    With `rounding`, an input channel of x and w is the word of two.
    """
    count, image_blocks = (
        panel_count(panels),
        (len(w) + indirection.image_block - 1) // indirection.image_block,
    )
    units = image_blocks * indirection.bands * count
    is_uneven = units < UNITS_PER_PART * part.total and units % part.total > 0
    bands = indirection.bands * (part.total if is_uneven else 1)
    start = stack_array(y, PANEL)
    for unit in thread_range(part, image_blocks * bands * count):
        band, p = unit // count % bands, unit % count
        i, stop = thread_bounds(Part(unit // count // bands, image_blocks), len(w), 1)
        group, first, columns = _panel(panels, p)
        first += group * panels.outputs
        for j in range(TILE_COLUMNS):
            start[j] = bias[0, first + j] if j < columns else 0
        out = y[i * indirection.y_size + first :]
        source = x[i * indirection.x_size + group * panels.inputs :]
        panel = w[i, p * panel_size(panels) :]
        for region in range(len(indirection.regions)):
            pixels = indirection.regions[region, 1] * (stop - i)
            # Small regions do not divide evenly, so the larger pieces rotate among the bands.
            rotated_band = (band + region) % bands if pixels < PIXEL_BLOCK else band
            top, end = thread_bounds(Part(rotated_band, bands), pixels, TILE_ROWS)
            taps, length = (
                indirection.taps[indirection.regions[region, 2] : indirection.regions[region, 3]],
                indirection.regions[region, 4],
            )
            while top < end:
                offsets = indirection.pixels[indirection.regions[region, 0] + top :][
                    : _tile_height(end - top)
                ]
                indirect_gemm_microkernel(
                    out, columns, start, add, source, panel, offsets, taps, length, rounding
                )
                top += len(offsets)


@subroutine
def _accumulate_filter_panel(
    dw: Out,
    x: Array,
    dy: Array,
    columns: int,
    pixels: Array,
    taps: Array,
    low: int,
    high: int,
    rounding: Bfloat16 | None,
) -> None:
    """A panel of dw += x.T @ dy over some pixels, for the channels from `low` to `high`."""
    rows = as_matrix(stack_array(taps, TILE_PAIRS), TILE_ROWS, 2)
    zeros = stack_array(dw, PANEL)
    for j in blocks(TILE_COLUMNS, PANEL):
        zeros[j] = 0.0
    # Full vectors are faster to store, and a panel has room for them.
    columns = TILE_COLUMNS if 2 * columns > TILE_COLUMNS else TILE_COLUMNS // 2
    remaining, tap, channel = len(taps) * (high - low), 0, low
    while remaining > 0:
        height = _tile_height(remaining)
        for r in range(height):
            rows[r, 0] = taps[tap, 1] + channel * TILE_COLUMNS
            rows[r, 1] = taps[tap, 0] + channel
            channel += 1
            if channel == high:
                tap, channel = tap + 1, low
        indirect_gemm_microkernel(
            dw, columns, zeros, True, x, dy, rows[:height], pixels, 1, rounding
        )
        remaining -= height


@kernel
def filter_gradient(
    part: Part,
    dw: Out,
    x: Array,
    dy: Array,
    panels: FilterPanels,
    indirection: Indirection,
    rounding: Bfloat16 | None,
) -> None:
    """dw += x.T @ dy in panels. Each row of dw is one split-K sum over the batch's pixels.

    Threads split the rows, then the panels and then the channels, so each sum has one order.
    With `rounding`, x and dy begin with the words of each two images.
    """
    splits, split_part = assign_splits(part, len(dw))
    own_panels, subpart = assign_evenly(split_part, panel_count(panels))
    low, high = thread_bounds(subpart, panels.inputs, 1)
    pixels = as_matrix(stack_array(indirection.pixels, PIXEL_BLOCK_PAIRS), PIXEL_BLOCK, 2)
    outputs = stack_array(indirection.pixels, PIXEL_BLOCK_PAIRS)
    gathered = stack_array(dy, PIXEL_BLOCK_PANEL)
    images = word_count(len(x) // indirection.x_size, rounding)
    for split in splits:
        for region in range(len(indirection.regions)):
            offsets = indirection.pixels[
                indirection.regions[region, 0] : indirection.regions[region, 0]
                + indirection.regions[region, 1]
            ]
            taps = indirection.taps[indirection.regions[region, 2] : indirection.regions[region, 3]]
            begin, end = thread_bounds(Part(split, len(dw)), images * len(offsets), 1)
            remaining, i, at = end - begin, begin // len(offsets), begin % len(offsets)
            while remaining > 0:
                count = min(remaining, PIXEL_BLOCK)
                for k in range(count):
                    outputs[k] = i * indirection.y_size + offsets[at, 0]
                    pixels[k, 0], pixels[k, 1] = (
                        i * indirection.x_size + offsets[at, 1],
                        k * TILE_COLUMNS,
                    )
                    at += 1
                    if at == len(offsets):
                        i, at = i + 1, 0
                for p in own_panels:
                    group, first, columns = _panel(panels, p)
                    for k in range(count):
                        for j in blocks(columns, PANEL):
                            value = dy[j + (outputs[k] + group * panels.outputs + first)]
                            for lane in blocks(TILE_COLUMNS, PANEL):
                                gathered[lane + k * TILE_COLUMNS] = value
                    panel, source = dw[split, p * panel_size(panels) :], x[group * panels.inputs :]
                    _accumulate_filter_panel(
                        panel, source, gathered, columns, pixels[:count], taps, low, high, rounding
                    )
                remaining -= count
