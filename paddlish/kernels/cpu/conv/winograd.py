"""Convolution with a stride of 1 by Winograd's method, for flat images with channels last.

Filters, and patches of 6 x 6 pixels, become values at 36 points. One matrix product for each point
then gives 4 x 4 outputs of a 3 x 3 filter, or 2 x 2 of a 5 x 5: 36 multiplications in place of 144
or 100. All of this happens block by block in the cache, straight from the parameter.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    SQUARE,
    TILE_COLUMNS,
    TILE_ROWS,
    Array,
    Block,
    Part,
    any_lane,
    as_matrix,
    blocks,
    cut,
    inline,
    kernel,
    stack,
    subroutine,
    tiles,
)
from paddlish.kernels.cpu.conv.direct import Panels
from paddlish.kernels.cpu.conv.winograd_transforms import (
    COLLECT,
    EVALUATE,
    INTERPOLATE,
    PANEL,
    POINTS,
    WIDTH,
    Grid,
    Run,
    transform,
    whole_grid,
)
from paddlish.kernels.cpu.gather_scatter import transpose
from paddlish.kernels.cpu.split_k import share_evenly, take_halves

BUNDLE, CHUNK = 2 * TILE_ROWS, 32
"""The patches that are transformed at a time: for a convolution, and for a filter's gradient."""
MANY_PATCHES = 128
"""Beside so many, it costs a thread little to transform all the filters itself."""
# A spare panel's width keeps the rows of these buffers from sharing sets of the cache.
PATCH_STEP = POINTS**2 * WIDTH + TILE_COLUMNS
POINT_STEP = WIDTH**2 + TILE_COLUMNS
BUNDLE_SPACE, CHUNK_SPACE = Block(BUNDLE * PATCH_STEP), Block(CHUNK * PATCH_STEP)
FILTER_SPACE = Block(POINTS**2 * POINT_STEP)
TAP_SPACE = Block(SQUARE * (POINTS - 1) ** 2 * TILE_COLUMNS)


class Edge(NamedTuple):
    """One side of the input and of the output, each cut into `patches`."""

    size: int
    window: int
    padding: int
    total: int
    patches: int


class Tiling(NamedTuple):
    down: Edge
    across: Edge
    panels: Panels
    is_flipped: bool


class Pairs(NamedTuple):
    """A block of the filters: some of a group's inputs, and some of its outputs."""

    input: int
    inputs: int
    output: int
    outputs: int
    start: int
    """Where its first tap lies in the parameter."""


@inline
def _pieces(count: int, longest: int) -> int:
    return (count + longest - 1) // longest


@inline
def _block(panels: Panels, strip: int, slab: int, low: int, high: int) -> Pairs:
    """Strips cut each group's outputs, and slabs cut its inputs from `low` to `high`."""
    strips = _pieces(panels.outputs, WIDTH)
    group = strip // strips
    first, last = cut(Part(strip % strips, strips), panels.outputs, TILE_COLUMNS)
    near, far = cut(Part(slab, _pieces(high - low, WIDTH)), high - low, TILE_COLUMNS)
    start = group * panels.inputs * panels.outputs * panels.taps
    start += (low + near) * panels.input_step + first * panels.output_step
    channel = group * panels.inputs + low + near
    return Pairs(channel, far - near, group * panels.outputs + first, last - first, start)


@inline
def _patch_count(x: Array, tiling: Tiling) -> int:
    down, across, panels, _ = tiling
    images = len(x) // (down.size * across.size * panels.groups * panels.inputs)
    return images * down.patches * across.patches


@inline
def _run(edge: Edge, patch: int, step: int, is_input: bool) -> tuple[int, Run]:
    """The offset of a patch's first pixel, which may be padding, and its pixels."""
    reach = POINTS + 1 - edge.window
    first = patch * reach - (edge.padding if is_input else 0)
    size, limit = (POINTS, edge.size) if is_input else (reach, edge.total)
    return first * step, Run(size, step, max(0, -first), min(size, limit - first))


@inline
def _pixels(images: Array, channel: int, tiling: Tiling, patch: int, is_input: bool) -> Grid:
    down, across, panels, _ = tiling
    depth = panels.groups * (panels.inputs if is_input else panels.outputs)
    height, width = (down.size, across.size) if is_input else (down.total, across.total)
    line = patch // across.patches
    top, rows = _run(down, line % down.patches, width * depth, is_input)
    left, columns = _run(across, patch % across.patches, depth, is_input)
    start = line // down.patches * height * width * depth + top + left + channel
    return Grid(images, start, rows, columns)


