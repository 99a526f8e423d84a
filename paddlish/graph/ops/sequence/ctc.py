"""Connectionist temporal classification (CTC)."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class CtcCost(Op):
    """p, spans, label, its spans, [logits] -> -ln of the probability of the label's alignments.

    The logits of `p` stand in for probabilities that are too small to hold.
    """

    blank: int
    norm_by_times: bool
    """Whether to divide each sequence's gradient by its length."""
