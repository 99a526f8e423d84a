"""Kernels for the ops of `graph.pieces`. With `add`, each adds to its output."""

from paddlish.jit.language import (
    Array,
    Part,
    Real,
    blocks,
    inline,
    kernel,
    lane_sum,
    lanes,
    share,
    sqrt,
)
from paddlish.kernels.cpu.elementwise import WIDE, put


@inline
def dot(a: Array, b: Array) -> Real:
    """Over the length of `a`."""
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
def dots(part: Part, y: Array, add: bool, x: Array, pieces: Array) -> None:
    for i in share(part, len(y)):
        for k in range(y.shape[1]):
            y[i, k] = dot(x[i], pieces[i, k * x.shape[1] :]) + (y[i, k] if add else 0)


@kernel
def blend(part: Part, y: Array, add: bool, weights: Array, pieces: Array) -> None:
    n = y.shape[1]
    for i in share(part, len(y)):
        for j in blocks(n, WIDE):
            total = 0.0
            for k in range(weights.shape[1]):
                total += weights[i, k] * pieces[i, j + k * n]
            put(y, i, j, total, add)


@kernel
def outer(part: Part, y: Array, add: bool, weights: Array, x: Array) -> None:
    n = x.shape[1]
    for i in share(part, len(y)):
        for k in range(weights.shape[1]):
            for j in lanes(n):
                put(y, i, j + k * n, weights[i, k] * x[i, j], add)


@kernel
def cosine(part: Part, y: Array, lengths: Array, x: Array, pieces: Array) -> None:
    n, count = x.shape[1], y.shape[1]
    for i in share(part, len(y)):
        lengths[i, count] = sqrt(dot(x[i], x[i]))
        for k in range(count):
            piece = pieces[i, k * n : (k + 1) * n]
            lengths[i, k] = sqrt(dot(piece, piece))
            y[i, k] = dot(piece, x[i]) / lengths[i, k] / lengths[i, count]


@kernel
def cosine_gradient(
    part: Part,
    out: Array,
    add: bool,
    to_pieces: bool,
    dy: Array,
    y: Array,
    lengths: Array,
    x: Array,
    pieces: Array,
) -> None:
    """For one side u of the pair (u, v): du = dy / |u| * (v / |v| - y * u / |u|)."""
    n, count = x.shape[1], y.shape[1]
    for i in share(part, len(y)):
        for k in range(count):
            u, u_length = x[i], lengths[i, count]
            v, v_length = pieces[i, k * n :], lengths[i, k]
            if to_pieces:
                u, u_length, v, v_length = v, v_length, u, u_length
            along = dy[i, k] / u_length / v_length
            against = dy[i, k] / u_length * y[i, k] / u_length
            start = k * n if to_pieces else 0
            for j in lanes(n):
                put(out, i, j + start, along * v[j] - against * u[j], add or start < k * n)


@kernel
def circular_convolution(
    part: Part, y: Array, add: bool, a: Array, b: Array, direction: int
) -> None:
    """A `direction` of -1 shifts the other way, which turns dy into the gradient of a."""
    n, m = a.shape[1], b.shape[1]
    for i in share(part, len(y)):
        if not add:
            _clear(y[i])
        for k in range(m):
            shift = direction * (k - m // 2) % n
            _add_scaled(y[i, : n - shift], b[i, k], a[i, shift:])
            _add_scaled(y[i, n - shift :], b[i, k], a[i])


@kernel
def circular_filter_gradient(part: Part, db: Array, add: bool, dy: Array, a: Array) -> None:
    n, m = a.shape[1], db.shape[1]
    for i in share(part, len(db)):
        for k in range(m):
            shift = (k - m // 2) % n
            total = dot(a[i, shift:], dy[i]) + dot(dy[i, n - shift :], a[i])
            db[i, k] = total + (db[i, k] if add else 0)
