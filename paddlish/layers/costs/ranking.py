"""Listwise learning to rank, by LambdaRank."""

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Value, apply
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["lambda_cost"]


def lambda_cost(
    input: LayerOutput,
    score: LayerOutput,
    name: str | None = None,
    NDCG_num: int = 5,
    max_sort_size: int = -1,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """LambdaRank. Each sequence is a list, ranked by `input`, and `score` is the true relevance.

    The value, on every row, is the list's NDCG over its first `NDCG_num` ranks, so it rises as the
    model improves. An item's gain g is 2**score - 1, and rank r has the discount d = 1 / ln(r + 2).
    In order of `score`, the gradient pushes each pair i < j apart by
    |(g[i] - g[j]) * (d[i] - d[j])| / (best DCG * (1 + exp(input[i] - input[j]))).
    Unless `max_sort_size` is -1, the ranks from there on have no discount.
    """
    layer = LayerBuilder("lambda_cost", name, input, score)
    for given, role in ((input, "an input"), (score, "a score")):
        layer.require(given.size == 1, f"needs {role} of size 1, got {given.size}")
    ndcg_k = layer.int_arg(NDCG_num, "NDCG_num")
    sorted_size = arguments.MAX_SIZE
    if max_sort_size != -1:
        sorted_size = layer.int_arg(
            max_sort_size, "max_sort_size, unless it is -1,", minimum=ndcg_k
        )

    def compute(x: Value, scores: Value) -> Value:
        spans = ragged.sequence_spans(fn.check_dense(x, 1).rows)
        relevance = ragged.align(
            fn.check_dense(scores, 1, "its score"), x.rows, "its input and score"
        )
        op = ops.LambdaRank(ndcg_k, sorted_size)
        return apply(op, [x, spans, fn.detach(relevance)], x.rows, 1)

    return layer.finish_cost(compute, attr=layer_attr)
