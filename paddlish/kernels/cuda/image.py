"""Kernels that move the numbers of images, with a thread or a lane for each number written."""

from typing import NamedTuple

from paddlish.jit.language import Array, Part, convert, kernel, lanes, share
from paddlish.kernels.cpu.conv.pool2d import if_won
from paddlish.kernels.cpu.elementwise import put
from paddlish.kernels.cuda.walking import each


@kernel
def transpose(part: Part, y: Array, x: Array) -> None:
    width = y.shape[1]
    for at in each(part, len(y) * width):
        y[at // width, at % width] = x[at % width, at // width]


@kernel
def transpose_each(part: Part, y: Array, x: Array, height: int) -> None:
    size = y.shape[1]
    for at in each(part, len(y) * size):
        i, j = at // size, at % size
        y[i, j] = x[i, j % height * (size // height) + j // height]


@kernel
def pick(part: Part, y: Array, x: Array, starts: Array, run: int) -> None:
    """Each row of y is runs of numbers from that row of x. A negative start gives zeros."""
    size = y.shape[1]
    for at in each(part, len(y) * size):
        i, j = at // size, at % size
        start = starts[j // run]
        y[i, j] = x[i, start + j % run] if start >= 0 else convert(0, y[i, j])


class Steps(NamedTuple):
    """How far apart a matrix's rows and columns lie within a row of an array."""

    down: int
    across: int


class Products(NamedTuple):
    rows: int
    columns: int
    depth: int
    c: Steps
    a: Steps
    b: Steps


@kernel
def multiply_each(part: Part, c: Array, add: bool, a: Array, b: Array, how: Products) -> None:
    """c (+)= a @ b, where each row of the three holds a matrix."""
    size = how.rows * how.columns
    for at in each(part, len(c) * size):
        i, row, column = at // size, at % size // how.columns, at % how.columns
        out = row * how.c.down + column * how.c.across
        total = c[i, out] if add else convert(0, c[i, out])
        for k in range(how.depth):
            left = a[i, row * how.a.down + k * how.a.across]
            total += left * b[i, k * how.b.down + column * how.b.across]
        c[i, out] = total


class Readers(NamedTuple):
    """For each cell of an image, the windows that read it."""

    starts: Array
    windows: Array


@kernel
def collect_windows(
    part: Part, dx: Array, add: bool, dy: Array, winners: Array, readers: Readers, depth: int
) -> None:
    """`windows.window_max_gradient`, from the side of the cells."""
    cells = len(readers.starts) - 1
    for unit in share(part, len(dx) * cells):
        i, cell = unit // cells, unit % cells
        for j in lanes(depth):
            total = 0.0
            for k in range(readers.starts[cell], readers.starts[cell + 1]):
                at = j + readers.windows[k] * depth
                total += if_won(dy, winners, i, at, cell)
            put(dx, i, j + cell * depth, total, add)
