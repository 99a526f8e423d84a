"""Negative sampling, and the logits of sampled classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class SampledDot(Op):
    """table, spans, ids, x -> for each t in the span of row i, table[ids[t]] . x[i].

    This sampled dense-dense product (SDDMM) is the adjoint of `EmbeddingBag`.
    """

    scatter_inputs = (0,)


@dataclass(frozen=True, eq=False)
class NegativeSample(Op):
    """spans, true spans, true ids, [row keys] -> true ids and then random ones; 1 for the true."""

    classes: int
    probabilities: NDArray[np.float64] | None
    """None is uniform."""
    differentiable = False
    is_index_op = True
