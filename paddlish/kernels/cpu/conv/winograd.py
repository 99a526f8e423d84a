"""Winograd convolution, F(4x4, 3x3) and F(2x2, 5x5), for flat NHWC images and a stride of 1.

Filters, and input patches of 6 x 6 pixels, are transformed to 36 points. One GEMM for each point
then gives 4 x 4 outputs of a 3 x 3 filter, or 2 x 2 of a 5 x 5: 36 multiplications in place of 144
or 100. All of this happens block by block in the cache, straight from the parameter.

The transforms mix the rounding errors of a patch. A huge value costs precision a few pixels beyond
its windows, though never in another image.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    TRANSPOSE_TILE,
    Array,
    BlockSize,
    Mutable,
    Out,
    Part,
    Real,
    as_matrix,
    blocks,
    gemm_microkernel,
    inline,
    kernel,
    lane_any,
    stack_array,
    subroutine,
    thread_bounds,
    where,
)
from paddlish.kernels.cpu.conv.direct import FilterPanels
from paddlish.kernels.cpu.conv.winograd_transforms import (
    EVALUATE,
    EVALUATE_ADJOINT,
    INTERPOLATE,
    PANEL,
    POINTS,
    WIDTH,
    Grid,
    GridAxis,
    transform,
    unpadded_grid,
)
from paddlish.kernels.cpu.gather_scatter import transpose
from paddlish.kernels.cpu.split_k import assign_evenly, assign_splits

FORWARD_PATCHES, GRADIENT_PATCHES = 2 * TILE_ROWS, 32
"""The patches that are transformed at a time: for a convolution, and for a filter's gradient."""
NOISE_ULPS, DEAD_ULPS = 8.0, 512.0
"""Bounds on a filter gradient's error: the usual, and the worst, if all the filters are within."""
MANY_PATCHES = 128
"""With so many patches per thread, it costs each little to transform all the filters itself."""
# A spare panel's width keeps the rows of these buffers in different sets of the cache.
PATCH_STEP = POINTS**2 * WIDTH + TILE_COLUMNS
POINT_STEP = WIDTH**2 + TILE_COLUMNS
FORWARD_SPACE, GRADIENT_SPACE = (
    BlockSize(FORWARD_PATCHES * PATCH_STEP),
    BlockSize(GRADIENT_PATCHES * PATCH_STEP),
)
FILTER_SPACE = BlockSize(POINTS**2 * POINT_STEP)
TAP_SPACE = BlockSize(TRANSPOSE_TILE * (POINTS - 1) ** 2 * TILE_COLUMNS)


class TilingAxis(NamedTuple):
    """One axis of the input and of the output, both divided into `patches`."""

    size: int
    window: int
    padding: int
    output_size: int
    patches: int


class Tiling(NamedTuple):
    y_axis: TilingAxis
    x_axis: TilingAxis
    panels: FilterPanels
    is_flipped: bool


class FilterBlock(NamedTuple):
    """A block of the filters: some of a group's inputs, and some of its outputs."""

    input: int
    inputs: int
    output: int
    outputs: int
    start: int
    """Where its first tap lies in the parameter."""


@inline
def _ceil_div(count: int, divisor: int) -> int:
    return (count + divisor - 1) // divisor


@inline
def _block(
    panels: FilterPanels, output_block: int, input_block: int, low: int, high: int
) -> FilterBlock:
    """One block of a group's outputs, with one block of its inputs in [low, high)."""
    output_blocks = _ceil_div(panels.outputs, WIDTH)
    group = output_block // output_blocks
    first, last = thread_bounds(
        Part(output_block % output_blocks, output_blocks), panels.outputs, TILE_COLUMNS
    )
    input_start, input_stop = thread_bounds(
        Part(input_block, _ceil_div(high - low, WIDTH)), high - low, TILE_COLUMNS
    )
    start = group * panels.inputs * panels.outputs * panels.taps
    start += (low + input_start) * panels.input_step + first * panels.output_step
    channel = group * panels.inputs + low + input_start
    return FilterBlock(
        channel, input_stop - input_start, group * panels.outputs + first, last - first, start
    )


