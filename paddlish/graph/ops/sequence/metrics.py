"""Counts that compare a sequence of ids with its label."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class NotEqual(Op):
    """1 where two ids differ, and else 0."""

    a = RequiredInput()
    b = RequiredInput()

    differentiable = False


@dataclass(frozen=True)
class ChunkCounts(Op):
    """For each span, the counts of true, predicted and correct chunks."""

    tags = RequiredInput()
    spans = RequiredInput()
    label = RequiredInput()

    positions: tuple[str, ...]
    """What each position within a chunk type stands for: B, I, E or S."""
    counted: tuple[bool, ...]
    """For each chunk type."""
    differentiable = False


@dataclass(frozen=True)
class EditDistance(Op):
    """The edit distance of the collapsed frames to the label.

    The columns are the deletions, insertions and substitutions, each over the longer length, and
    whether there are any.
    """

    frames = RequiredInput()
    spans = RequiredInput()
    label = RequiredInput()
    label_spans = RequiredInput()

    blank: int
    differentiable = False
