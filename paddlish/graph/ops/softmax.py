"""Softmax, cross entropy, top-k and norm clipping."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class Softmax(Op):
    """The softmax of each row."""

    x = RequiredInput()

    is_per_sample = True


@dataclass(frozen=True)
class SegmentSoftmax(Op):
    """The softmax of a single column over each span."""

    x = RequiredInput(scatter_gradient=True)
    spans = RequiredInput()

    is_per_sample = True


@dataclass(frozen=True)
class ClipNorm(Op):
    """Each row, scaled down to an L2 norm of `limit` if its norm is larger."""

    x = RequiredInput()

    limit: float
    is_per_sample = True


@dataclass(frozen=True)
class CrossEntropy(Op):
    """-ln p[label]. Given the logits of p, the gradient goes to them."""

    p = RequiredInput()
    label = RequiredInput()
    logits = OptionalInput()


@dataclass(frozen=True)
class SmoothedCrossEntropy(Op):
    """The sum of -weights * t * ln p, for t = (1 - smoothing) * one_hot(label) + smoothing / width.

    Given the logits of p, the gradient goes to them.
    """

    p = RequiredInput()
    label = RequiredInput()
    weights = RequiredInput()
    logits = OptionalInput()

    smoothing: float


@dataclass(frozen=True)
class TopKError(Op):
    """1 where the label's column is not among the `top_k` largest, and else 0."""

    x = RequiredInput()
    label = RequiredInput()

    top_k: int
    differentiable = False


@dataclass(frozen=True)
class TopK(Op):
    """The indices of each row's largest values, largest first, and those values."""

    x = RequiredInput()

    differentiable = False
    is_per_sample = True