@inline
def _points(patches: Array, patch: int) -> Grid:
    return whole_grid(patches, patch * PATCH_STEP, POINTS, POINTS, WIDTH)


@inline
def _at_point(patches: Array, count: int, point: int, width: int) -> Array:
    return as_matrix(patches, count, PATCH_STEP)[:, point * WIDTH : point * WIDTH + width]


@subroutine
def _load_patches(
    patches: Array, x: Array, tiling: Tiling, block: Pairs, first: int, count: int
) -> None:
    for t in range(count):
        pixels = _pixels(x, block.input, tiling, first + t, True)
        transform(INTERPOLATE, _points(patches, t), False, pixels, block.inputs, x[:0])


@subroutine
def _multiply(c: Array, add: bool, a: Array, is_transposed: bool, b: Array, step: int) -> None:
    for tile in range(_pieces(len(c), TILE_ROWS)):
        top = tile * TILE_ROWS
        out, left = c[top : top + TILE_ROWS], a[:, top:] if is_transposed else a[top:]
        tiles(out, out, add, left, is_transposed, b, step, a[:0])


@inline
def _taps(
    w: Array, space: Array, panels: Panels, block: Pairs, panel: int, k: int, count: int
) -> tuple[Array, Array]:
    """A panel's taps for `count` inputs from k on: in the parameter, and transposed in `space`."""
    first, size = panel * TILE_COLUMNS, min(count, block.inputs - k) * panels.taps
    columns = min(TILE_COLUMNS, block.outputs - first)
    start = block.start + k * panels.input_step + first * panels.output_step
    given = as_matrix(w[start:], columns, panels.output_step)[:, :size]
    return given, as_matrix(space, size, TILE_COLUMNS)[:, :columns]


@subroutine
def _load_filters(filters: Array, w: Array, tiling: Tiling, block: Pairs) -> None:
    """Gives filters[point][panel][input][output]."""
    down, across, panels, is_flipped = tiling
    space = stack(w, TAP_SPACE)
    # Inputs that lie side by side are transposed together, in whole squares.
    together = 1 if is_flipped else SQUARE
    corner, step = (panels.taps - 1, -TILE_COLUMNS) if is_flipped else (0, TILE_COLUMNS)
    for panel in range(_pieces(block.outputs, TILE_COLUMNS)):
        for k in range(block.inputs):
            if k % together == 0:
                given, by_tap = _taps(w, space, panels, block, panel, k, together)
                transpose(Part(0, 1), by_tap, given)
            start = (k % together * panels.taps + corner) * TILE_COLUMNS
            taps = whole_grid(space, start, down.window, across.window, step)
            start = (panel * block.inputs + k) * TILE_COLUMNS
            points = whole_grid(filters, start, POINTS, POINTS, POINT_STEP)
            transform(EVALUATE, points, False, taps, TILE_COLUMNS, w[:0])


@inline
def _is_blank(x: Grid, top: int, left: int, tiling: Tiling) -> bool:
    """Whether the window from this corner on holds nothing but zeros."""
    down, across, panels, _ = tiling
    for i in range(max(top, x.down.low), min(top + down.window, x.down.high)):
        for k in range(max(left, x.across.low), min(left + across.window, x.across.high)):
            for j in blocks(panels.inputs, PANEL):
                if any_lane(x.numbers[j + (x.start + i * x.down.step + k * x.across.step)] != 0):
                    return False
    return True


@subroutine
def _settle_blanks(y: Grid, x: Grid, tiling: Tiling, bias: Array) -> None:
    """A blank window gives just the bias. Its neighbours' rounding would otherwise open a ReLU."""
    for i in range(y.down.high):
        for k in range(y.across.high):
            if _is_blank(x, i, k, tiling):
                for j in blocks(len(bias), PANEL):
                    y.numbers[j + (y.start + i * y.down.step + k * y.across.step)] = bias[j]


