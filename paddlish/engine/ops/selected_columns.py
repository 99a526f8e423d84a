"""Ops that read each span of a column as a row."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.engine.ops.softmax import ROW
from paddlish.engine.ops.views import contiguous
from paddlish.graph.ir import Node
from paddlish.graph.ops import selected_columns
from paddlish.kernels.cpu import selected_columns as kernels
from paddlish.runtime.buffers import View


def _spanned(emit: Emitter, node: Node) -> tuple[View, View]:
    values = node.input(0)
    return contiguous(emit, emit.whole(values), values.rows).flat(), emit.read(node.input(1))


@forward(selected_columns.SpanMisses)
def _(emit: Emitter, node: Node, op: selected_columns.SpanMisses) -> None:
    wrong, label = emit.write(node.outputs[0]), emit.read(node.input(2))
    emit.call(kernels.misses, wrong, *_spanned(emit, node), label, op.top_k, work=ROW)


@forward(selected_columns.SpanTopIds)
def _(emit: Emitter, node: Node, op: selected_columns.SpanTopIds) -> None:
    emit.call(kernels.top_ids, *map(emit.write, node.outputs), *_spanned(emit, node), work=ROW)


@forward(selected_columns.SpanRows)
def _(emit: Emitter, node: Node, op: selected_columns.SpanRows) -> None:
    spans, positions = emit.read(node.input(0)), emit.read(node.input(1))
    emit.call(kernels.span_rows, emit.write(node.outputs[0]), spans, positions)
