"""Lowering of LambdaRank and NDCG."""

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence import ranking

TOKEN_WORK = 100_000
"""Picoseconds that an item costs against the rest of a typical list."""
_RANKED = SavedKey[ranking.RankedLists]()


@forward(ops.LambdaRank)
def lambda_rank_forward(emit: Emitter, node: Node, op: ops.LambdaRank) -> None:
    x, spans, relevance = node[op.x], node[op.spans], node[op.relevance]
    dtypes = (np.int32 if field == "rows" else emit.dtype for field in ranking.RankedLists._fields)
    ranked = ranking.RankedLists(*(emit.scratch(x.rows, 1, dtype).flat() for dtype in dtypes))
    emit.call(
        ranking.ndcg,
        *(
            emit.declare(node.outputs[0]),
            emit.all_rows(x),
            emit.all_rows(relevance),
            emit.read(spans),
        ),
        *(op.ndcg_k, emit.save_for_backward(node, _RANKED, ranked)),
        rows=emit.read(x),
        work=TOKEN_WORK,
    )


@backward(ops.LambdaRank)
def lambda_rank_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.LambdaRank) -> None:
    x, spans = node[op.x], emit.read(node[op.spans])
    current, add = grads.output_buffer(x)
    emit.call(
        ranking.lambdas,
        *(grads.all_rows(x), add, grads.all_rows(node.outputs[0]), emit.all_rows(x), spans),
        *(op.sorted_size, emit.saved(node, _RANKED)),
        rows=current,
        work=TOKEN_WORK,
    )
