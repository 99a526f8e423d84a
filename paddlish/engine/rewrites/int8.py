"""Which parameters can be held in 8 bits, and the rule that multiplies by them as they are."""

from collections.abc import Mapping

from paddlish.engine.int8 import Int8Matrix
from paddlish.engine.parameters import ParameterStore
from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.graph import ops
from paddlish.graph.ir import Node, Value, apply
from paddlish.graph.lowering import Graph
from paddlish.kernels.cpu.matmul_int8 import MAX_K
from paddlish.runtime.options import MIN_ROUNDED_SIZE

MIN_TABLE_WIDTH = 16
"""A narrower row would save little, as its scale takes four bytes."""


def scale_axes(nodes: list[Node]) -> dict[str, bool]:
    """The parameters to quantize, and whether each has a scale for each row, and not column."""
    uses: dict[str, set[bool | None]] = {}
    for node in nodes:
        for position, x in enumerate(node.inputs):
            if x and isinstance(x.op, ops.Weight):
                uses.setdefault(x.op.parameter.name, set()).add(_needs_row_scales(node, position))
    return {name: True in found for name, found in uses.items() if found in ({True}, {False})}


def _needs_row_scales(user: Node, position: int) -> bool | None:
    """None if this input should stay float32."""
    op = user.op
    if isinstance(op, ops.MatMul) and position == op.w.position:
        inputs, outputs = user[op.x].width, user.outputs[0].width
        is_large = min(inputs, outputs) >= MIN_ROUNDED_SIZE
        return op.transposed if is_large and inputs <= MAX_K else None
    if isinstance(op, ops.Gather | ops.EmbeddingBag | ops.SampledDot) and position == op.x.position:
        return user[op.x].width >= MIN_TABLE_WIDTH or None
    return None


def use_int8_products(graph: Graph, stores: Mapping[str, ParameterStore]) -> None:
    """It runs after the other rules. What they have reshaped is multiplied in float32."""

    def use_int8(rewriter: Rewriter, node: Node) -> Value | None:
        if not isinstance(op := node.op, ops.MatMul):
            return None
        weight, y = node[op.w].op, node.outputs[0]
        if (
            isinstance(weight, ops.Weight)
            and isinstance(store := stores[weight.parameter.name], Int8Matrix)
            and store.by_row is _needs_row_scales(node, op.w.position)
        ):
            inputs = node[op.x], node[op.base]
            return apply(ops.Int8MatMul(weight.parameter), inputs, y.rows, y.width)
        return None

    if any(isinstance(store, Int8Matrix) for store in stores.values()):
        Rewriter(graph).sweep(use_int8)
