"""Counts that compare a sequence of ids with its label."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class NotEqual(Op):
    """ids, other ids -> 1 where they differ, and else 0."""

    differentiable = False


@dataclass(frozen=True)
class ChunkCounts(Op):
    """tags, spans, label -> for each span, the counts of true, predicted and correct chunks."""

    positions: tuple[str, ...]
    """What each position within a chunk type stands for: B, I, E or S."""
    counted: tuple[bool, ...]
    """For each chunk type."""
    differentiable = False


@dataclass(frozen=True)
class EditDistance(Op):
    """frames, spans, label, its spans -> the edit distance of the collapsed frames to the label.

    The columns are the deletions, insertions and substitutions, each over the longer length, and
    whether there are any.
    """

    blank: int
    differentiable = False
