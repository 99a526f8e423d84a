"""Learning to rank."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class LambdaRank(Op):
    """x, spans, relevance -> each span's NDCG on all its rows. The gradient is LambdaRank's."""

    ndcg_k: int
    """How many ranks the NDCG covers."""
    sorted_size: int
    """How many of the most relevant items may be the first of a pair."""