@inline
def _patch_count(x: Array, tiling: Tiling) -> int:
    y_axis, x_axis, panels, _ = tiling
    images = len(x) // (y_axis.size * x_axis.size * panels.groups * panels.inputs)
    return images * y_axis.patches * x_axis.patches


@inline
def _patch_axis(axis: TilingAxis, patch: int, step: int, is_input: bool) -> tuple[int, GridAxis]:
    """The offset of a patch's first pixel, which may be padding, and its pixels."""
    outputs = POINTS + 1 - axis.window
    first = patch * outputs - (axis.padding if is_input else 0)
    size, limit = (POINTS, axis.size) if is_input else (outputs, axis.output_size)
    return first * step, GridAxis(size, step, max(0, -first), min(size, limit - first))


@inline
def _pixels(images: Array, channel: int, tiling: Tiling, patch: int, is_input: bool) -> Grid:
    y_axis, x_axis, panels, _ = tiling
    channels = panels.groups * (panels.inputs if is_input else panels.outputs)
    height, width = (
        (y_axis.size, x_axis.size) if is_input else (y_axis.output_size, x_axis.output_size)
    )
    line = patch // x_axis.patches
    top, rows = _patch_axis(y_axis, line % y_axis.patches, width * channels, is_input)
    left, columns = _patch_axis(x_axis, patch % x_axis.patches, channels, is_input)
    start = line // y_axis.patches * height * width * channels + top + left + channel
    return Grid(images, start, rows, columns)


@inline
def _points(patches: Array, patch: int) -> Grid:
    return unpadded_grid(patches, patch * PATCH_STEP, POINTS, POINTS, WIDTH)


@inline
def _at_point(patches: Array, count: int, point: int, width: int) -> Array:
    return as_matrix(patches, count, PATCH_STEP)[:, point * WIDTH : point * WIDTH + width]


@subroutine
def _load_patches(
    patches: Out, x: Array, tiling: Tiling, block: FilterBlock, first: int, count: int
) -> None:
    for t in range(count):
        pixels = _pixels(x, block.input, tiling, first + t, True)
        transform(INTERPOLATE, _points(patches, t), False, pixels, block.inputs, x[:0])


@subroutine
def _gemm(c: Out, add: bool, a: Array, is_transposed: bool, b: Array, step: int) -> None:
    for tile in range(_ceil_div(len(c), TILE_ROWS)):
        top = tile * TILE_ROWS
        out, left = c[top : top + TILE_ROWS], a[:, top:] if is_transposed else a[top:]
        gemm_microkernel(out, out, add, left, is_transposed, b, step, a[:0], None)


@inline
def _taps(
    w: Array, space: Array, panels: FilterPanels, block: FilterBlock, panel: int, k: int, count: int
) -> tuple[Array, Array]:
    """A panel's taps for `count` inputs from k on: in the parameter, and transposed in `space`."""
    first, size = panel * TILE_COLUMNS, min(count, block.inputs - k) * panels.taps
    columns = min(TILE_COLUMNS, block.outputs - first)
    start = block.start + k * panels.input_step + first * panels.output_step
    source = as_matrix(w[start:], columns, panels.output_step)[:, :size]
    return source, as_matrix(space, size, TILE_COLUMNS)[:, :columns]


@subroutine
def _load_filters(filters: Out, w: Array, tiling: Tiling, block: FilterBlock) -> None:
    """Gives filters[point][panel][input][output]."""
    y_axis, x_axis, panels, is_flipped = tiling
    space = stack_array(w, TAP_SPACE)
    # Inputs that lie side by side are transposed together, in full squares.
    together = 1 if is_flipped else TRANSPOSE_TILE
    corner, step = (panels.taps - 1, -TILE_COLUMNS) if is_flipped else (0, TILE_COLUMNS)
    for panel in range(_ceil_div(block.outputs, TILE_COLUMNS)):
        for k in range(block.inputs):
            if k % together == 0:
                source, by_tap = _taps(w, space, panels, block, panel, k, together)
                transpose(Part(0, 1), by_tap, source)
            start = (k % together * panels.taps + corner) * TILE_COLUMNS
            taps = unpadded_grid(space, start, y_axis.window, x_axis.window, step)
            start = (panel * block.inputs + k) * TILE_COLUMNS
            points = unpadded_grid(filters, start, POINTS, POINTS, POINT_STEP)
            transform(EVALUATE, points, False, taps, TILE_COLUMNS, w[:0])


