"""Strided copies within each row, and concatenation of sequences."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from paddlish.graph.ir import Op, RequiredInput


class LoopDim(NamedTuple):
    """One loop of a strided copy: its trip count, and its strides in the output y and input x."""

    trips: int
    y_stride: int
    x_stride: int


@dataclass(frozen=True)
class StridedCopy(Op):
    """`length` contiguous columns for each iteration of three nested loops, and else zeros.

    No column of y is written twice.
    """

    x = RequiredInput()

    loops: tuple[LoopDim, LoopDim, LoopDim]
    length: int
    y_start: int
    x_start: int

    @property
    def size(self) -> int:
        return prod(loop.trips for loop in self.loops) * self.length

    @property
    def may_overlap(self) -> bool:
        """Whether a column of x could be read twice."""
        reach = self.length
        for stride, trips in sorted((abs(x.x_stride), x.trips) for x in self.loops if x.trips > 1):
            if stride < reach:
                return True
            reach += stride * (trips - 1)
        return False

    @property
    def outer_iterations_overlap(self) -> bool:
        outer, *others = self.loops
        return abs(outer.x_stride) < self.length + sum(
            abs(x.x_stride) * (x.trips - 1) for x in others
        )


@dataclass(frozen=True)
class SequenceConcat(Op):
    """Each span of a, and then that of b."""

    a = RequiredInput()
    b = RequiredInput()
    a_spans = RequiredInput()
    b_spans = RequiredInput()
    spans = RequiredInput()
