"""ONNX rules for the ops that work on each row by itself."""

from paddlish.export.onnx.builder import Operand, Tensor
from paddlish.export.onnx.translation import Translation, translates, unsupported
from paddlish.graph import ops
from paddlish.graph.functional import asserts
from paddlish.graph.ir import Node, Value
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
def weight_onnx(g: Translation, node: Node, op: ops.Weight) -> Tensor:
    name = op.parameter.name
    g.arrays[f"/parameters/{name}"] = g.parameters[name]
    return f"/parameters/{name}"


@translates(ops.Constant)
def constant_onnx(g: Translation, node: Node, op: ops.Constant) -> Tensor:
    y = node.outputs[0]
    return g.constant(op.values) if y.rows.count else g.filled(y, op.values)


@translates(ops.Detach)
def detach_onnx(g: Translation, node: Node, op: ops.Detach) -> Tensor:
    return g[op.x]


@translates(ops.Slice)
def slice_onnx(g: Translation, node: Node, op: ops.Slice) -> Tensor:
    return g.columns(g[op.x], op.start, node.outputs[0].width)


@translates(ops.Reshape)
def reshape_onnx(g: Translation, node: Node, op: ops.Reshape) -> Tensor:
    x = g[op.x]
    y, offset = node.outputs[0], op.offset
    if y.rows.count:
        x = g.Slice(g.reshape(x, -1), [offset], [offset + y.rows.count * y.width])
    shape = g.shape(g.count(y.rows), y.width)
    for zero in g[op.checks]:  # A check that nothing reads would never run.
        shape = g.Add(shape, zero)
    return g.Reshape(x, shape, allowzero=1)


@translates(ops.AssertInRange)
def assert_in_range_onnx(g: Translation, node: Node, op: ops.AssertInRange) -> Tensor:
    x = g[op.x]
    if node[op.x].rows.root.loop:  # The check would see the padding of shorter sequences.
        raise unsupported(node, "it lies in a recurrent group")
    low, high = op.low, op.high
    too_low = g.LessOrEqual(x, 0.0) if low == asserts.ABOVE_ZERO else g.Less(x, low)
    return g.assert_none(g.Or(too_low, g.Greater(x, high)), op.error_message)


@translates(ops.Transpose)
def transpose_onnx(g: Translation, node: Node, op: ops.Transpose) -> Tensor:
    if not node[op.x].rows.count:
        raise unsupported(node, "it mixes the samples of a batch")
    return g.Transpose(g[op.x])


@translates(ops.MatMul)
def matmul_onnx(g: Translation, node: Node, op: ops.MatMul) -> Tensor:
    w = g[op.w]
    return add_optional(g, g.MatMul(g[op.x], g.Transpose(w) if op.transposed else w), g[op.base])


@translates(ops.Unary)
def unary_onnx(g: Translation, node: Node, op: ops.Unary) -> Tensor:
    return apply_formula(g, node, op.formula, g[op.x])


@translates(ops.Binary)
def binary_onnx(g: Translation, node: Node, op: ops.Binary) -> Tensor:
    return apply_formula(g, node, op.formula, g[op.a], g[op.b])


@translates(ops.Cast)
def cast_onnx(g: Translation, node: Node, op: ops.Cast) -> Tensor:
    return g.to_float(g[op.ids])


@translates(ops.RowSum)
def row_sum_onnx(g: Translation, node: Node, op: ops.RowSum) -> Tensor:
    return g.ReduceSum(g[op.x], [1])


@translates(ops.Concat)
def concat_onnx(g: Translation, node: Node, op: ops.Concat) -> Tensor:
    return g.Concat(*g[op.parts], axis=1)


@translates(ops.Softmax)
def softmax_onnx(g: Translation, node: Node, op: ops.Softmax) -> Tensor:
    return g.Softmax(g[op.x], axis=1)


@translates(ops.LayerNorm)
def layer_norm_onnx(g: Translation, node: Node, op: ops.LayerNorm) -> Tensor:
    rows = (g.reshape(row, -1) for row in (g[op.gain], g[op.bias]) if row)
    return g.LayerNormalization(g[op.x], *rows, axis=1, epsilon=op.epsilon)


