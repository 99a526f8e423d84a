"""Batched products (bmm), in which each row has its own operands.

A row of `matrices` is a row-major [K, N] matrix. With `add`, a kernel adds to its output.
"""

from paddlish.jit.language import (
    Array,
    Out,
    Part,
    Real,
    blocks,
    inline,
    kernel,
    lane_sum,
    lanes,
    sqrt,
    thread_range,
)
from paddlish.kernels.cpu.elementwise import WIDE, store_or_add


@inline
def dot(a: Array, b: Array) -> Real:
    """The dot product over the length of `a`."""
    total = 0.0
    for j in blocks(len(a), WIDE):
        total += a[j] * b[j]
    return lane_sum(total)


@inline
def _add_scaled(y: Array, scale: Real, x: Array) -> None:
    for j in lanes(len(y)):
        y[j] += scale * x[j]


@inline
def _clear(y: Array) -> None:
    for j in lanes(len(y)):
        y[j] = 0.0


@kernel
def batched_matvec(part: Part, y: Out, add: bool, x: Array, matrices: Array) -> None:
    """y[i, K] = matrices[i, K, N] @ x[i, N]."""
    for i in thread_range(part, len(y)):
        for k in range(y.shape[1]):
            y[i, k] = dot(x[i], matrices[i, k * x.shape[1] :]) + (y[i, k] if add else 0)


@kernel
def batched_vecmat(part: Part, y: Out, add: bool, weights: Array, matrices: Array) -> None:
    """y[i, N] = weights[i, K] @ matrices[i, K, N]."""
    n = y.shape[1]
    for i in thread_range(part, len(y)):
        for j in blocks(n, WIDE):
            total = 0.0
            for k in range(weights.shape[1]):
                total += weights[i, k] * matrices[i, j + k * n]
            store_or_add(y, i, j, total, add)


@kernel
def batched_outer(part: Part, y: Out, add: bool, weights: Array, x: Array) -> None:
    """y[i, K, N] = the outer product of weights[i, K] and x[i, N]."""
    n = x.shape[1]
    for i in thread_range(part, len(y)):
        for k in range(weights.shape[1]):
            for j in lanes(n):
                store_or_add(y, i, j + k * n, weights[i, k] * x[i, j], add)


@kernel
def cosine(part: Part, y: Out, norms: Out, x: Array, matrices: Array) -> None:
    """y[i, k] = the cosine similarity of x[i] and matrices[i, k]. `norms` ends with that of x."""
    n, count = x.shape[1], y.shape[1]
    for i in thread_range(part, len(y)):
        norms[i, count] = sqrt(dot(x[i], x[i]))
        for k in range(count):
            row = matrices[i, k * n : (k + 1) * n]
            norms[i, k] = sqrt(dot(row, row))
            y[i, k] = dot(row, x[i]) / norms[i, k] / norms[i, count]


@kernel
def cosine_gradient(
    part: Part,
    out: Out,
    add: bool,
    to_matrices: bool,
    dy: Array,
    y: Array,
    norms: Array,
    x: Array,
    matrices: Array,
) -> None:
    """For one operand u of the pair (u, v): du = dy / |u| * (v / |v| - y * u / |u|)."""
    n, count = x.shape[1], y.shape[1]
    for i in thread_range(part, len(y)):
        for k in range(count):
            u, u_norm = x[i], norms[i, count]
            v, v_norm = matrices[i, k * n :], norms[i, k]
            if to_matrices:
                u, u_norm, v, v_norm = v, v_norm, u, u_norm
            v_scale = dy[i, k] / u_norm / v_norm
            u_scale = dy[i, k] / u_norm * y[i, k] / u_norm
            start = k * n if to_matrices else 0
            for j in lanes(n):
                store_or_add(
                    out, i, j + start, v_scale * v[j] - u_scale * u[j], add or start < k * n
                )


@kernel
def circular_convolution(part: Part, y: Out, add: bool, a: Array, b: Array, direction: int) -> None:
    """y[i, j] = the sum over k of b[i, k] * a[i, (j + direction * (k - m // 2)) % n].

    A `direction` of -1 shifts the other way, which turns dy into the gradient of a.
    """
    n, m = a.shape[1], b.shape[1]
    for i in thread_range(part, len(y)):
        if not add:
            _clear(y[i])
        for k in range(m):
            shift = direction * (k - m // 2) % n
            _add_scaled(y[i, : n - shift], b[i, k], a[i, shift:])
            _add_scaled(y[i, n - shift :], b[i, k], a[i])


@kernel
def circular_filter_gradient(part: Part, db: Out, add: bool, dy: Array, a: Array) -> None:
    n, m = a.shape[1], db.shape[1]
    for i in thread_range(part, len(db)):
        for k in range(m):
            shift = (k - m // 2) % n
            total = dot(a[i, shift:], dy[i]) + dot(dy[i, n - shift :], a[i])
            db[i, k] = total + (db[i, k] if add else 0)
