"""Lowering of ops that turn ids into dense rows, and dense rows into ids."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import labels as kernels


@forward(ops.ToDense)
def to_dense_forward(emit: Emitter, node: Node, op: ops.ToDense) -> None:
    spans, entries = emit.read(node.input(0)), map(emit.optional, node.inputs[1:])
    emit.call(kernels.densify, emit.write(node.outputs[0]), spans, *entries)


@forward(ops.Equal)
def equal_forward(emit: Emitter, node: Node, op: ops.Equal) -> None:
    emit.call(kernels.equals, emit.write(node.outputs[0]), emit.read(node.input(0)), op.value)


@forward(ops.Multinomial)
def multinomial_forward(emit: Emitter, node: Node, op: ops.Multinomial) -> None:
    ids, x = emit.write(node.outputs[0]), emit.read(node.input(0))
    keys = node.inputs[1] and emit.read(node.input(1))
    emit.call(kernels.multinomial, ids, x, emit.seed(node), emit.inputs.step, ids.window, keys)
