"""Negative sampling, and the logits of sampled classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class Score(Op):
    """table, spans, ids, x -> for each t in the span of row i, table[ids[t]] . x[i].

    This sampled dense-dense product (SDDMM) is the adjoint of `EmbeddingBag`.
    """

    scatters = (0,)


@dataclass(frozen=True, eq=False)
class DrawNoise(Op):
    """spans, true spans, true ids, [row keys] -> true ids and then random ones; 1 for the true."""

    classes: int
    probabilities: NDArray[np.float64] | None
    """None is uniform."""
    passes_gradient = False
    rearranges = True
