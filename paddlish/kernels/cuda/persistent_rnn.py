"""A whole recurrence in one launch: a block takes a sample through every step by itself.

The block's warps are a team. They share each `lanes` loop, and meet between the calls of a step.
"""

from typing import Any, NamedTuple

from paddlish.jit.cuda.retarget import meet_team, narrowed
from paddlish.jit.language import (
    Array,
    Formula,
    Part,
    column_numbers,
    inline,
    kernel,
    lane_max,
    lanes,
    share,
)

RUN = 16
"""The weights that a thread loads before it waits for the first."""


class Body(NamedTuple):
    """The calls of a step."""

    call: Formula
    arguments: tuple[Any, ...]
    rest: "Body | None"


@inline
def _play(body: Any, row: int, sample: int) -> None:
    if body is not None:
        body.call(*narrowed(body.arguments, Part(0, 1), row, sample))
        meet_team()
        _play(body.rest, row, sample)


@kernel
def recur(part: Part, body: Body, spans: Array, rows: Array, backward: bool) -> None:
    for sample in share(part, len(spans)):
        first, stop = spans[sample, 0], spans[sample, 1]
        for t in range(first, stop):
            _play(body, rows[first + stop - 1 - t if backward else t, 0], sample)


@kernel
def list_rows(rows: Array, spans: Array, limits: Array, steps: Array, owner: Array) -> None:
    """Fill each sample's span with its rows, in order of time."""
    for t in range(limits[1]):
        for row in range(steps[limits[0] + t, 0], steps[limits[0] + t, 1]):
            rows[spans[owner[row, 0], 0] + t, 0] = row


@kernel
def are_many(spans: Array, most: int) -> int:
    return 1 if len(spans) > most else 0


@kernel
def multiply_pieces(part: Part, pieces: Array, a: Array, b: Array) -> None:
    """Each piece of a row is a[0] @ b over its share of the depth. Several are whole warps wide."""
    depth, width = b.shape
    for j in lanes(pieces.shape[1]):
        piece = min(lane_max(column_numbers(j)), pieces.shape[1] - 1) // width
        mine = share(Part(piece, pieces.shape[1] // width), depth)
        column, k, total = j + -piece * width, mine.start, 0.0
        while k + RUN <= mine.stop:
            for ahead in range(RUN):
                total += a[0, k + ahead] * b[k + ahead, column]
            k += RUN
        for last in range(k, mine.stop):
            total += a[0, last] * b[last, column]
        pieces[0, j] = total


@kernel
def add_pieces(part: Part, c: Array, start: Array, started: bool, pieces: Array) -> None:
    for j in lanes(c.shape[1]):
        total = start[0, j] if started else 0.0
        for piece in range(pieces.shape[1] // c.shape[1]):
            total += pieces[0, j + piece * c.shape[1]]
        c[0, j] = total
