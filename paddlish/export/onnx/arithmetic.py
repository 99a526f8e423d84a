"""ONNX rules for the ops that work on each row by itself."""

from typing import Any

from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, translates, unsupported
from paddlish.graph import ops
from paddlish.graph.functional import asserts
from paddlish.graph.ir import Node
from paddlish.kernels.formulas import ElementwiseFormula


def apply_formula(
    g: Translation, node: Node, formula: ElementwiseFormula, *operands: Tensor
) -> Tensor:
    if formula.onnx is None:
        raise unsupported(node, f"{type(formula).__name__} has no ONNX form")
    return formula.onnx(g, *operands)  # type: ignore[no-any-return]


def add_optional(g: Translation, x: Tensor, term: Tensor | None) -> Tensor:
    return g.Add(x, term) if term else x


@translates(ops.Weight)
def weight_onnx(g: Translation, node: Any) -> Tensor:
    name = node.op.parameter.name
    g.arrays[f"/parameters/{name}"] = g.parameters[name]
    return f"/parameters/{name}"


@translates(ops.Constant)
def constant_onnx(g: Translation, node: Any) -> Tensor:
    y = node.outputs[0]
    return g.constant(node.op.values) if y.rows.count else g.filled(y, node.op.values)


@translates(ops.Detach)
def detach_onnx(g: Translation, node: Node, x: Tensor) -> Tensor:
    return x


@translates(ops.Slice)
def slice_onnx(g: Translation, node: Any, x: Tensor) -> Tensor:
    return g.columns(x, node.op.start, node.outputs[0].width)


@translates(ops.Reshape)
def reshape_onnx(g: Translation, node: Any, x: Tensor, *checks: Tensor) -> Tensor:
    y, offset = node.outputs[0], node.op.offset
    if y.rows.count:
        x = g.Slice(g.reshape(x, -1), [offset], [offset + y.rows.count * y.width])
    shape = g.shape(g.count(y.rows), y.width)
    for zero in checks:  # A check that nothing reads would never run.
        shape = g.Add(shape, zero)
    return g.Reshape(x, shape, allowzero=1)


@translates(ops.AssertInRange)
def assert_in_range_onnx(g: Translation, node: Any, x: Tensor, samples: Tensor | None) -> Tensor:
    if node.input(0).rows.root.loop:  # The check would see the padding of shorter sequences.
        raise unsupported(node, "it lies in a recurrent group")
    low, high = node.op.low, node.op.high
    too_low = g.LessOrEqual(x, 0.0) if low == asserts.ABOVE_ZERO else g.Less(x, low)
    return g.assert_none(g.Or(too_low, g.Greater(x, high)), node.op.error_message)


@translates(ops.Transpose)
def transpose_onnx(g: Translation, node: Node, x: Tensor, *checks: Tensor) -> Tensor:
    if not node.input(0).rows.count:
        raise unsupported(node, "it mixes the samples of a batch")
    return g.Transpose(x)


@translates(ops.MatMul)
def matmul_onnx(g: Translation, node: Any, x: Tensor, w: Tensor, base: Tensor | None) -> Tensor:
    return add_optional(g, g.MatMul(x, g.Transpose(w) if node.op.transposed else w), base)


@translates(ops.Unary, ops.Binary)
def elementwise_onnx(g: Translation, node: Any, *operands: Tensor) -> Tensor:
    return apply_formula(g, node, node.op.formula, *operands)


@translates(ops.Cast)
def cast_onnx(g: Translation, node: Node, ids: Tensor) -> Tensor:
    return g.to_float(ids)


@translates(ops.RowSum)
def row_sum_onnx(g: Translation, node: Node, x: Tensor) -> Tensor:
    return g.ReduceSum(x, [1])


@translates(ops.Concat)
def concat_onnx(g: Translation, node: Node, *parts: Tensor) -> Tensor:
    return g.Concat(*parts, axis=1)


