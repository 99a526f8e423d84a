"""Kernels that convert between ids and dense rows."""

from paddlish.jit.language import Array, Out, Part, Shape, kernel, lanes, thread_range
from paddlish.kernels.rng import stream_key, uniform


@kernel
def whole_span(span: Out, rows: Shape) -> None:
    """One span that covers all rows."""
    span[0, 0], span[0, 1] = 0, len(rows)


@kernel
def densify(part: Part, y: Out, spans: Array, ids: Array, weights: Array) -> None:
    """y[i] = the multi-hot row of the ids in span i, weighted if `weights` is given."""
    for i in thread_range(part, len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] = 0.0
        for t in range(spans[i, 0], spans[i, 1]):
            if ids[t, 0] >= 0:
                y[i, ids[t, 0]] += 1 if weights is None else weights[t, 0]


@kernel
def equals(y: Out, ids: Array, value: int) -> None:
    for i in range(len(y)):
        for j in range(y.shape[1]):
            y[i, j] = ids[i, j] == value


@kernel
def multinomial(
    part: Part, ids: Out, x: Array, seed: int, step: Array, window: Array, row_keys: Array
) -> None:
    """Sample a column of each row of probabilities. The last column takes the remaining mass."""
    for i in thread_range(part, len(x)):
        row = window[0] + i if row_keys is None else row_keys[i, 0]
        remaining, column = uniform(stream_key(seed, step[0], row), 0), 0
        while column < x.shape[1] - 1 and x[i, column] <= remaining:
            remaining -= x[i, column]
            column += 1
        ids[i, 0] = column
