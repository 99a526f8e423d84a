"""Batched products (bmm) of one row with another of the same sample.

A row of width k * n is read as a k by n matrix. The first three ops are one another's gradients.
"""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class BatchedMatVec(Op):
    """matrix @ x, for an x of width n."""

    x = RequiredInput()
    matrix = RequiredInput()


@dataclass(frozen=True)
class BatchedVecMat(Op):
    """weights @ matrix, for k weights."""

    weights = RequiredInput()
    matrix = RequiredInput()


@dataclass(frozen=True)
class BatchedOuter(Op):
    """The outer product of k weights and an x of width n."""

    weights = RequiredInput()
    x = RequiredInput()


@dataclass(frozen=True)
class CosineSimilarity(Op):
    """The cosine of x with each row of the matrix; the L2 norms of those rows and of x."""

    x = RequiredInput()
    matrix = RequiredInput()


@dataclass(frozen=True)
class CircularConvolution(Op):
    """For each i, the sum over j of b[j] * a[(i + j - len(b) // 2) mod len(a)]."""

    a = RequiredInput()
    b = RequiredInput()
