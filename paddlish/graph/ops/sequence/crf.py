"""A linear-chain conditional random field (CRF)."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class CrfCost(Op):
    """x, spans, w, label -> for each span, the negative log-likelihood of the label's path.

    The rows of `w` score the first tag, the last tag, and then the transitions from each tag.
    """


@dataclass(frozen=True)
class CrfDecode(Op):
    """x, spans, w -> the tags of the best (Viterbi) path through each span."""

    differentiable = False
