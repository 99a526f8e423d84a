"""Batched products (bmm) of one row with another of the same sample.

A row of width k * n is read as a k by n matrix. The first three ops are one another's gradients.
"""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class BatchedMatVec(Op):
    """x[n], matrix[k * n] -> matrix @ x."""


@dataclass(frozen=True)
class BatchedVecMat(Op):
    """weights[k], matrix[k * n] -> weights @ matrix."""


@dataclass(frozen=True)
class BatchedOuter(Op):
    """weights[k], x[n] -> their k by n outer product."""


@dataclass(frozen=True)
class CosineSimilarity(Op):
    """x[n], matrix[k * n] -> the cosine of x with each row; the L2 norms of those rows and of x."""


@dataclass(frozen=True)
class CircularConvolution(Op):
    """a[n], b[m] -> for each i, the sum over j of b[j] * a[(i + j - m // 2) mod n]."""
