"""The linear maps of Winograd's method, between small grids of cells and values at 6 x 6 points.

A cell is a run of channels. The points are 0, NEAR, -NEAR, FAR, -FAR and infinity. With these,
rounding errors are about twice those of a direct convolution.
"""

from typing import NamedTuple

from paddlish.jit.language import TILE_COLUMNS, Array, Block, Lanes, Real, blocks, inline, stack

POINTS = 6
NEAR, FAR = 0.625, 1.5
WIDTH = 64
"""The most numbers in a cell."""
PANEL, GRID_SPACE = Block(TILE_COLUMNS), Block(POINTS**2 * WIDTH)

INTERPOLATE, EVALUATE, COLLECT = range(3)


class Run(NamedTuple):
    """`size` cells that lie `step` apart. Those before `low` and from `high` on are padding."""

    size: int
    step: int
    low: int
    high: int


class Grid(NamedTuple):
    numbers: Array
    start: int
    down: Run
    across: Run


@inline
def whole_grid(numbers: Array, start: int, height: int, width: int, step: int) -> Grid:
    return Grid(numbers, start, Run(height, width * step, 0, height), Run(width, step, 0, width))


@inline
def _cell(x: Array, at: Lanes, run: Run, k: int) -> Real:
    return x[at + k * run.step] if run.low <= k < run.high else 0.0


@inline
def _interpolate(y: Array, to: Lanes, step: int, x: Array, at: Lanes, run: Run) -> None:
    """Weigh six cells by the coefficients of each point's Lagrange polynomial."""
    x0, x1, x2 = _cell(x, at, run, 0), _cell(x, at, run, 1), _cell(x, at, run, 2)
    x3, x4, x5 = _cell(x, at, run, 3), _cell(x, at, run, 4), _cell(x, at, run, 5)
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
def _evaluate(y: Array, to: Lanes, step: int, x: Array, at: Lanes, run: Run) -> None:
    """The value at each point of a polynomial with up to five coefficients."""
    x0, x1, x2 = _cell(x, at, run, 0), _cell(x, at, run, 1), _cell(x, at, run, 2)
    x3, x4 = _cell(x, at, run, 3), _cell(x, at, run, 4)
    y[to] = x0
    even, odd = x0 + NEAR**2 * (x2 + NEAR**2 * x4), x1 + NEAR**2 * x3
    y[to + step], y[to + 2 * step] = even + NEAR * odd, even - NEAR * odd
    even, odd = x0 + FAR**2 * (x2 + FAR**2 * x4), x1 + FAR**2 * x3
    y[to + 3 * step], y[to + 4 * step] = even + FAR * odd, even - FAR * odd
    y[to + 5 * step] = _cell(x, at, run, run.size - 1)


@inline
def _collect(
    y: Array, to: Lanes, run: Run, add: bool, x: Array, at: Lanes, step: int, bias: Real
) -> None:
    """The adjoint of `_evaluate`, added to y or else to the bias."""
    x1, x2, x3, x4 = x[at + step], x[at + 2 * step], x[at + 3 * step], x[at + 4 * step]
    near, far, next_near, next_far = x1 + x2, x3 + x4, x1 - x2, x3 - x4
    near_power = far_power = 1.0
    for k in range(POINTS - 1):
        if k < run.high:
            value = (y[to + k * run.step] if add else bias) + near_power * near + far_power * far
            if k == 0 or k == run.size - 1:
                value += x[at + (5 * step if k else 0)]
            y[to + k * run.step] = value
        near, far, next_near, next_far = next_near, next_far, near, far
        near_power, far_power = near_power * NEAR, far_power * FAR


@inline
def _map_line(kind: int, y: Grid, add: bool, x: Grid, line: int, width: int, bias: Array) -> None:
    to, at = y.start + line * y.down.step, x.start + line * x.down.step
    for j in blocks(width, PANEL):
        if kind == INTERPOLATE:
            _interpolate(y.numbers, j + to, y.across.step, x.numbers, j + at, x.across)
        elif kind == EVALUATE:
            _evaluate(y.numbers, j + to, y.across.step, x.numbers, j + at, x.across)
        else:
            start = bias[j] if len(bias) else 0.0
            _collect(y.numbers, j + to, y.across, add, x.numbers, j + at, x.across.step, start)


@inline
def transform(kind: int, y: Grid, add: bool, x: Grid, width: int, bias: Array) -> None:
    """Map the columns and then the rows. Only COLLECT uses `add`, and a bias that is not empty."""
    space = stack(bias, GRID_SPACE)
    down = Run(y.down.size, POINTS * WIDTH, y.down.low, y.down.high)
    across = Run(x.across.size, WIDTH, x.across.low, x.across.high)
    columns, turned = Grid(space, 0, across, down), Grid(x.numbers, x.start, x.across, x.down)
    for column in range(across.low, across.high):
        _map_line(kind, columns, False, turned, column, width, bias[:0])
    for row in range(down.high):
        _map_line(kind, y, add, Grid(space, 0, down, across), row, width, bias)
