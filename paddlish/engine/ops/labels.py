"""Lowering of ops that turn ids into dense rows, and dense rows into ids."""

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu import labels as kernels


@forward(ops.ToDense)
def to_dense_forward(emit: Emitter, node: Node, op: ops.ToDense) -> None:
    spans = emit.read(node[op.spans])
    entries = emit.all_rows(node[op.ids]), emit.optional(node[op.weights])
    emit.call(kernels.densify, emit.write(node.outputs[0]), spans, *entries)


@forward(ops.Equal)
def equal_forward(emit: Emitter, node: Node, op: ops.Equal) -> None:
    emit.call(kernels.equals, emit.write(node.outputs[0]), emit.read(node[op.ids]), op.value)


@forward(ops.Multinomial)
def multinomial_forward(emit: Emitter, node: Node, op: ops.Multinomial) -> None:
    ids, x = emit.write(node.outputs[0]), emit.read(node[op.x])
    keys = emit.read(row_keys) if (row_keys := node[op.row_keys]) else None
    emit.call(kernels.multinomial, ids, x, emit.seed(node), emit.inputs.step, ids.window, keys)