@inline
def _is_zero_window(x: Grid, top: int, left: int, tiling: Tiling) -> bool:
    """Whether the window from this corner on holds nothing but zeros."""
    y_axis, x_axis, panels, _ = tiling
    for i in range(max(top, x.y_axis.low), min(top + y_axis.window, x.y_axis.high)):
        for k in range(max(left, x.x_axis.low), min(left + x_axis.window, x.x_axis.high)):
            for j in blocks(panels.inputs, PANEL):
                if lane_any(x.data[j + (x.start + i * x.y_axis.step + k * x.x_axis.step)] != 0):
                    return False
    return True


@subroutine
def _write_zero_windows(y: Mutable[Grid], x: Grid, tiling: Tiling, bias: Array) -> None:
    """Write exactly the bias for all-zero windows, or rounding errors could activate a ReLU."""
    for i in range(y.y_axis.high):
        for k in range(y.x_axis.high):
            if _is_zero_window(x, i, k, tiling):
                for j in blocks(len(bias), PANEL):
                    y.data[j + (y.start + i * y.y_axis.step + k * y.x_axis.step)] = bias[j]


@kernel
def convolve(
    part: Part, y: Out, add: bool, x: Array, w: Array, bias: Array, tiling: Tiling
) -> None:
    """y = x * w + (y if add else bias). All four are flat."""
    panels, total = tiling.panels, _patch_count(x, tiling)
    filters, patches, sums = (
        stack_array(y, FILTER_SPACE),
        stack_array(y, FORWARD_SPACE),
        stack_array(y, FORWARD_SPACE),
    )
    output_blocks = panels.groups * _ceil_div(panels.outputs, WIDTH)
    has_many = total >= MANY_PATCHES * part.total
    own_blocks, subpart = (
        (range(output_blocks), part) if has_many else assign_evenly(part, output_blocks)
    )
    begin, end = thread_bounds(subpart, total, 1)
    for output_block in own_blocks if begin < end else range(0):
        input_blocks, channel = (
            _ceil_div(panels.inputs, WIDTH),
            _block(panels, output_block, 0, 0, panels.inputs).input,
        )
        for input_block in range(input_blocks):
            block = _block(panels, output_block, input_block, 0, panels.inputs)
            _load_filters(filters, w, tiling, block)
            for patch_block in range(_ceil_div(end - begin, FORWARD_PATCHES)):
                first = begin + patch_block * FORWARD_PATCHES
                count = min(FORWARD_PATCHES, end - first)
                _load_patches(patches, x, tiling, block, first, count)
                for point in range(POINTS**2):
                    c = _at_point(sums, count, point, block.outputs)
                    a = _at_point(patches, count, point, block.inputs)
                    b = as_matrix(filters[point * POINT_STEP :], block.inputs, TILE_COLUMNS)
                    _gemm(c, False, a, False, b, block.inputs * TILE_COLUMNS)
                start, adds = bias[block.output :], add or input_block > 0
                for t in range(count):
                    pixels = _pixels(y, block.output, tiling, first + t, False)
                    transform(
                        EVALUATE_ADJOINT, pixels, adds, _points(sums, t), block.outputs, start
                    )
                    if input_block == input_blocks - 1 and not add:
                        source = _pixels(x, channel, tiling, first + t, True)
                        _write_zero_windows(pixels, source, tiling, start[: block.outputs])


@inline
def _is_within(ulps: float, x: Real, total: Real) -> Real:
    """Whether x is within half so many units in the last place of `total`, in any precision."""
    return (total + abs(x) * (1 / ulps)) - total <= 0


