"""Lowering of LambdaRank and NDCG."""

import numpy as np

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence import ranking

TOKEN_WORK = 100_000
"""Picoseconds that an item costs against the rest of a typical list."""


@forward(ops.LambdaRank)
def lambda_rank_forward(emit: Emitter, node: Node, op: ops.LambdaRank) -> None:
    x, spans, relevance = map(node.input, range(3))
    dtypes = (np.int32 if field == "rows" else emit.dtype for field in ranking.Ranked._fields)
    ranked = ranking.Ranked(*(emit.scratch(x.rows, 1, dtype).flat() for dtype in dtypes))
    emit.call(
        ranking.ndcg,
        *(emit.promise(node.outputs[0]), emit.whole(x), emit.whole(relevance), emit.read(spans)),
        *(op.depth, emit.once(node, lambda: ranked)),
        rows=emit.read(x),
        work=TOKEN_WORK,
    )


@backward(ops.LambdaRank)
def lambda_rank_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.LambdaRank) -> None:
    x, spans = node.input(0), emit.read(node.input(1))
    current, add = grads.sink(x)
    emit.call(
        ranking.lambdas,
        *(grads.whole(x), add, grads.whole(node.outputs[0]), emit.whole(x), spans),
        *(op.sorted_size, emit.made(node)),
        rows=current,
        work=TOKEN_WORK,
    )
