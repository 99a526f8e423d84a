"""Matrix products."""

from typing import Any

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import backward, forward
from paddlish.engine.split_k import call_by_halves
from paddlish.graph.ir import Node, Rows
from paddlish.graph.ops import core as ops
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS
from paddlish.kernels.cpu import matmul
from paddlish.kernels.cpu.matmul import PACKED, PLAIN, TRANSPOSED, Product
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import ELEMENT, MULTIPLY_ADD

LARGEST_HALVED = 1 << 22
"""The numbers in the second half of a product. Beyond this, the memory is worth more."""


def multiply(
    emit: Emitter, c: View, start: View | None, a: View, b: View, *, transposed: bool
) -> None:
    """c = start + a @ b. A `b` that many steps or batches share is packed once."""
    if c.width == 1 and b.is_contiguous:
        b, transposed = b.reshaped(emit.window(Rows(count=1)), a.width), True
    if transposed and c.width <= max(1, min(matmul.FEW_COLUMNS, a.width // 8)):
        emit.call(matmul.dot_rows, c, start, a, b, work=ELEMENT // 2 * a.width * c.width)
        return
    form = TRANSPOSED if transposed else PLAIN
    if (emit.in_loop or b in emit.steady) and not emit.options.gpu:
        b, form = _packed(emit, b, a.width, c.width, transposed), PACKED
    how = Product(False, form, start is not None)
    work = MULTIPLY_ADD * a.width * max(c.width, TILE_COLUMNS)
    # Weights that change at every batch come from afar.
    setup = ELEMENT * a.width * c.width if emit.training and not emit.in_loop else 0
    options: dict[str, Any] = {"work": work, "setup": setup, "overwrite": start and (start, c)}
    # In training, each thread then reads just those weights that it has updated.
    if emit.training and form == PLAIN and a.width >= matmul.SHALLOWEST_HALVED:
        _by_halves(emit, a.width // 2, c, start or c, a, b, how, **options)
    else:
        emit.call(matmul.multiply, c, start or c, a, b, how, **options)


def _packed(emit: Emitter, b: View, depth: int, columns: int, transposed: bool) -> View:
    with emit.preparing(b):
        panels = emit.scratch(Rows(count=matmul.packed_rows(depth, columns)), TILE_COLUMNS)
        emit.call(matmul.pack, panels, b, transposed, work=2 * ELEMENT * TILE_COLUMNS)
    return panels


def _by_halves(emit: Emitter, most_rows: int, c: View, *operands: Any, **options: Any) -> None:
    if most_rows * c.width > LARGEST_HALVED or emit.options.gpu:
        emit.call(matmul.multiply, c, *operands, **options)
        return
    rest = emit.scratch(Rows(count=most_rows), c.width)
    call_by_halves(emit, matmul.multiply_halves, c, rest, *operands, **options)


def multiply_transposed(emit: Emitter, c: View, add: bool, a: View, b: View) -> None:
    """c (+)= a.T @ b: a sum over the rows, as a weight's gradient is."""
    if c.width == 1 and c.is_contiguous:  # A row fills the vectors, and a column does not.
        c, a, b = c.reshaped(emit.window(Rows(count=1)), a.width), b, a
    work = MULTIPLY_ADD * max(a.width, TILE_ROWS) * max(b.width, TILE_COLUMNS)
    _by_halves(
        emit,
        a.width,
        c,
        c,
        a,
        b,
        Product(True, PLAIN, add),
        rows=a,
        work=work,
        setup=ELEMENT * a.width * b.width,
    )


@forward(ops.MatMul)
def _(emit: Emitter, node: Node, op: ops.MatMul) -> None:
    x, w, base, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    start = base and emit.fit(base, y.rows)
    multiply(emit, emit.write(y), start, emit.read(x), emit.whole(w), transposed=op.transposed)


@backward(ops.MatMul)
def _(emit: Emitter, grads: Gradients, node: Node, op: ops.MatMul) -> None:
    x, w, base, y = node.input(0), node.input(1), node.inputs[2], node.outputs[0]
    if grads.wanted(x):
        dx, add = grads.sink(x)
        multiply(
            emit, dx, dx if add else None, grads.of(y), emit.whole(w), transposed=not op.transposed
        )
    if grads.wanted(w):
        with emit.after_loops():
            factors = (grads.of(y), emit.read(x)) if op.transposed else (emit.read(x), grads.of(y))
            multiply_transposed(emit, *grads.sink(w), *factors)
    grads.pass_back(base, grads.of(y), y.rows)