@inline
def _flush_noise(taps: Grid, points: Grid, width: int) -> None:
    """Zero each gradient that is within the rounding error of the sums that it was made from.

    A tap that sees only zeros gets such a gradient, and Adam would scale it up to a full step.
    """
    for j in blocks(width, PANEL):
        total = abs(points.data[j + points.start])
        for point in range(1, POINTS**2):
            total += abs(points.data[j + points.start + point * POINT_STEP])
        for tap in range(taps.y_axis.size * taps.x_axis.size):
            at = j + taps.start + tap * TILE_COLUMNS
            x = taps.data[at]
            is_live = lane_any(where(_is_within(DEAD_ULPS, x, total), 0.0, x) != 0)
            taps.data[at] = where(
                _is_within(NOISE_ULPS if is_live else DEAD_ULPS, x, total), 0.0, x
            )


@subroutine
def _store_filters(dw: Out, sums: Array, tiling: Tiling, block: FilterBlock) -> None:
    """Takes sums[point][input][output]."""
    y_axis, x_axis, panels, _ = tiling
    space = stack_array(dw, TAP_SPACE)
    for panel in range(_ceil_div(block.outputs, TILE_COLUMNS)):
        for k in range(block.inputs):
            start = k % TRANSPOSE_TILE * panels.taps * TILE_COLUMNS
            taps = unpadded_grid(space, start, y_axis.window, x_axis.window, TILE_COLUMNS)
            points = unpadded_grid(
                sums, k * WIDTH + panel * TILE_COLUMNS, POINTS, POINTS, POINT_STEP
            )
            transform(EVALUATE_ADJOINT, taps, False, points, TILE_COLUMNS, dw[:0])
            _flush_noise(taps, points, min(TILE_COLUMNS, block.outputs - panel * TILE_COLUMNS))
            if (k + 1) % TRANSPOSE_TILE == 0 or k + 1 == block.inputs:
                out, by_tap = _taps(
                    dw, space, panels, block, panel, k - k % TRANSPOSE_TILE, TRANSPOSE_TILE
                )
                transpose(Part(0, 1), out, by_tap)


@subroutine
def _sum_block(
    sums: Out, x: Array, dy: Array, tiling: Tiling, block: FilterBlock, begin: int, end: int
) -> None:
    patches, gradients = stack_array(x, GRADIENT_SPACE), stack_array(x, GRADIENT_SPACE)
    patch_blocks = max(1, _ceil_div(end - begin, GRADIENT_PATCHES))
    for patch_block in range(patch_blocks):
        first, stop = thread_bounds(Part(patch_block, patch_blocks), end - begin, 1)
        _load_patches(patches, x, tiling, block, begin + first, stop - first)
        for t in range(stop - first):
            pixels = _pixels(dy, block.output, tiling, begin + first + t, False)
            transform(EVALUATE, _points(gradients, t), False, pixels, block.outputs, x[:0])
        for point in range(POINTS**2):
            c = as_matrix(sums[point * POINT_STEP :], block.inputs, WIDTH)[:, : block.outputs]
            a = _at_point(patches, stop - first, point, block.inputs)
            b = _at_point(gradients, stop - first, point, block.outputs)
            _gemm(c, patch_block > 0, a, True, b, TILE_COLUMNS)


@kernel
def filter_gradient(part: Part, dw: Out, x: Array, dy: Array, tiling: Tiling) -> None:
    """Each row of dw gets one split-K sum over the patches. The filter is never flipped."""
    panels, sums = tiling.panels, stack_array(x, FILTER_SPACE)
    rows, split_part = assign_splits(part, len(dw))
    own_blocks, subpart = assign_evenly(
        split_part, panels.groups * _ceil_div(panels.outputs, WIDTH)
    )
    low, high = thread_bounds(subpart, panels.inputs, 1)
    for row in rows:
        begin, end = thread_bounds(Part(row, len(dw)), _patch_count(x, tiling), 1)
        for output_block in own_blocks:
            for input_block in range(_ceil_div(high - low, WIDTH)):
                block = _block(panels, output_block, input_block, low, high)
                _sum_block(sums, x, dy, tiling, block, begin, end)
                _store_filters(dw[row], sums, tiling, block)
