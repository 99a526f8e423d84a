"""Ops that only copy long runs of numbers, within each row or of whole sequences."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from paddlish.graph.ir import Op, Value, apply
from paddlish.graph.ops import ragged

LONG_RUN = 128
"""The numbers in a run beside which a loop's overhead no longer counts."""


class Steps(NamedTuple):
    """A loop that turns `total` times, and moves so far in y and in x at each turn."""

    total: int
    in_y: int
    in_x: int


@dataclass(frozen=True)
class Move(Op):
    """x -> a run of `length` of its columns for each turn of three nested loops, and else zeros.

    No column of y is written twice.
    """

    loops: tuple[Steps, Steps, Steps]
    length: int
    y_start: int
    x_start: int

    @property
    def size(self) -> int:
        return prod(loop.total for loop in self.loops) * self.length

    @property
    def may_overlap(self) -> bool:
        """Whether a column of x could be read twice."""
        reach = self.length
        for step, total in sorted((abs(x.in_x), x.total) for x in self.loops if x.total > 1):
            if step < reach:
                return True
            reach += step * (total - 1)
        return False

    @property
    def outer_turns_overlap(self) -> bool:
        outer, *others = self.loops
        return abs(outer.in_x) < self.length + sum(abs(x.in_x) * (x.total - 1) for x in others)


@dataclass(frozen=True)
class Join(Op):
    """a, b, the spans of a, of b and of both -> each span of a, and then that of b."""


def move(
    x: Value, width: int, length: int, *loops: Steps, y_start: int = 0, x_start: int = 0
) -> Value:
    """`loops` are at most three, outermost first."""
    kept = [loop for loop in loops if loop.total != 1]
    while kept and kept[-1].in_y == kept[-1].in_x == length:
        length *= kept.pop().total
    if not kept and length == width == x.width:
        return x
    # Threads share the outer loop. The inner one has the least overhead, but it interleaves runs.
    while len(kept) < 3:
        kept.insert(1 if length < LONG_RUN else len(kept), Steps(1, 0, 0))
    outer, middle, inner = kept
    return apply(Move((outer, middle, inner), length, y_start, x_start), [x], x.rows, width)


def pad(x: Value, shape: tuple[int, int, int], wanted: tuple[range, range, range]) -> Value:
    """Each row is an array of `shape`. Gives the `wanted` part, which starts at 0 or before."""
    lines, cells, depth = (
        max(0, min(size, at.stop)) for size, at in zip(shape, wanted, strict=True)
    )
    y_cell = len(wanted[2])
    y_line = len(wanted[1]) * y_cell
    start = -(wanted[0].start * y_line + wanted[1].start * y_cell + wanted[2].start)
    loops = Steps(lines, y_line, shape[1] * shape[2]), Steps(cells, y_cell, shape[2])
    return move(x, len(wanted[0]) * y_line, depth, *loops, y_start=start)


def join(a: Value, b: Value) -> Value:
    """For each sample, the rows of `a` and then those of `b`, as one flat sequence."""
    spans = [ragged.sequence_spans(x.rows) for x in (a, b)]
    both = ragged.arrange("summed_spans", spans, spans[0].rows, 2)
    return apply(Join(), [a, b, *spans, both], ragged.children(both), a.width)
