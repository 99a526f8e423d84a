"""Direct convolution on a register tile, for images with channels last.

Tables of offsets say what to multiply, so one loop serves every stride, padding and direction.
Output pixels that the same taps reach form a zone. Padding is never stored, read or multiplied.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    Array,
    Block,
    Part,
    as_matrix,
    blocks,
    cut,
    indirect_tile,
    inline,
    kernel,
    share,
    stack,
    subroutine,
)
from paddlish.kernels.cpu.gather_scatter import transpose
from paddlish.kernels.cpu.split_k import share_evenly, take_halves

PANEL = Block(TILE_COLUMNS)
CHUNK = 128
"""The pixels whose gradients, a panel wide, stay in the first-level cache."""
CHUNK_PANEL = Block(CHUNK * TILE_COLUMNS)
CHUNK_PAIRS = Block(CHUNK * 2)
TILE_PAIRS = Block(TILE_ROWS * 2)
UNITS_PER_PART = 4
"""With fewer pieces of work, one more would keep the other threads waiting."""


class Panels(NamedTuple):
    """Filters in panels of TILE_COLUMNS outputs, each [tap][input channel][output]."""

    groups: int
    inputs: int
    outputs: int
    """Like `inputs`, the channels of one group."""
    taps: int
    input_step: int
    output_step: int
    """The distance between two outputs in the parameter, where taps are neighbours."""


class Plan(NamedTuple):
    zones: Array
    """The first of `places` and how many an image has; the span of `taps`, and their length."""
    places: Array
    """A pixel's offset in y, and its anchor in x; in each zone, for a bundle of images in turn."""
    taps: Array
    """The offset of a tap, or of a line of them, from the anchor and in a panel."""
    bundle: int
    bands: int
    """The most images that are convolved together, and the pieces that a large one is cut into."""
    x_size: int
    y_size: int