@kernel
def convolve(
    part: Part, y: Array, add: bool, x: Array, w: Array, bias: Array, tiling: Tiling
) -> None:
    """y = x * w + (y if add else bias). All four are flat."""
    panels, total = tiling.panels, _patch_count(x, tiling)
    filters, patches, sums = stack(y, FILTER_SPACE), stack(y, BUNDLE_SPACE), stack(y, BUNDLE_SPACE)
    strips = panels.groups * _pieces(panels.outputs, WIDTH)
    has_many = total >= MANY_PATCHES * part.total
    own, member = (range(strips), part) if has_many else share_evenly(part, strips)
    begin, end = cut(member, total, 1)
    for strip in own if begin < end else range(0):
        slabs, channel = (
            _pieces(panels.inputs, WIDTH),
            _block(panels, strip, 0, 0, panels.inputs).input,
        )
        for slab in range(slabs):
            block = _block(panels, strip, slab, 0, panels.inputs)
            _load_filters(filters, w, tiling, block)
            for bundle in range(_pieces(end - begin, BUNDLE)):
                first = begin + bundle * BUNDLE
                count = min(BUNDLE, end - first)
                _load_patches(patches, x, tiling, block, first, count)
                for point in range(POINTS**2):
                    c = _at_point(sums, count, point, block.outputs)
                    a = _at_point(patches, count, point, block.inputs)
                    b = as_matrix(filters[point * POINT_STEP :], block.inputs, TILE_COLUMNS)
                    _multiply(c, False, a, False, b, block.inputs * TILE_COLUMNS)
                start, adds = bias[block.output :], add or slab > 0
                for t in range(count):
                    pixels = _pixels(y, block.output, tiling, first + t, False)
                    transform(COLLECT, pixels, adds, _points(sums, t), block.outputs, start)
                    if slab == slabs - 1 and not add:
                        given = _pixels(x, channel, tiling, first + t, True)
                        _settle_blanks(pixels, given, tiling, start[: block.outputs])


@subroutine
def _store_filters(dw: Array, sums: Array, tiling: Tiling, block: Pairs) -> None:
    """Takes sums[point][input][output]."""
    down, across, panels, _ = tiling
    space = stack(dw, TAP_SPACE)
    for panel in range(_pieces(block.outputs, TILE_COLUMNS)):
        for k in range(block.inputs):
            start = k % SQUARE * panels.taps * TILE_COLUMNS
            taps = whole_grid(space, start, down.window, across.window, TILE_COLUMNS)
            points = whole_grid(sums, k * WIDTH + panel * TILE_COLUMNS, POINTS, POINTS, POINT_STEP)
            transform(COLLECT, taps, False, points, TILE_COLUMNS, dw[:0])
            if (k + 1) % SQUARE == 0 or k + 1 == block.inputs:
                out, by_tap = _taps(dw, space, panels, block, panel, k - k % SQUARE, SQUARE)
                transpose(Part(0, 1), out, by_tap)


@subroutine
def _sum_block(
    sums: Array, x: Array, dy: Array, tiling: Tiling, block: Pairs, begin: int, end: int
) -> None:
    patches, slopes = stack(x, CHUNK_SPACE), stack(x, CHUNK_SPACE)
    chunks = max(1, _pieces(end - begin, CHUNK))
    for chunk in range(chunks):
        first, stop = cut(Part(chunk, chunks), end - begin, 1)
        _load_patches(patches, x, tiling, block, begin + first, stop - first)
        for t in range(stop - first):
            pixels = _pixels(dy, block.output, tiling, begin + first + t, False)
            transform(EVALUATE, _points(slopes, t), False, pixels, block.outputs, x[:0])
        for point in range(POINTS**2):
            c = as_matrix(sums[point * POINT_STEP :], block.inputs, WIDTH)[:, : block.outputs]
            a = _at_point(patches, stop - first, point, block.inputs)
            b = _at_point(slopes, stop - first, point, block.outputs)
            _multiply(c, chunk > 0, a, True, b, TILE_COLUMNS)


@kernel
def filter_gradient(part: Part, dw: Array, x: Array, dy: Array, tiling: Tiling) -> None:
    """Each row of dw gets the sum over an equal share of the patches. It is never flipped."""
    panels, sums = tiling.panels, stack(x, FILTER_SPACE)
    rows, team = take_halves(part, len(dw))
    own, member = share_evenly(team, panels.groups * _pieces(panels.outputs, WIDTH))
    low, high = cut(member, panels.inputs, 1)
    for row in rows:
        begin, end = cut(Part(row, len(dw)), _patch_count(x, tiling), 1)
        for strip in own:
            for slab in range(_pieces(high - low, WIDTH)):
                block = _block(panels, strip, slab, low, high)
                _sum_block(sums, x, dy, tiling, block, begin, end)
                _store_filters(dw[row], sums, tiling, block)
