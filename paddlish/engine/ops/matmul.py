"""Lowering of matrix products to GEMM kernels: weight packing and split-K."""

from typing import Any, cast

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.int8 import Int8Matrix
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS, Bfloat16, Int8
from paddlish.jit.target import HAS_VNNI
from paddlish.kernels.cpu import matmul, matmul_int8, matmul_pack
from paddlish.kernels.cpu.matmul import PACKED, PLAIN, TRANSPOSED, GemmSpec
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT, WORK_PER_FMA, Label

MAX_SPLIT_K_SIZE = 1 << 22
"""The most elements in a split-K partial sum. Beyond this, the memory is worth more."""
MAX_SPLITS_SIZE = 1 << 20
"""Likewise for all partial sums together, if there are several."""


def gemm(
    emit: Emitter, c: View, initial: View | None, a: View, b: View, *, transposed: bool
) -> None:
    """c = initial + a @ b. A `b` that many steps or batches reuse is packed once."""
    if c.width == 1 and b.is_contiguous:
        b, transposed = b.reshaped(emit.window(Rows(count=1)), a.width), True
    if transposed and c.width <= max(1, min(matmul.MAX_DOT_COLUMNS, a.width // 8)):
        emit.call(matmul.dot_rows, c, initial, a, b, work=WORK_PER_ELEMENT // 2 * a.width * c.width)
        return
    b_layout, rounding = TRANSPOSED if transposed else PLAIN, emit.rounding(a.width, c.width)
    if (emit.in_loop or b in emit.constants) and not emit.options.gpu:
        b, b_layout = _packed(emit, b, a.width, c.width, transposed, rounding), PACKED
    config = GemmSpec(False, b_layout, initial is not None, rounding)
    work = WORK_PER_FMA * a.width * max(c.width, TILE_COLUMNS)
    # Weights that change at every batch are not in this core's cache.
    setup = WORK_PER_ELEMENT * a.width * c.width if emit.training and not emit.in_loop else 0
    options: dict[str, Any] = {"work": work, "setup": setup, "overwrite": initial and (initial, c)}
    # In training, each thread then reads just those weights that it has updated.
    if emit.training and b_layout == PLAIN and a.width >= matmul.MIN_SPLIT_K:
        _gemm_split_k(emit, a.width // 2, c, initial or c, a, b, config, **options)
    else:
        emit.call(matmul.gemm, c, initial or c, a, b, config, **options)


def _packed(
    emit: Emitter, b: View, k: int, columns: int, transposed: bool, rounding: Bfloat16 | None
) -> View:
    with emit.hoisted(b):
        panels = emit.scratch(
            Rows(count=matmul_pack.packed_rows(k, columns, rounding)), TILE_COLUMNS
        )
        emit.call(
            matmul_pack.pack,
            panels,
            b,
            transposed,
            rounding,
            work=2 * WORK_PER_ELEMENT * TILE_COLUMNS,
        )
    return panels


def _gemm_split_k(
    emit: Emitter,
    partial_rows: int,
    c: View,
    addend: View,
    a: View,
    b: View,
    spec: GemmSpec,
    **options: Any,
) -> None:
    if partial_rows * c.width > MAX_SPLIT_K_SIZE or emit.options.gpu:
        emit.call(matmul.gemm, c, addend, a, b, spec, **options)
        return
    partial, done = emit.scratch(Rows(count=partial_rows), c.width), Label()
    emit.call(matmul.gemm_split_k, c, partial, addend, a, b, spec, jump=done, **options)
    emit.call(matmul.add_splits, c, partial, b, work=4 * WORK_PER_ELEMENT * c.width)
    emit.tape.place(done)


def gemm_transposed(
    emit: Emitter, c: View, add: bool, a: View, b: View, rounding: Bfloat16 | None = None
) -> None:
    """c (+)= a.T @ b: a sum over the rows, as a weight's gradient is."""
    if c.width == 1 and c.is_contiguous:  # A row fills the vectors, and a column does not.
        c, a, b = c.reshaped(emit.window(Rows(count=1)), a.width), b, a
    work = WORK_PER_FMA * max(a.width, TILE_ROWS) * max(b.width, TILE_COLUMNS)
    partials = max(1, min(matmul.MAX_SPLITS - 1, MAX_SPLITS_SIZE // (a.width * b.width)))
    _gemm_split_k(
        emit,
        partials * a.width,
        c,
        c,
        a,
        b,
        GemmSpec(True, PLAIN, add, rounding),
        rows=a,
        work=work,
        setup=WORK_PER_ELEMENT * a.width * b.width,
    )


@forward(ops.MatMul)
def matmul_forward(emit: Emitter, node: Node, op: ops.MatMul) -> None:
    x, w, base, y = node[op.x], node[op.w], node[op.base], node.outputs[0]
    initial = base and emit.broadcast(base, y.rows)
    gemm(emit, emit.write(y), initial, emit.read(x), emit.all_rows(w), transposed=op.transposed)


@backward(ops.MatMul)
def matmul_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.MatMul) -> None:
    x, w, base, y = node[op.x], node[op.w], node[op.base], node.outputs[0]
    if grads.requires_grad(x):
        dx, add = grads.output_buffer(x)
        gemm(
            emit,
            dx,
            dx if add else None,
            grads.of(y),
            emit.all_rows(w),
            transposed=not op.transposed,
        )
    if grads.requires_grad(w):
        with emit.after_loops():
            operands = (grads.of(y), emit.read(x)) if op.transposed else (emit.read(x), grads.of(y))
            rounding = emit.rounding(x.width, y.width)
            gemm_transposed(emit, *grads.output_buffer(w), *operands, rounding)
    grads.accumulate(base, grads.of(y), y.rows)


@forward(ops.Int8MatMul)
def int8_matmul_forward(emit: Emitter, node: Node, op: ops.Int8MatMul) -> None:
    x, base, y = node[op.x], node[op.base], node.outputs[0]
    initial, out = base and emit.broadcast(base, y.rows), emit.write(y)
    weights = cast(Int8Matrix, emit.stores[op.parameter.name]).packed
    emit.call(
        matmul_int8.gemm_int8,
        *(out, initial, emit.read(x), weights, Int8(native=HAS_VNNI)),
        work=WORK_PER_FMA // 4 * x.width * y.width,
        overwrite=initial and (initial, out),
    )
