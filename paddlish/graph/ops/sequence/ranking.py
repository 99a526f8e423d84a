"""Learning to rank."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class LambdaRank(Op):
    """Each span's NDCG on all its rows. The gradient is LambdaRank's."""

    x = RequiredInput()
    spans = RequiredInput()
    relevance = RequiredInput()

    ndcg_k: int
    """How many ranks the NDCG covers."""
    sorted_size: int
    """How many of the most relevant items may be the first of a pair."""
