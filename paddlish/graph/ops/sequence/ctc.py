"""Connectionist temporal classification (CTC)."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class CtcCost(Op):
    """-ln of the probability of the label's alignments.

    The logits of `p` stand in for probabilities that are too small to hold.
    """

    p = RequiredInput()
    spans = RequiredInput()
    label = RequiredInput()
    label_spans = RequiredInput()
    logits = OptionalInput()

    blank: int
    norm_by_times: bool
    """Whether to divide each sequence's gradient by its length."""