@translates(ops.Softmax)
def softmax_onnx(g: Translation, node: Node, x: Tensor) -> Tensor:
    return g.Softmax(x, axis=1)


@translates(ops.Dropout)
def dropout_onnx(g: Translation, node: Any, x: Tensor, *keys: Tensor | None) -> Tensor:
    return x if node.op.upscale else g.Mul(x, 1.0 - node.op.rate)


@translates(ops.ClipNorm)
def clip_norm_onnx(g: Translation, node: Any, x: Tensor) -> Tensor:
    limit = float(node.op.limit)
    return g.Mul(x, g.Div(limit, g.Max(g.ReduceL2(x, [1]), limit)))


@translates(ops.TopK)
def topk_onnx(g: Translation, node: Node, x: Tensor) -> list[Tensor]:
    return g.node("TopK", [x, [node.outputs[0].width]], 2, axis=1)[::-1]


@translates(ops.LstmCell)
def lstm_cell_onnx(
    g: Translation, node: Any, z: Tensor, previous_cell: Tensor, peepholes: Tensor | None
) -> list[Tensor]:
    op, (candidate, *gates) = node.op, g.split(z, 4)
    weights = g.split(peepholes, 3) if peepholes else None

    def gate(number: int, cell: Tensor) -> Tensor:
        peephole = g.Mul(cell, weights[number]) if weights else None
        return apply_formula(g, node, op.gate_act, add_optional(g, gates[number], peephole))

    gated_input = g.Mul(apply_formula(g, node, op.act, candidate), gate(0, previous_cell))
    cell = g.Add(gated_input, g.Mul(previous_cell, gate(1, previous_cell)))
    return [g.Mul(gate(2, cell), apply_formula(g, node, op.state_act, cell)), cell]


@translates(ops.GruGates)
def gru_gates_onnx(g: Translation, node: Any, z: Tensor, state: Tensor) -> list[Tensor]:
    update, reset = g.split(apply_formula(g, node, node.op.gate_act, z), 2)
    return [update, g.Mul(state, reset)]


@translates(ops.GruOutput)
def gru_output_onnx(g: Translation, node: Any, z: Tensor, update: Tensor, state: Tensor) -> Tensor:
    return g.Add(state, g.Mul(update, g.Sub(apply_formula(g, node, node.op.act, z), state)))


def _as_matrices(g: Translation, node: Node, size: int) -> Tensor:
    matrix = node.input(1)
    return g.reshape(g.tensors[matrix], g.count(matrix.rows), matrix.width // size, size)


@translates(ops.BatchedMatVec)
def batched_matvec_onnx(g: Translation, node: Node, x: Tensor, _: Tensor) -> Tensor:
    matrices = _as_matrices(g, node, node.input(0).width)
    return g.ReduceSum(g.Mul(g.Unsqueeze(x, [1]), matrices), [2], keepdims=0)


@translates(ops.BatchedVecMat)
def batched_vecmat_onnx(g: Translation, node: Node, weights: Tensor, _: Tensor) -> Tensor:
    matrices = _as_matrices(g, node, node.outputs[0].width)
    return g.ReduceSum(g.Mul(g.Unsqueeze(weights, [2]), matrices), [1], keepdims=0)


@translates(ops.BatchedOuter)
def batched_outer_onnx(g: Translation, node: Node, weights: Tensor, x: Tensor) -> Tensor:
    return g.Flatten(g.Mul(g.Unsqueeze(weights, [2]), g.Unsqueeze(x, [1])))


@translates(ops.CosineSimilarity)
def cosine_similarity_onnx(g: Translation, node: Node, x: Tensor, matrix: Tensor) -> list[Tensor]:
    row_norms = g.ReduceL2(_as_matrices(g, node, node.input(0).width), [2], keepdims=0)
    x_norm = g.ReduceL2(x, [1])
    return [
        g.Div(batched_matvec_onnx(g, node, x, matrix), g.Mul(row_norms, x_norm)),
        g.Concat(row_norms, x_norm, axis=1),
    ]
