"""Lowering of ops on selected columns, which read each span of a column as a row."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.engine.ops.softmax import ROW_WORK
from paddlish.engine.ops.views import contiguous
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import selected_columns as kernels
from paddlish.runtime.buffers import View


def _values_and_spans(
    emit: Emitter, node: Node, op: ops.SegmentTopK | ops.SegmentTopKError
) -> tuple[View, View]:
    values = node[op.values]
    return contiguous(emit, emit.all_rows(values), values.rows).flat(), emit.read(node[op.spans])


@forward(ops.SegmentTopKError)
def segment_topk_error_forward(emit: Emitter, node: Node, op: ops.SegmentTopKError) -> None:
    errors, label = emit.write(node.outputs[0]), emit.read(node[op.label])
    emit.call(
        kernels.top_k_error,
        errors,
        *_values_and_spans(emit, node, op),
        label,
        op.top_k,
        work=ROW_WORK,
    )


@forward(ops.SegmentTopK)
def segment_topk_forward(emit: Emitter, node: Node, op: ops.SegmentTopK) -> None:
    emit.call(
        kernels.top_k,
        *map(emit.write, node.outputs),
        *_values_and_spans(emit, node, op),
        work=ROW_WORK,
    )


@forward(ops.SegmentRows)
def segment_rows_forward(emit: Emitter, node: Node, op: ops.SegmentRows) -> None:
    spans, positions = emit.read(node[op.spans]), emit.read(node[op.positions])
    emit.call(kernels.span_rows, emit.write(node.outputs[0]), spans, positions)
