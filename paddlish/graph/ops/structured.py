"""Primitives that score a whole sequence against its label. Brackets mark optional inputs."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class CrfCost(Op):
    """x, spans, w, label -> for each span, -ln of the label's share of all paths' weight.

    The rows of `w` score the first tag, the last tag, and then the moves from each tag.
    """


@dataclass(frozen=True)
class CrfPath(Op):
    """x, spans, w -> the tags of the best path through each span."""

    passes_gradient = False


@dataclass(frozen=True)
class Differs(Op):
    """ids, other ids -> 1 where they differ, and else 0."""

    passes_gradient = False


@dataclass(frozen=True)
class CtcCost(Op):
    """p, spans, label, its spans, [logits] -> -ln of the probability of the label's alignments.

    The logits of `p` stand in for probabilities that are too small to hold.
    """

    blank: int
    norm_by_times: bool
    """Whether to divide each sequence's gradient by its length."""


@dataclass(frozen=True)
class LambdaRank(Op):
    """x, spans, relevance -> each span's NDCG on all its rows. The gradient is LambdaRank's."""

    depth: int
    """How many ranks the NDCG covers."""
    sorted_size: int
    """How many of the most relevant items lead a pair."""


@dataclass(frozen=True)
class ChunkCounts(Op):
    """tags, spans, label -> for each span, the true, the found and the correct chunks."""

    positions: tuple[str, ...]
    """What each position within a chunk type stands for: B, I, E or S."""
    counted: tuple[bool, ...]
    """For each chunk type."""
    passes_gradient = False


@dataclass(frozen=True)
class EditErrors(Op):
    """frames, spans, label, its spans -> how far the collapsed frames are from the label.

    The columns are the deletions, insertions and substitutions, each over the longer length, and
    whether there are any.
    """

    blank: int
    passes_gradient = False
