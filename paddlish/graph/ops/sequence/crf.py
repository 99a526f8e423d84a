"""A linear-chain conditional random field (CRF)."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class CrfCost(Op):
    """For each span, the negative log-likelihood of the label's path.

    The rows of `w` score the first tag, the last tag, and then the transitions from each tag.
    """

    x = RequiredInput()
    spans = RequiredInput()
    w = RequiredInput()
    label = RequiredInput()


@dataclass(frozen=True)
class CrfDecode(Op):
    """The tags of the best (Viterbi) path through each span."""

    x = RequiredInput()
    spans = RequiredInput()
    w = RequiredInput()

    differentiable = False
