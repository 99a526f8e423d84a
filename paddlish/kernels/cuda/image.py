"""Image kernels (transposes, im2col, bmm, max-pool backward), with a thread for each output."""

from typing import NamedTuple

from paddlish.jit.language import Array, Out, Part, cast_like, kernel, lanes, thread_range
from paddlish.kernels.cpu.conv.pool2d import gradient_if_argmax
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.kernels.cuda.reductions import grid_stride


@kernel
def transpose(part: Part, y: Out, x: Array) -> None:
    """y = x.T"""
    width = y.shape[1]
    for at in grid_stride(part, len(y) * width):
        y[at // width, at % width] = x[at % width, at // width]


@kernel
def transpose_each(part: Part, y: Out, x: Array, height: int) -> None:
    """y[i] = x[i].T, where each row of x holds a matrix of `height` rows."""
    size = y.shape[1]
    for at in grid_stride(part, len(y) * size):
        i, j = at // size, at % size
        y[i, j] = x[i, j % height * (size // height) + j // height]


@kernel
def im2col(part: Part, y: Out, x: Array, starts: Array, length: int) -> None:
    """im2col: y[i, k * length + j] = x[i, starts[k] + j], or 0 where starts[k] is negative."""
    size = y.shape[1]
    for at in grid_stride(part, len(y) * size):
        i, j = at // size, at % size
        start = starts[j // length]
        y[i, j] = x[i, start + j % length] if start >= 0 else cast_like(0, y[i, j])


class MatrixStrides(NamedTuple):
    """The strides of a matrix that is stored within one row of an array."""

    row: int
    column: int


class BmmShape(NamedTuple):
    """The sizes of a batched GEMM, and the strides of its output and operands."""

    rows: int
    columns: int
    k: int
    c: MatrixStrides
    a: MatrixStrides
    b: MatrixStrides


@kernel
def bmm(part: Part, c: Out, add: bool, a: Array, b: Array, shape: BmmShape) -> None:
    """Batched GEMM (bmm): c[i] (+)= a[i] @ b[i], where each row holds a matrix."""
    size = shape.rows * shape.columns
    for at in grid_stride(part, len(c) * size):
        i, row, column = at // size, at % size // shape.columns, at % shape.columns
        out = row * shape.c.row + column * shape.c.column
        total = c[i, out] if add else cast_like(0, c[i, out])
        for k in range(shape.k):
            left = a[i, row * shape.a.row + k * shape.a.column]
            total += left * b[i, k * shape.b.row + column * shape.b.column]
        c[i, out] = total


class CoveringWindows(NamedTuple):
    """For each pixel of an image, the pooling windows that cover it, in CSR form."""

    starts: Array
    windows: Array


@kernel
def max_pool2d_gradient(
    part: Part,
    dx: Out,
    add: bool,
    dy: Array,
    argmax: Array,
    covering: CoveringWindows,
    channels: int,
) -> None:
    """dx[i, pixel] (+)= the sum of dy[i, window] over the windows whose argmax is that pixel.

    Each pixel gathers its own gradient, so no atomics are needed.
    """
    pixels = len(covering.starts) - 1
    for item in thread_range(part, len(dx) * pixels):
        i, pixel = item // pixels, item % pixels
        for j in lanes(channels):
            total = 0.0
            for k in range(covering.starts[pixel], covering.starts[pixel + 1]):
                at = j + covering.windows[k] * channels
                total += gradient_if_argmax(dy, argmax, i, at, pixel)
            store_or_add(dx, i, j + pixel * channels, total, add)