@translates(ops.Dropout)
def dropout_onnx(g: Translation, node: Node, op: ops.Dropout) -> Tensor:
    x = g[op.x]
    return x if op.upscale else g.Mul(x, 1.0 - op.rate)


@translates(ops.ClipNorm)
def clip_norm_onnx(g: Translation, node: Node, op: ops.ClipNorm) -> Tensor:
    x = g[op.x]
    limit = float(op.limit)
    return g.Mul(x, g.Div(limit, g.Max(g.ReduceL2(x, [1]), limit)))


@translates(ops.TopK)
def topk_onnx(g: Translation, node: Node, op: ops.TopK) -> list[Tensor]:
    return g.node("TopK", [g[op.x], [node.outputs[0].width]], 2, axis=1)[::-1]


@translates(ops.LstmCell)
def lstm_cell_onnx(g: Translation, node: Node, op: ops.LstmCell) -> list[Tensor]:
    previous_cell, peepholes = g[op.initial_cell] or 0.0, g[op.peepholes]
    candidate, *gates = g.split(g[op.z], 4)
    weights = g.split(peepholes, 3) if peepholes else None

    def gate(number: int, cell: Operand) -> Tensor:
        peephole = g.Mul(cell, weights[number]) if weights else None
        return apply_formula(g, node, op.gate_act, add_optional(g, gates[number], peephole))

    gated_input = g.Mul(apply_formula(g, node, op.act, candidate), gate(0, previous_cell))
    cell = g.Add(gated_input, g.Mul(previous_cell, gate(1, previous_cell)))
    return [g.Mul(gate(2, cell), apply_formula(g, node, op.state_act, cell)), cell]


@translates(ops.GruGates)
def gru_gates_onnx(g: Translation, node: Node, op: ops.GruGates) -> list[Tensor]:
    update, reset = g.split(apply_formula(g, node, op.gate_act, g[op.z]), 2)
    return [update, g.Mul(g[op.state], reset)]


@translates(ops.GruOutput)
def gru_output_onnx(g: Translation, node: Node, op: ops.GruOutput) -> Tensor:
    state = g[op.state]
    return g.Add(state, g.Mul(g[op.update], g.Sub(apply_formula(g, node, op.act, g[op.z]), state)))


def as_matrices(g: Translation, x: Value, width: int) -> Tensor:
    """Each row of `x` as a matrix of this width."""
    return g.reshape(g.tensors[x], g.count(x.rows), x.width // width, width)


def _matvec(g: Translation, matrices: Tensor, x: Tensor) -> Tensor:
    return g.ReduceSum(g.Mul(g.Unsqueeze(x, [1]), matrices), [2], keepdims=0)


@translates(ops.BatchedMatVec)
def batched_matvec_onnx(g: Translation, node: Node, op: ops.BatchedMatVec) -> Tensor:
    return _matvec(g, as_matrices(g, node[op.matrix], node[op.x].width), g[op.x])


@translates(ops.BatchedVecMat)
def batched_vecmat_onnx(g: Translation, node: Node, op: ops.BatchedVecMat) -> Tensor:
    matrices = as_matrices(g, node[op.matrix], node.outputs[0].width)
    return g.ReduceSum(g.Mul(g.Unsqueeze(g[op.weights], [2]), matrices), [1], keepdims=0)


@translates(ops.BatchedOuter)
def batched_outer_onnx(g: Translation, node: Node, op: ops.BatchedOuter) -> Tensor:
    return g.Flatten(g.Mul(g.Unsqueeze(g[op.weights], [2]), g.Unsqueeze(g[op.x], [1])))


@translates(ops.CosineSimilarity)
def cosine_similarity_onnx(g: Translation, node: Node, op: ops.CosineSimilarity) -> list[Tensor]:
    x, matrices = g[op.x], as_matrices(g, node[op.matrix], node[op.x].width)
    row_norms = g.ReduceL2(matrices, [2], keepdims=0)
    x_norm = g.ReduceL2(x, [1])
    return [
        g.Div(_matvec(g, matrices, x), g.Mul(row_norms, x_norm)),
        g.Concat(row_norms, x_norm, axis=1),
    ]
