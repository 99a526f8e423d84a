"""Lowering of ops that turn ids into dense rows, and dense rows into ids."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import labels as kernels


@forward(ops.Densify)
def to_dense_forward(emit: Emitter, node: Node, op: ops.Densify) -> None:
    spans, entries = emit.read(node.input(0)), map(emit.optional, node.inputs[1:])
    emit.call(kernels.densify, emit.write(node.outputs[0]), spans, *entries)


@forward(ops.Equals)
def equal_forward(emit: Emitter, node: Node, op: ops.Equals) -> None:
    emit.call(kernels.equals, emit.write(node.outputs[0]), emit.read(node.input(0)), op.wanted)


@forward(ops.DrawColumn)
def multinomial_forward(emit: Emitter, node: Node, op: ops.DrawColumn) -> None:
    ids, x = emit.write(node.outputs[0]), emit.read(node.input(0))
    keys = node.inputs[1] and emit.read(node.input(1))
    emit.call(kernels.draw_column, ids, x, emit.stream(node), emit.inputs.step, ids.window, keys)
