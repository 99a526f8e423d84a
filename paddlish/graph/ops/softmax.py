"""Softmax, cross entropy, top-k and norm clipping."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class Softmax(Op):
    """x -> the softmax of each row."""

    is_per_sample = True


@dataclass(frozen=True)
class SegmentSoftmax(Op):
    """x, spans -> the softmax of a single column over each span."""

    scatter_inputs = (0,)
    is_per_sample = True


@dataclass(frozen=True)
class ClipNorm(Op):
    """x -> each row, scaled down to an L2 norm of `limit` if its norm is larger."""

    limit: float
    is_per_sample = True


@dataclass(frozen=True)
class CrossEntropy(Op):
    """p, label, [logits] -> -ln p[label]. Given the logits of p, the gradient goes to them."""


@dataclass(frozen=True)
class TopKError(Op):
    """x, label -> 1 where the label's column is not among the `top_k` largest, and else 0."""

    top_k: int
    differentiable = False


@dataclass(frozen=True)
class TopK(Op):
    """x -> the indices of each row's largest values, largest first, and those values."""

    differentiable = False
    is_per_sample = True
