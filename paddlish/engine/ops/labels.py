"""Ops that turn ids into rows, and rows into ids."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.graph.ir import Node
from paddlish.graph.ops import labels
from paddlish.kernels.cpu import labels as kernels


@forward(labels.Densify)
def _(emit: Emitter, node: Node, op: labels.Densify) -> None:
    spans, entries = emit.read(node.input(0)), map(emit.optional, node.inputs[1:])
    emit.call(kernels.densify, emit.write(node.outputs[0]), spans, *entries)


@forward(labels.Equals)
def _(emit: Emitter, node: Node, op: labels.Equals) -> None:
    emit.call(kernels.equals, emit.write(node.outputs[0]), emit.read(node.input(0)), op.wanted)


@forward(labels.DrawColumn)
def _(emit: Emitter, node: Node, op: labels.DrawColumn) -> None:
    ids, x = emit.write(node.outputs[0]), emit.read(node.input(0))
    keys = node.inputs[1] and emit.read(node.input(1))
    emit.call(kernels.draw_column, ids, x, emit.stream(node), emit.inputs.step, ids.window, keys)
