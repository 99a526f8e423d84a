"""The Winograd (Toom-Cook) transforms, between small grids of pixels and values at 6 x 6 points.

A pixel is a vector of channels. The points are 0, NEAR, -NEAR, FAR, -FAR and infinity. With these,
rounding errors are about twice those of a direct convolution.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    Array,
    BlockSize,
    Lanes,
    Out,
    Real,
    blocks,
    inline,
    stack_array,
)

POINTS = 6
NEAR, FAR = 0.625, 1.5
WIDTH = 64
"""The most channels that are transformed at a time."""
PANEL, GRID_SPACE = BlockSize(TILE_COLUMNS), BlockSize(POINTS**2 * WIDTH)

INTERPOLATE, EVALUATE, EVALUATE_ADJOINT = range(3)


class GridAxis(NamedTuple):
    """`size` pixels that lie `step` apart. Those before `low` and from `high` on are padding."""

    size: int
    step: int
    low: int
    high: int


class Grid(NamedTuple):
    data: Out
    start: int
    y_axis: GridAxis
    x_axis: GridAxis


@inline
def unpadded_grid(data: Array, start: int, height: int, width: int, step: int) -> Grid:
    return Grid(
        data, start, GridAxis(height, width * step, 0, height), GridAxis(width, step, 0, width)
    )


@inline
def _pixel(x: Array, at: Lanes, axis: GridAxis, k: int) -> Real:
    return x[at + k * axis.step] if axis.low <= k < axis.high else 0.0


@inline
def _interpolate(y: Array, to: Lanes, step: int, x: Array, at: Lanes, axis: GridAxis) -> None:
    """Weight six pixels by the coefficients of each point's Lagrange polynomial."""
    x0, x1, x2 = _pixel(x, at, axis, 0), _pixel(x, at, axis, 1), _pixel(x, at, axis, 2)
    x3, x4, x5 = _pixel(x, at, axis, 3), _pixel(x, at, axis, 4), _pixel(x, at, axis, 5)
    near, far = NEAR**2, FAR**2
    y[to] = x0 + (x4 - (near + far) * x2) * (1 / (near * far))
    even, odd, scale = x4 - far * x2, x3 - far * x1, 0.5 / (near - far)
    y[to + step] = even * (scale / near) + odd * (scale / NEAR)
    y[to + 2 * step] = even * (scale / near) - odd * (scale / NEAR)
    even, odd, scale = x4 - near * x2, x3 - near * x1, 0.5 / (far - near)
    y[to + 3 * step] = even * (scale / far) + odd * (scale / FAR)
    y[to + 4 * step] = even * (scale / far) - odd * (scale / FAR)
    y[to + 5 * step] = x5 + near * far * x1 - (near + far) * x3


@inline
def _evaluate(y: Array, to: Lanes, step: int, x: Array, at: Lanes, axis: GridAxis) -> None:
    """The value at each point of a polynomial with up to five coefficients."""
    x0, x1, x2 = _pixel(x, at, axis, 0), _pixel(x, at, axis, 1), _pixel(x, at, axis, 2)
    x3, x4 = _pixel(x, at, axis, 3), _pixel(x, at, axis, 4)
    y[to] = x0
    even, odd = x0 + NEAR**2 * (x2 + NEAR**2 * x4), x1 + NEAR**2 * x3
    y[to + step], y[to + 2 * step] = even + NEAR * odd, even - NEAR * odd
    even, odd = x0 + FAR**2 * (x2 + FAR**2 * x4), x1 + FAR**2 * x3
    y[to + 3 * step], y[to + 4 * step] = even + FAR * odd, even - FAR * odd
    y[to + 5 * step] = _pixel(x, at, axis, axis.size - 1)


@inline
def _evaluate_adjoint(
    y: Array, to: Lanes, axis: GridAxis, add: bool, x: Array, at: Lanes, step: int, bias: Real
) -> None:
    """The adjoint of `_evaluate`, added to y or else to the bias."""
    x1, x2, x3, x4 = x[at + step], x[at + 2 * step], x[at + 3 * step], x[at + 4 * step]
    near, far, next_near, next_far = x1 + x2, x3 + x4, x1 - x2, x3 - x4
    near_power = far_power = 1.0
    for k in range(POINTS - 1):
        if k < axis.high:
            value = (y[to + k * axis.step] if add else bias) + near_power * near + far_power * far
            if k == 0 or k == axis.size - 1:
                value += x[at + (5 * step if k else 0)]
            y[to + k * axis.step] = value
        near, far, next_near, next_far = next_near, next_far, near, far
        near_power, far_power = near_power * NEAR, far_power * FAR


@inline
def _transform_line(
    mapping: int, y: Grid, add: bool, x: Grid, line: int, width: int, bias: Array
) -> None:
    to, at = y.start + line * y.y_axis.step, x.start + line * x.y_axis.step
    for j in blocks(width, PANEL):
        if mapping == INTERPOLATE:
            _interpolate(y.data, j + to, y.x_axis.step, x.data, j + at, x.x_axis)
        elif mapping == EVALUATE:
            _evaluate(y.data, j + to, y.x_axis.step, x.data, j + at, x.x_axis)
        else:
            start = bias[j] if len(bias) else 0.0
            _evaluate_adjoint(y.data, j + to, y.x_axis, add, x.data, j + at, x.x_axis.step, start)


@inline
def transform(mapping: int, y: Grid, add: bool, x: Grid, width: int, bias: Array) -> None:
    """Transform the columns and then the rows. Only EVALUATE_ADJOINT uses `add` and `bias`.

    An empty bias stands for zeros.
    """
    space = stack_array(bias, GRID_SPACE)
    y_axis = GridAxis(y.y_axis.size, POINTS * WIDTH, y.y_axis.low, y.y_axis.high)
    x_axis = GridAxis(x.x_axis.size, WIDTH, x.x_axis.low, x.x_axis.high)
    columns, transposed = Grid(space, 0, x_axis, y_axis), Grid(x.data, x.start, x.x_axis, x.y_axis)
    for column in range(x_axis.low, x_axis.high):
        _transform_line(mapping, columns, False, transposed, column, width, bias[:0])
    for row in range(y_axis.high):
        _transform_line(mapping, y, add, Grid(space, 0, y_axis, x_axis), row, width, bias)