@inline
def panel_count(panels: Panels) -> int:
    return panels.groups * ((panels.outputs + TILE_COLUMNS - 1) // TILE_COLUMNS)


@inline
def panel_size(panels: Panels) -> int:
    return panels.taps * panels.inputs * TILE_COLUMNS


@inline
def _panel(panels: Panels, p: int) -> tuple[int, int, int]:
    """A panel's group, its first output within the group, and its number of outputs."""
    in_group = (panels.outputs + TILE_COLUMNS - 1) // TILE_COLUMNS
    first = p % in_group * TILE_COLUMNS
    return p // in_group, first, min(TILE_COLUMNS, panels.outputs - first)


@inline
def _tile_height(left: int) -> int:
    """A last tile of one or two rows would wait on its own sums, so it borrows some."""
    return 4 if TILE_ROWS < left < TILE_ROWS + 3 else min(left, TILE_ROWS)


@kernel
def repack(part: Part, packed: Array, w: Array, panels: Panels, unpack: bool) -> None:
    """Copy each row of w into panels, or back."""
    count, taps, inputs = panel_count(panels), panels.taps, panels.inputs
    if taps == 1 and panels.output_step == inputs:  # Then the inputs lie just as taps would.
        taps, inputs = inputs, taps
    for unit in share(part, len(w) * count):
        i, p = unit // count, unit % count
        group, first, columns = _panel(panels, p)
        panel = as_matrix(packed[i, p * panel_size(panels) :], taps, inputs * TILE_COLUMNS)
        start = group * inputs * panels.outputs * taps + first * panels.output_step
        for k in range(inputs):
            given = as_matrix(w[i, start + k * panels.input_step :], columns, panels.output_step)
            by_tap = panel[:, k * TILE_COLUMNS : k * TILE_COLUMNS + columns]
            target, source = (given[:, :taps], by_tap) if unpack else (by_tap, given[:, :taps])
            transpose(Part(0, 1), target, source)


@kernel
def convolve(
    part: Part, y: Array, add: bool, x: Array, w: Array, bias: Array, panels: Panels, plan: Plan
) -> None:
    """y = bias + x * w, for flat images. w has a row of panels for each image."""
    count, bundles = panel_count(panels), (len(w) + plan.bundle - 1) // plan.bundle
    units = bundles * plan.bands * count
    is_uneven = units < UNITS_PER_PART * part.total and units % part.total > 0
    bands = plan.bands * (part.total if is_uneven else 1)
    start = stack(y, PANEL)
    for unit in share(part, bundles * bands * count):
        band, p = unit // count % bands, unit % count
        i, stop = cut(Part(unit // count // bands, bundles), len(w), 1)
        group, first, columns = _panel(panels, p)
        first += group * panels.outputs
        for j in range(TILE_COLUMNS):
            start[j] = bias[0, first + j] if j < columns else 0
        out = y[i * plan.y_size + first :]
        source = x[i * plan.x_size + group * panels.inputs :]
        panel = w[i, p * panel_size(panels) :]
        for z in range(len(plan.zones)):
            pixels = plan.zones[z, 1] * (stop - i)
            # Small zones do not divide evenly, so the bands take turns at the larger pieces.
            turn = (band + z) % bands if pixels < CHUNK else band
            top, end = cut(Part(turn, bands), pixels, TILE_ROWS)
            taps, length = plan.taps[plan.zones[z, 2] : plan.zones[z, 3]], plan.zones[z, 4]
            while top < end:
                places = plan.places[plan.zones[z, 0] + top :][: _tile_height(end - top)]
                indirect_tile(out, columns, start, add, source, panel, places, taps, length)
                top += len(places)


@subroutine
def _add_products(
    dw: Array, x: Array, dy: Array, columns: int, pixels: Array, taps: Array, low: int, high: int
) -> None:
    """A panel of dw += x.T @ dy over some pixels, for the channels from `low` to `high`."""
    rows = as_matrix(stack(taps, TILE_PAIRS), TILE_ROWS, 2)
    zeros = stack(dw, PANEL)
    for j in blocks(TILE_COLUMNS, PANEL):
        zeros[j] = 0.0
    # Whole vectors are the faster to store, and a panel has room for them.
    columns = TILE_COLUMNS if 2 * columns > TILE_COLUMNS else TILE_COLUMNS // 2
    left, tap, channel = len(taps) * (high - low), 0, low
    while left > 0:
        height = _tile_height(left)
        for r in range(height):
            rows[r, 0] = taps[tap, 1] + channel * TILE_COLUMNS
            rows[r, 1] = taps[tap, 0] + channel
            channel += 1
            if channel == high:
                tap, channel = tap + 1, low
        indirect_tile(dw, columns, zeros, True, x, dy, rows[:height], pixels, 1)
        left -= height


@kernel
def filter_gradient(part: Part, dw: Array, x: Array, dy: Array, panels: Panels, plan: Plan) -> None:
    """Add to the panels of each row of dw, from an equal share of the batch's pixels.

    Threads share out the rows, the panels and then the channels, so each sum has one order.
    """
    rows, team = take_halves(part, len(dw))
    own_panels, member = share_evenly(team, panel_count(panels))
    low, high = cut(member, panels.inputs, 1)
    pixels = as_matrix(stack(plan.places, CHUNK_PAIRS), CHUNK, 2)
    outputs = stack(plan.places, CHUNK_PAIRS)
    gathered = stack(dy, CHUNK_PANEL)
    images = len(x) // plan.x_size
    for own in rows:
        for z in range(len(plan.zones)):
            places = plan.places[plan.zones[z, 0] : plan.zones[z, 0] + plan.zones[z, 1]]
            taps = plan.taps[plan.zones[z, 2] : plan.zones[z, 3]]
            begin, end = cut(Part(own, len(dw)), images * len(places), 1)
            left, i, at = end - begin, begin // len(places), begin % len(places)
            while left > 0:
                depth = min(left, CHUNK)
                for k in range(depth):
                    outputs[k] = i * plan.y_size + places[at, 0]
                    pixels[k, 0], pixels[k, 1] = i * plan.x_size + places[at, 1], k * TILE_COLUMNS
                    at += 1
                    if at == len(places):
                        i, at = i + 1, 0
                for p in own_panels:
                    group, first, columns = _panel(panels, p)
                    for k in range(depth):
                        for j in blocks(columns, PANEL):
                            value = dy[j + (outputs[k] + group * panels.outputs + first)]
                            for whole in blocks(TILE_COLUMNS, PANEL):
                                gathered[whole + k * TILE_COLUMNS] = value
                    panel, source = dw[own, p * panel_size(panels) :], x[group * panels.inputs :]
                    _add_products(panel, source, gathered, columns, pixels[:depth], taps, low, high)
                left -= depth
