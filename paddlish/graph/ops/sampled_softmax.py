"""Negative sampling, and the logits of sampled classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.ir import Op, OptionalInput, RequiredInput


@dataclass(frozen=True)
class SampledDot(Op):
    """For each t in the span of row i, x[index[t]] . queries[i].

    This sampled dense-dense product (SDDMM) is the adjoint of `EmbeddingBag`.
    """

    x = RequiredInput(scatter_gradient=True)
    spans = RequiredInput()
    index = RequiredInput()
    queries = RequiredInput()


@dataclass(frozen=True, eq=False)
class NegativeSample(Op):
    """True ids and then random ones; 1 for the true."""

    spans = RequiredInput()
    true_spans = RequiredInput()
    true_ids = RequiredInput()
    row_keys = OptionalInput()

    classes: int
    probabilities: NDArray[np.float64] | None
    """None is uniform."""
    differentiable = False
    is_index_op = True
