"""Positions of tokens: their sinusoids, and the indices that follow a beam search's steps."""

import math

from paddlish.jit.language import Array, Out, Part, Shape, kernel, thread_range
from paddlish.kernels.cpu.ragged import append_span, span_length


@kernel
def sinusoids(part: Part, y: Out, positions: Array, base: float) -> None:
    """Angles are in float64, since float32 would lose the phase of a late position."""
    width = y.shape[1]
    for j in range(0, width, 2):
        frequency = math.exp(-math.log(base) * j / width)
        for i in thread_range(part, len(y)):
            y[i, j] = math.sin(positions[i, 0] * frequency)
            if j + 1 < width:
                y[i, j + 1] = math.cos(positions[i, 0] * frequency)


@kernel
def assert_max_length(unused: Shape, spans: Array, limit: int) -> int:
    """Returns the number, plus one, of the first span that is longer than `limit`."""
    for i in range(len(spans)):
        if span_length(spans, i) > limit:
            return i + 1
    return 0


@kernel
def next_positions(following: Out, positions: Array) -> None:
    for i in range(len(positions)):
        following[i, 0] = positions[i, 0] + 1


@kernel
def history_spans(spans: Out, positions: Array) -> int:
    """For each hypothesis, a span with a row for each step up to its position."""
    for i in range(len(spans)):
        if append_span(spans, i, positions[i, 0] + 1):
            return i + 1
    return 0


@kernel
def history_rows(earlier: Out, newest: Out, spans: Array, parents: Array) -> None:
    """For each row of a history, its row in the parent's history, or else its own hypothesis.

    All hypotheses of a step are equally long, which says where the parent's history began.
    """
    for i in range(len(spans)):
        steps = span_length(spans, i) - 1
        for t in range(steps + 1):
            earlier[spans[i, 0] + t, 0] = parents[i, 0] * steps + t if t < steps else -1
            newest[spans[i, 0] + t, 0] = -1 if t < steps else i
